"""The policies of the agents that learn action values from replay."""

from typing import Literal

import numpy as np

from purerl.core.records import Array, Reals, derived, record, seal
from purerl.core.stacks import align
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
        scale = REWARD_SPREADS * np.sqrt(self.returns.variance + np.square(self.returns.mean))[..., 0]
        return np.where(scale > 0, scale, 1)


@record
class QNetworkPolicy(EpsilonGreedy, ReplayPolicy):
    """Its actor gives a value for each action."""

    kind: Literal["q-network"] = "q-network"  # type: ignore[assignment]
    longest_hold: int = 1

    def all_q_values(self, observation: Array) -> Array:
        q = self.outputs(observation)
        return np.asarray(q * align(self.reward_scale, q.ndim))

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


def twin_forward(critics: Network, x: Array, action: Array) -> tuple[Array, Tape]:
    """Each critic's outputs for each (x, action): `[*stack, critic, sample, quantile]`."""
    return forward(critics, seal(np.concatenate([x, action], axis=-1, dtype=x.dtype))[..., None, :, :])


@record
class ActorCriticsPolicy(ReplayPolicy):
    """An actor of continuous actions, and the critics that judge them."""

    kind: Literal["actor-critics"] = "actor-critics"  # type: ignore[assignment]
    critics: Network
    """With one more stack axis, for the critics."""

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        action = super().choose(observation, noise=noise)
        return (
            action if noise is None else np.where(self.epsilon[..., None, None] > 0, np.tanh(noise), action)
        )

    def value(self, observation: Array, mask: Array | None = None) -> Array:
        """The critics' mean for the greedy action."""
        x = self.inputs(observation[..., None, :, :])[..., 0, :, :]
        value = twin_forward(self.critics, x, self.choose(observation))[0].mean(axis=(-3, -1))
        return np.asarray(value * align(self.reward_scale, value.ndim))
