"""An ε-greedy policy over a table of action values."""

from math import prod
from typing import Literal

import numpy as np

from purerl.core.records import Array, Frozen, Reals, derived, record, seal, settings
from purerl.core.spaces import Spaces, offsets
from purerl.core.stacks import align
from purerl.policies.actions import Decoder, decoder


@settings
class Axis:
    """One axis of a table: a one-hot choice, or evenly spaced points for a single number."""

    first_feature: int
    points: int
    one_hot: bool = False
    low: float = 0.0
    spacing: float = 1.0


@record
class TablePolicy:
    kind: Literal["table"] = "table"
    spaces: Spaces
    levels: int
    axes: tuple[Axis, ...]
    q: Reals
    """`[*stack, states, actions]`. An action with several parts is numbered like a state."""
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
                point = np.minimum(np.maximum(np.rint(place), 0), axis.points - 1).astype(np.int64)
            state = state * axis.points + point
        return state

    def q_values(self, observation: Array, mask: Array | None = None) -> Array:
        """Q `[*stack, ..., actions]`, with −∞ for masked actions."""
        q = self.q[self._rows(observation)]
        return np.asarray(q if mask is None else np.where(mask[..., self.mask_places].all(-1), q, -np.inf))

    def entries(self, observation: Array, action: Array) -> Array:
        """Where each step's Q(s, a) stands in the flattened table."""
        number = np.ravel_multi_index(tuple(np.moveaxis(action, -1, 0)), self.decoder.counts)
        return np.asarray(np.ravel_multi_index((*self._rows(observation), number), self.q.shape))

    def moved(self, entries: Array, *, delta: Array, rate: Array) -> Array:
        """The table with `rate` × `delta` added to `entries`. One that is named k times takes their mean."""
        q, visits = self.q.copy(), np.bincount(entries.ravel())[entries]
        np.add.at(q.reshape(-1), entries, align(rate, delta.ndim) * delta / visits)
        return seal(q)

    def _rows(self, observation: Array) -> tuple[Array, ...]:
        members = np.indices(observation.shape[:-1], sparse=True)[: self.epsilon.ndim]
        return *members, self.state_of(observation)

    @derived
    def parts(self) -> Array:
        """The parts of each numbered action, `[actions, parts]`."""
        counts = self.decoder.counts
        return np.indices(counts).reshape(len(counts), prod(counts)).T

    @derived
    def mask_places(self) -> Array:
        """Where each of those parts stands in an action mask."""
        return np.asarray(self.parts + offsets(self.decoder.counts))

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """One number to decide whether to explore, and one for each action to draw lots with."""
        return generator.random((*shape, 1 + self.q.shape[-1]))

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        q = self.q_values(observation, mask)
        if noise is not None:
            q = np.where((noise[..., :1] < self.epsilon[..., None, None]) & (q > -np.inf), 1e30, q)
            q = np.where(q == q.max(axis=-1, keepdims=True), noise[..., 1:], -1)  # lots break ties too
        return np.asarray(self.parts[q.argmax(axis=-1)])

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)

    def probabilities(self, observation: Array, mask: Array | None = None) -> Array:
        """How likely `choose` is to pick each numbered action when it explores with the stored ε."""
        q, epsilon = self.q_values(observation, mask), self.epsilon[..., None, None]
        allowed, best = q > -np.inf, q == q.max(axis=-1, keepdims=True)
        exploring = allowed / allowed.sum(axis=-1, keepdims=True)
        return np.asarray(epsilon * exploring + (1 - epsilon) * best / best.sum(axis=-1, keepdims=True))

    def value(self, observation: Array, mask: Array | None = None) -> Array:
        return np.asarray(self.q_values(observation, mask).max(axis=-1))
