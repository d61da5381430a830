"""Observation and action spaces as plain records, so that a stored policy carries its own."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate, pairwise
from math import inf, prod
from typing import Annotated, Any, Literal, TypeAlias
from unicodedata import normalize

import numpy as np
from pydantic import Field

from purerl.core.records import Array, derived, seal, settings


@settings
class Box:
    """Real or whole numbers between bounds. `low` and `high` are flat."""

    kind: Literal["Box"] = "Box"
    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str = "float32"

    @derived
    def is_image(self) -> bool:
        """It runs from 0 to 255 and has two sides of 8 or more, or has a third axis and two of 28 or more."""
        if len(self.shape) < 2:
            return False
        *channels, side, _ = sorted(self.shape)
        return (side >= 8 and min(self.low) == 0 and max(self.high) == 255) or (side >= 28 and bool(channels))


@settings
class Choices:
    """Whole numbers, the i-th being one of `counts[i]` values from `starts[i]`. Both are flat."""

    kind: Literal["Discrete", "MultiDiscrete", "MultiBinary"] = "Discrete"
    shape: tuple[int, ...] = ()
    counts: tuple[int, ...]
    starts: tuple[int, ...]
    dtype: str = "int64"


@settings
class Group:
    """A Dict or Tuple of spaces. A Tuple's keys are its indexes."""

    kind: Literal["Dict", "Tuple"]
    keys: tuple[str | int, ...]
    parts: tuple["Space", ...]


Space: TypeAlias = Annotated[Box | Choices | Group, Field(discriminator="kind")]


def leaves(space: Space) -> Iterator[Box | Choices]:
    """The simple spaces inside `space`, in the order in which they are flattened."""
    if isinstance(space, Group):
        for part in space.parts:
            yield from leaves(part)
    else:
        yield space


def is_one_hot(leaf: Box | Choices) -> bool:
    return leaf.kind in ("Discrete", "MultiDiscrete")


@lru_cache(maxsize=64)
def offsets(counts: tuple[int, ...]) -> Array:
    """Where each choice begins, in a mask or a one-hot vector."""
    return seal(np.cumsum((0, *counts[:-1])))


@lru_cache(maxsize=16)
def combinations(counts: tuple[int, ...]) -> Array:
    """Every way to make these choices, `[combinations, parts]`. Its row is an action's number."""
    return seal(np.indices(counts).reshape(len(counts), prod(counts)).T)


def flat_size(leaf: Box | Choices) -> int:
    """How many numbers a value takes once flattened."""
    return sum(leaf.counts) if isinstance(leaf, Choices) and is_one_hot(leaf) else prod(leaf.shape)


def leaf_features(space: Space) -> list[tuple[Box | Choices, slice]]:
    """Each of the `leaves`, and where it stands among the flattened features."""
    ends = pairwise(accumulate(map(flat_size, leaves(space)), initial=0))
    return [(leaf, slice(*own)) for leaf, own in zip(leaves(space), ends, strict=True)]


def one_hot(leaf: Choices, values: Array) -> Array:
    """Rows of whole numbers as rows of flags."""
    flags = np.zeros((len(values), flat_size(leaf)), bool)
    np.put_along_axis(flags, (values - leaf.starts + offsets(leaf.counts)).astype(int), True, axis=1)
    return flags


def has_image(space: Space) -> bool:
    return any(isinstance(leaf, Box) and leaf.is_image for leaf in leaves(space))


def flat_dtype(space: Space) -> np.dtype[Any]:
    """One that holds every number of a flattened observation. Images stay bytes, if all beside them can."""
    if has_image(space) and all(
        is_one_hot(leaf) or leaf.dtype in ("uint8", "bool") for leaf in leaves(space)
    ):
        return np.dtype(np.uint8)
    narrow = all(isinstance(leaf, Choices) or np.can_cast(leaf.dtype, np.float32) for leaf in leaves(space))
    return np.dtype(np.float32 if narrow else np.float64)


@settings
class Columns:
    """What a table calls each raw number of an observation and of an action, in the order of their leaves."""

    observation: tuple[str, ...]
    action: tuple[str, ...]
    texts: tuple[tuple[str, tuple[str, ...]], ...] = ()
    """Each column of text, with its values in the order of their numbers."""
    inferred: bool = False
    """The spaces are only what the table showed, so an environment's may differ from them."""
    alphabetical: bool = False
    """Some texts are numbered by the alphabet, which says nothing of how an environment numbers them."""


def plain(name: object) -> str:
    """A column's name or a text, as it is compared: letter case, spacing and a full stop do not count."""
    return "_".join(normalize("NFKC", str(name)).casefold().split()).removesuffix(".")


def raw_parts(space: Space) -> list[range | None]:
    """For each number of a value before it is flattened: what it chooses among, or None for a Box's."""
    parts: list[range | None] = []
    for leaf in leaves(space):
        if isinstance(leaf, Box):
            parts += [None] * len(leaf.low)
        else:
            parts += [range(start, start + n) for start, n in zip(leaf.starts, leaf.counts, strict=True)]
    return parts


@settings
class Game:
    """Several players in one environment. `games.py` says where each stands in its rows."""

    players: tuple[str, ...]
    seats: tuple["Spaces", ...]
    """Each player's own spaces."""
    state: int = 0
    """The features of the state of the whole, if it has one."""
    is_open: bool | None = False
    """The players move in turn, and nothing is hidden from them. None until a trial has shown that."""
    fixed: tuple[str, ...] = ()
    """The players that do not learn."""

    @property
    def is_hidden(self) -> bool:
        return len(self.players) > 1 and not self.is_open


@settings
class Spaces:
    """What an environment shows and what it accepts."""

    observation: Space
    action: Space
    masks: Literal["none", "given", "observed"] = "none"
    """Where action masks come from: beside the observation, or from its part `action_mask`."""
    widest_action: float = inf
    """An action whose bounds lie further apart than this counts as unbounded."""
    columns: Columns | None = None
    """For a policy that learned from a table."""
    game: Game | None = None
    told: int = 0
    """For players who share networks, so many flags follow the observation, and say whose it is."""
    unseen: int = 0
    """Then come so many features that only a critic sees."""
    hidden: bool = False
    """They are a player's, in a game where something is hidden or moves are made at once."""

    @derived
    def features(self) -> int:
        """The length of a flattened observation."""
        return sum(map(flat_size, leaves(self.observation))) + self.told + self.unseen

    @derived
    def row_dtype(self) -> np.dtype[Any]:
        """That of the observations in a rollout."""
        is_narrow = has_image(self.observation) and not self.unseen
        return flat_dtype(self.observation) if is_narrow else np.dtype(np.float64)

    @derived
    def action_counts(self) -> tuple[int, ...]:
        """How many values each discrete part of an action has."""
        return tuple(n for leaf in leaves(self.action) if isinstance(leaf, Choices) for n in leaf.counts)

    @derived
    def action_numbers(self) -> int:
        """How many numbers of an action come from a Box."""
        return sum(len(leaf.low) for leaf in leaves(self.action) if isinstance(leaf, Box))

    @derived
    def mask_size(self) -> int:
        """The length of an action mask: one flag for each value of each choice."""
        return sum(self.action_counts)

    @derived
    def goals(self) -> tuple[slice, ...]:
        """Where the parts `achieved_goal` and `desired_goal` stand among the features, if anywhere."""
        seen, names = self.observation, ("achieved_goal", "desired_goal")
        if not isinstance(seen, Group) or not set(names) <= set(seen.keys):
            return ()
        ends = list(accumulate((sum(map(flat_size, leaves(part))) for part in seen.parts), initial=0))
        achieved, desired = (slice(*ends[seen.keys.index(name) :][:2]) for name in names)
        return (achieved, desired) if achieved.stop - achieved.start == desired.stop - desired.start else ()

    @derived
    def mask_features(self) -> Array:
        """Which features hold the flags of the part `action_mask`. Of stacked frames, the newest."""
        assert isinstance(self.observation, Group)
        place = self.observation.keys.index("action_mask")
        *before, part = self.observation.parts[: place + 1]
        start = sum(flat_size(leaf) for each in before for leaf in leaves(each))
        flags: list[int] = []
        for leaf, own in leaf_features(part):
            step = 2 if is_one_hot(leaf) else 1  # a flag that is a choice of two is coded as (no, yes)
            flags += range(start + own.start + step - 1, start + own.stop, step)
        stacked = isinstance(part, Box) and part.shape[-1:] == (self.mask_size,)
        return np.array(flags[-self.mask_size :] if stacked else flags)


def is_bound(bounds: Array, dtype: str) -> Array:
    """Which of these are real bounds. One near the limit of its type, or of float32, stands for none."""
    kind, size = np.dtype(dtype), np.abs(bounds)
    limits = [float(np.finfo(each).max) for each in ("float32", "float64", dtype) if "float" in each]
    limits += [float(np.iinfo(kind).max) + 1] if kind.kind in "iu" and kind.itemsize >= 4 else []
    near = [(limit / 4 <= size) & (size / 1.001 <= limit) for limit in limits]
    return np.asarray(np.isfinite(size) & ~np.any(near, axis=0))
