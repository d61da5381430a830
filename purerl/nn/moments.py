"""Means and variances that ignore padding and can be merged."""

from dataclasses import replace
from math import inf

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.records import Array, Frozen, as_reals, derived, freeze, record

CLIP = 10.0
"""A normalised observation is kept within this many deviations."""
_LOWEST, _HIGHEST = freeze(-CLIP), freeze(CLIP)  # NumPy would convert a Python number anew each time


def mean_where(x: Array, valid: Array) -> Array:
    """The mean along the last axis, over the `valid` entries.

    The sum is strictly sequential. `np.sum` adds in pairs, so padding would change its last bits.
    """
    is_whole = np.count_nonzero(valid) == valid.size
    total = np.add.accumulate(x if is_whole else np.where(valid, x, 0), -1, np.float64)[..., -1]
    count = max(valid.shape[-1], 1) if is_whole else np.maximum(valid.sum(axis=-1), 1)
    return np.asarray(total / count, as_reals(x).dtype)


def variance_where(x: Array, valid: Array) -> Array:
    return _spread_about(mean_where(x, valid), x, valid)


def _spread_about(mean: Array, x: Array, valid: Array) -> Array:
    return mean_where(np.square(x - mean[..., None]), valid)


def standardise(x: Array, valid: Array) -> Array:
    """Mean 0 and deviation 1 along the last axis. Values with no spread become 0."""
    centred = x - mean_where(x, valid)[..., None]
    return np.asarray(centred / (np.sqrt(mean_where(centred * centred, valid))[..., None] + 1e-8))


def explained_variance(value: Array, *, target: Array, valid: Array) -> Array:
    """1 − Var(G − v) / Var(G): 1 for a perfect critic, and 0 where the targets do not vary."""
    spread, left = variance_where(np.array([target, target - value]), valid)
    return np.asarray(1 - np.divide(left, spread, out=np.ones_like(left), where=spread > 1e-12))


@record
class Moments:
    """The count `[*stack, 1]`, mean and variance `[*stack, features]` of all that was seen, in float64."""

    count: Frozen
    mean: Frozen
    variance: Frozen
    epsilon: float = 1e-150
    """Added to the deviation. It is far below any signal, so a faint feature counts like a strong one."""
    constant_std: float = inf
    """The deviation of a feature that has never varied. No network knows what a change in it means, so it is
    ignored until training has seen one."""
    rounding: float = 0.0
    """A deviation below this share of the mean is only rounding, so the feature counts as constant."""
    images: tuple[tuple[int, int, int, int, int], ...] = ()
    """Each one's first feature, planes, height, width and channels. A channel has a single deviation."""

    @derived
    def std(self) -> Array:
        """Never zero."""
        variance = self.variance.copy()
        for start, planes, height, width, channels in self.images:
            own = variance[..., start : start + planes * height * width * channels]
            pixels = own.reshape((*own.shape[:-1], planes, height * width, channels))
            own[...] = np.broadcast_to(pixels.mean(axis=-2, keepdims=True), pixels.shape).reshape(own.shape)
        std = np.sqrt(variance)
        return np.asarray(
            np.where(std > self.rounding * np.abs(self.mean), std, self.constant_std) + self.epsilon
        )

    @property
    def mean_square(self) -> Array:
        return np.asarray(self.variance + np.square(self.mean))

    @derived
    def _by_row(self) -> tuple[Array, Array]:
        return self.mean[..., None, None, :], self.std[..., None, None, :]

    def normalised(self, rows: Array) -> Array:
        """(x − mean) / σ within ±`CLIP`, for `[*stack, time, env, features]`."""
        mean, std = self._by_row
        x = rows - mean
        x /= std
        return np.asarray(np.minimum(np.maximum(x, _LOWEST, out=x), _HIGHEST, out=x))

    def normalised_bytes(self, pixels: Array, dtype: DTypeLike) -> Array:
        """For `[*stack, time, env, features]`. Bytes need no double precision, which is slower."""
        x = np.subtract(pixels, self.mean[..., None, None, :].astype(dtype), dtype=dtype)
        x *= np.minimum(1 / self.std[..., None, None, :], 1e30).astype(dtype)
        return np.asarray(np.clip(x, -CLIP, CLIP, out=x))


def no_moments(stack: tuple[int, ...], features: int) -> Moments:
    """Nothing seen yet: normalising changes nothing."""
    shape = (*stack, features)
    return Moments(count=np.zeros((*stack, 1)), mean=np.zeros(shape), variance=np.ones(shape))


def moments_of(x: Array, valid: Array) -> Moments:
    """The moments of the rows of `x` `[*stack, rows, features]` that are `valid`. The first must be."""
    if x.dtype == np.uint8:
        return _moments_of_bytes(x, valid)
    first = x[..., 0, :].astype(np.float64)
    shifted = np.subtract(x.mT, first[..., None], order="C")  # a constant stays exactly constant
    valid = valid[..., None, :]
    mean = mean_where(shifted, valid)
    return Moments(
        count=valid.sum(axis=-1, dtype=np.float64),
        mean=first + mean,
        variance=_spread_about(mean, shifted, valid),
    )


def _moments_of_bytes(x: Array, valid: Array) -> Moments:
    """Sums of whole numbers are exact in any order, and need no copy of the images in floats."""
    count, x = valid.sum(axis=-1, keepdims=True), x * valid[..., None]
    total, squares = (
        x.sum(axis=-2, dtype=np.int64),
        np.square(x, dtype=np.uint16).sum(axis=-2, dtype=np.int64),
    )
    return Moments(
        count=count.astype(float), mean=total / count, variance=(count * squares - total**2) / count**2
    )


def merge(a: Moments, b: Moments) -> Moments:
    """The moments of two sets together."""
    count, gap = a.count + b.count, b.mean - a.mean
    share = b.count / count
    variance = (1 - share) * a.variance + share * b.variance + share * (1 - share) * gap * gap
    return replace(a, count=count, mean=a.mean + share * gap, variance=variance)
