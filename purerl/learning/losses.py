"""Losses for single samples. Each returns its value and its derivative, so one helper checks them all."""

import numpy as np

from purerl.core.records import Array, as_reals, within
from purerl.core.stacks import align

TARGETS_AT_ONCE = 20
"""Every pair of a quantile and a target at once could outgrow the memory."""


def score_loss(log_prob: Array, *, advantage: Array) -> tuple[Array, Array]:
    """−Â ln π, and its derivative by ln π: the policy gradient."""
    return -advantage * log_prob, -advantage


def surrogate_loss(log_ratio: Array, *, advantage: Array) -> tuple[Array, Array]:
    """−rÂ with r = π / π_old, and its derivative by ln π. That is −rÂ again, since dr = r d ln π."""
    loss = -np.exp(log_ratio) * advantage
    return loss, loss


def clipped_loss(log_ratio: Array, *, advantage: Array, clip: Array | float) -> tuple[Array, Array]:
    """−min(rÂ, clip(r, 1 − ε, 1 + ε)Â), and its derivative by ln π.

    A gain is capped at (1 + ε)Â when Â > 0 and at (1 − ε)Â when Â < 0, which is Â + ε|Â| either way.
    Past the cap the loss is flat; a ratio that moved the wrong way is never clipped.
    """
    loss, d_loss = surrogate_loss(log_ratio, advantage=advantage)
    cap = -(advantage + align(np.asarray(clip, loss.dtype), loss.ndim) * np.abs(advantage))
    return np.maximum(loss, cap), np.where(loss < cap, 0, d_loss)


def squared_error(value: Array, *, target: Array) -> tuple[Array, Array]:
    """(v − G)², and its derivative by v."""
    error = as_reals(np.asarray(value)) - target
    return error * error, 2 * error


def huber_loss(error: Array, kappa: float) -> tuple[Array, Array]:
    """e² / 2κ up to |e| = κ and |e| − κ / 2 beyond, and its derivative. With κ = 0 it is |e|."""
    slope = within(error / kappa, -1, 1) if kappa else np.sign(error)
    return slope * (error - kappa / 2 * slope), slope


def quantile_loss(quantiles: Array, *, targets: Array, kappa: float = 1) -> tuple[Array, Array]:
    """For the i-th of M quantiles z, the mean over the targets y of |τ − 1[z > y]| · Huber(z − y), with
    τ = (i + ½) / M, and its derivative by z. Both arrays list their values along the last axis.

    Only κ = 0 has the quantiles as its minimum. Where the errors are all below κ, that is the expectiles.
    """
    count, each = quantiles.shape[-1], np.moveaxis(targets, -1, 0)  # NumPy is slow along a short last axis
    tau = ((np.arange(count) + 0.5) / count).astype(as_reals(quantiles).dtype)
    loss = d_quantiles = np.zeros((), tau.dtype)
    for first in range(0, len(each), TARGETS_AT_ONCE):
        error = quantiles - np.repeat(each[first : first + TARGETS_AT_ONCE, ..., None], count, axis=-1)
        weight, (size, slope) = np.where(error > 0, 1 - tau, tau), huber_loss(error, kappa)
        loss, d_quantiles = loss + (weight * size).sum(axis=0), d_quantiles + (weight * slope).sum(axis=0)
    return loss / len(each), d_quantiles / len(each)


def expectile_loss(value: Array, *, target: Array, expectile: float) -> tuple[Array, Array]:
    """|τ − 1[v > y]| · (v − y)², and its derivative by v. With τ above ½, its minimum lies above the mean."""
    loss, d_value = squared_error(value, target=target)
    weight = np.where(d_value > 0, 1 - expectile, expectile).astype(loss.dtype)
    return weight * loss, weight * d_value
