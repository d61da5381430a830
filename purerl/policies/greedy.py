"""Acting ε-greedily on action values, whether a table or a network gives them."""

from typing import TYPE_CHECKING

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.records import Array, derived
from purerl.core.spaces import combinations, offsets
from purerl.policies.actions import Decoder


class EpsilonGreedy(Behaviour):
    """An action with several parts is numbered as a whole, like a state."""

    if TYPE_CHECKING:
        decoder: derived[Decoder]

    def all_q_values(self, observation: Array) -> Array:
        """Q `[*stack, env, actions]`, in the environment's own reward units."""
        raise NotImplementedError

    def _epsilon(self) -> Array:
        return np.asarray(self.epsilon[..., None, None])  # type: ignore[attr-defined]

    @derived
    def parts(self) -> Array:
        """The parts of each numbered action, `[actions, parts]`."""
        return combinations(self.decoder.counts)

    @derived
    def mask_places(self) -> Array:
        """Where each of those parts stands in an action mask."""
        return np.asarray(self.parts + offsets(self.decoder.counts))

    def number_of(self, action: Array) -> Array:
        return np.asarray(np.ravel_multi_index(tuple(action.T), self.decoder.counts)).T

    def allowed(self, mask: Array) -> Array:
        """Which numbered actions a mask allows."""
        return np.asarray(mask[..., self.mask_places].all(-1))

    def q_values(self, observation: Array, mask: Array | None = None) -> Array:
        return self.masked(self.all_q_values(observation), mask)

    def masked(self, q: Array, mask: Array | None) -> Array:
        """Q, with −∞ for masked actions."""
        return q if mask is None else np.where(self.allowed(mask), q, -np.inf)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """One number to decide whether to explore, and one for each action to draw lots with."""
        return generator.random((*shape, 1 + len(self.parts)))

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        return self.best_or_random(self.q_values(observation, mask), noise)

    def best_or_random(self, q: Array, noise: Array | None) -> Array:
        if noise is not None:
            q = np.where((noise[..., :1] < self._epsilon()) & (q > -np.inf), np.inf, q)
            is_best = q == np.maximum.reduce(q, -1, keepdims=True)
            q = np.where(is_best, noise[..., 1:], -1)  # lots break ties too
        return np.asarray(self.parts[q.argmax(axis=-1)])

    def probabilities(self, observation: Array, mask: Array | None = None) -> Array:
        """How likely `choose` is to pick each numbered action when it explores with the stored ε."""
        q, epsilon = self.q_values(observation, mask), self._epsilon()
        allowed, best = q > -np.inf, q == q.max(axis=-1, keepdims=True)
        exploring = allowed / allowed.sum(axis=-1, keepdims=True)
        return np.asarray(epsilon * exploring + (1 - epsilon) * best / best.sum(axis=-1, keepdims=True))

    def value(self, observation: Array, mask: Array | None = None) -> Array:
        return np.asarray(self.q_values(observation, mask).max(axis=-1))
