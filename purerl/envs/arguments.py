"""The arguments of an environment or a wrapper, as its signature means them."""

import inspect
import logging
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from pydantic import ValidationError

from purerl.core.errors import InputError, suggestion
from purerl.envs.adapters.old_gym import accepts
from purerl.experiments.experiment import adapter


def fitted(function: Any, kwargs: Mapping[str, Any], setting: str, *first: Any) -> dict[str, Any]:
    """`kwargs` as `function` means them. Any text would count as true, so a flag's text is read.

    A settings file has no arrays, so a list becomes one where one is declared.
    """
    signature = inspect.signature(function)
    try:
        signature.bind(*first, **kwargs)
    except TypeError as error:
        unknown = [name for name in kwargs if not accepts(function, name)]
        hint = suggestion(unknown[0], [*signature.parameters, "max_episode_steps"]) if unknown else ""
        raise InputError(
            f"{setting}: {getattr(function, '__name__', 'it')} {error}. {hint}".strip()
        ) from None
    return {name: _read(value, function, name, f"{setting}.{name}") for name, value in kwargs.items()}


def _read(value: Any, function: Any, name: str, setting: str) -> Any:
    if type(value) is str:
        return _read_text(value, _declared(function, name) & {"bool", "str"}, setting)
    if isinstance(value, list | tuple) and _wants_an_array(types := _declared(function, name)):
        dtype = next((each for each in ("float32", "float64") if each in types), None)
        try:
            return np.array(value, dtype)
        except (TypeError, ValueError):
            raise InputError(
                f"{setting} = {value!r:.80}: should be an array, with rows of one length."
            ) from None
    return value


def _wants_an_array(types: set[str]) -> bool:
    """One that takes a list too gets the list, which may be one of arrays."""
    lists = {"list", "List", "tuple", "Tuple", "Sequence", "Iterable"}
    return bool(types & {"ndarray", "NDArray", "Array"}) and not types & lists


def _read_text(text: str, types: set[str], setting: str) -> str | bool:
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
    """The names of the types that a parameter's annotation and default show. A class may inherit it."""
    takers = [vars(kind)["__init__"] for kind in getattr(function, "__mro__", ()) if "__init__" in vars(kind)]
    for taker in (function, *takers):
        if parameter := inspect.signature(taker).parameters.get(name):
            # An array's own shape is written as a tuple.
            annotation = re.sub(r"ndarray\[tuple", "ndarray[", str(parameter.annotation))
            written = re.findall(r"\w+", annotation.replace("Literal", "str"))
            return {*written, type(parameter.default).__name__, str(getattr(parameter.default, "dtype", ""))}
    return set()
