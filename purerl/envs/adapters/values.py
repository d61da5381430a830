"""Reading an environment's observations and action masks, and saying what is wrong with them."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import gymnasium.spaces as gs
import numpy as np

from purerl.core.records import Array
from purerl.core.spaces import (
    Box,
    Choices,
    Group,
    Space,
    Spaces,
    flat_dtype,
    flat_size,
    is_one_hot,
    leaves,
    offsets,
    one_hot,
)
from purerl.envs.spaces import gymnasium_space


def is_wider(space: Space, value: Any) -> bool:
    """Whether some Box of `space` is given numbers of a type that its own dtype would round."""
    if isinstance(space, Group):
        return any(is_wider(part, value[key]) for key, part in zip(space.keys, space.parts, strict=True))
    return isinstance(space, Box) and not np.can_cast(np.asarray(value).dtype, space.dtype)


@lru_cache(maxsize=64)
def flattener(space: Space) -> Callable[[Any], Array]:
    """A function from an observation to a flat array, not always a copy. A misfit is a ValueError."""
    target = gymnasium_space(space, lossless=True)
    if isinstance(space, Box):
        shape, dtype = space.shape, target.dtype
        row = shape if len(shape) == 1 else None

        is_bytes = flat_dtype(space) == np.uint8

        def flat(observation: Any) -> Array:
            if type(observation) is np.ndarray and observation.dtype is dtype and observation.shape == row:
                return observation  # the common case
            if is_bytes and (image := _check_shape(shape, "observation", observation)).dtype == np.uint8:
                return image.ravel()
            return np.asarray(_check_shape(shape, "observation", observation), dtype).ravel()

        return flat
    flatten: Any = partial(gs.flatten.dispatch(type(target)), target)
    check = _checker(space, "observation")
    if not isinstance(target, gs.Discrete):
        return lambda observation: flatten(check(observation))
    values = range(target.start, target.start + target.n)
    return lambda value: flatten(
        value if isinstance(value, int | np.integer) and int(value) in values else check(value)
    )


def flat_batch(space: Space, batch: Any, rows: int, name: str = "batch of observations") -> Array:
    """A new array `[rows, features]`, from observations batched as Gymnasium does it."""
    if isinstance(space, Group):
        parts = _check_group(space, name, [lambda part: part] * len(space.parts), batch)
        keyed = zip(space.keys, space.parts, strict=True)
        return np.hstack([flat_batch(part, parts[key], rows, f"{name}[{key!r}]") for key, part in keyed])
    if (array := np.asarray(batch)).shape != (rows, *space.shape) or array.dtype.kind not in "fiub":
        raise ValueError(f"the {name} should be numbers of shape {(rows, *space.shape)}, not {batch!r:.80}")
    values = array.reshape(rows, -1)
    if isinstance(space, Choices):
        low = np.broadcast_to(space.starts, values.shape)
        values = _check_choices(low, low + space.counts, name, values)
        if is_one_hot(space):
            return one_hot(space, values)
    dtype = flat_dtype(space)  # a cast to bytes would hide a fraction or a NaN
    return values.astype(float if dtype == np.uint8 and values.dtype.kind == "f" else dtype)


def _checker(space: Space, name: str) -> Callable[[Any], Any]:
    """Gymnasium's flattening trusts its input: a wrong shape or a negative index would pass in silence."""
    if isinstance(space, Group):
        checks = [
            _checker(part, f"{name}[{key!r}]") for key, part in zip(space.keys, space.parts, strict=True)
        ]
        return partial(_check_group, space, name, checks)
    if isinstance(space, Box):
        return partial(_check_shape, space.shape, name)
    low = np.reshape(space.starts, space.shape)
    return partial(_check_choices, low, low + np.reshape(space.counts, space.shape), name)


def _check_shape(shape: tuple[int, ...], name: str, value: Any) -> Array:
    array = np.asarray(value)
    if array.dtype.kind not in "fiub":
        raise ValueError(f"the {name} is not numbers, but {value!r:.80}")
    if array.shape != shape:
        raise ValueError(f"the {name} has shape {array.shape}, but its space has shape {shape}")
    return array


def _check_choices(low: Array, end: Array, name: str, value: Any) -> Array:
    array = _check_shape(low.shape, name, value)
    inside = (low <= array) & (array < end)
    if np.count_nonzero(inside) < array.size or (array.dtype.kind == "f" and (array % 1).any()):
        raise ValueError(f"the {name} is {array}, outside its space of whole numbers {low} to {end - 1}")
    return array.astype(np.int64)


def _check_group(space: Group, name: str, checks: list[Callable[[Any], Any]], value: Any) -> Any:
    if space.kind == "Dict":
        if not isinstance(value, Mapping) or any(key not in value for key in space.keys):
            raise ValueError(
                f"the {name} should be a dict with the keys {list(space.keys)}, not {value!r:.80}"
            )
        return {key: check(value[key]) for key, check in zip(space.keys, checks, strict=True)}
    if not isinstance(value, tuple | list | np.ndarray) or len(value) != len(checks):
        raise ValueError(f"the {name} should be a tuple of {len(checks)}, not {value!r:.80}")
    return tuple(check(part) for check, part in zip(checks, value, strict=True))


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


def mask_for(spaces: Spaces, features: Array, mask: Any, *, ended: bool = False) -> Array | None:
    """The flags of `mask`, or else of the mask among the features. A misfit is a ValueError."""
    if mask is None and spaces.masks == "observed":
        mask = features[spaces.mask_features]
    if mask is None:
        return None
    if not spaces.mask_size:
        raise ValueError("there is an action mask, but the actions are a Box")
    flags = _nested_flags(spaces.action, mask) if isinstance(spaces.action, Group) else as_flags(mask)
    if flags.size != spaces.mask_size:
        raise ValueError(
            f"the action mask has {flags.size} entries, but the actions have {spaces.mask_size} values"
        )
    if np.count_nonzero(each := np.logical_or.reduceat(flags, offsets(spaces.action_counts))) < each.size:
        if not ended:
            raise ValueError("the action mask allows no action")
        return np.ones_like(flags)
    return flags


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
        raise ValueError(f"the action mask should hold only 0 and 1, not {array}")
    return flags
