"""Fitted Q evaluation (Le, Voloshin and Yue, 2019), with a horizon and with no discount.

With h steps left, Qₕ is fitted to the targets r + Qₕ₋₁(s′, π(s′)) of the logged steps. The fit is a weighted
mean of the nearest targets. A mean amplifies nothing (Gordon, 1995), so values stay within what the rewards
allow, over any horizon.
"""

from typing import NamedTuple

import numpy as np

from purerl.core.records import Array
from purerl.estimating.neighbours import Neighbours, is_covered, weights_of
from purerl.estimating.steps import Steps

SPARE = 1e-15
"""The weight of a row that is left out. It counts only where no other is near."""


class Fit(NamedTuple):
    """A regression from a target for each logged row to a value for each row's state and π's action."""

    cell: Array
    share: Array
    """Of each row in its cell."""
    near: Array
    weights: Array
    """Both `[k, rows]`, which is the faster way round."""

    def __call__(self, target: Array) -> Array:
        means = np.bincount(self.cell, self.share * target).astype(np.float32)
        return np.asarray(np.einsum("kn,kn->n", self.weights, means.take(self.near, mode="wrap")))


def fit_to(neighbours: Neighbours, used: Array) -> Fit:
    """The regression on the rows that are `used`."""
    cell, weight = neighbours.cell, np.where(used, 1, SPARE)
    counts = np.bincount(cell, weight)
    return Fit(cell, weight / counts[cell], neighbours.near.T.copy(), weights_of(neighbours, counts).T.copy())


def values(steps: Steps, fit: Fit, first: Array, reward: Array, bonus: Array | float = 0) -> Array:
    """Q(s, π(s)) in each row, for the steps that the row has left.

    `first` is that value with one step left. `bonus` is earned for acting in a row's state.
    """
    rows = np.arange(len(reward))
    following = np.where(steps.last, rows, rows + 1)  # after a cut, the best guess is that nothing changes
    goes_on = ~steps.terminated | steps.cut
    q, own = first, first.astype(float)
    for h in range(2, steps.horizon + 1):
        q = bonus + fit(reward + goes_on * q[following])
        np.copyto(own, q, where=steps.left == h)
    return own


def policy_values(steps: Steps, neighbours: Neighbours, used: Array) -> Array:
    """`values` of the rewards. A row that was cut tells of its reward, and so serves only for a last step."""
    first = fit_to(neighbours, used)(steps.reward)
    if steps.horizon == 1:
        return first.astype(float)
    return values(steps, fit_to(neighbours, used & ~steps.cut), first, steps.reward)


def coverage(steps: Steps, neighbours: Neighbours) -> float:
    """The share of the policy's steps that are covered. They are counted as if each earned 1."""
    fit, nothing = fit_to(neighbours, ~steps.cut), np.zeros(len(steps.time))
    covered = is_covered(neighbours, weights_of(neighbours, np.bincount(neighbours.cell)))
    some, every = (
        values(steps, fit, x, nothing, x)[steps.starts].sum() for x in (covered + nothing, 1 + nothing)
    )
    return float(min(some / every, 1))
