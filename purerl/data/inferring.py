"""Spaces from what a table's columns hold."""

from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.core.spaces import Box, Choices, Group, Space
from purerl.data.table import Table
from purerl.envs.spaces import MAX_CHOICES
from purerl.experiments.data_config import DataConfig

T = TypeVar("T")
FEW, MANY = 20, 64
"""Whole numbers are choices if they lie from 0 to `FEW`, or if they fill a range of at most `MANY`."""


def needs_double(values: Array) -> bool:
    """Whether float32 would blur some column by more than a ten-thousandth of its spread."""
    if np.can_cast(values.dtype, np.float32):
        return False
    with np.errstate(over="ignore"):
        errors = ((np.abs(each.astype(np.float32) - each).max(), each) for each in values.T)
        return any(
            np.isinf(error) or (error > 1e-4 * each.std() and np.ptp(each) > 0) for error, each in errors
        )


def observation_space(numbers: Array, counts: Sequence[int]) -> Space:
    """One Box of the `numbers`, and then a choice for each column of text."""
    size, dtype = numbers.shape[1], "float64" if needs_double(numbers) else "float32"
    box = Box(shape=(size,), low=(-np.inf,) * size, high=(np.inf,) * size, dtype=dtype)
    return _joined([box] * bool(size) + [Choices(counts=(count,), starts=(0,)) for count in counts])


def action_space(
    table: Table,
    names: dict[str, list[str]],
    done: Array,
    texts: dict[str, tuple[str, ...]],
    config: DataConfig,
) -> Space:
    """Neighbouring columns of one kind share a part, so the action keeps the columns' order."""
    columns, flags = names["action"], len(names["mask"])
    kinds: Sequence[str | None]
    kinds = _for_each(config.action_kind, len(columns), "action_kind")
    kinds = kinds or [table.action_kind] * len(columns)
    ranges: list[range | None] = []
    for name, values, kind in zip(columns, done.T, kinds, strict=True):
        if name in texts and kind == "number":
            raise table.fault(0, name, "it holds text, which cannot be a number. Mend data.action_kind.")
        masked = flags if len(columns) == 1 else 0
        ranges.append(
            range(len(texts[name])) if name in texts else _choices(table, name, values, kind, masked)
        )
    if not config.action_kind and (config.action_low or config.action_high) and None not in ranges:
        ranges = [own if name in texts else None for name, own in zip(columns, ranges, strict=True)]
    numbers = done[:, [own is None for own in ranges]]
    lows = _for_each(config.action_low, numbers.shape[1], "action_low") or numbers.min(axis=0).tolist()
    highs = _for_each(config.action_high, numbers.shape[1], "action_high") or numbers.max(axis=0).tolist()
    if any(low > high for low, high in zip(lows, highs, strict=True)):
        raise InputError(
            f"data.action_low should be below data.action_high, but they are {lows} and {highs}."
        )
    parts: list[Space] = []
    for is_number, run in groupby(ranges, lambda own: own is None):
        size = len(group := list(run))
        if is_number:
            low, high, lows, highs = tuple(lows[:size]), tuple(highs[:size]), lows[size:], highs[size:]
            parts.append(Box(shape=(size,), low=low, high=high, dtype="float64"))
            continue
        counts, starts = zip(*((len(own), own.start) for own in group if own), strict=True)
        several = Choices(kind="MultiDiscrete", shape=(size,), counts=counts, starts=starts)
        parts.append(several if size > 1 else Choices(counts=counts, starts=starts))
    return _joined(parts)


def _choices(table: Table, name: str, values: Array, kind: str | None, flags: int) -> range | None:
    """What a column of numbers chooses among, if it does. A mask's `flags` show how many there are."""
    broken = values % 1 != 0
    if kind == "choice":
        table.refuse(broken, name, "is no whole number, so it is no choice. List the values in data.choices.")
    if kind == "number" or broken.any():
        return None
    low, high = int(values.min()), int(values.max())
    if high - low < flags:
        return range(flags) if low >= 0 and high < flags else range(low, low + flags)
    if kind == "choice" and high - low >= MAX_CHOICES:
        raise table.fault(int(values.argmax()), name, f"it makes more than {MAX_CHOICES:,} choices.")
    fills = high - low < MANY and len(np.unique(values)) == high - low + 1
    return range(low, high + 1) if kind == "choice" or (low >= 0 and high <= FEW) or fills else None


def _for_each(values: Sequence[T], count: int, setting: str) -> list[T]:
    if len(values) not in (0, 1, count) or (values and not count):
        raise InputError(
            f"data.{setting} has {len(values)} values, for {count} columns. Give one, or one for each."
        )
    return list(values) * (count if len(values) == 1 else 1)


def _joined(parts: Sequence[Space]) -> Space:
    return (
        parts[0]
        if len(parts) == 1
        else Group(kind="Tuple", keys=tuple(range(len(parts))), parts=tuple(parts))
    )
