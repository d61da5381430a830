"""Comparing finished runs: which is best, how sure that is, and whether they are alike enough to tell."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from math import inf
from pathlib import Path

import numpy as np

from purerl.analysis.figures import FORMATS, figure, short_names
from purerl.analysis.same_task import describe_task, scored_tasks
from purerl.analysis.statistics import FEWEST_SEEDS, bootstrap, iqm, p_value, probability_better
from purerl.core.errors import InputError
from purerl.core.readings import metric_label, sum_of
from purerl.core.records import settings
from purerl.experiments.experiment import Experiment
from purerl.runs.disk.folder import find_runs
from purerl.runs.results import RunResult
from purerl.runs.run import finished
from purerl.system import files
from purerl.system.text import Readable, Summary, score_text


@settings
class Ranked:
    """The interquartile mean of one run's final returns or `eval.metric`, with its 95% bootstrap interval."""

    name: str
    iqm: float
    low: float
    high: float
    returns: tuple[float, ...]
    over: int = 0
    """How many of its seeds do not keep the limits."""

    @property
    def merit(self) -> tuple[float, float]:
        """A run that keeps the limits comes before any that does not."""
        return -self.over / len(self.returns), self.iqm


@settings
class Pair:
    """The chance that a seed of `a` beats a seed of `b`, and the two-sided p-value of that."""

    a: str
    b: str
    probability: float
    p_value: float

    @property
    def is_clear(self) -> bool:
        """Whether `a` is better by more than chance."""
        return self.probability > 0.5 and self.p_value < 0.05


@settings
class Comparison(Readable):
    """What `compare` found."""

    groups: tuple[Ranked, ...]
    pairs: tuple[Pair, ...]
    verdict: str
    notes: tuple[str, ...] = ()
    metric: str | None = None
    """`eval.metric`, if that ranks them."""

    @property
    def ranking(self) -> list[Ranked]:
        return _ranked(self.groups)

    def summary(self) -> Summary:
        rows = []
        for group in self.ranking:
            interval = f"{score_text(group.low)} to {score_text(group.high)}"
            seeds = len(group.returns)
            rows.append([group.name, str(seeds), score_text(group.iqm), interval if seeds > 1 else "none"])
            rows[-1] += [str(group.over)] * any(each.over for each in self.groups)
        header = [
            "run",
            "seeds",
            f"IQM of {metric_label(self.metric)}" if self.metric else "IQM",
            "95% interval",
        ]
        warnings = ["No run keeps the limits with all its seeds."] * all(each.over for each in self.groups)
        return Summary(
            [*header, "seeds over a limit"][: len(rows[0])], rows, [*self.notes, self.verdict], warnings
        )


def compare_returns(
    returns: Mapping[str, Sequence[float]],
    notes: Sequence[str] = (),
    *,
    every_pair: bool = True,
    over: Mapping[str, int] = {},
) -> Comparison:
    """Without `every_pair`, only the leader is set against the others.

    `over` counts each run's seeds that break a limit.
    """
    groups = []
    for name, values in returns.items():
        middle, low, high = bootstrap(iqm, np.array(values))
        groups.append(
            Ranked(name=name, iqm=middle, low=low, high=high, returns=tuple(values), over=over.get(name, 0))
        )
    ranked = _ranked(groups)
    names = [group.name for group in ranked]
    pairs = [pair_of(a, b, returns) for a, b in combinations(names, 2) if every_pair or a == names[0]]
    return Comparison(
        groups=tuple(groups), pairs=tuple(pairs), verdict=_verdict(ranked, pairs), notes=tuple(notes)
    )


def _ranked(groups: Sequence[Ranked]) -> list[Ranked]:
    return sorted(groups, key=lambda group: group.merit, reverse=True)


def pair_of(a: str, b: str, returns: Mapping[str, Sequence[float]]) -> Pair:
    x, y = np.array(returns[a]), np.array(returns[b])
    return Pair(a=a, b=b, probability=probability_better(x, y), p_value=p_value(x, y))


def _verdict(ranked: Sequence[Ranked], pairs: Sequence[Pair]) -> str:
    leader, fewest = ranked[0], min(len(group.returns) for group in ranked)
    if not pairs:
        return f"{leader.name} scores {score_text(leader.iqm)}; there is no second run to compare it with."
    if len(rivals := [each for each in ranked[1:] if each.merit[0] == leader.merit[0]]) < len(ranked) - 1:
        if not rivals:
            how = (
                "breaks the limits with the fewest of its seeds" if leader.over else "alone keeps the limits"
            )
            return f"{leader.name} comes first, since it {how}."
        return f"Among those that keep the limits best: {_verdict([leader, *rivals], pairs)}"
    if fewest < FEWEST_SEEDS:
        return f"Too few seeds to tell: a run has {fewest}, and each needs {FEWEST_SEEDS} or more (--seeds)."
    # To be best it has to beat every rival, so the weakest of its cases decides.
    closest = max(pairs[: len(ranked) - 1], key=lambda pair: (pair.probability <= 0.5, pair.p_value))
    odds = f"its seeds beat those of {closest.b} with probability {closest.probability:.2f}"
    odds += f" (p = {closest.p_value:.2g})"
    if closest.is_clear:
        return f"{leader.name} is {'better' if len(ranked) == 2 else 'best'}: {odds}."
    if closest.probability == 0.5:
        return f"Too close to call: {leader.name} and {closest.b} each win as often as the other."
    return f"Too close to call: {leader.name} leads, but {odds}, which could be chance."


def compare(run_dirs: Sequence[str | Path] | str | Path, plot: str | Path | None = None) -> Comparison:
    """Rank runs of one task by their seeds' final evaluations. `plot` is a file to draw the result in."""
    folders = find_runs(run_dirs)
    if plot is not None:
        files.output_file(plot, *FORMATS)
    if len({folder.path.resolve() for folder in folders}) < len(folders):
        raise InputError("The same run is given twice.")
    results = {}
    for name, folder in zip(short_names(folders), folders, strict=True):
        if not (result := finished(folder, folder.experiment())):
            raise InputError(f"{folder.path} is not finished. {folder.how_to_finish()}")
        if not result.experiment.env.id:
            raise InputError(
                f"{folder.path} has no environment to rank it in. Use purerl estimate on another log."
            )
        if not result.experiment.eval.episodes:
            raise InputError(f"{folder.path} has no evaluations to rank it by, since eval.episodes was 0.")
        results[name] = result
    tasks = scored_tasks(results)
    if len(set(tasks.values())) > 1:
        raise InputError(f"These runs are on different tasks, so they cannot be ranked: {_listing(tasks)}.")
    comparison = compare_results(results)
    if plot is not None:
        draw_comparison(comparison, plot)
    return comparison


def compare_results(results: Mapping[str, RunResult], *, every_pair: bool = True) -> Comparison:
    experiments = {name: result.experiment for name, result in results.items()}
    differences = {
        "budgets": {name: _budget_text(each) for name, each in experiments.items()},
        "tasks": scored_tasks(results),
        "targets": {name: f"stop_at = {each.stop_at}" for name, each in experiments.items()},
        "starts": {name: each.start_from or "a new policy" for name, each in experiments.items()},
        "evaluations": {
            name: f"{'sampled' if each.eval.sample else 'greedy'}, cut at {each.eval.max_steps:,} steps"
            for name, each in experiments.items()
        },
    }
    notes = [
        f"The {what} differ, so this is not like for like: {_listing(values)}."
        for what, values in differences.items()
        if len(set(values.values())) > 1
    ]
    envs = {name: describe_task(each.env) for name, each in experiments.items()}
    if len(set(differences["tasks"].values())) == 1 and len(set(envs.values())) > 1:
        notes.append(f"They are scored on one task, but see it or train on it differently: {_listing(envs)}.")
    metrics = {name: each.eval.metric for name, each in experiments.items()}
    if len(rated := {each.runs[0].is_rating for each in results.values()}) > 1:
        raise InputError("Some of these runs have a rating and some a return, so they cannot be ranked.")
    if True in rated and len(results) > 1:
        notes.append("Each run is rated against its own earlier selves. To be sure, use eval --opponent.")
    if len(set(metrics.values())) > 1:
        labels = _listing({name: metric_label(each) for name, each in metrics.items()})
        raise InputError(f"These runs were chosen by different measures, so they cannot be ranked: {labels}.")
    over, unmeasured = _seeds_over_limits(results)
    values = {name: [run.score.value for run in result.runs] for name, result in results.items()}
    comparison = compare_returns(values, [*notes, *unmeasured], every_pair=every_pair, over=over)
    return replace(comparison, metric=next(iter(metrics.values())))


def _seeds_over_limits(results: Mapping[str, RunResult]) -> tuple[dict[str, int], list[str]]:
    """Each run is held to its own limits, and on any other cost to the tightest of the others'."""
    every = sorted((x for each in results.values() for x in each.experiment.env.limits.items()), reverse=True)
    over, notes = {}, []
    for name, result in results.items():
        limits = {**dict(every), **result.experiment.env.limits}
        means = [{key: mean for key, mean, _ in run.score.info} for run in result.runs]
        over[name] = sum(any(own.get(sum_of(key), inf) > limits[key] for key in limits) for own in means)
        notes += [
            f"{name} did not log {sum_of(key)} (env.info), so it counts as over that limit."
            for key in limits
            if sum_of(key) not in means[0]
        ]
    if len(set(every)) > len(dict(every)):
        notes.append("Their limits differ, so each is held to its own, and this is not like for like.")
    return over, notes


def _budget_text(experiment: Experiment) -> str:
    unit, total, _ = experiment.budget
    limits = [f"{total:,} {unit}"] * bool(total) + [f"{experiment.time or 0:g} s"] * bool(experiment.time)
    return " or ".join(limits) or "none"


def draw_comparison(comparison: Comparison, path: str | Path) -> None:
    groups = comparison.ranking[::-1]
    with figure(
        path,
        x=f"final evaluation {metric_label(comparison.metric)}",
        y="",
        height=1.8 + 0.4 * len(groups),
        full=True,
    ) as axes:
        for row, group in enumerate(groups):
            first = row == 0
            heights = [row - 0.2] * len(group.returns)
            axes.plot(group.returns, heights, ".", color="gray", alpha=0.6, label="one seed" * first)
            axes.plot(
                [group.low, group.high],
                [row, row],
                "C0",
                linewidth=4,
                alpha=0.45,
                label="95% interval" * first,
            )
            axes.plot(group.iqm, row, "C0o", label="interquartile mean" * first)
        axes.set_yticks(
            range(len(groups)), [each.name + " (over a limit)" * bool(each.over) for each in groups]
        )
        axes.set_ylim(-0.7, len(groups) - 0.4)


def _listing(values: Mapping[str, str]) -> str:
    return "; ".join(f"{name} has {value}" for name, value in values.items())
