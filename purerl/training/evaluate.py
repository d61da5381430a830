"""Scoring a policy."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import repeat
from typing import Any
from zlib import crc32

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import RunError
from purerl.core.keys import derive, episode_seeds
from purerl.core.readings import NO_READINGS, Readings, metric_label, sum_of
from purerl.core.records import Array, settings
from purerl.core.simulator import Simulator, SlotError
from purerl.training.collect import noise_stream
from purerl.training.episodes import ALL, Episodes, Which

ERRORS_OF_DOUBT = 2
"""To be chosen, a policy's cost must be under its budget by so many standard errors."""


@settings
class Cost:
    """The mean over episodes of a cost's sum, with its standard error, and the budget that limits it."""

    name: str
    mean: float
    error: float
    budget: float

    @property
    def is_kept(self) -> bool:
        return self.mean <= self.budget


@settings
class Score:
    """One policy's evaluation episodes. `mean_return` is their mean."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    cut: int
    """How many episodes reached `eval.max_steps` without ending."""
    info: tuple[tuple[str, float, float], ...] = ()
    """The name, mean and deviation of each logged `info` value that the environment gave."""
    checksums: tuple[int, ...] = ()
    """One for each episode, of its observations and its return."""
    by_chance: bool = False
    """Episodes that began alike went differently, and in no fixed order. So they are independent draws, as
    of a die, even where they are equal. Otherwise an equal one is the same episode played again."""
    repeated: int = 0
    """For a run's best policy, how many episodes were the same as one that chose it."""
    costs: tuple[Cost, ...] = ()
    """One for each limit."""
    metric: str | None = None
    """`eval.metric`, if that is set."""
    measured: tuple[float, ...] = ()
    """Its value in each episode."""

    @property
    def outcomes(self) -> tuple[float, ...]:
        """What policies are compared by: each episode's return, or its `metric`."""
        return self.measured if self.metric else self.returns

    @property
    def value(self) -> float:
        """The mean of the `outcomes`."""
        return float(np.mean(self.outcomes)) if self.returns else np.nan

    @property
    def is_within_limits(self) -> bool:
        return all(cost.is_kept for cost in self.costs)

    def excess(self, errors: float = ERRORS_OF_DOUBT) -> float:
        """How far the costs are over their budgets, as shares of those, with so many errors added."""
        over = ((each.mean + errors * each.error - each.budget, abs(each.budget)) for each in self.costs)
        return sum(max(0.0, by) / (budget or 1) for by, budget in over)

    @property
    def distinct(self) -> int | None:
        """How many of the episodes differ from each other. None for a score that an older purerl stored."""
        return len(set(self.checksums)) if self.checksums else None

    @property
    def has_repeats(self) -> bool:
        return len(set(self.checksums)) < len(self.checksums)

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns)) if self.returns else np.nan

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """What a notebook shows."""
        spread = f" (s.d. {np.std(self.returns):.5g})" if self.returns else ""
        printer.text(f"A mean return of {self.mean_return:.5g}{spread} over {len(self.returns)} episodes")
        printer.text(f", {self.distinct} distinct" * self.has_repeats)

    def summary(self, info: Sequence[str]) -> dict[str, float | None]:
        """The columns of `evaluations.csv`."""
        row: dict[str, float | None] = {
            "eval_return": self.mean_return,
            "eval_return_std": float(np.std(self.returns)),
        }
        row |= {"eval_length": float(np.mean(self.lengths)), "eval_cut": self.cut}
        if self.metric:
            row |= {"eval_metric": self.value, "eval_metric_std": float(np.std(self.measured))}
        row |= {"eval_excess": self.excess()} if self.costs else {}
        told = {name: (mean, std) for name, mean, std in self.info}
        for name in info:
            row[f"eval_{name}"], row[f"eval_{name}_std"] = told.get(name, (None, None))
        return row


def falls_far_below(these: Sequence[float], those: Sequence[float]) -> bool:
    """Whether these episodes' mean is lower than that of those by a quarter, and by more than chance."""
    if len(those) < 2:
        return False
    low, high = float(np.mean(these)), float(np.mean(those))
    chance = 2 * np.std(those, ddof=1) * (1 / len(those) + 1 / len(these)) ** 0.5
    return bool(high - low > max(abs(low) / 4, abs(high) / 4, chance))


def has_not_improved(
    score: Score, earliest: Sequence[float], recent: Sequence[float], *, episodes: int
) -> bool:
    """Whether neither the score nor the last quarter of training clearly beats the first quarter.

    With fewer than 20 training episodes, nothing can be said.
    """
    if episodes < 20 or len(earliest) < 2:
        return False
    first = np.array(earliest[: episodes // 4])
    for later in map(np.array, (list(recent)[-(episodes // 4) :], score.returns)):
        error = (first.var(ddof=1) / len(first) + later.var() / max(len(later) - 1, 1)) ** 0.5
        if later.mean() - first.mean() > 3 * error:
            return False
    return True


def may_be_idle(score: Score, earliest: Sequence[float]) -> bool:
    """Whether every episode runs as long as the others, and all earn nearly the same, or nearly nothing.

    That is how a policy plays which has only learned to spare the cost of its actions.
    """
    gain = score.mean_return - np.mean(earliest)
    return bool(np.ptp(score.lengths) == 0 and min(np.std(score.returns), abs(score.mean_return)) < gain / 30)


def beats(score: Score, other: Score, *, errors: float) -> bool:
    """Whether a score is ahead of another on the same episodes, by more than so many standard errors."""
    leads = np.subtract(score.returns, other.returns)
    return bool(leads.mean() > errors * standard_error(leads))


def play(
    simulator: Simulator,
    policy: Behaviour,
    seeds: Array,
    numbers: Array,
    *,
    max_steps: int,
    sample: bool,
    readings: Readings = NO_READINGS,
) -> Iterator[tuple[Episodes, Array]]:
    """Play evaluation episodes `numbers` for a stack of policies, one for each of `seeds`.

    After the reset and after every step, it yields the episodes and which of them go on.
    """
    own_seeds = episode_seeds(seeds, -1 - numbers)
    now = Episodes.unstarted(simulator, np.arange(own_seeds.size), own_seeds, policy, readings)
    # Each episode has its own noise, so it goes the same way however many are played beside it.
    drawn = noise_stream(policy, derive(seeds[:, None], "evaluate", numbers), steps=max_steps, envs=1)
    noises = (each.reshape((*own_seeds.shape, -1)) for each in drawn) if sample else repeat(None, max_steps)
    playing = np.ones(now.slots.size, bool)
    live: Which = ALL
    try:
        now.reset(ALL)
        yield now, playing
        for noise in noises:
            _, terminated, truncated = now.step(live, policy.for_env(now.choose(policy, noise)[live]))
            if np.count_nonzero(done := terminated | truncated):
                playing[live] = ~done
                live = playing.nonzero()[0]
            yield now, playing
            if not np.count_nonzero(playing):
                return
    except SlotError as error:
        member, env = divmod(error.slot, len(numbers))
        name = f"Environment {env} of seed {seeds[member]}"
        raise error.placed(name, now.age[error.slot], "during evaluation") from error


def tally(
    simulator: Simulator,
    policy: Behaviour,
    seeds: Array,
    *,
    episodes: int,
    max_steps: int,
    at_once: int = 1,
    first: int = 0,
    sample: bool = False,
    readings: Readings = NO_READINGS,
) -> Array:
    """`[seed, episode, column]`: each episode's return, length, whether it was cut, checksums and readings.

    The checksums are of the whole episode and of its first observation. The episodes are numbered from
    `first`. The simulator has `at_once` slots for each policy of the stack.
    """
    columns = []
    for start in range(first, first + episodes, at_once):
        numbers = np.arange(start, min(start + at_once, first + episodes))
        checksums = [0] * (len(seeds) * len(numbers))
        stepped, openings = list(range(len(checksums))), list[int]()
        for now, playing in play(
            simulator, policy, seeds, numbers, max_steps=max_steps, sample=sample, readings=readings
        ):
            for row in stepped:
                checksums[row] = crc32(now.observation[row].data, checksums[row])
            stepped, openings = playing.nonzero()[0].tolist(), openings or checksums.copy()
        checksums = [crc32(total.tobytes(), each) for total, each in zip(now.total, checksums, strict=True)]
        told = np.array([now.info(row) for row in range(playing.size)], float)
        table = np.column_stack([now.total, now.age, playing, checksums, openings, told])
        columns.append(table.reshape(len(seeds), len(numbers), -1))
    return np.concatenate(columns, axis=1)


def distinct_episodes(*scores: Score) -> int:
    """How many of the episodes, which all these played, differ from each other for any of them."""
    return len(set(zip(*(score.checksums for score in scores), strict=True)))


def independent_draws(*scores: Score) -> int:
    """How many of those episodes add evidence. One that is merely played again adds none."""
    return len(scores[0].returns) if any(score.by_chance for score in scores) else distinct_episodes(*scores)


def _by_chance(checksums: Array, openings: Array) -> bool:
    distinct = len(set(checksums))
    return len(set(openings)) < distinct and not np.array_equal(checksums[distinct:], checksums[:-distinct])


def scores_of(
    tallies: Array, info: Sequence[str] = (), limits: Mapping[str, float] = {}, metric: str | None = None
) -> list[Score]:
    """Each seed's score, from a `tally` whose readings have the names in `info`."""
    scores = []
    for total, age, cut, checksums, openings, *columns in tallies.mT:
        told = dict(zip(info, columns, strict=True))
        score = Score(
            returns=tuple(total),
            lengths=tuple(age),
            cut=int(cut.sum()),
            checksums=tuple(checksums),
            by_chance=_by_chance(checksums, openings),
            info=tuple(
                (name, np.nanmean(x), np.nanstd(x)) for name, x in told.items() if np.isfinite(x).any()
            ),
            costs=tuple(_cost(name, told[sum_of(name)], limits[name]) for name in limits if total.size),
            metric=metric,
            measured=_measured(metric, told) if metric else (),
        )
        scores.append(score)
    return scores


def _cost(name: str, sums: Array, budget: float) -> Cost:
    return Cost(name=name, mean=sums.mean(), error=standard_error(sums), budget=budget)


def standard_error(x: Sequence[float] | Array) -> float:
    return float(np.std(x) / max(len(x) - 1, 1) ** 0.5)


def _measured(metric: str, told: Mapping[str, Array]) -> tuple[float, ...]:
    if not np.isfinite(values := told[metric.removeprefix("-")]).all():
        raise RunError(f"eval.metric needs {metric_label(metric)} from every episode, and one gave none.")
    return tuple(0.0 - values if metric.startswith("-") else values)
