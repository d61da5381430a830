"""The policies of the agents that learn action values from replay."""

from typing import Literal

import numpy as np

from purerl.core.records import Array, Reals, derived, record, seal
from purerl.core.spaces import combinations
from purerl.core.stacks import align
from purerl.nn.categorical import CategoricalHead
from purerl.nn.network import Network, Tape, forward
from purerl.policies.greedy import EpsilonGreedy
from purerl.policies.network_policy import NetworkPolicy

REWARD_SPREADS = 10


@record
class ReplayPolicy(NetworkPolicy):
    """Its `returns` are the statistics of single rewards."""

    epsilon: Reals
    """The share of its exploring steps that are random. It is 1 until learning begins."""

    @derived
    def reward_scale(self) -> Array:
        """Ten times the rewards' root mean square, which keeps values within a few units of 0."""
        if self.returns is None:
            return np.ones(())
        scale = REWARD_SPREADS * np.sqrt(self.returns.mean_square)[..., 0]
        return np.where(scale > 0, scale, 1)


@record
class QNetworkPolicy(EpsilonGreedy, ReplayPolicy):
    """Its network `q` gives a value for each action."""

    kind: Literal["q-network"] = "q-network"  # type: ignore[assignment]
    longest_hold: int = 1

    @property
    def q(self) -> Network:
        return self.model.networks["q"]

    def for_critics(self, action: Array) -> Array:
        """Each action's number, which is its place among the outputs."""
        return self.number_of(action)

    def all_q_values(self, observation: Array) -> Array:
        q = self.outputs(observation)
        return np.asarray(q * align(self.reward_scale, q.ndim))

    def _value_of(self, x: Array, mask: Array | None) -> Array:
        return np.asarray(self.masked(forward(self.q, x)[0], mask).max(axis=-1))

    def decide(self, outputs: Array, noise: Array | None, mask: Array | None) -> Array:
        return self.best_or_random(self.masked(outputs, mask), noise)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Each draw is held for k steps, with a chance that falls as 1 / k² (Dabney et al., 2021).

        Single random steps cancel out. Held ones can swing a car up a hill.
        """
        draws, chances = super().noise(generator, shape), np.arange(1, self.longest_hold + 1) ** -2.0
        holds = 1 + (np.cumsum(chances) / chances.sum()).searchsorted(generator.random(shape))
        time = np.arange(shape[0]).reshape((-1,) + (1,) * (len(shape) - 1))
        renewed = np.zeros((shape[0] + 1, *shape[1:]), bool)
        np.put_along_axis(renewed, np.minimum(holds.cumsum(axis=0), shape[0]), True, axis=0)
        return np.take_along_axis(draws, np.maximum.accumulate(time * renewed[:-1])[..., None], axis=0)


def critics_forward(critics: Network, x: Array, action: Array) -> tuple[Array, Tape]:
    """Q(s, a) of each critic, side by side: `[*stack, sample, critic]`."""
    return forward(critics, seal(np.concatenate([x, action], axis=-1, dtype=critics.parameters.dtype)))


@record
class ActorCriticsPolicy(ReplayPolicy):
    """An `actor` of continuous actions, and the `critics` that judge them."""

    kind: Literal["actor-critics"] = "actor-critics"  # type: ignore[assignment]

    @property
    def critics(self) -> Network:
        return self.model.networks["critics"]

    def decide(self, outputs: Array, noise: Array | None, mask: Array | None) -> Array:
        action = super().decide(outputs, noise, mask)
        if noise is None or not self._is_ever_random:
            return action
        gumbel, normal = np.split(noise, [self.spaces.mask_size], axis=-1)
        random = np.tanh(normal)
        if counts := self.decoder.counts:
            choices = CategoricalHead(counts=counts).distribution(gumbel, mask).greedy()
            random = np.concatenate([choices, random], axis=-1, dtype=action.dtype)
        return np.where(self.epsilon[..., None, None] > 0, random, action)

    @derived
    def _is_ever_random(self) -> bool:
        return bool(self.epsilon.any())

    def for_critics(self, action: Array) -> Array:
        """The numbers, and then a flag for each combination of choices."""
        if not (counts := self.decoder.counts):
            return action
        choices, numbers = np.split(action, [len(counts)], axis=-1)
        flags = (choices[..., None, :] == combinations(counts)).all(axis=-1)
        return np.concatenate([numbers, flags], axis=-1, dtype=action.dtype)

    def _value_of(self, x: Array, mask: Array | None) -> Array:
        """The critics' mean for the greedy action."""
        action = self.for_critics(self.decide(forward(self.model.actor, x)[0], None, mask))
        return np.asarray(critics_forward(self.critics, x, action)[0].mean(axis=-1))
