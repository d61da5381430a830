"""Training into a folder, and carrying on from one."""

import re
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from purerl.core.replay import AnyAgent
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import given
from purerl.runs.claiming import claimed, locked, new_directory
from purerl.runs.drive import Place, Watcher, drive, place_for
from purerl.runs.edits import extended, record_changes
from purerl.runs.folder import Folder, find_run
from purerl.runs.loading import load_experiment
from purerl.runs.preparing import as_stored, prepare
from purerl.runs.reopening import read_past, require_fit
from purerl.runs.results import RunResult, is_complete, seed_results
from purerl.runs.writer import Writer


def run(
    experiment: Experiment | str | Path,
    *,
    agent: AnyAgent | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> RunResult:
    """Train an experiment, a preset or a TOML file into `out`, by default a new folder under `runs/`.

    `agent`, the seeds and the budget are as for `train`.
    `workers` defaults to what the machine allows, and never changes the result. `cluster` is a Dask
    scheduler's address. `watch` is called with the progress. Ctrl-C saves before it passes on.
    `allow` lists any `module:name` that a settings file may call beyond the usual.
    """
    changes = given(seed=seed, seeds=seeds, steps=steps, episodes=episodes, **{"agent.name": agent})
    chosen = as_stored(load_experiment(experiment, changes, allow=allow))
    source = prepare(chosen)
    with (
        place_for(workers, cluster, chosen) as place,
        claimed(new_directory(out, run_name(chosen)), chosen) as folder,
    ):
        return _finish(Writer(folder, chosen, source, {}), place, watch)


def resume(
    run_dir: str | Path,
    *,
    agent: AnyAgent | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> RunResult:
    """Finish an interrupted run, as if it had never stopped. `steps` or `episodes` raises the total.

    `agent` is the record of an agent that cannot be imported, such as a notebook's.
    `allow` is as for `run`. Nothing in the folder changes until all of it has been checked.
    """
    folder = find_run(run_dir)
    stored = load_experiment(folder.config, allow=allow, agent=agent)
    if steps is None and episodes is None and (result := finished(folder)):
        return result
    with locked(folder.path), place_for(workers, cluster, stored) as place:
        past = read_past(folder, stored)
        experiment = extended(stored, past.checkpoints, steps, episodes)
        if experiment == stored and (result := finished(folder)):
            return result
        source = prepare(experiment, new=False)
        require_fit(folder, experiment, source, past)
        record_changes(folder, stored, experiment, past)
        return _finish(Writer(folder, experiment, source, past.checkpoints), place, watch)


def finished(folder: Folder) -> RunResult | None:
    """A finished run's result, without touching its folder."""
    if not folder.result.exists():
        return None
    experiment = folder.experiment()
    checkpoints = read_past(folder, experiment).checkpoints
    if not is_complete(experiment, checkpoints):
        return None
    return RunResult(
        out=folder.path, seconds=0, experiment=experiment, runs=seed_results(checkpoints, checkpoints)
    )


def run_name(experiment: Experiment) -> str:
    return f"{re.split('[:/]', experiment.env.id)[-1]}-{experiment.agent.name}"


def _finish(writer: Writer, place: Place, watch: Watcher | None) -> RunResult:
    with closing(drive([writer], place, writer.folder.path, watch)) as outcomes:
        _, outcome = next(outcomes)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
