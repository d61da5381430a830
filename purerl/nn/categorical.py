"""Distributions over discrete actions, with their gradients."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.records import Array, Reals, as_reals, derived, freeze, record, seal, settings, unchecked
from purerl.nn.activations import log_softmax, softmax_chain

NEVER = -1e30
"""The logit of a forbidden action. Its probability is exactly 0 and, unlike with −∞, 0 · ln 0 is 0."""


def by_column(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """An empty array. NumPy is slow along a short last axis, unless that axis is the outer one in memory."""
    return (
        np.empty((*shape[:-2], shape[-1], shape[-2]), dtype).mT if len(shape) > 1 else np.empty(shape, dtype)
    )


def require_parts(action: Array, parts: int) -> None:
    """Without its last axis, a batch of actions could broadcast against the outputs in silence."""
    if np.shape(action)[-1:] not in ((parts,), ()):
        raise ValueError(f"actions need the shape [..., {parts}], not {np.shape(action)}")


@record
class Categorical:
    """One choice among K, with probabilities softmax(outputs)."""

    outputs: Reals

    @derived
    def log_p(self) -> Array:
        logits = by_column(self.outputs.shape, self.outputs.dtype)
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
        require_parts(action, 1)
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
        require_parts(action, len(self.counts))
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


@settings
class CategoricalHead:
    """Reads a network's outputs as logits. The action's i-th part chooses among `counts[i]` values."""

    kind: Literal["categorical"] = "categorical"
    counts: tuple[int, ...]

    @property
    def outputs(self) -> int:
        return sum(self.counts)

    def distribution(self, outputs: Array, mask: Array | None = None) -> Categorical | MultiCategorical:
        """A masked action has probability 0, so its gradient is 0 with no further care."""
        logits = outputs if mask is None else seal(np.where(mask, outputs, NEVER))
        if len(self.counts) == 1:
            return unchecked(Categorical, outputs=as_reals(freeze(logits)))
        return MultiCategorical(outputs=logits, counts=self.counts)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return generator.gumbel(size=(*shape, self.outputs))
