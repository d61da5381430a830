"""Settings as the text that people type, and back."""

import dataclasses
import json
import tomllib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from typing import Any

from purerl.core.errors import InputError
from purerl.core.records import fields_of
from purerl.experiments.experiment import UnloadedConfig
from purerl.experiments.sections import EnvConfig


def parse_value(text: str) -> Any:
    """What a person typed, as a TOML value if it is one, and otherwise as text."""
    text = text.strip()
    if text == "None":
        return None
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    with suppress(tomllib.TOMLDecodeError):
        value = tomllib.loads(f"value = {text}")["value"]
        return value if isinstance(value, str | int | float | list | dict) else text  # a date stays text
    if text[:1] + text[-1:] in ("[]", "()"):  # a tuple, or a list whose quotes a shell has eaten
        return [parse_value(item) for item in split_values(text[1:-1]) if item.strip()]
    for number in (int, float) if any(map(str.isdigit, text)) else ():  # 07, .5 and 1. are not TOML
        with suppress(ValueError):
            return number(text)
    return text


def env_text(env: EnvConfig) -> str:
    """An environment with its arguments, for a message."""
    given = ", ".join(f"{name}={as_typed(value)}" for name, value in {**env.kwargs, **env.vary}.items())
    return f"{env.id} with {given}" if given else env.id


def as_typed(value: Any) -> str:
    """The text that `parse_value` reads as `value`."""
    if isinstance(value := as_settings(value), Mapping):
        return "{" + ",".join(f"{as_typed(name)}={as_typed(item)}" for name, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(as_typed, value)) + "]"
    return str(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False, default=str)


def as_settings(value: Any, path: str = "") -> Any:
    """Records as nested dicts and lists. What lies under `kwargs` is the user's, and keeps its type."""
    if "kwargs" in path.split("."):
        return deepcopy(dict(value) if path.endswith("kwargs") and isinstance(value, Mapping) else value)
    if isinstance(value, UnloadedConfig):
        value = value.table
    if dataclasses.is_dataclass(value):
        value = {name: field for name, field in fields_of(value).items() if field is not None}
    if isinstance(value, Mapping):
        return {name: as_settings(item, str(name)) for name, item in value.items()}
    return [as_settings(item) for item in value] if isinstance(value, tuple | list) else value


def split_values(text: str) -> list[str]:
    """Split at the commas that are outside brackets and quotes."""
    items, depth, quote = [""], 0, ""
    for character in text:
        if quote or character in "\"'":
            quote = "" if character == quote else quote or character
        else:
            depth += (character in "[{(") - (character in "]})")
        if character == "," and not depth and not quote:
            items.append("")
        else:
            items[-1] += character
    return items


def split_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{text!r} is not KEY=VALUE. For example: agent.gamma=0.98")
    return key.strip(), value


def parse_grid(assignments: Sequence[str]) -> dict[str, list[Any]]:
    """`KEY=A,B` as the values to try for each key."""
    grid: dict[str, list[Any]] = {}
    for key, text in map(split_assignment, assignments):
        grid.setdefault(key, []).extend(parse_value(item) for item in split_values(text) if item.strip())
    return grid
