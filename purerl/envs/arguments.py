"""Fitting the arguments that settings give to the class or function that takes them."""

import inspect
import logging
import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from purerl.core.errors import InputError, suggestion
from purerl.envs.old_gym import accepts
from purerl.experiments.experiment import adapter


def fitted(function: Any, kwargs: Mapping[str, Any], setting: str, *first: Any) -> dict[str, Any]:
    """`kwargs` as `function` means them. Any text would count as true, so a flag's text is read."""
    signature = inspect.signature(function)
    try:
        signature.bind(*first, **kwargs)
    except TypeError as error:
        unknown = [name for name in kwargs if not accepts(function, name)]
        hint = suggestion(unknown[0], [*signature.parameters, "max_episode_steps"]) if unknown else ""
        raise InputError(
            f"{setting}: {getattr(function, '__name__', 'it')} {error}. {hint}".strip()
        ) from None
    return {
        name: _read(value, _declared(function, name), f"{setting}.{name}") if type(value) is str else value
        for name, value in kwargs.items()
    }


def _read(text: str, types: set[str], setting: str) -> str | bool:
    if types == {"bool"}:
        try:
            return bool(adapter(bool).validate_python(text))
        except ValidationError:
            raise InputError(f"{setting} = {text!r}: should be true or false.") from None
    if not types and text.lower() in ("no", "off", "false"):
        logging.getLogger("purerl").warning(
            f"{setting} = {text!r} is passed as text, which counts as true. For a flag, write false."
        )
    return text


def _declared(function: Any, name: str) -> set[str]:
    """Which of bool and str a parameter's annotation and default show. A class may inherit the parameter."""
    takers = [vars(kind)["__init__"] for kind in getattr(function, "__mro__", ()) if "__init__" in vars(kind)]
    for taker in (function, *takers):
        if parameter := inspect.signature(taker).parameters.get(name):
            written = re.findall(r"\w+", str(parameter.annotation).replace("Literal", "str"))
            return {*written, type(parameter.default).__name__} & {"bool", "str"}
    return set()
