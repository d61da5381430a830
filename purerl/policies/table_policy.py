"""An ε-greedy policy over a table of action values."""

from functools import lru_cache
from math import prod
from typing import Any, Literal, NamedTuple

import numpy as np

from purerl.core.records import Array, Frozen, Reals, derived, record, seal, settings, within
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.policies.actions import Decoder, decoder
from purerl.policies.greedy import EpsilonGreedy


@settings
class Axis:
    """One axis of a table: a one-hot choice, or evenly spaced points for a single number."""

    first_feature: int
    points: int
    one_hot: bool = False
    low: float = 0.0
    spacing: float = 1.0


class _Grid(NamedTuple):
    """The evenly spaced axes, side by side. A point along an axis is `stride` rows of the table."""

    features: Array
    low: Array
    spacing: Array
    last: Array
    strides: Array


@lru_cache(maxsize=16)
def _layout(axes: tuple[Axis, ...], seen: np.dtype[Any]) -> tuple[_Grid, list[tuple[slice, int]]]:
    """The grid, and the features and stride of each one-hot axis."""
    each = [(axis, prod(later.points for later in axes[i + 1 :])) for i, axis in enumerate(axes)]
    rows = [(a.first_feature, a.low, a.spacing, a.points - 1, stride) for a, stride in each if not a.one_hot]
    features, low, spacing, last, strides = np.reshape(rows, (-1, 5)).T
    dtype = np.result_type(seen, 0.0)
    grid = _Grid(features.astype(int), low.astype(dtype), spacing.astype(dtype), last, strides)
    return grid, [(slice(a.first_feature, a.first_feature + a.points), n) for a, n in each if a.one_hot]


@lru_cache(maxsize=16)
def _members(stack: tuple[int, ...], rank: int) -> tuple[Array, ...]:
    return tuple(seal(align(each, rank)) for each in np.indices(stack, sparse=True))


@record
class TablePolicy(EpsilonGreedy):
    """Q-learning's policy, which is its table."""

    kind: Literal["table"] = "table"
    spaces: Spaces
    levels: int
    axes: tuple[Axis, ...]
    q: Reals
    """`[*stack, states, actions]`."""
    epsilon: Frozen

    @derived
    def decoder(self) -> Decoder:
        return decoder(self.spaces, self.levels)

    def state_of(self, observation: Array) -> Array:
        """The table's row for each observation: the nearest point on every axis, clamped."""
        grid, choices = _layout(self.axes, observation.dtype)
        place = (observation.take(grid.features, axis=-1) - grid.low) / grid.spacing
        state = within(np.rint(place), 0.0, grid.last).dot(grid.strides).astype(np.int64)
        for features, stride in choices:
            state = state + stride * observation[..., features].argmax(-1)
        return np.asarray(state)

    def all_q_values(self, observation: Array) -> Array:
        return np.asarray(self.q[self._rows(observation)])

    def entries(self, observation: Array, action: Array) -> Array:
        """Where each step's Q(s, a) stands in the flattened table."""
        return np.asarray(
            np.ravel_multi_index((*self._rows(observation), self.number_of(action)), self.q.shape)
        )

    def moved(self, entries: Array, *, delta: Array, rate: Array, idle: Array | None = None) -> Array:
        """The table with `rate` × `delta` added to `entries`. One that is named k times takes their mean."""
        change = align(rate, delta.ndim) * delta
        if idle is not None:
            entries, change = entries[~idle], change[~idle]
        q, visits = self.q.copy(), np.bincount(entries.ravel())[entries]
        np.add.at(q.reshape(-1), entries, change / visits)
        return seal(q)

    def _rows(self, observation: Array) -> tuple[Array, ...]:
        return *_members(self.epsilon.shape, observation.ndim - 1), self.state_of(observation)

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)
