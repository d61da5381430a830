"""The values that an environment's argument takes across episodes: a range, or a list."""

from collections.abc import Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from purerl.core.keys import derive, generators

FORMS = "should be a range such as 0.8..1.2, or two values or more, such as 1,2,5"


def ends_of(text: str) -> tuple[float, float] | None:
    """Those of `LOW..HIGH`, or None if the text is no such range. Whole numbers stay whole."""
    try:
        low, high = (
            int(end) if end.strip().lstrip("+-").isdecimal() else float(end) for end in text.split("..")
        )
    except ValueError:
        return None
    return (low, high) if isfinite(high - low) and low < high and "..." not in text else None


def checked_values(values: Any) -> Any:
    if not (ends_of(values) if isinstance(values, str) else isinstance(values, list | tuple) and values[1:]):
        raise ValueError(FORMS)
    return values if isinstance(values, str) else list(values)


def extremes(values: str | Sequence[Any]) -> Sequence[Any]:
    """A range's ends, or all of a list."""
    return ends_of(values) or () if isinstance(values, str) else values


def drawn(vary: Mapping[str, Any], seed: int, whole: Mapping[str, bool]) -> dict[str, Any]:
    """The arguments of the episode with this seed. Each is drawn evenly, and apart from the others.

    An argument that takes `whole` numbers gets only those from a range whose ends are whole.
    """
    return {name: _one(vary[name], generators(derive(seed, f"vary {name}"))[0], whole[name]) for name in vary}


def _one(values: str | Sequence[Any], random: np.random.Generator, whole: bool) -> Any:
    if not isinstance(values, str):
        return values[int(random.integers(len(values)))]
    low, high = extremes(values)
    if whole and isinstance(low, int) and isinstance(high, int):
        return int(random.integers(low, high, endpoint=True))
    return random.uniform(low, high)
