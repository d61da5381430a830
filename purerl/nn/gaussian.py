"""Normal distributions over continuous actions, with their gradients."""

from itertools import pairwise
from math import log, pi
from typing import Literal

import numpy as np

from purerl.core.records import Array, Reals, as_reals, derived, freeze, record, seal, settings, unchecked
from purerl.nn.categorical import by_column, require_parts

HALF_LOG_2_PI = 0.5 * log(2 * pi)


def standard_noise(generator: np.random.Generator, shape: tuple[int, ...], rho: float | Array) -> Array:
    """εₜ = ρεₜ₋₁ + √(1 − ρ²)wₜ along the first axis, for white w. Each step's is still standard normal."""
    noise = generator.standard_normal(shape)
    if np.any(rho):
        noise[1:] *= (1 - rho * rho) ** 0.5
        for before, now in pairwise(noise):
            now += rho * before
    return noise.astype(np.float32)


@record
class Gaussian:
    """Independent normals. Its outputs are the means μ, then ln σ. `log_std` broadcasts against `mean`."""

    mean: Reals
    log_std: Reals

    @property
    def outputs(self) -> Array:
        return self._join(self.mean, self.log_std)

    @derived
    def std(self) -> Array:
        return seal(np.exp(self.log_std))

    def greedy(self) -> Array:
        return self.mean

    def sample(self, noise: Array) -> Array:
        """μ + σ · noise, for standard normal `noise`."""
        return np.asarray(self.mean + self.std * noise)

    def log_prob(self, action: Array) -> tuple[Array, Array]:
        """ln π(action), and its derivative. With z = (a − μ) / σ, that is z / σ for μ and z² − 1 for ln σ."""
        require_parts(action, self.mean.shape[-1])
        z = (action - self.mean) / self.std
        squared = z * z
        log_prob = np.add.reduce(-0.5 * squared - (self.log_std + HALF_LOG_2_PI), -1)
        return log_prob, self._join(z / self.std, squared - 1)

    def entropy(self) -> Array:
        each = np.empty_like(self.mean)
        each[...] = self.log_std + (0.5 + HALF_LOG_2_PI)
        return np.asarray(np.add.reduce(each, -1))

    def d_entropy(self) -> Array:
        return self._join(0, 1)

    def kl_from(self, old: Array) -> Array:
        """KL(old ‖ self), where `old` are the other distribution's outputs."""
        gap, log_ratio = self._against(old)
        return np.asarray((0.5 * (np.exp(2 * log_ratio) + gap * gap - 1) - log_ratio).sum(axis=-1))

    def d_kl_from(self, old: Array) -> Array:
        gap, log_ratio = self._against(old)
        return self._join(gap / self.std, 1 - np.exp(2 * log_ratio) - gap * gap)

    def fisher(self, direction: Array) -> Array:
        """The KL's Hessian at old = self is diagonal: 1 / σ² for μ, and 2 for ln σ."""
        d_mean, d_log_std = np.split(direction, 2, axis=-1)
        return self._join(d_mean / self.std**2, 2 * d_log_std)

    def _against(self, old: Array) -> tuple[Array, Array]:
        """(μ − μ_old) / σ and ln(σ_old / σ)."""
        mean, log_std = np.split(old, 2, axis=-1)
        return (self.mean - mean) / self.std, log_std - self.log_std

    def _join(self, for_mean: Array | float, for_log_std: Array | float) -> Array:
        size = self.mean.shape[-1]
        joined = by_column((*self.mean.shape[:-1], 2 * size), self.mean.dtype)
        joined[..., :size], joined[..., size:] = for_mean, for_log_std
        return joined


@settings
class GaussianHead:
    """Reads a network's outputs as the means of `parts` numbers, followed by their ln σ."""

    kind: Literal["gaussian"] = "gaussian"
    parts: int
    correlation: float = 0.0
    """How much of the noise carries over to the next step."""

    @property
    def outputs(self) -> int:
        return 2 * self.parts

    def distribution(self, outputs: Array, mask: Array | None = None) -> Gaussian:
        outputs = as_reals(freeze(outputs))
        return unchecked(Gaussian, mean=outputs[..., : self.parts], log_std=outputs[..., self.parts :])

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return standard_noise(generator, (*shape, self.parts), self.correlation)
