"""Actions between −1 and 1, as tanh of a network's outputs. A critic's gradient flows back through a draw."""

from math import log
from typing import Literal

import numpy as np

from purerl.core.records import Array, Reals, derived, record, settings, within
from purerl.nn.activations import tanh_chain
from purerl.nn.gaussian import HALF_LOG_2_PI, standard_noise

LOG_STD_MIDDLE, LOG_STD_REACH = -1.5, 3.5
"""ln σ is kept between −5 and 2, by a tanh of its own."""
LOG_4 = log(4)


def _mixed_noise(
    generator: np.random.Generator, shape: tuple[int, ...], parts: int, correlations: tuple[float, ...]
) -> Array:
    """Noise for steps `[time, env]`. Environments take the correlations in turn, or if too few, by lot."""
    rho = np.resize(correlations, (*shape[1:], 1))
    if rho.size < len(correlations):
        rho = generator.choice(correlations, rho.shape)
    return standard_noise(generator, (*shape, parts), rho)


@record
class SquashedGaussian:
    """a = tanh(μ + σε), for standard normal ε. Its outputs are μ, and then what sets ln σ."""

    outputs: Reals

    @derived
    def _parts(self) -> tuple[Array, Array, Array, Array]:
        """μ, the tanh inside ln σ, ln σ and σ."""
        size = self.outputs.shape[-1] // 2
        spread = np.tanh(self.outputs[..., size:] + 0.3)  # an output of 0 gives a σ of 0.6
        log_std = LOG_STD_MIDDLE + LOG_STD_REACH * spread
        return self.outputs[..., :size], spread, log_std, np.exp(log_std)

    def greedy(self) -> Array:
        return np.asarray(np.tanh(self._parts[0]))

    def sample(self, noise: Array) -> Array:
        mean, _, _, std = self._parts
        return np.asarray(np.tanh(mean + std * noise))

    def draw(self, noise: Array) -> tuple[Array, Array]:
        """An action and its ln π, which is the normal's less Σ ln(1 − a²), for the squashing."""
        mean, _, log_std, std = self._parts
        u = mean + std * noise
        fall = -2 * np.abs(u)
        log_slope = LOG_4 + fall - 2 * np.log1p(np.exp(fall))  # ln(1 − tanh²u), exact at any u
        return np.tanh(u), np.add.reduce(-0.5 * noise * noise - log_std - HALF_LOG_2_PI - log_slope, -1)

    def backward(self, noise: Array, action: Array, *, d_action: Array, d_log_prob: Array) -> Array:
        """A loss's derivative by the outputs, from those by a draw's action and ln π. The noise is held.

        With u = μ + σε: ∂a/∂u = 1 − a², ∂ln π/∂u = 2a, ∂u/∂ln σ = σε, and ln π also holds −ln σ itself.
        """
        _, spread, _, std = self._parts
        d_u = tanh_chain(action, d_action) + 2 * action * d_log_prob[..., None]
        d_log_std = d_u * std * noise - d_log_prob[..., None]
        return np.concatenate([d_u, tanh_chain(spread, LOG_STD_REACH * d_log_std)], axis=-1)


@settings
class SquashedHead:
    """Reads a network's outputs as a `SquashedGaussian`, whose σ depends on the state."""

    kind: Literal["squashed"] = "squashed"
    parts: int
    correlations: tuple[float, ...] = (0.0,)

    @property
    def outputs(self) -> int:
        return 2 * self.parts

    def distribution(self, outputs: Array, mask: Array | None = None) -> SquashedGaussian:
        return SquashedGaussian(outputs=outputs)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return _mixed_noise(generator, shape, self.parts, self.correlations)


@record
class Deterministic:
    """a = tanh(outputs). To explore, it adds normal noise and clips."""

    outputs: Reals
    std: float

    def greedy(self) -> Array:
        return np.asarray(np.tanh(self.outputs))

    def sample(self, noise: Array) -> Array:
        return within(self.greedy() + self.std * noise, -1, 1)


@settings
class DeterministicHead:
    """Reads a network's outputs as one action."""

    kind: Literal["deterministic"] = "deterministic"
    parts: int
    std: float
    correlations: tuple[float, ...] = (0.0,)

    @property
    def outputs(self) -> int:
        return self.parts

    def distribution(self, outputs: Array, mask: Array | None = None) -> Deterministic:
        return Deterministic(outputs=outputs, std=self.std)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return _mixed_noise(generator, shape, self.parts, self.correlations)
