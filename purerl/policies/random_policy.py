"""A policy that knows nothing."""

import numpy as np

from purerl.core.records import Array, derived, settings
from purerl.core.spaces import Spaces
from purerl.nn.categorical import CategoricalHead
from purerl.policies.actions import Decoder, decoder


@settings
class RandomPolicy:
    """Every allowed action is equally likely. An unbounded number is drawn from −1 to 1."""

    spaces: Spaces

    @derived
    def decoder(self) -> Decoder:
        return decoder(self.spaces, 0)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return generator.uniform(-1, 1, (*shape, self.spaces.mask_size or self.decoder.low.size))

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        assert noise is not None, "a random policy has no greedy action"
        counts = self.decoder.counts
        return CategoricalHead(counts=counts).distribution(noise, mask).greedy() if counts else noise

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)
