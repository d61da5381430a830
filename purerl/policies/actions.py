"""From what a policy chooses to what an environment accepts."""

from functools import lru_cache
from typing import Annotated, NamedTuple, TypeAlias

import numpy as np
from pydantic import AfterValidator, Field

from purerl.core.errors import InputError
from purerl.core.numbers import Whole
from purerl.core.records import Array, within
from purerl.core.spaces import Box, Choices, Group, Spaces, is_bound, leaves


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
    """How many values each part chooses among. Continuous parts have no entry, and are chosen last."""
    shifts_only: bool = False
    bounded: bool = True
    order: Array | None = None
    """For a Dict or Tuple: where each of its numbers stands among the chosen ones."""
    whole: Array | None = None
    """And which of its numbers are rounded."""

    @property
    def numbers(self) -> int:
        """How many parts are continuous."""
        return self.low.size - len(self.counts)

    def __call__(self, chosen: Array) -> Array:
        if self.order is not None:
            chosen = chosen[..., self.order]
        if self.shifts_only:
            action = chosen + self.offset
        else:
            action = within(self.offset + self.scale * chosen, self.low, self.high)
            action = action if self.dtype.kind == "f" else np.rint(action)
        if self.whole is not None:
            action = np.where(self.whole, np.rint(action), action)
        return np.asarray(action, self.dtype).reshape(chosen.shape[:-1] + self.shape)

    def encoded(self, action: Array) -> Array:
        """The reverse: the nearest choice for each of an environment's actions `[..., numbers]`."""
        chosen = (within(action, self.low, self.high) - self.offset) / np.where(self.scale, self.scale, 1)
        chosen = chosen if self.order is None else chosen[..., self.order.argsort()]
        choices = len(self.counts)
        chosen = np.concatenate([np.rint(chosen[..., :choices]), chosen[..., choices:]], axis=-1)
        return chosen.astype(np.float32 if self.numbers else np.int64)


def decoder(spaces: Spaces, levels: int) -> Decoder:
    """Choices count from 0. A bounded Box is spread over [−1, 1], or over `levels` evenly spaced values."""
    if not isinstance(spaces.action, Group):
        return _simple_decoder(spaces.action, levels, spaces.widest_action)
    if levels and spaces.action_counts:
        raise InputError("agent.levels splits Box actions, but these have discrete parts. Set it to 0.")
    each = [_simple_decoder(leaf, levels, spaces.widest_action) for leaf in leaves(spaces.action)]
    sizes = [part.low.size for part in each]
    continuous = np.repeat([not part.counts for part in each], sizes)
    return Decoder(
        offset=np.concatenate([part.offset for part in each], dtype=float),
        scale=np.concatenate([part.scale for part in each], dtype=float),
        low=np.concatenate([part.low for part in each], dtype=float),
        high=np.concatenate([part.high for part in each], dtype=float),
        shape=(sum(sizes),),
        dtype=np.dtype(np.float64),
        counts=tuple(count for part in each for count in part.counts),
        bounded=all(part.bounded for part in each),
        order=continuous.argsort(kind="stable").argsort(),
        whole=np.repeat([part.dtype.kind != "f" for part in each], sizes),
    )


def refuse_mixed(spaces: Spaces, who: str, advice: str = "Use 'ppo'.") -> None:
    """For whatever needs an action to be all choices or all numbers."""
    if spaces.action_counts and spaces.action_numbers:
        raise InputError(f"{who} cannot take actions that mix discrete parts with a Box. {advice}")


@lru_cache(maxsize=64)
def _simple_decoder(space: Box | Choices, levels: int, widest_action: float) -> Decoder:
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
    bounded &= half <= widest_action / 2
    if not levels:
        centre = np.where(bounded, low / 2 + high / 2, np.clip(0, low, high))
        return Decoder(
            centre, np.where(bounded, half, 1), low, high, space.shape, dtype, (), bounded=bool(bounded.all())
        )
    if not bounded.all():
        raise InputError("agent.levels needs a Box with finite bounds. Set it to 0 and use 'ppo'.")
    return Decoder(low, (high - low) / (levels - 1), low, high, space.shape, dtype, (levels,) * low.size)
