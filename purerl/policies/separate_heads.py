"""A policy in which each part of the action has an actor and a critic of its own, as in the report's Ant."""

from dataclasses import replace
from typing import Literal, Self

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array, derived, record
from purerl.core.spaces import Box, Choices, Spaces
from purerl.core.stacks import map_arrays
from purerl.nn.parallel import side_by_side
from purerl.policies.actions import decoder, refuse_mixed
from purerl.policies.network_policy import NetworkPolicy


def one_head(spaces: Spaces, levels: int) -> tuple[Spaces, int]:
    """The spaces that a single head sees, and how many heads there are."""
    refuse_mixed(spaces, "agent.separate_heads", "Set it to false.")
    whole = decoder(spaces, levels)
    if len(set(whole.counts)) > 1:
        raise InputError(f"agent.separate_heads needs equally many values in each part, not {whole.counts}.")
    part = (
        Choices(counts=whole.counts[:1], starts=(0,))
        if whole.counts
        else Box(shape=(1,), low=(-1,), high=(1,))
    )
    return replace(spaces, action=part), whole.low.size


def dealt(array: Array, heads: int, axes: int) -> Array:
    """Deal the last axis out to the heads, whose own axis comes before the last `axes`."""
    shares = array.reshape((*array.shape[:-1], heads, -1))
    for axis in range(2, axes + 1):  # as `np.moveaxis`, which takes as long as a small layer
        shares = shares.swapaxes(-axis, -axis - 1)
    return shares


@record
class SeparateHeads(NetworkPolicy):
    """Its model has one more stack axis, for the heads. They share the normalisers."""

    kind: Literal["separate-heads"] = "separate-heads"  # type: ignore[assignment]

    @derived
    def heads(self) -> int:
        return self.decoder.low.size

    @derived
    def apart(self) -> NetworkPolicy:
        """The heads as a stack of ordinary policies."""
        observations, returns = map_arrays(
            lambda shared: np.repeat(shared[..., None, :], self.heads, -2), (self.observations, self.returns)
        )
        spaces, _ = one_head(self.spaces, self.levels)
        return NetworkPolicy(spaces=spaces, model=self.model, observations=observations, returns=returns)

    @classmethod
    def joined(cls, apart: NetworkPolicy, spaces: Spaces, levels: int) -> Self:
        observations, returns = map_arrays(lambda same: same[..., 0, :], (apart.observations, apart.returns))
        spaces = replace(spaces, masks=apart.spaces.masks)
        return cls(
            spaces=spaces, levels=levels, model=apart.model, observations=observations, returns=returns
        )

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.apart.noise(generator, (*shape, self.heads)).reshape((*shape, -1))

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        noise, mask = self._dealt(noise), self._dealt(mask)
        return side_by_side(self.apart.choose(observation[..., None, :, :], noise=noise, mask=mask))

    def probabilities(self, observation: Array, mask: Array | None = None) -> Array:
        return side_by_side(self.apart.probabilities(observation[..., None, :, :], self._dealt(mask)))

    def _value_of(self, x: Array, mask: Array | None) -> Array:
        return np.asarray(super()._value_of(x[..., None, :, :], None).mean(axis=-2))

    def _dealt(self, array: Array | None) -> Array | None:
        return None if array is None else dealt(array, self.heads, 2)
