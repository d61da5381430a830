"""Between Gymnasium's or old Gym's spaces and purerl's records, and reading values of them."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

import gymnasium.spaces as gs
import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.core.spaces import Box, Choices, Group, Space, Spaces, flat_size, leaves, offsets

MAX_FEATURES = 1_000_000
_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
_REFUSED = {"Text": "text", "Graph": "a graph", "Sequence": "a sequence", "OneOf": "one of several spaces"}


def describe(observation: Any, action: Any) -> Spaces:
    """An environment's spaces as records. Those that purerl cannot train on are refused, with the cause."""
    seen, done = record_of(observation, "The observation"), record_of(action, "The action")
    if isinstance(done, Group):
        raise InputError(
            f"The action space is a {done.kind}: mixed or nested actions are not supported. "
            "Use one Box, Discrete, MultiDiscrete or MultiBinary, through an ActionWrapper if need be."
        )
    _refuse_images(seen)
    spaces = Spaces(observation=seen, action=done)
    if not 0 < spaces.features <= MAX_FEATURES:
        raise InputError(
            f"An observation has {spaces.features:,} features; purerl takes 1 to {MAX_FEATURES:,}."
        )
    return spaces


def record_of(space: Any, what: str) -> Space:
    names = [kind.__name__ for kind in type(space).__mro__]  # by name, since old Gym has its own classes
    match next((name for name in names if name in _KINDS), None):
        case "Box":
            low, high = (tuple(map(float, np.ravel(bound))) for bound in (space.low, space.high))
            return Box(shape=space.shape, low=low, high=high, dtype=np.dtype(space.dtype).name)
        case "Discrete":
            start = int(getattr(space, "start", 0))
            return Choices(counts=(int(space.n),), starts=(start,), dtype=np.dtype(space.dtype).name)
        case "MultiDiscrete":
            counts = tuple(np.ravel(space.nvec).tolist())
            starts = tuple(np.ravel(getattr(space, "start", [0] * len(counts))).tolist())
            dtype = np.dtype(space.dtype).name
            return Choices(kind="MultiDiscrete", shape=space.shape, counts=counts, starts=starts, dtype=dtype)
        case "MultiBinary":
            size = int(np.prod(space.shape))
            return Choices(
                kind="MultiBinary", shape=space.shape, counts=(2,) * size, starts=(0,) * size, dtype="int8"
            )
        case "Dict" | "Tuple" if not space.spaces:
            raise InputError(f"{what} is an empty {names[0]}.")
        case "Dict":
            if odd := [key for key in space.spaces if type(key) not in (str, int)]:
                raise InputError(
                    f"{what} has the key {odd[0]!r}. A Dict's keys must be plain text or integers."
                )
            parts = tuple(record_of(part, f"{what}[{key!r}]") for key, part in space.spaces.items())
            return Group(kind="Dict", keys=tuple(space.spaces), parts=parts)
        case "Tuple":
            parts = tuple(record_of(part, f"{what}[{index}]") for index, part in enumerate(space.spaces))
            return Group(kind="Tuple", keys=tuple(range(len(parts))), parts=parts)
    cause = next((f"{_REFUSED[name]} ({name})" for name in names if name in _REFUSED), f"a {names[0]}")
    raise InputError(f"{what} is {cause}, which has no fixed size. purerl takes {', '.join(_KINDS)} spaces.")


def _refuse_images(space: Space) -> None:
    for leaf in leaves(space):
        if isinstance(leaf, Box) and len(leaf.shape) >= 2:
            *channels, side, _ = sorted(leaf.shape)
            pixels = min(leaf.low) == 0 and max(leaf.high) == 255
            if (pixels and side >= 8) or (channels and side >= 28):
                raise InputError(
                    f"The observation holds an image of shape {leaf.shape}, and purerl has no convolutional "
                    "networks. To treat it as plain numbers, --set "
                    "env.wrappers=gymnasium.wrappers:FlattenObservation"
                )


def gymnasium_space(space: Space, *, lossless: bool = False) -> gs.Space[Any]:
    """The way back. With `lossless`, a Box has no bounds, and no dtype that would round a number."""
    if isinstance(space, Group):
        parts = [gymnasium_space(part, lossless=lossless) for part in space.parts]
        keyed: Any = list(zip(space.keys, parts, strict=True))  # a list, since Dict would sort a dict
        return gs.Tuple(parts) if space.kind == "Tuple" else gs.Dict(keyed)
    dtype: Any = np.dtype(space.dtype).type
    if isinstance(space, Box):
        if lossless:
            return gs.Box(-np.inf, np.inf, space.shape, dtype if space.dtype == "float32" else np.float64)
        low, high = (np.reshape(bound, space.shape) for bound in (space.low, space.high))
        if np.issubdtype(dtype, np.floating) or dtype is np.bool_:
            low, high = low.astype(dtype), high.astype(dtype)
        return gs.Box(low, high, dtype=dtype)
    if space.kind == "Discrete":
        return gs.Discrete(space.counts[0], start=space.starts[0])
    if space.kind == "MultiBinary":
        return gs.MultiBinary(space.shape[0] if len(space.shape) == 1 else space.shape)
    counts, starts = np.reshape(space.counts, space.shape), np.reshape(space.starts, space.shape)
    return gs.MultiDiscrete(counts, np.int64 if lossless else dtype, start=starts)


def flat_dtype(space: Space) -> np.dtype[Any]:
    """One that holds every number of a flattened observation."""
    narrow = all(isinstance(leaf, Choices) or leaf.dtype == "float32" for leaf in leaves(space))
    return np.dtype(np.float32 if narrow else np.float64)


@lru_cache(maxsize=64)
def flattener(space: Space) -> Callable[[Any], Array]:
    """A function from an observation to a flat array, not always a copy. A misfit is a ValueError."""
    target = gymnasium_space(space, lossless=True)
    if isinstance(space, Box):
        shape, dtype = space.shape, target.dtype
        row = shape if len(shape) == 1 else None

        def flat(observation: Any) -> Array:
            if type(observation) is np.ndarray and observation.dtype is dtype and observation.shape == row:
                return observation  # the common case
            return np.asarray(_check_shape(shape, "observation", observation), dtype).ravel()

        return flat
    flatten: Any = partial(gs.flatten.dispatch(type(target)), target)
    check = _checker(space, "observation")
    return lambda observation: flatten(check(observation))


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


def flat_mask(space: Box | Choices, mask: Any, *, ended: bool = False) -> Array:
    """An action mask, flat or with an array for each part, as flags. A misfit is a ValueError."""
    if isinstance(space, Box):
        raise ValueError("there is an action mask, but the actions are a Box")
    flags = _flags(mask)
    if flags.size != sum(space.counts):
        raise ValueError(
            f"the action mask has {flags.size} entries, but the actions have {sum(space.counts)} values"
        )
    if not np.logical_or.reduceat(flags, offsets(space.counts)).all():
        if not ended:
            raise ValueError("the action mask allows no action")
        return np.ones_like(flags)
    return flags


def _flags(mask: Any) -> Array:
    if isinstance(mask, tuple | list) and len(mask) and not np.isscalar(mask[0]):
        return np.concatenate([_flags(part) for part in mask])
    array = np.ravel(mask)
    if array.dtype != bool and np.count_nonzero((array != 0) & (array != 1)):
        raise ValueError(f"the action mask should hold only 0 and 1, not {array}")
    return array.astype(bool)
