"""Losses for single samples. Each returns its value and its derivative, so one helper checks them all."""

import numpy as np

from purerl.core.records import Array, as_reals
from purerl.core.stacks import align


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


def quantile_loss(quantiles: Array, *, targets: Array) -> tuple[Array, Array]:
    """For the i-th of M quantiles z, the mean over the targets y of |τ − 1[z > y]| · Huber(z − y), with
    τ = (i + ½) / M, and its derivative by z. Both arrays list their values along the last axis.

    With c = clip(z − y, −1, 1), Huber is c (z − y − c / 2), and its derivative is c.
    """
    count = quantiles.shape[-1]
    tau = ((np.arange(count) + 0.5) / count).astype(quantiles.dtype)
    # The targets' axis goes first, since NumPy is slow to sum along a short last one.
    error = quantiles - np.repeat(np.moveaxis(targets, -1, 0)[..., None], count, axis=-1)
    c = np.clip(error, -1, 1)
    slope = np.where(error > 0, 1 - tau, tau) * c
    return (slope * (error - c / 2)).mean(axis=0), slope.mean(axis=0)
