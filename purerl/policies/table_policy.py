"""An ε-greedy policy over a table of action values."""

from typing import Literal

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
        state = np.zeros(observation.shape[:-1], np.int64)
        for axis in self.axes:
            if axis.one_hot:
                point = observation[..., axis.first_feature : axis.first_feature + axis.points].argmax(-1)
            else:
                place = (observation[..., axis.first_feature] - axis.low) / axis.spacing
                point = within(np.rint(place), 0, axis.points - 1).astype(np.int64)
            state = state * axis.points + point
        return state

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
        members = np.indices(observation.shape[:-1], sparse=True)[: self.epsilon.ndim]
        return *members, self.state_of(observation)

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)
