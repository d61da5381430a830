"""A policy's return from a log, with an interval, or the reason why the log cannot tell."""

from dataclasses import replace
from typing import Any, Literal

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.keys import derive, generators
from purerl.core.logged import Logged
from purerl.core.records import Array, fields_of, settings
from purerl.estimating.doubly_robust import are_usable, doubly_robust, running_products
from purerl.estimating.fitted_q import coverage, policy_values
from purerl.estimating.neighbours import neighbours_of, states_of
from purerl.estimating.steps import Steps, memories, proposal, steps_of
from purerl.system.text import Readable, Summary, score_text

FEWEST_ROWS, LEAST_COVERAGE = 64, 0.8
SPLITS, BLOCKS, DRAWS = 3, 32, 16
NORMAL, STUDENT = 1.96, 2.57
"""The quantiles of a 95% interval, for many values and for the six halves."""
BIAS_A_HALVING = 2
"""The fit's bias falls as rows^(−2/d). For d near 4, it is twice what halving the rows adds to it."""


@settings
class Estimate(Readable):
    """What a policy would earn in an episode, undiscounted and in the log's units."""

    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    """With `low`, an interval that is meant to hold the truth 9 times in 10, or more often."""
    logged: float
    """The mean return of the log's own episodes."""
    declined: str | None = None
    """Why there is no estimate, if there is none."""
    method: Literal["fitted Q", "doubly robust"] | None = None
    coverage: float | None = None
    """The share of the policy's steps that the log has steps like."""
    horizon: int
    """The most steps that an episode is given."""
    episodes: int
    rows: int
    """How many of the log's rows were used."""
    notes: tuple[str, ...] = ()

    def sentence(self) -> str:
        """The estimate beside what the log earned, or why there is none."""
        logged = score_text(self.logged)
        if self.estimate is None or self.low is None or self.high is None:
            return f"There is no estimate. {self.declined} The log itself earned {logged} an episode."
        estimate, low, high = map(score_text, (self.estimate, self.low, self.high))
        steps = f"up to {self.horizon:,} steps" if self.horizon > 1 else "one step"
        return (
            f"From the log alone, the policy would earn about {estimate} in an episode of {steps} "
            f"(between {low} and {high}). The log itself earned {logged}."
        )

    def as_json(self) -> dict[str, Any]:
        """The same as plain values, with None for what is not known."""
        return {**fields_of(self), "notes": list(self.notes)}

    def summary(self) -> Summary:
        how = f"Method: {self.method}, on {self.rows:,} rows. Coverage: {self.coverage or 0:.0%}."
        return Summary((), (), [self.sentence(), *[how] * bool(self.method), *self.notes])


def estimate_return(
    policy: Behaviour, logged: Logged, *, sample: bool = False, seed: int = 0, horizon: int | None = None
) -> Estimate:
    """What one unstacked policy would earn, greedy unless `sample` is set. The log must have its spaces.

    `horizon` is the task's time limit, which matters if no logged episode lasted that long.
    """
    if logged.returns is None:
        raise InputError("An estimate needs rewards, and the table has none. data.reward names their column.")
    [generator] = generators(derive(seed, "estimate"))
    steps = steps_of(logged, generator, horizon)
    known = Estimate(
        logged=float(logged.returns.mean()),
        horizon=max(int(logged.lengths.max()), steps.horizon),
        episodes=logged.episodes,
        rows=len(steps.time),
    )
    if known.rows < FEWEST_ROWS:
        return replace(known, declined=f"It takes {FEWEST_ROWS} rows, and the log has {known.rows}.")

    memory, choices = memories(policy, steps), len(logged.spaces.action_counts)
    lots = generator if sample else None
    states = states_of(steps.observation, memory, generator)
    neighbours = neighbours_of(states, steps.action, proposal(policy, steps, memory, lots), choices)
    covered = coverage(steps, neighbours)
    if covered < LEAST_COVERAGE:
        why = f"it has nothing like {1 - covered:.0%} of its steps"
        return replace(
            known, declined=f"The log does not cover what the policy does: {why}.", coverage=covered
        )

    halves = _halves(steps, generator)
    whole = policy_values(steps, neighbours, np.ones(known.rows, bool))
    by_half = np.array([policy_values(steps, neighbours, half) for half in halves])
    lowest, highest = _possible(steps)
    middle, error = _fitted(whole[steps.starts], by_half[:, steps.starts].mean(axis=1))
    error += (1 - covered) * (highest - lowest) / 2
    known = replace(known, method="fitted Q", coverage=covered)

    if steps.probability is not None and not logged.spaces.action_numbers:
        draws = range(DRAWS if sample else 1)
        agrees = [(proposal(policy, steps, memory, lots) == steps.action).all(axis=1) for _ in draws]
        product = running_products(steps, np.mean(agrees, axis=0) / steps.probability)
        if are_usable(steps, product):
            unseen = (by_half * ~halves).sum(axis=0) / SPLITS
            each = doubly_robust(steps, product, unseen)
            own, own_error = each.mean(), NORMAL * _standard_error(each)
            if own_error < error or abs(own - middle) > 1.5 * own_error:
                middle, error, known = own, own_error, replace(known, method="doubly robust")

    figures = steps.per_episode * np.clip([middle, middle - error, middle + error], lowest, highest)
    return replace(known, estimate=float(figures[0]), low=float(figures[1]), high=float(figures[2]))


def _halves(steps: Steps, generator: np.random.Generator) -> Array:
    """`[2 × SPLITS, rows]`: random halves of the episodes, or of blocks of rows if episodes are few."""
    rows = len(steps.time)
    unit = np.cumsum(steps.time == 0) - 1 if len(steps.starts) >= BLOCKS else np.arange(rows) * BLOCKS // rows
    first = np.array([generator.permutation(unit[-1] + 1)[unit] % 2 == 0 for _ in range(SPLITS)])
    return np.concatenate([first, ~first])


def _fitted(starts: Array, halves: Array) -> tuple[float, float]:
    """The mean value of the starts, and its error: by chance, and by the bias that fits to halves reveal."""
    chance = np.hypot(NORMAL * _standard_error(starts), STUDENT * halves.std(ddof=1))
    return starts.mean(), chance + BIAS_A_HALVING * abs(halves.mean() - starts.mean())


def _standard_error(x: Array) -> float:
    return float(x.std() / max(len(x) - 1, 1) ** 0.5)


def _possible(steps: Steps) -> tuple[float, float]:
    """The lowest and highest mean return that the logged rewards allow."""
    longest = steps.left[steps.starts].mean()
    lengths = [1 if steps.terminated.any() else longest, longest]
    returns = np.outer([steps.reward.min(), steps.reward.max()], lengths)
    return returns.min(), returns.max()
