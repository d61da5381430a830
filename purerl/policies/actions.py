"""From what a policy chooses to what an environment accepts."""

from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from pydantic import AfterValidator, Field

from purerl.core.errors import InputError
from purerl.core.numbers import Whole
from purerl.core.records import Array
from purerl.core.spaces import Choices, Spaces, is_bound


def _not_one(levels: int) -> int:
    if levels == 1:
        raise ValueError("should be 0, or at least 2")
    return levels


Levels: TypeAlias = Annotated[Whole, Field(ge=0, le=1000), AfterValidator(_not_one)]


class Decoder(NamedTuple):
    """action = clip(offset + scale · chosen, low, high), in the space's shape and dtype."""

    offset: Array
    scale: Array
    low: Array
    high: Array
    shape: tuple[int, ...]
    dtype: np.dtype[np.generic]
    counts: tuple[int, ...]
    """How many values each part chooses among. Empty for continuous actions."""
    shifts_only: bool = False
    bounded: bool = True

    def __call__(self, chosen: Array) -> Array:
        if self.shifts_only:
            action = chosen + self.offset
        else:
            action = np.minimum(np.maximum(self.offset + self.scale * chosen, self.low), self.high)
            action = action if self.dtype.kind == "f" else np.rint(action)
        return np.asarray(action, self.dtype).reshape(chosen.shape[:-1] + self.shape)


def decoder(spaces: Spaces, levels: int) -> Decoder:
    """Choices count from 0. A bounded Box is spread over [−1, 1], or over `levels` evenly spaced values."""
    space = spaces.action
    dtype = np.dtype(space.dtype)
    if isinstance(space, Choices):
        if levels:
            raise InputError(f"agent.levels splits Box actions, but these are {space.kind}. Set it to 0.")
        starts = np.array(space.starts)
        last = starts + space.counts - 1
        return Decoder(starts, np.ones_like(starts), starts, last, space.shape, dtype, space.counts, True)
    low, high = np.array(space.low), np.array(space.high)
    bounded = is_bound(low, space.dtype) & is_bound(high, space.dtype)
    largest = float(np.finfo(dtype).max) if dtype.kind == "f" else 2.0**53
    low, high = np.where(low < 0, np.maximum(low, -largest), low), np.minimum(high, np.maximum(largest, low))
    half = high / 2 - low / 2
    bounded &= half <= spaces.widest_action / 2
    if not levels:
        centre = np.where(bounded, low / 2 + high / 2, np.clip(0, low, high))
        return Decoder(
            centre, np.where(bounded, half, 1), low, high, space.shape, dtype, (), bounded=bool(bounded.all())
        )
    if not bounded.all():
        raise InputError("agent.levels needs a Box with finite bounds. Set it to 0 and use 'ppo'.")
    return Decoder(low, (high - low) / (levels - 1), low, high, space.shape, dtype, (levels,) * low.size)
