"""The policy of the policy-gradient agents: a model with its normalisers and spaces."""

from typing import Literal

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array, derived, record, seal
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.nn.distributions import Distribution, Gaussian, correlated
from purerl.nn.moments import CLIP, Moments
from purerl.policies.actions import Decoder, decoder
from purerl.policies.model import Model, actor_forward, critic_forward


@record
class NetworkPolicy:
    """With separate heads, each part of the action has a model of its own, along one more stack axis.

    The losses then see independent agents that share their observations, and need to know nothing of it.
    """

    kind: Literal["network"] = "network"
    spaces: Spaces
    levels: int
    heads: int
    """The number of separate heads, or 0 for one model."""
    noise_correlation: float = 0.0
    model: Model
    observations: Moments | None = None
    returns: Moments | None = None

    @derived
    def decoder(self) -> Decoder:
        return decoder(self.spaces, self.levels)

    @derived
    def stack(self) -> tuple[int, ...]:
        return self.model.parameters.shape[: -2 if self.heads else -1]

    @derived
    def reward_scale(self) -> Array:
        """`[*stack]`: the critic learns rewards divided by this, the spread of the discounted return.

        A tenth of the mean is mixed in, so that a return with no spread is not blown up.
        """
        if self.returns is None:
            return np.ones(self.stack)
        scale = np.sqrt(self.returns.variance + np.square(0.1 * self.returns.mean))[..., 0]
        return np.where(scale > 0, scale, 1)

    @derived
    def _mean_and_std(self) -> tuple[Array, Array]:
        assert self.observations is not None
        return self.observations.mean[..., None, None, :], self.observations.std[..., None, None, :]

    def inputs(self, observation: Array) -> Array:
        """Blocks of observations `[*stack, block, row, features]` as the networks take them."""
        if self.observations is not None:
            mean, std = self._mean_and_std
            observation = np.minimum(np.maximum((observation - mean) / std, -CLIP), CLIP)
        x = seal(observation.astype(self.model.parameters.dtype))
        return np.expand_dims(x, len(self.stack)) if self.heads else x

    def shared(self, array: Array) -> Array:
        """The same `[*stack, ...]` for every head."""
        if not self.heads:
            return array
        return np.repeat(np.expand_dims(array, len(self.stack)), self.heads, axis=len(self.stack))

    def to_heads(self, array: Array) -> Array:
        """Deal the last axis of `[*stack, block, row, K]` out to the heads."""
        if not self.heads:
            return array
        return array.reshape((*array.shape[:-1], self.heads, -1)).swapaxes(-2, -3).swapaxes(-3, -4)

    def distribution(self, observation: Array, mask: Array | None = None) -> Distribution:
        """π for blocks of observations `[*stack, block, row, features]`."""
        mask = None if mask is None else self.to_heads(mask)
        return actor_forward(self.model.blockwise, self.inputs(observation), mask)[0]

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        if counts := self.decoder.counts:
            return generator.gumbel(size=(*shape, sum(counts)))
        white = generator.standard_normal((*shape, self.decoder.low.size))
        return correlated(white, self.noise_correlation).astype(self.model.parameters.dtype)

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        pi = self._per_row(observation, mask)
        return self._rows(pi.greedy() if noise is None else pi.sample(self.to_heads(noise[..., None, :])))

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)

    def probabilities(self, observation: Array, mask: Array | None = None) -> Array:
        pi = self._per_row(observation, mask)
        if isinstance(pi, Gaussian):
            raise InputError("A Gaussian policy has a density, not probabilities. Train with agent.levels.")
        return self._rows(pi.p)

    def value(self, observation: Array, mask: Array | None = None) -> Array:
        """v `[*stack, env]`, in the environment's own reward units."""
        if self.model.layout.critic is None:
            raise InputError("This policy has no critic. Train with agent.baseline=true, or with 'ppo'.")
        values, _ = critic_forward(self.model.blockwise, self.inputs(observation[..., None, :]))
        value = self._rows(values[..., None]).mean(axis=-1)
        return np.asarray(value * align(self.reward_scale, value.ndim))

    def _per_row(self, observation: Array, mask: Array | None) -> Distribution:
        return self.distribution(observation[..., None, :], None if mask is None else mask[..., None, :])

    def _rows(self, blocks: Array) -> Array:
        """Undo `_per_row` and `to_heads`."""
        rows = blocks[..., 0, :]
        return rows.swapaxes(-2, -3).reshape((*self.stack, rows.shape[-2], -1)) if self.heads else rows
