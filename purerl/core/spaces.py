"""Observation and action spaces as plain records, so that a stored policy carries its own."""

from collections.abc import Iterator
from math import prod
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import Field

from purerl.core.records import Array, derived, settings


@settings
class Box:
    """Real or whole numbers between bounds. `low` and `high` are flat."""

    kind: Literal["Box"] = "Box"
    shape: tuple[int, ...]
    low: tuple[float, ...]
    high: tuple[float, ...]
    dtype: str = "float32"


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
ActionSpace: TypeAlias = Annotated[Box | Choices, Field(discriminator="kind")]


def leaves(space: Space) -> Iterator[Box | Choices]:
    """The simple spaces inside `space`, in the order in which they are flattened."""
    if isinstance(space, Group):
        for part in space.parts:
            yield from leaves(part)
    else:
        yield space


def is_one_hot(leaf: Box | Choices) -> bool:
    return leaf.kind in ("Discrete", "MultiDiscrete")


def offsets(counts: tuple[int, ...]) -> Array:
    """Where each choice begins, in a mask or a one-hot vector."""
    return np.cumsum((0, *counts[:-1]))


def flat_size(leaf: Box | Choices) -> int:
    """How many numbers a value takes once flattened."""
    return sum(leaf.counts) if isinstance(leaf, Choices) and is_one_hot(leaf) else prod(leaf.shape)


@settings
class Spaces:
    """What an environment shows and what it accepts."""

    observation: Space
    action: ActionSpace

    @derived
    def features(self) -> int:
        """The length of a flattened observation."""
        return sum(map(flat_size, leaves(self.observation)))

    @derived
    def mask_size(self) -> int:
        """The length of an action mask: one flag for each value of each choice."""
        return sum(self.action.counts) if isinstance(self.action, Choices) else 0
