"""Training into a folder, and carrying on from one."""

import re
from contextlib import closing
from pathlib import Path

from purerl.experiments.experiment import Experiment
from purerl.experiments.settings_files import experiment_from
from purerl.runs.drive import Place, Watcher, drive, place_for
from purerl.runs.folder import Folder, find_run
from purerl.runs.opening import claimed, extended, new_directory, prepare, record_extension, require_fit
from purerl.runs.results import RunResult, is_complete, seed_results
from purerl.runs.writer import Writer, locked


def run(
    experiment: Experiment | str | Path,
    *,
    out: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
) -> RunResult:
    """Train an experiment, a preset or a TOML file into `out`, by default a new folder under `runs/`.

    `workers` defaults to what the machine allows, and never changes the result. `cluster` is a Dask
    scheduler's address. `watch` is called with the progress. Ctrl-C saves before it passes on.
    """
    chosen = experiment_from(experiment)
    source = prepare(chosen)
    with (
        place_for(workers, cluster) as place,
        claimed(new_directory(out, run_name(chosen)), chosen) as folder,
    ):
        return _finish(Writer(folder, chosen, source, {}), place, watch)


def resume(
    run_dir: str | Path,
    *,
    steps: int | None = None,
    episodes: int | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
) -> RunResult:
    """Finish an interrupted run, as if it had never stopped. `steps` or `episodes` raises the total."""
    folder = find_run(run_dir)
    if steps is None and episodes is None and (result := finished(folder)):
        return result
    with locked(folder.path), place_for(workers, cluster) as place:
        stored = folder.experiment()
        checkpoints = folder.checkpoints(stored)
        experiment = extended(stored, checkpoints, steps, episodes)
        if experiment == stored and (result := finished(folder)):
            return result
        source = prepare(experiment)
        require_fit(folder, experiment, source, checkpoints)
        if experiment != stored:
            record_extension(folder, stored, experiment, checkpoints)
        return _finish(Writer(folder, experiment, source, checkpoints), place, watch)


def finished(folder: Folder) -> RunResult | None:
    """A finished run's result, without touching its folder."""
    if not folder.result.exists():
        return None
    checkpoints = folder.checkpoints(experiment := folder.experiment())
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
