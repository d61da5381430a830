"""Reading an environment's observations and action masks, and saying what is wrong with them."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from purerl.core.records import Array
from purerl.core.spaces import (
    Box,
    Choices,
    Group,
    Space,
    Spaces,
    flat_size,
    is_one_hot,
    leaves,
    offsets,
    one_hot,
)

NO_ACTION = "the action mask allows no action"


class Flattener(Protocol):
    """From an observation to its features, which are not always a copy. A misfit is a ValueError.

    With `rows=(n,)` it takes n observations, batched as Gymnasium does it, and gives `[n, features]`.
    """

    def __call__(self, value: Any, rows: tuple[int, ...] = (), /) -> Array: ...


def is_wider(space: Space, value: Any) -> bool:
    """Whether some Box of `space` is given numbers of a type that its own dtype would round."""
    if isinstance(space, Group):
        return any(is_wider(part, value[key]) for key, part in zip(space.keys, space.parts, strict=True))
    return isinstance(space, Box) and not np.can_cast(np.asarray(value).dtype, space.dtype)


@lru_cache(maxsize=64)
def flattener(space: Space, name: str = "observation") -> Flattener:
    """It gives Gymnasium's order. Gymnasium's own would let a wrong shape or a negative index pass."""
    if isinstance(space, Group):
        return _group_flattener(space, name)
    return _box_flattener(space, name) if isinstance(space, Box) else _choices_flattener(space, name)


def _box_flattener(space: Box, name: str) -> Flattener:
    dtype = np.dtype(np.float32 if space.dtype == "float32" else np.float64)
    flat_shape, is_bytes = space.shape if len(space.shape) == 1 else None, space.dtype == "uint8"

    def flatten(value: Any, rows: tuple[int, ...] = ()) -> Array:
        if type(value) is np.ndarray and value.dtype is dtype and value.shape == flat_shape and not rows:
            return value  # the common case
        numbers = _numbers(name, value, rows, space.shape).reshape((*rows, -1))
        return numbers if is_bytes and numbers.dtype == np.uint8 else np.asarray(numbers, dtype)

    return flatten


def _choices_flattener(space: Choices, name: str) -> Flattener:
    low = np.reshape(space.starts, space.shape)
    end, size = low + np.reshape(space.counts, space.shape), flat_size(space)
    shift: Array = offsets(space.counts) - space.starts
    plain = range(int(low), int(end)) if space.kind == "Discrete" else range(0)

    def checked(value: Any, rows: tuple[int, ...]) -> Array:
        array = _numbers(name, value, rows, space.shape)
        inside = (low <= array) & (array < end)
        if np.count_nonzero(inside) < array.size or (array.dtype.kind == "f" and (array % 1).any()):
            raise ValueError(f"the {name} is {array}, outside its space of whole numbers {low} to {end - 1}")
        return array.astype(np.int64).reshape((*rows, -1))

    def flatten(value: Any, rows: tuple[int, ...] = ()) -> Array:
        if not is_one_hot(space):
            return checked(value, rows).astype(bool)
        if rows:
            return one_hot(space, checked(value, rows))
        flags = np.zeros(size, bool)
        is_plain = isinstance(value, int | np.integer) and int(value) in plain
        flags[int(value) - plain.start if is_plain else checked(value, rows) + shift] = True
        return flags

    return flatten


def _group_flattener(space: Group, name: str) -> Flattener:
    keyed = zip(space.keys, space.parts, strict=True)
    parts = {key: flattener(part, f"{name}[{key!r}]") for key, part in keyed}

    def flatten(value: Any, rows: tuple[int, ...] = ()) -> Array:
        if space.kind == "Tuple":
            if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(parts):
                raise ValueError(f"the {name} should be a tuple of {len(parts)}, not {value!r:.80}")
        elif not isinstance(value, Mapping) or any(key not in value for key in parts):
            raise ValueError(f"the {name} should be a dict with the keys {list(parts)}, not {value!r:.80}")
        whole: Any = value
        return np.concatenate([part(whole[key], rows) for key, part in parts.items()], axis=-1)

    return flatten


def _numbers(name: str, value: Any, rows: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"the {name} is not numbers, but {value!r:.80}")
    if array.shape != rows + shape:
        whose = f"a batch of {rows[0]}" if rows else "its space"
        raise ValueError(f"the {name} has shape {array.shape}, but {whose} has shape {rows + shape}")
    return array


def not_finite(space: Space, flat: Array) -> str:
    """Say which number of a flattened observation is NaN or infinite."""
    index = int(np.argmin(np.isfinite(flat)))
    problem, name = "NaN" if np.isnan(flat[index]) else "infinite", "observation"
    while isinstance(space, Group):
        for key, part in zip(space.keys, space.parts, strict=True):
            if index < (size := sum(map(flat_size, leaves(part)))):
                space, name = part, f"{name}[{key!r}]"
                break
            index -= size
    return f"the {name} is {problem} at index {index}"


def mask_for(spaces: Spaces, features: Array, mask: Any) -> Array | None:
    """The flags of `mask`, or else of the mask among the features. A misfit is a ValueError."""
    if mask is None and spaces.masks == "observed":
        mask = features[spaces.mask_features]
    if mask is None:
        return None
    flags = flags_of(spaces, mask)
    if not (np.count_nonzero(flags) if len(spaces.action_counts) == 1 else allows_an_action(spaces, flags)):
        raise ValueError(NO_ACTION)
    return flags


def flags_of(spaces: Spaces, mask: Any) -> Array:
    """One mask, in any of its forms, as a new array with a flag for each value of each choice."""
    if not spaces.mask_size:
        raise ValueError("there is an action mask, but the actions are a Box")
    if type(mask) is np.ndarray and mask.dtype == bool and mask.shape == (spaces.mask_size,):
        return mask.copy()
    flags = _nested_flags(spaces.action, mask) if isinstance(spaces.action, Group) else as_flags(mask)
    if flags.size != spaces.mask_size:
        raise ValueError(
            f"the action mask has {flags.size} entries, but the actions have {spaces.mask_size} values"
        )
    return flags


def allows_an_action(spaces: Spaces, flags: Array) -> Array:
    """For each row of flags, whether every choice has a value left."""
    each = np.logical_or.reduceat(flags, offsets(spaces.action_counts), axis=-1)
    return each[..., 0] if each.shape[-1] == 1 else np.asarray(each.all(axis=-1))


def _nested_flags(space: Space, mask: Any) -> Array:
    """A mask may have the form of its Dict or Tuple. A part that is None, or left out, is not restricted."""
    size = sum(sum(leaf.counts) for leaf in leaves(space) if isinstance(leaf, Choices))
    if mask is None:
        return np.ones(size, bool)
    if isinstance(space, Group) and space.kind == "Tuple" and _has_parts(mask, len(space.parts)):
        mask = dict(enumerate(mask))
    if isinstance(space, Group) and isinstance(mask, Mapping):
        if unknown := [key for key in mask if key not in space.keys]:
            raise ValueError(f"the action mask has the key {unknown[0]!r}, which the actions lack")
        parts = zip(space.keys, space.parts, strict=True)
        return np.concatenate([_nested_flags(part, mask.get(key)) for key, part in parts])
    if (flags := as_flags(mask)).size != size:
        raise ValueError(f"the action mask has {flags.size} entries for a {space.kind} with {size} values")
    return flags


def _has_parts(mask: Any, count: int) -> bool:
    return isinstance(mask, tuple | list) and len(mask) == count and not np.isscalar(mask[0])


def as_flags(mask: Any) -> Array:
    """A mask as one flat array of booleans."""
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([as_flags(part) for part in mask])
    array = np.asarray(mask).ravel()
    if np.count_nonzero((flags := array.astype(bool)) != array):
        raise ValueError(not_flags(array))
    return flags


def not_flags(mask: Array) -> str:
    return f"the action mask should hold only 0 and 1, not {mask}"
