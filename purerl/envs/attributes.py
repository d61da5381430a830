"""What a live environment holds: the attributes of its wrappers, its classes and the objects inside it."""

import random
import sys
from collections import deque
from collections.abc import Iterator, Mapping
from functools import partial
from inspect import isroutine
from itertools import count, islice
from logging import Logger
from operator import length_hint
from types import ModuleType
from typing import Any
from zlib import crc32

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

DEEPEST, MOST_ITEMS, MOST_ATTRIBUTES = 4, 32, 500
BOOKKEEPERS = ("RecordEpisodeStatistics", "Monitor")
"""Wrappers that count and time episodes, and change nothing."""
LIBRARIES = ("gymnasium", "gym", "purerl", "pybullet_envs_gymnasium", "builtins", "typing", "abc")
"""Their tasks and wrappers carry nothing from one episode to the next."""


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    found = [env]
    while hasattr(inner := _own(found[-1]).get("env"), "step"):
        found.append(inner)
    return found


def is_from_a_library(env: Any) -> bool:
    """Whether no code of a user's takes part, not even a function given to a wrapper."""
    functions = (
        each
        for layer in layers(env)
        for each in _own(layer).values()
        if isroutine(each) or isinstance(each, partial)
    )
    return all(map(_in_library, [*map(type, layers(env)), *functions])) and _has_library_rows(layers(env)[-1])


def _has_library_rows(core: Any) -> bool:
    if isinstance(core, SyncVectorEnv):
        return all(map(is_from_a_library, core.envs))
    if not isinstance(core, AsyncVectorEnv):
        return True
    spec = core.spec  # its rows are in other processes, so only what `make_vec` noted can tell
    if spec is None or spec.kwargs.get("wrappers") or spec.additional_wrappers:
        return False
    return str(spec.entry_point).partition(".")[0] in LIBRARIES


def attributes(env: Any) -> Iterator[tuple[str, Any]]:
    """Names and values, the shallowest first. No property is read, so none of the environment's code runs."""
    chain = [layer for layer in layers(env) if type(layer).__name__ not in BOOKKEEPERS]
    waiting = deque(
        (f"{type(layer).__name__}.{name}", value, 1)
        for layer in reversed(chain)
        for name, value in (_shared(layer) | _own(layer)).items()
        if name not in ("spec", "_cached_spec", "metadata")
        and not name.startswith("__")
        and not isroutine(value)
    )
    seen = set(map(id, layers(env)))
    for _ in range(MOST_ATTRIBUTES):
        if not waiting:
            return
        name, value, depth = waiting.popleft()
        yield name, value
        if depth < DEEPEST and id(value) not in seen and (parts := _parts(value)):
            seen.add(id(value))
            waiting.extend((name + key, part, depth + 1) for key, part in parts.items())


def fingerprint(env: Any) -> dict[str, int]:
    """A checksum of each attribute that is plain data. Comparing two shows what has changed."""
    summaries = ((name, _summary(value)) for name, value in attributes(env))
    return {name: crc32(summary) for name, summary in summaries if summary is not None}


def is_space(value: object) -> bool:
    return any(kind.__name__ == "Space" and _in_library(kind) for kind in type(value).__mro__)


def _in_library(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in LIBRARIES


def _own(thing: Any) -> dict[str, Any]:
    try:
        return dict(vars(thing))
    except Exception:  # it has none, or is a proxy whose connection has closed
        return {}


def _shared(layer: Any) -> dict[str, Any]:
    """What all copies see: the attributes of its classes, and the variables of their modules."""
    found: dict[str, Any] = {}
    for kind in reversed(type(layer).__mro__):
        if not _in_library(kind):
            variables = _own(sys.modules.get(kind.__module__)) if kind.__module__ != "__main__" else {}
            found |= {
                name: each for name, each in variables.items() if type(each) in (int, float, list, dict)
            }
            found |= _own(kind)
    return found


def _parts(value: Any) -> Mapping[str, Any]:
    if isinstance(value, dict):
        return {
            f"[{key!r}]": part for key, part in islice(value.items(), MOST_ITEMS) if type(key) in (str, int)
        }
    if isinstance(value, list | tuple) and not _is_numbers(value):
        return {f"[{index}]": part for index, part in zip(range(MOST_ITEMS), value, strict=False)}
    if is_space(value):
        return {".spaces": _own(value).get("spaces")}
    if isinstance(value, type | ModuleType | Logger):
        return {}
    return {f".{name}": part for name, part in _own(value).items()}


def _summary(value: Any) -> bytes | None:
    if value is None or isinstance(value, int | float | np.number | np.bool_ | count):
        return repr(value).encode()
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= 4096 and value.dtype.kind in "biuf" else None
    if isinstance(value, np.random.RandomState):
        return repr(value.get_state()).encode()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state).encode()
    if type(value) is random.Random:
        return repr(value.getstate()).encode()
    if isinstance(value, list | tuple) and _is_numbers(value):
        return repr((len(value), value[-MOST_ITEMS:])).encode()
    if isinstance(value, list | dict | set | deque | Iterator):
        return repr(length_hint(value)).encode()
    return None


def _is_numbers(items: list[Any] | tuple[Any, ...]) -> bool:
    return all(isinstance(item, int | float | np.number) for item in items[-MOST_ITEMS:])
