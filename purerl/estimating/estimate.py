"""A policy's return from a log alone, with an interval, or the reason why there is none."""

from dataclasses import replace
from typing import Any

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.keys import derive, generators
from purerl.core.logged import Logged
from purerl.core.records import Array, settings
from purerl.estimating.doubly_robust import corrections
from purerl.estimating.fitted_q import fit_to, policy_values, values
from purerl.estimating.neighbours import Neighbours, neighbours_of, states_of
from purerl.estimating.steps import Steps, memories, proposal, steps_of

FEWEST_ROWS, FIRST_STEPS = 100, 10
NEAR = 0.05
"""A step is covered if its neighbours' mean is this near to it, where the log's states have a spread of 1."""
FAR = 0.3
"""And if its nearest neighbour is no further than this."""
MOST_UNCOVERED = 0.25
BIAS = 2.4
"""If twice the data leaves 1 / √2 of the bias, what is left is so many times what that removed."""
ERRORS = 2.0
"""An interval reaches so many standard errors to each side."""


@settings
class Estimate:
    """The return of an episode in the log's units. Where it is `declined`, there are no numbers."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    logged: float
    """The mean return of the log's own episodes."""
    horizon: int
    """The most steps that it counts in a row."""
    uncovered: float = 1.0
    """The share of the policy's steps for which the log has nothing alike."""
    method: str = "fitted Q evaluation"
    declined: str | None = None

    def __str__(self) -> str:
        earned = f"The log's episodes earned {self.logged:.5g}."
        if self.declined:
            return f"There is no estimate, since {self.declined}. {earned}"
        return (
            f"It would earn about {self.estimate:.5g} in an episode, and probably between {self.low:.5g} and "
            f"{self.high:.5g}, by {self.method} over up to {self.horizon:,} steps. {earned}"
        )

    def as_json(self) -> dict[str, Any]:
        return dict(vars(self))


def estimate_return(
    policy: Behaviour, logged: Logged, *, sample: bool = False, horizon: int | None = None
) -> Estimate:
    """For one policy with the log's spaces. Episodes last up to the log's longest, or up to `horizon`."""
    assert logged.returns is not None
    [random] = generators(derive(0, "estimate"))
    steps = steps_of(logged, random, horizon)
    found = Estimate(logged=float(logged.returns.mean()), horizon=steps.horizon)
    if len(steps.reward) < FEWEST_ROWS:
        return replace(found, declined=f"it has only {len(steps.reward)} steps to go by")

    # 1. Find the logged steps that are most like each state with the policy's action.
    memory, choices = memories(policy, steps), len(logged.spaces.action_counts)
    proposed = proposal(policy, steps, memory, random if sample else None)
    neighbours = neighbours_of(states_of(steps.observation, memory, random), steps.action, proposed, choices)
    found = replace(found, uncovered=_uncovered(steps, neighbours))
    if found.uncovered > MOST_UNCOVERED:
        unlike = f"{found.uncovered:.0%} of its steps are unlike any there"
        return replace(found, declined=f"the log does not cover what the policy does: {unlike}")

    # 2. Fit the values on all the log, and on four halves of it.
    halves = _halves(steps)
    value, *by_half = (policy_values(steps, neighbours, used) for used in (steps.time >= 0, *halves))
    returns, doubt = value[steps.starts], _doubt(steps, value, by_half, found.uncovered)

    # 3. Correct them with the probabilities, unless that adds more noise than it can remove.
    if steps.probability is not None and not logged.spaces.action_numbers:
        apart = np.where(halves[0], by_half[1], by_half[0])
        correction, is_whole = corrections(steps, (proposed == steps.action).all(axis=1), apart)
        if is_whole or (correction.any() and _error(correction) < doubt / ERRORS):
            returns, doubt = apart[steps.starts] + correction, 0 if is_whole else doubt
            found = replace(found, method="doubly robust fitted Q evaluation")

    middle, reach = returns.mean(), np.hypot(doubt, ERRORS * _error(returns))
    possible = steps.horizon * np.array([steps.reward.min(initial=0), steps.reward.max(initial=0)])
    middle, low, high = steps.per_episode * np.clip([middle, middle - reach, middle + reach], *possible)
    return replace(found, estimate=middle, low=low, high=high)


def _error(each: Array) -> float:
    """The standard error of their mean."""
    return float(each.std() / max(1, len(each) - 1) ** 0.5)


def _halves(steps: Steps) -> list[Array]:
    """Two ways to split the rows, each followed by its other half. Few episodes are split in blocks too."""
    group = (
        np.cumsum(steps.time == 0)
        if len(steps.starts) >= 8
        else np.arange(len(steps.time)) * 16 // len(steps.time)
    )
    return [group % 2 == 0, group % 2 == 1, group % 4 < 2, group % 4 >= 2]


def _uncovered(steps: Steps, neighbours: Neighbours) -> float:
    """That share is a return too: of a reward of 1 for each such step, over that of 1 for every step.

    After such a step, the fit carries on among the log's own states, where all looks covered. So the share
    among an episode's first steps counts, if it is larger.
    """
    fit = fit_to(neighbours, ~steps.cut if steps.horizon > 1 else steps.cut)
    miss = np.linalg.norm(np.einsum("kn,nkd->nd", fit.weights, neighbours.offset), axis=1)
    is_far = (miss > NEAR) | (neighbours.distance.min(axis=1) > FAR**2)

    def share(part: Steps) -> float:
        far, every = (
            values(part, fit, x, 0 * x, x)[part.starts].mean() for x in (1.0 * is_far, 1.0 + 0 * miss)
        )
        return float(far / every)

    return max(share(steps), share(steps._replace(left=np.minimum(steps.left, FIRST_STEPS))))


def _doubt(steps: Steps, value: Array, by_half: list[Array], uncovered: float) -> float:
    """How far the fitted return may be off.

    The halves' spread shows its noise. Their distance from the whole shows its bias, which grows as
    neighbours get scarcer. And a step that is not covered may have earned anything that the log's did.
    """
    whole, halves = value[steps.starts].mean(), np.array([each[steps.starts].mean() for each in by_half])
    noise, bias = halves.std(ddof=1), abs(halves.mean() - whole)
    unknown = uncovered * np.ptp(np.add.reduceat(steps.reward, steps.starts))
    return float(ERRORS * noise + BIAS * bias + unknown)
