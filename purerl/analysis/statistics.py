"""Statistics across seeds. Resampling uses a fixed key, so the same data always give the same answer."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from purerl.core.keys import generators
from purerl.core.records import Array

RESAMPLES = 10_000
FEWEST_SEEDS = 5
"""With fewer, a bootstrap interval is far too narrow, and no verdict is given."""


class Estimate(NamedTuple):
    """A value with its 95% interval."""

    value: float
    low: float
    high: float


def mean(x: Array) -> Array:
    return np.asarray(x.mean(axis=-1))


def iqm(x: Array) -> Array:
    """The interquartile mean along the last axis: the mean without the lowest and highest quarter."""
    cut = x.shape[-1] // 4
    return mean(np.sort(x, axis=-1)[..., cut : x.shape[-1] - cut])


def bootstrap(statistic: Callable[..., Array], *samples: Array) -> Estimate:
    """A percentile interval for `statistic(*samples)`, with each sample redrawn on its own."""
    [generator] = generators(0)
    redrawn = statistic(
        *[sample[generator.integers(len(sample), size=(RESAMPLES, len(sample)))] for sample in samples]
    )
    low, high = np.percentile(redrawn, [2.5, 97.5])
    return Estimate(float(statistic(*samples)), float(low), float(high))


def mean_with_interval(x: Array, distinct: int | None = None) -> Estimate:
    """Student's interval. Its quantile is Fisher's series in 1/ν, right to 0.1% from five values on.

    If some values only repeat an observation, `distinct` is how many observations there are.
    """
    z, freedom = 1.959964, (distinct or len(x)) - 1
    terms = z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96, 2.5558, 1.5895
    quantile = sum(term / freedom**power for power, term in enumerate(terms))
    middle, half = float(x.mean()), float(quantile * x.std() / freedom**0.5)
    return Estimate(middle, middle - half, middle + half)


def _wins(a: Array, b: Array) -> Array:
    """For each of `a`, the share of `b` that it beats. A tie counts half."""
    ordered = np.sort(b)
    return np.asarray((ordered.searchsorted(a, "left") + ordered.searchsorted(a, "right")) / (2 * len(b)))


def probability_better(a: Array, b: Array) -> float:
    """The chance that a random seed of `a` beats a random seed of `b`: Mann and Whitney's U / nm."""
    return float(_wins(a, b).mean())


def p_value(a: Array, b: Array) -> float:
    """How often shuffling the labels gives a `probability_better` this far from a half."""
    [generator] = generators(0)
    pooled = np.concatenate([a, b])
    ranks = _wins(pooled, pooled) - 0.5
    shuffled = generator.permuted(np.tile(ranks, (RESAMPLES, 1)), axis=1)
    as_far = np.abs(shuffled[:, : len(a)].sum(axis=1)) >= abs(ranks[: len(a)].sum()) - 1e-9
    return float((as_far.sum() + 1) / (RESAMPLES + 1))


def proportion(successes: Array) -> Estimate:
    """The share of true entries, with Wilson's interval."""
    n, p, z = len(successes), float(successes.mean()), 1.959964
    centre, half = p + z * z / (2 * n), z * (p * (1 - p) / n + z * z / (4 * n * n)) ** 0.5
    return Estimate(p, (centre - half) / (1 + z * z / n), (centre + half) / (1 + z * z / n))


def sliding(x: Array, window: int) -> tuple[Array, Array]:
    """The mean and deviation of each run of exactly `window` values along the last axis."""
    windows = np.lib.stride_tricks.sliding_window_view(x, window, axis=-1)
    return windows.mean(axis=-1), windows.std(axis=-1)
