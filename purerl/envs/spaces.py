"""Between Gymnasium's or old Gym's spaces and purerl's records."""

from dataclasses import replace
from math import prod
from typing import Any, NamedTuple

import gymnasium.spaces as gs
import numpy as np

from purerl.core.errors import InputError, NeedsWrapper
from purerl.core.games import spaces_of
from purerl.core.nesting import packed
from purerl.core.records import Array
from purerl.core.spaces import Box, Choices, Game, Group, Space, Spaces, leaves, raw_parts
from purerl.policies.actions import decoder
from purerl.policies.random_policy import in_the_space

MAX_FEATURES, MAX_CHOICES = 1_000_000, 100_000
MAX_IMAGE = 2**17
_KINDS = ("Box", "Discrete", "MultiDiscrete", "MultiBinary", "Dict", "Tuple")
_REFUSED = {"Text": "text", "Graph": "a graph", "Sequence": "a sequence", "OneOf": "one of several spaces"}


class GameSpace(gs.Box):
    """The rows that show all of a game's players."""

    def __init__(self, game: Game) -> None:
        super().__init__(-np.inf, np.inf, (spaces_of(game).features,), np.float64)
        self.game = game


def describe(observation: Any, action: Any, *, masks: bool = True) -> Spaces:
    """An environment's spaces as records. Those that purerl cannot train on are refused, with the cause.

    With `masks`, a part `action_mask` of the observation is taken as the mask of the actions.
    """
    if isinstance(observation, GameSpace):
        return spaces_of(observation.game)
    _advise_on_text(observation)
    seen, done = record_of(observation, "The observation"), record_of(action, "The action")
    _refuse_large_images(seen)
    spaces = Spaces(observation=seen, action=done)
    if not 0 < spaces.features <= MAX_FEATURES:
        raise InputError(
            f"An observation has {spaces.features:,} features; purerl takes 1 to {MAX_FEATURES:,}."
        )
    if spaces.mask_size > MAX_CHOICES:
        raise InputError(
            f"The actions have {spaces.mask_size:,} values; purerl takes up to {MAX_CHOICES:,}. "
            "Split the choice into the parts of a MultiDiscrete, or make it a Box."
        )
    if not (masks and spaces.mask_size and isinstance(seen, Group) and "action_mask" in seen.keys):
        return spaces
    if (flags := spaces.mask_features.size) != spaces.mask_size:
        raise InputError(
            f"The observation's action_mask has {flags} entries, but the actions have {spaces.mask_size} "
            "values. If it is no mask, set env.masks=false."
        )
    _require_same_order(seen.parts[seen.keys.index("action_mask")], done)
    return replace(spaces, masks="observed")


def _require_same_order(mask: Space, action: Space) -> None:
    """An observed mask is read in its own order, which must be that of the action's discrete parts."""
    if not (isinstance(mask, Group) and isinstance(action, Group) and mask.kind == action.kind == "Dict"):
        return
    shared = [key for key in action.keys if key in mask.keys]
    if shared != [key for key in mask.keys if key in action.keys]:
        raise InputError(f"The observation's action_mask must list its keys in the actions' order: {shared}.")
    for key in shared:
        _require_same_order(mask.parts[mask.keys.index(key)], action.parts[action.keys.index(key)])


def in_double(space: Space) -> Space:
    """The space of an environment that returns more digits than its Box's dtype holds."""
    if isinstance(space, Group):
        return replace(space, parts=tuple(map(in_double, space.parts)))
    return replace(space, dtype="float64") if isinstance(space, Box) else space


def same_form(a: Space, b: Space) -> bool:
    """Whether both flatten alike. The bounds and the dtype of a Box do not matter to that."""
    return gymnasium_space(in_double(a), lossless=True) == gymnasium_space(in_double(b), lossless=True)


def raw_rows(space: Space, features: Array) -> Array:
    """Flattened observations as a table holds them, where a choice is one number."""
    parts = packed(in_double(space), features)
    return np.concatenate([part.reshape(len(features), -1) for part in parts], axis=1)


class Fit(NamedTuple):
    """Between an environment's spaces and those that were inferred from a table, number by number."""

    real: Spaces
    inferred: Spaces

    @property
    def observations_fit(self) -> bool:
        real, inferred = self.real.observation, self.inferred.observation
        return same_form(real, inferred) or (
            isinstance(inferred, Box) and len(inferred.low) == len(raw_parts(real))
        )

    @property
    def actions_fit(self) -> bool:
        """A log may use few of the choices, or one more. Its numbers may overshoot, but not tenfold."""
        real, seen = decoder(self.real, 0), decoder(self.inferred, 0)
        if real.low.size != seen.low.size:
            return False
        reach = 5 * (real.high - real.low)
        overlap = (seen.low <= real.high) & (seen.high >= real.low)
        near = overlap & (seen.low >= real.low - reach) & (seen.high <= real.high + reach)
        return bool(near.all()) and all(
            set(own) <= set(theirs) or own == range(theirs.start, theirs.stop + 1)
            for own, theirs in self._parts
            if own and theirs
        )

    @property
    def _parts(self) -> list[tuple[range | None, range | None]]:
        return list(zip(raw_parts(self.inferred.action), raw_parts(self.real.action), strict=True))

    def observations(self, features: Array) -> Array:
        alike = isinstance(self.real.observation, Box) or not isinstance(self.inferred.observation, Box)
        return features if alike else raw_rows(self.real.observation, features)

    def actions(self, given: Array) -> Array:
        """The nearest members of the environment's space."""
        real = decoder(self.real, 0)
        numbers = np.clip(given.reshape(len(given), -1), real.low, real.high)
        whole = real.dtype.kind != "f" if real.whole is None else real.whole
        return in_the_space(self.real.action, np.where(whole, np.rint(numbers), numbers))

    def masks(self, given: Array | None, rows: int) -> Array | None:
        """A flag for each choice that the policy knows. One that the environment lacks is forbidden."""
        if given is None and all(own.stop <= theirs.stop for own, theirs in self._parts if own and theirs):
            return None
        flags = np.ones((rows, self.real.mask_size), bool) if given is None else given
        columns, start = [], 0
        for own, theirs in self._parts:
            if theirs and not own and not flags[:, start : start + len(theirs)].all():
                raise InputError("The environment masks an action that the policy learned as a number.")
            for value in own or ():
                known = theirs and value in theirs
                columns.append(
                    flags[:, start + value - theirs.start] if theirs and known else np.full(rows, not theirs)
                )
            start += len(theirs or ())
        return np.stack(columns, axis=1) if columns else None


def space_text(space: Space) -> str:
    """As Gymnasium prints it, on one line of limited length."""
    return " ".join(str(gymnasium_space(space)).split())[:200]


def record_of(space: Any, what: str) -> Space:
    names = [kind.__name__ for kind in type(space).__mro__]  # by name, since old Gym has its own classes
    if (size := prod(getattr(space, "shape", None) or ())) > MAX_FEATURES:
        raise InputError(f"{what} has {size:,} numbers; purerl takes up to {MAX_FEATURES:,}.")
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


def _refuse_large_images(space: Space) -> None:
    for leaf in leaves(space):
        if isinstance(leaf, Box) and leaf.is_image and len(leaf.low) > MAX_IMAGE:
            raise InputError(
                f"The observation holds an image of shape {leaf.shape}, which is {len(leaf.low):,} numbers; "
                f"purerl takes up to {MAX_IMAGE:,}. Shrink it in the environment, as image[::2, ::2] does."
            )


def _advise_on_text(space: Any) -> None:
    """If some of a Dict's parts are of no use, such as a mission in words, a wrapper can leave them out."""
    if not isinstance(space, gs.Dict):
        return
    usable = [key for key, part in space.items() if _is_numbers(part)]
    if not usable or len(usable) == len(space):
        return
    try:
        record_of(space, "The observation")
    except InputError as error:
        wrapper = {"name": "gymnasium.wrappers:FilterObservation", "kwargs": {"filter_keys": usable}}
        raise NeedsWrapper(f"{error} To train without that part, add a wrapper:", wrapper) from None


def _is_numbers(space: Any) -> bool:
    if isinstance(space, gs.Dict | gs.Tuple):
        return all(map(_is_numbers, space.values() if isinstance(space, gs.Dict) else space))
    return any(kind.__name__ in _KINDS for kind in type(space).__mro__)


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
