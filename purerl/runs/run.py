"""Training into a folder, or into several side by side, and carrying on from there."""

import re
from collections.abc import Collection, Mapping
from contextlib import ExitStack, closing
from pathlib import Path

from purerl.core.agent import AnyAgent
from purerl.core.errors import InputError
from purerl.envs.making import EnvFactory
from purerl.envs.names import refusals
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import given
from purerl.experiments.settings_files import to_toml
from purerl.policies import Policy
from purerl.runs.disk.claiming import claimed, locked, new_directory
from purerl.runs.disk.folder import Folder, find_run
from purerl.runs.disk.tensorboard import require_tensorboard
from purerl.runs.disk.writer import Writer
from purerl.runs.drive import Place, Watcher, drive, place_for
from purerl.runs.factory_ids import require_same
from purerl.runs.prepare import Prepared, admitted, load_experiment, prepare
from purerl.runs.results import RunResult, is_complete, seed_results
from purerl.runs.resuming import extended, read_past, record_changes, require_resumable
from purerl.runs.start_from import keep_starts, kept_starts
from purerl.system import files
from purerl.workers.job import Starts


def run(
    experiment: Experiment | str | Path,
    env: str | EnvFactory | None = None,
    *,
    agent: AnyAgent | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    start_from: str | Path | Policy | None = None,
    stop_at: float | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> RunResult:
    """Train an experiment, a preset or a TOML file into `out`, by default a new folder under `runs/`.

    `env`, `agent`, the seeds and the budget are as for `train`. `start_from` is a run folder, a policy file
    or a policy to go on from. `stop_at` ends each seed once its evaluation reaches that return.
    `workers` defaults to what the machine allows, and never changes the result. `cluster` is a Dask
    scheduler's address. `watch` is called with the progress. Ctrl-C saves before it passes on.
    `allow` lists any `module:name` that a settings file may call beyond the usual.
    """
    changes = given(seed=seed, seeds=seeds, steps=steps, episodes=episodes, stop_at=stop_at)
    changes |= given(**{"agent.name": agent})
    prepared = prepare(experiment, env, changes, start_from=start_from, allow=allow)
    with place_for(workers, cluster, prepared.experiment) as place:
        folder = Folder(new_directory(out, run_name(prepared.experiment)))
        with claimed(folder.path, prepared.experiment):
            return _finish(_open(folder, prepared), place, watch)


def resume(
    run_dir: str | Path,
    env: EnvFactory | None = None,
    *,
    agent: AnyAgent | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    stop_at: float | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> RunResult:
    """Finish an interrupted run, as if it had never stopped. `steps` or `episodes` raises the total.

    `env` and `agent` give the run's own function and agent again, where those cannot be imported, as in a
    notebook. `stop_at` sets a new target.
    `allow` is as for `run`. Nothing in the folder changes until all of it has been checked.
    """
    folder = find_run(run_dir)
    if env is not None:
        require_same(env, folder.experiment().env.id)
    stored = load_experiment(folder.config, allow=allow, agent=agent)
    for refusal in refusals(stored).values():
        raise refusal
    changes = given(steps=steps, episodes=episodes, stop_at=stop_at)
    if not changes and (result := finished(folder, stored)):
        return result
    with locked(folder.path), place_for(workers, cluster, stored) as place:
        past = read_past(folder, stored)
        experiment = extended(stored, past.checkpoints, changes)
        if experiment == stored and (result := finished(folder, stored)):
            return result
        stopped = sum(each.has_reached(experiment.stop_at) for each in past.checkpoints.values())
        if "stop_at" not in changes and experiment != stored and stopped == experiment.seeds:
            raise InputError(
                f"Every seed has reached stop_at = {experiment.stop_at:g}, so a higher budget would have no "
                "effect. Give a higher --stop-at too."
            )
        if experiment.log.tensorboard:
            require_tensorboard()
        return _finish(_open(folder, admitted(experiment, env, {})), place, watch)


def run_all(
    runs: Mapping[str, Prepared], root: Path, place: Place, watch: Watcher | None
) -> dict[str, RunResult | Exception]:
    """Named runs under one folder, side by side. A second call carries on. A failure stops only one."""
    folders = {name: Folder(root / name) for name in runs}
    begun = [name for name, folder in folders.items() if folder.config.exists()]
    for name in begun:
        if as_settings(folders[name].experiment()) != as_settings(runs[name].experiment):
            raise InputError(f"{folders[name].path} holds a run with other settings. Choose another --out.")
    outcomes: dict[str, RunResult | Exception] = {}
    origins: dict[str | None, Starts] = {}
    with ExitStack() as held:
        writers: dict[Writer, str] = {}
        # Those that have begun come first, so that all are checked before any new folder is made.
        for name in sorted(runs, key=lambda name: name not in begun):
            folder, (experiment, source, starts) = folders[name], runs[name]
            # Runs of one origin start from one copy, though the origin may have trained on in between.
            starts = kept_starts(folder, experiment) if starts and folder.start.exists() else starts
            starts = origins.setdefault(experiment.start_from, starts)
            if result := finished(folder, experiment):
                outcomes[name] = result
                continue
            path = new_directory(folder.path, name)
            held.enter_context(locked(path) if name in begun else claimed(path, experiment))
            writers[_open(folder, Prepared(experiment, source, starts))] = name
        for writer, outcome in drive(list(writers), place, root, watch) if writers else ():
            outcomes[writers[writer]] = outcome
    return {name: outcomes[name] for name in runs}


def _open(folder: Folder, prepared: Prepared) -> Writer:
    """Begin a run in an empty folder, or go on with the one that it holds. The caller has the lock."""
    experiment, source, starts = prepared
    if not folder.config.exists():
        files.write(folder.config, to_toml(experiment).encode())
        if starts:
            keep_starts(folder, experiment, starts)
        return Writer(folder, experiment, source, {})
    past = read_past(folder, experiment)
    require_resumable(folder, experiment, source, past)
    record_changes(folder, experiment, past)
    return Writer(folder, experiment, source, past.checkpoints)


def finished(folder: Folder, experiment: Experiment) -> RunResult | None:
    """A finished run's result, without touching its folder."""
    if not folder.result.exists():
        return None
    checkpoints = read_past(folder, experiment).checkpoints
    if not is_complete(experiment, checkpoints):
        return None
    runs = seed_results(experiment, checkpoints, checkpoints)
    return RunResult(out=folder.path, seconds=0, experiment=experiment, runs=runs)


def run_name(experiment: Experiment) -> str:
    return f"{re.split('[:/]', experiment.env.id)[-1].partition('#')[0]}-{experiment.agent.name}"


def _finish(writer: Writer, place: Place, watch: Watcher | None) -> RunResult:
    with closing(drive([writer], place, writer.folder.path, watch)) as outcomes:
        _, outcome = next(outcomes)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
