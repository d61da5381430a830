"""Action distributions, with their gradients.

Each is set by `outputs` `[..., K]`, and every derivative is with respect to those outputs.
An action is `[..., parts]`. Sampling takes noise, not a key.
"""

from math import log, pi
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.records import Array, Reals, as_reals, derived, record, seal
from purerl.nn.activations import log_softmax, softmax_chain

NEVER = -1e30
"""The logit of a forbidden action. Its probability is exactly 0 and, unlike with −∞, 0 · ln 0 is 0."""


def masked(logits: Array, mask: Array | None) -> Array:
    return logits if mask is None else seal(np.where(mask, logits, NEVER))


def correlated(white: Array, rho: float) -> Array:
    """εₜ = ρεₜ₋₁ + √(1 − ρ²)wₜ along the first axis. Each step's noise is still standard normal."""
    noise = white.copy()
    for t in range(1, len(noise) if rho else 0):
        noise[t] = rho * noise[t - 1] + (1 - rho * rho) ** 0.5 * white[t]
    return noise


def _by_column(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An empty array. NumPy is slow along a short last axis, unless that axis is the outer one in memory."""
    return (
        np.empty((*shape[:-2], shape[-1], shape[-2]), dtype).mT if len(shape) > 1 else np.empty(shape, dtype)
    )


def _require_parts(action: Array, parts: int) -> None:
    """Without its last axis, a batch of actions could broadcast against the outputs in silence."""
    if np.shape(action)[-1:] not in ((parts,), ()):
        raise ValueError(f"actions need the shape [..., {parts}], not {np.shape(action)}")


@record
class Categorical:
    """One choice among K, with probabilities softmax(outputs)."""

    outputs: Reals

    @derived
    def log_p(self) -> Array:
        logits = _by_column(self.outputs.shape, self.outputs.dtype)
        logits[...] = self.outputs
        return seal(log_softmax(logits))

    @derived
    def p(self) -> Array:
        return seal(np.exp(self.log_p))

    def greedy(self) -> Array:
        return np.asarray(self.outputs.argmax(axis=-1, keepdims=True))

    def sample(self, noise: Array) -> Array:
        """With standard Gumbel `noise`, the largest perturbed logit is an exact sample."""
        return np.asarray((self.outputs + noise).argmax(axis=-1, keepdims=True))

    def log_prob(self, action: Array) -> tuple[Array, Array]:
        """ln π(action), and its derivative: onehot − π."""
        _require_parts(action, 1)
        one_hot = np.equal(action, np.arange(self.p.shape[-1]), out=np.empty_like(self.p))
        return np.add.reduce(one_hot * self.log_p, -1), one_hot - self.p

    def entropy(self) -> Array:
        """−Σ π ln π, in nats."""
        return np.asarray(-(self.p * self.log_p).sum(axis=-1))

    def d_entropy(self) -> Array:
        """−π (ln π + H)"""
        return np.asarray(-self.p * (self.log_p + self.entropy()[..., None]))

    def kl_from(self, old: Array) -> Array:
        """KL(old ‖ self), where `old` are the other distribution's outputs."""
        other = Categorical(outputs=old)
        return np.asarray((other.p * (other.log_p - self.log_p)).sum(axis=-1))

    def d_kl_from(self, old: Array) -> Array:
        """π − π_old"""
        return np.asarray(self.p - Categorical(outputs=old).p)

    def fisher(self, direction: Array) -> Array:
        """The KL's Hessian at old = self, diag(π) − ππᵀ, times `direction`."""
        return softmax_chain(self.p, direction)


@record
class MultiCategorical:
    """Independent choices, the i-th among `counts[i]`. Their logits stand side by side in `outputs`."""

    outputs: Reals
    counts: tuple[int, ...]

    @derived
    def _used(self) -> Array:
        return np.arange(max(self.counts)) < np.array(self.counts)[:, None]

    @derived
    def _each(self) -> Categorical:
        return Categorical(outputs=self._in_rows(self.outputs))

    def _in_rows(self, flat: Array, padding: float = NEVER) -> Array:
        """`[..., K]` as `[..., parts, most choices]`."""
        rows = np.full(flat.shape[:-1] + self._used.shape, padding, as_reals(flat).dtype)
        rows[..., self._used] = flat
        return seal(rows)

    def _flat(self, rows: Array) -> Array:
        return np.ascontiguousarray(rows[..., self._used])

    @property
    def p(self) -> Array:
        return self._flat(self._each.p)

    def greedy(self) -> Array:
        return self._each.greedy()[..., 0]

    def sample(self, noise: Array) -> Array:
        return self._each.sample(self._in_rows(noise, 0))[..., 0]

    def log_prob(self, action: Array) -> tuple[Array, Array]:
        _require_parts(action, len(self.counts))
        log_prob, derivative = self._each.log_prob(action[..., None])
        return log_prob.sum(axis=-1), self._flat(derivative)

    def entropy(self) -> Array:
        return np.asarray(self._each.entropy().sum(axis=-1))

    def d_entropy(self) -> Array:
        return self._flat(self._each.d_entropy())

    def kl_from(self, old: Array) -> Array:
        return np.asarray(self._each.kl_from(self._in_rows(old)).sum(axis=-1))

    def d_kl_from(self, old: Array) -> Array:
        return self._flat(self._each.d_kl_from(self._in_rows(old)))

    def fisher(self, direction: Array) -> Array:
        return self._flat(self._each.fisher(self._in_rows(direction, 0)))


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
        _require_parts(action, self.mean.shape[-1])
        z = (action - self.mean) / self.std
        squared = z * z
        log_prob = np.add.reduce(-0.5 * squared - (self.log_std + 0.5 * log(2 * pi)), -1)
        return log_prob, self._join(z / self.std, squared - 1)

    def entropy(self) -> Array:
        each = np.empty_like(self.mean)
        each[...] = self.log_std + 0.5 * (1 + log(2 * pi))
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
        joined = _by_column((*self.mean.shape[:-1], 2 * size), self.mean.dtype)
        joined[..., :size], joined[..., size:] = for_mean, for_log_std
        return joined


Distribution: TypeAlias = Categorical | MultiCategorical | Gaussian
