"""Comparing finished runs: which is best, how sure that is, and whether they are alike enough to tell."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import combinations
from pathlib import Path

import numpy as np

from purerl.analysis.figures import FORMATS, figure, short_names
from purerl.analysis.statistics import FEWEST_SEEDS, bootstrap, iqm, p_value, probability_better
from purerl.core.errors import InputError
from purerl.core.records import as_table, settings
from purerl.envs.ids import canonical
from purerl.envs.names import find_wrapper
from purerl.envs.tasks.registered import TASKS
from purerl.experiments.experiment import EnvConfig, Experiment, Wrapper
from purerl.runs.disk.folder import find_runs
from purerl.runs.results import RunResult
from purerl.runs.run import finished
from purerl.system import files
from purerl.system.text import Readable, Summary, score_text


@settings
class Ranked:
    """The interquartile mean of one run's final returns, with its 95% bootstrap interval."""

    name: str
    iqm: float
    low: float
    high: float
    returns: tuple[float, ...]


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

    @property
    def ranking(self) -> list[Ranked]:
        return _ranked(self.groups)

    def summary(self) -> Summary:
        rows = []
        for group in self.ranking:
            interval = f"{score_text(group.low)} to {score_text(group.high)}"
            seeds = len(group.returns)
            rows.append([group.name, str(seeds), score_text(group.iqm), interval if seeds > 1 else "none"])
        return Summary(["run", "seeds", "IQM", "95% interval"], rows, [*self.notes, self.verdict])


def compare_returns(
    returns: Mapping[str, Sequence[float]], notes: Sequence[str] = (), *, every_pair: bool = True
) -> Comparison:
    """Without `every_pair`, only the leader is set against the others."""
    groups = []
    for name, values in returns.items():
        middle, low, high = bootstrap(iqm, np.array(values))
        groups.append(Ranked(name=name, iqm=middle, low=low, high=high, returns=tuple(values)))
    ranked = _ranked(groups)
    names = [group.name for group in ranked]
    pairs = [pair_of(a, b, returns) for a, b in combinations(names, 2) if every_pair or a == names[0]]
    return Comparison(
        groups=tuple(groups), pairs=tuple(pairs), verdict=_verdict(ranked, pairs), notes=tuple(notes)
    )


def _ranked(groups: Sequence[Ranked]) -> list[Ranked]:
    return sorted(groups, key=lambda group: -group.iqm)


def pair_of(a: str, b: str, returns: Mapping[str, Sequence[float]]) -> Pair:
    x, y = np.array(returns[a]), np.array(returns[b])
    return Pair(a=a, b=b, probability=probability_better(x, y), p_value=p_value(x, y))


def _verdict(ranked: Sequence[Ranked], pairs: Sequence[Pair]) -> str:
    leader, fewest = ranked[0], min(len(group.returns) for group in ranked)
    if not pairs:
        return f"{leader.name} scores {score_text(leader.iqm)}; there is no second run to compare it with."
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
    tasks = _scored_tasks(results)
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
        "tasks": _scored_tasks(results),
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
    envs = {name: _describe_task(each.env) for name, each in experiments.items()}
    if len(set(differences["tasks"].values())) == 1 and len(set(envs.values())) > 1:
        notes.append(f"They are scored on one task, but see it or train on it differently: {_listing(envs)}.")
    returns = {name: [run.score.mean_return for run in result.runs] for name, result in results.items()}
    return compare_returns(returns, notes, every_pair=every_pair)


def _budget_text(experiment: Experiment) -> str:
    unit, total, _ = experiment.budget
    limits = [f"{total:,} {unit}"] * bool(total) + [f"{experiment.time or 0:g} s"] * bool(experiment.time)
    return " or ".join(limits) or "none"


def draw_comparison(comparison: Comparison, path: str | Path) -> None:
    groups = comparison.ranking[::-1]
    with figure(path, x="final evaluation return", y="", height=1.8 + 0.4 * len(groups), full=True) as axes:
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
        axes.set_yticks(range(len(groups)), [group.name for group in groups])
        axes.set_ylim(-0.7, len(groups) - 0.4)


def _listing(values: Mapping[str, str]) -> str:
    return "; ".join(f"{name} has {value}" for name, value in values.items())


_OBSERVATION_BASES = {"gymnasium.core.ObservationWrapper", "gym.core.ObservationWrapper"}
_FRAME_STACKS = {"FrameStackObservation", "FrameStack", "TimeAwareObservation"}
"""The libraries' wrappers that step by themselves, and still change only the observation."""


def _describe_task(env: EnvConfig) -> str:
    """Two runs have the same environment if this is the same. Our control tasks are Gymnasium's."""
    name = canonical(env.id)
    name = name.removeprefix("purerl/") if name in TASKS else name
    parts = [f"{key}={value!r}" for key, value in sorted(env.kwargs.items())]
    parts += [f"options.{key}={value!r}" for key, value in sorted(env.options.items())]
    parts += [f"{wrapper.name}({as_table(wrapper.kwargs) or ''})" for wrapper in env.wrappers]
    return f"{name} ({', '.join(parts)})" if parts else name


def _scored_tasks(results: Mapping[str, RunResult]) -> dict[str, str]:
    """The task that each run was evaluated on. Wrappers are looked into only where they differ."""
    envs = {name: each.experiment.eval.applied_to(each.experiment.env) for name, each in results.items()}
    alike = len({repr(as_table(env.wrappers)) for env in envs.values()}) == 1
    return {name: _describe_task(env) if alike else scored_task(env) for name, env in envs.items()}


def scored_task(env: EnvConfig) -> str:
    """The task without the wrappers that change only what the agent sees."""
    others = tuple(each for each in env.wrappers if not _only_observes(env, each))
    return _describe_task(replace(env, wrappers=others))


def _only_observes(env: EnvConfig, wrapper: Wrapper) -> bool:
    """A class that cannot be found, or that the file may not name, counts as a part of the task."""
    try:
        kind = find_wrapper(env, Wrapper(name=wrapper.name))
    except InputError:
        return False
    if not inspect.isclass(kind):
        return False
    stepper = next((each for each in kind.__mro__ if "step" in vars(each)), kind)
    if stepper.__name__ in _FRAME_STACKS:
        return stepper.__module__.startswith(("gymnasium.", "gym."))
    return f"{stepper.__module__}.{stepper.__name__}" in _OBSERVATION_BASES
