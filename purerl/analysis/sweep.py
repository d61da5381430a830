"""Training every combination of some settings, and ranking them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from purerl.analysis.compare import Comparison, compare_results, draw_comparison
from purerl.core.errors import InputError
from purerl.core.records import as_table, settings
from purerl.envs.names import allow_options
from purerl.experiments.experiment import Experiment
from purerl.runs.disk.claiming import file_name, locked, new_directory, require_empty
from purerl.runs.disk.folder import Folder
from purerl.runs.drive import Watcher, place_for
from purerl.runs.final_test import tests_of_the_leader
from purerl.runs.prepare import as_stored, load_experiment, prepare_all
from purerl.runs.readouts import Tested, leader_json, leader_sentences
from purerl.runs.results import RunResult
from purerl.runs.run import run_all, run_name
from purerl.runs.start_from import with_start
from purerl.system import files
from purerl.system.commands import command
from purerl.system.text import Readable, Summary

MAX_RUNS = 500
"""Each holds a lock, and so an open file."""


@settings
class SweepResult(Readable):
    """What `sweep` found."""

    out: Path
    comparison: Comparison | None
    """Of the combinations that finished, named like their folders. None if none did."""
    failed: tuple[tuple[str, str], ...]
    """The name and error of each that did not."""
    command: str | None = None
    """The command that trains the winner again."""
    tested: tuple[Tested, ...] = ()
    """With `test` settings, for each seed of the winner. No other run is tested."""

    def summary(self) -> Summary:
        ranking = self.comparison.summary() if self.comparison else Summary([], [], [])
        failures = [f"{name} failed: {error}" for name, error in self.failed]
        leader = [f"The leader: {self.command}"] if self.command else []
        tests = leader_sentences(self.tested)
        return ranking._replace(
            sentences=[f"Saved in {self.out}", *ranking.sentences, *tests, *failures, *leader]
        )

    def as_json(self) -> dict[str, Any]:
        ranked = {"groups": []} if self.comparison is None else as_table(self.comparison)
        ranked["groups"] = as_table(self.comparison.ranking) if self.comparison else []
        failed = [{"name": name, "error": error} for name, error in self.failed]
        return {"out": str(self.out), **ranked, "failed": failed, "command": self.command} | leader_json(
            self.tested
        )


def sweep(
    experiment: Experiment | str | Path,
    grid: Mapping[str, Sequence[Any]],
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> SweepResult:
    """Train each combination of `grid`, which maps dotted paths to values, into a run folder under `out`.

    Every combination is checked before any trains. Calling it again with the same `out` carries on.
    `allow` is as for `run`.
    """
    base, _ = with_start(load_experiment(experiment, allow=allow))
    experiments = combinations(base, grid)
    if not all(each.eval.episodes for each in experiments.values()):
        raise InputError("A sweep ranks runs by their evaluations, so eval.episodes cannot be 0.")
    if any(each.data and not each.env.id for each in experiments.values()):
        raise InputError("A sweep ranks runs by their evaluations, which need an environment. Add --env ID.")
    whole = prepare_all(experiments)
    runs = {
        name: each._replace(experiment=replace(each.experiment, test=None)) for name, each in whole.items()
    }
    with place_for(workers, cluster, *experiments.values()) as place:
        root = new_directory(out, f"sweep-{run_name(base)}")
        if not (marker := root / "sweep.json").exists():
            require_empty(root)
        with locked(root):
            if not marker.exists():
                files.write(marker, b"{}")
            outcomes = run_all(runs, root, place, watch)
            done = {name: each for name, each in outcomes.items() if isinstance(each, RunResult)}
            comparison = compare_results(done, every_pair=False) if done else None
            first = comparison.ranking[0].name if comparison else None
            result = SweepResult(
                out=root,
                comparison=comparison,
                command=_run_again(done[first]) if first else None,
                tested=tests_of_the_leader(done[first], whole[first]) if first else (),
                failed=tuple((name, str(each)) for name, each in outcomes.items() if name not in done),
            )
            files.write_json(marker, result.as_json())
            if result.comparison:
                draw_comparison(result.comparison, root / "ranking.png")
    return result


def _run_again(result: RunResult) -> str:
    config = Folder(result.out).config
    return command("run", config, *allow_options(result.experiment, config))


def combinations(base: Experiment, grid: Mapping[str, Sequence[Any]]) -> dict[str, Experiment]:
    """Each combination, under the name of its folder."""
    grid = {path: values if _is_list(values) else [values] for path, values in grid.items()}
    if not 0 < (count := prod(map(len, grid.values())) if grid else 0) <= MAX_RUNS:
        raise InputError(f"The grid has {count:,} combinations; it needs 1 to {MAX_RUNS}. Use --grid KEY=A,B")
    if "env.id" in grid:
        raise InputError(
            "A sweep ranks runs of one task, so env.id cannot be in the grid. Sweep each with --env."
        )
    if "eval.metric" in grid:
        raise InputError("A sweep ranks runs by one measure, so eval.metric cannot be in the grid.")
    if idle := [path for path in grid if path.startswith(("log.", "eval.every", "test"))]:
        raise InputError(f"{idle[0]} has no effect on a run's result, so it cannot be in the grid.")
    last_parts = [path.rpartition(".")[2] for path in grid]
    labels = last_parts if len(set(last_parts)) == len(grid) else list(grid)
    experiments: dict[str, Experiment] = {}
    for values in product(*grid.values()):
        name = file_name(
            ",".join(f"{label}={_text(value)}" for label, value in zip(labels, values, strict=True))
        )
        experiment = as_stored(load_experiment(base, dict(zip(grid, values, strict=True))))
        if experiment in experiments.values():
            raise InputError(f"The grid gives {name} twice.")
        while name.casefold() in map(str.casefold, experiments):
            name += f"-{len(experiments)}"
        experiments[name] = experiment
    return experiments


def _is_list(values: object) -> bool:
    return isinstance(values, Iterable) and not isinstance(values, str | Mapping)


def _text(value: Any) -> str:
    if isinstance(value, Mapping):
        return "-".join(map(_text, value.values()))
    if isinstance(value, list | tuple):
        return "x".join(map(_text, value)) or "none"
    return str(value).lower() if isinstance(value, bool) else str(value)
