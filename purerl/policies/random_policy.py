"""Policies that know nothing."""

from typing import ClassVar

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.records import Array, derived, settings
from purerl.core.spaces import Box, Group, Space, Spaces, leaves
from purerl.nn.categorical import CategoricalHead
from purerl.policies.actions import Decoder, decoder


def in_the_space(space: Space, numbers: Array) -> Array:
    """What `for_env` gives for actions whose numbers are already those that the environment should get."""
    if isinstance(space, Group):
        return numbers
    return numbers.astype(space.dtype).reshape(numbers.shape[:-1] + space.shape)


@settings
class RandomPolicy(Behaviour):
    """Every allowed action is equally likely. An unbounded number is drawn from −1 to 1."""

    spaces: Spaces
    samples: ClassVar[bool] = True

    @derived
    def decoder(self) -> Decoder:
        return decoder(self.spaces, 0)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return generator.uniform(-1, 1, (*shape, self.spaces.mask_size + self.decoder.numbers))

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        assert noise is not None, "a random policy has no greedy action"
        if not (counts := self.decoder.counts):
            return noise
        lots, numbers = np.split(noise, [self.spaces.mask_size], axis=-1)
        choices = CategoricalHead(counts=counts).distribution(lots, mask).greedy()
        return np.concatenate([choices, numbers], axis=-1) if numbers.size else choices

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)


@settings
class IdlePolicy(Behaviour):
    """Does nothing, where every part of an action is a Box: each number is 0, or the nearest bound."""

    spaces: Spaces

    @derived
    def numbers(self) -> Array:
        boxes = [leaf for leaf in leaves(self.spaces.action) if isinstance(leaf, Box)]
        return np.concatenate([np.clip(0.0, box.low, box.high) for box in boxes])

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        return np.tile(self.numbers, (*observation.shape[:-1], 1))

    def for_env(self, action: Array) -> Array:
        return in_the_space(self.spaces.action, action)
