"""Comparing finished runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from purerl.analysis.comparison import Comparison, compare_returns
from purerl.analysis.figures import FORMATS, figure, short_names
from purerl.analysis.tasks import task_of, tasks_of
from purerl.core.errors import InputError
from purerl.runs.folder import find_runs
from purerl.runs.results import RunResult
from purerl.runs.run import finished
from purerl.system import files


def compare(run_dirs: Sequence[str | Path] | str | Path, plot: str | Path | None = None) -> Comparison:
    """Rank runs of one task by their seeds' final evaluations. `plot` is a file to draw the result in."""
    folders = find_runs(run_dirs)
    if plot is not None:
        files.output_file(plot, *FORMATS)
    if len({folder.path.resolve() for folder in folders}) < len(folders):
        raise InputError("The same run is given twice.")
    results = {}
    for name, folder in zip(short_names(folders), folders, strict=True):
        if not (result := finished(folder)):
            raise InputError(f"{folder.path} is not finished. {folder.how_to_finish()}")
        if not result.experiment.eval.episodes:
            raise InputError(f"{folder.path} has no evaluations to rank it by, since eval.episodes was 0.")
        results[name] = result
    tasks = tasks_of(results)
    if len(set(tasks.values())) > 1:
        raise InputError(f"These runs are on different tasks, so they cannot be ranked: {_listing(tasks)}.")
    comparison = compare_results(results)
    if plot is not None:
        draw_comparison(comparison, plot)
    return comparison


def compare_results(results: Mapping[str, RunResult], *, every_pair: bool = True) -> Comparison:
    experiments = {name: result.experiment for name, result in results.items()}
    differences = {
        "budgets": {name: f"{each.budget.total:,} {each.budget.unit}" for name, each in experiments.items()},
        "tasks": tasks_of(results),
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
    envs = {name: task_of(each.env) for name, each in experiments.items()}
    if len(set(differences["tasks"].values())) == 1 and len(set(envs.values())) > 1:
        notes.append(f"They are scored on one task, but see it or train on it differently: {_listing(envs)}.")
    returns = {name: [run.score.mean_return for run in result.runs] for name, result in results.items()}
    return compare_returns(returns, notes, every_pair=every_pair)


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
