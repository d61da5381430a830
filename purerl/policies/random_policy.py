"""A policy that knows nothing."""

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.records import Array, derived, settings
from purerl.core.spaces import Spaces
from purerl.nn.categorical import CategoricalHead
from purerl.policies.actions import Decoder, decoder


@settings
class RandomPolicy(Behaviour):
    """Every allowed action is equally likely. An unbounded number is drawn from −1 to 1."""

    spaces: Spaces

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
