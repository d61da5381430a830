"""Correcting fitted values with the log's probabilities (Jiang and Li, 2016).

The correction is Σ ρₜ δₜ, where δₜ is the fitted values' error at a logged step, and ρₜ is how much likelier
the policy is than the log to have taken every action so far. With it the estimate is unbiased however wrong
the values are, but few episodes carry all the weight after some steps. So it stops there (Thomas and
Brunskill, 2016).
"""

import numpy as np

from purerl.core.records import Array
from purerl.estimating.steps import Steps

FEWEST_EFFECTIVE = 50


def corrections(steps: Steps, agrees: Array, value: Array) -> tuple[Array, bool]:
    """Each episode's correction, and whether that runs to the end of all of them.

    The policy's own draw `agrees` with the logged action in some rows. `value` is Q(s, π(s)) in each row,
    fitted on other episodes than that row's.
    """
    assert steps.probability is not None
    error = steps.reward + np.where(steps.last, 0, np.roll(value, -1)) - value
    rows, episodes = steps.starts, np.arange(len(steps.starts))
    weight, total = np.ones(len(rows)), np.zeros(len(rows))
    while len(rows):
        weight[episodes] *= agrees[rows] / steps.probability[rows]
        if weight.sum() ** 2 <= FEWEST_EFFECTIVE * np.square(weight).sum():
            return total, False
        total[episodes] += weight[episodes] * error[rows]
        goes_on = ~steps.last[rows]
        rows, episodes = rows[goes_on] + 1, episodes[goes_on]
    return total, True
