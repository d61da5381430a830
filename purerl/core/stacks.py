"""Records along a stack axis: many seeds in one program."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar, cast

import numpy as np

from purerl.core.records import Array, fields_of, holds_arrays

T = TypeVar("T")


def map_arrays(function: Callable[..., Array], first: T, *others: T) -> T:
    """Apply `function` to matching arrays of like records, also inside tuples, lists and dicts.

    Other fields come from the first.
    """
    if isinstance(first, np.ndarray):
        return cast(T, function(first, *others))
    if isinstance(first, tuple | list):
        items = [map_arrays(function, *each) for each in zip(first, *others, strict=True)]
        return cast(T, getattr(first, "_make", type(first))(items))
    if isinstance(first, dict):
        return cast(
            T, {key: map_arrays(function, *[cast(Any, x)[key] for x in (first, *others)]) for key in first}
        )
    if not holds_arrays(first):
        return first
    fields = {
        name: map_arrays(function, value, *[getattr(other, name) for other in others])
        for name, value in fields_of(first).items()
    }
    return type(first)(**fields)


def named_arrays(value: Any, path: str = "") -> Iterator[tuple[str, Array]]:
    """Every array of a record, with its dotted path."""
    if isinstance(value, np.ndarray):
        yield path, value
        return
    parts: Any = fields_of(value) if holds_arrays(value) else value
    if isinstance(parts, dict | tuple | list):
        for name, part in parts.items() if isinstance(parts, dict) else enumerate(parts):
            yield from named_arrays(part, f"{path}.{name}" if path else str(name))


def stack(records: Sequence[T]) -> T:
    """Join like records along a new leading axis."""
    return map_arrays(lambda *arrays: np.stack(arrays), *records)


def take(stacked: T, index: int | tuple[int, ...] | Array) -> T:
    """Pick one member of a stack, or several."""
    return map_arrays(lambda array: np.asarray(array[index]), stacked)


def align(per_member: Array, rank: int) -> Array:
    """Give a `[*stack]` array trailing axes of size one, up to `rank` axes."""
    return per_member.reshape(per_member.shape + (1,) * (rank - per_member.ndim))


def select(chosen: Array, *, new: T, old: T) -> T:
    """A per-seed branch: `new` for the members where `chosen` holds, `old` for the rest."""

    def pick(a: Array, b: Array) -> Array:
        return np.where(align(chosen, a.ndim), a, b)

    return map_arrays(pick, new, old)


def digest(value: object) -> str:
    """A hash of every array in a record: equal digests mean equal bits."""
    hashed = hashlib.sha256()
    for _, array in named_arrays(getattr(value, "in_digest_order", value)):
        hashed.update(array.tobytes())
    return hashed.hexdigest()[:16]
