"""Correcting fitted values with the logged probabilities (Jiang and Li, 2016)."""

import numpy as np

from purerl.core.records import Array
from purerl.estimating.steps import Steps
from purerl.learning.returns import td_error

FEWEST_EFFECTIVE = 50


def running_products(steps: Steps, ratio: Array) -> Array:
    """ρ₀ρ₁…ρₜ in each row."""
    product = ratio.astype(float)
    for rows in steps.with_a_next():
        product[rows + 1] = np.minimum(product[rows] * ratio[rows + 1], 1e100)
    return product


def are_usable(steps: Steps, product: Array) -> bool:
    """Whether the episodes' last weights are worth enough episodes, and their mean is about 1, as it must be.

    They are not over a long horizon, or where the log never takes some of the policy's actions.
    """
    last = product[steps.last]
    effective = last.sum() ** 2 / max(np.square(last).sum(), 1e-300)
    return bool(effective >= FEWEST_EFFECTIVE and abs(last.mean() - 1) <= 0.01 + 3 / effective**0.5)


def doubly_robust(steps: Steps, product: Array, value: Array) -> Array:
    """v(s₀) + Σₜ ρ₀…ρₜ δₜ for each episode. Its mean is unbiased for any v that did not see that episode.

    For a greedy policy v(s) is Q(s, a) wherever the weight is not 0.
    """
    delta = td_error(steps.reward, value=value, next_value=np.roll(value, -1), terminated=steps.last, gamma=1)
    return np.asarray(value[steps.starts] + np.add.reduceat(product * delta, steps.starts))
