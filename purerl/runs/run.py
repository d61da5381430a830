"""Training into a folder, or into several side by side, and carrying on from there."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack, closing
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np

from purerl.core.agent import AnyAgent
from purerl.core.errors import InputError
from purerl.envs.making import EnvFactory
from purerl.envs.names import refusals
from purerl.estimating.estimate import Estimate
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import Experiment, RaceConfig, adapter
from purerl.experiments.overrides import given
from purerl.policies import Policy
from purerl.runs.disk.checkpoints import read_policy
from purerl.runs.disk.claiming import claimed, locked, new_directory
from purerl.runs.disk.folder import Folder, find_run
from purerl.runs.disk.tensorboard import require_tensorboard
from purerl.runs.disk.writer import Writer
from purerl.runs.drive import Place, Watcher, drive, place_for
from purerl.runs.factory_ids import require_same
from purerl.runs.final_test import with_test
from purerl.runs.finishing import is_complete, seed_results, task_name
from purerl.runs.guidance import Data, Given, Teacher, as_given
from purerl.runs.prepare import Prepared, admitted, chosen_run, load_experiment, require_storable
from purerl.runs.race.entries import admit_race
from purerl.runs.race.racing import going_on, race, stored_result
from purerl.runs.results import RunResult
from purerl.runs.resuming import extended, opened, read_past
from purerl.runs.start_from import kept_starts
from purerl.system.machine import cores
from purerl.workers.job import Starts


def run(
    experiment: Experiment | str | Path = "auto",
    env: str | EnvFactory | None = None,
    *,
    agent: AnyAgent | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    start_from: str | Path | Policy | None = None,
    data: Data = None,
    teacher: Teacher | None = None,
    stop_at: float | None = None,
    time: float | str | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> RunResult:
    """Train an experiment, a preset or a TOML file into `out`, by default a new folder under `runs/`.

    `env`, `agent`, the seeds and the budget are as for `train`. `start_from` is a run folder, a policy file
    or a policy to go on from. `stop_at` ends each seed once its evaluation reaches that return.
    `data` is a log: a file, `minari:ID`, a mapping of columns or a DataFrame. `teacher` is whom `dagger`
    asks: a function from observation to action, a policy, or the name of either.
    `time` ends the run by then, with the best policy so far. It is in seconds, or text such as `"3m"`.
    `workers` defaults to what the machine allows, and never changes the result. `cluster` is a Dask
    scheduler's address. `watch` is called with the progress. Ctrl-C saves before it passes on.
    `allow` lists any `module:name` that a settings file may call beyond the usual.
    """
    changes = given(seed=seed, seeds=seeds, steps=steps, episodes=episodes, stop_at=stop_at, time=time)
    changes |= given(**{"agent.name": agent})
    began = monotonic()
    chosen, objects = chosen_run(
        experiment, env, changes, start_from=start_from, data=data, teacher=teacher, allow=allow
    )
    with place_for(workers, cluster, chosen) as place:
        prepared = _admitted(chosen, objects, place.size if cluster else cores())
        require_storable(prepared)
        folder = Folder(new_directory(out, run_name(prepared.experiment)))
        with claimed(folder.path, prepared.experiment):
            return _finish(folder, prepared, place, watch, monotonic() - began)


def resume(
    run_dir: str | Path,
    env: EnvFactory | None = None,
    *,
    agent: AnyAgent | None = None,
    data: Data = None,
    teacher: Callable[..., Any] | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    stop_at: float | None = None,
    time: float | str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> RunResult:
    """Finish an interrupted run, as if it had never stopped. `steps` or `episodes` raises the total.

    `env` and `agent` give the run's own function and agent again, where those cannot be imported, as in a
    notebook. So does `teacher`, and `data` gives its log again, from Python or from another place.
    `stop_at` sets a new target, and `time` a new limit. A run whose time ran out goes on for as
    long again, and a race in which all had stalled goes on with new seeds.
    `allow` is as for `run`. Nothing in the folder changes until all of it has been checked.
    """
    folder, began = find_run(run_dir), monotonic()
    if env is not None:
        require_same(env, folder.experiment().env.id)
    stored = load_experiment(folder.config, allow=allow, agent=agent)
    for refusal in refusals(stored).values():
        raise refusal
    changes = given(steps=steps, episodes=episodes, stop_at=stop_at, time=time)
    if not changes and (result := _for_good(folder, stored)):
        return result
    with locked(folder.path), place_for(workers, cluster, stored) as place:
        if isinstance(stored.agent, RaceConfig):
            if steps and not stored.steps:
                raise InputError("This race has no budget in steps to raise. Give it more time: --time 5m")
            experiment = going_on(extended(stored, {}, changes), finished(folder, stored))
        else:
            experiment = _extended(folder, stored, changes)
        if replace(experiment, time=stored.time) == stored and (result := _for_good(folder, stored)):
            return result
        if experiment.log.tensorboard:
            require_tensorboard()
        objects = _given_again(folder, experiment, env, data, teacher)
        if experiment.data and isinstance(data, str | PathLike):  # the hash stays, and is checked
            experiment = replace(experiment, data=replace(experiment.data, file=str(data)))
        return _finish(folder, _admitted(experiment, objects, cores()), place, watch, monotonic() - began)


def _given_again(
    folder: Folder,
    experiment: Experiment,
    env: EnvFactory | None,
    data: Data,
    teacher: Callable[..., Any] | None,
) -> Given:
    if (data is not None and not experiment.data) or (teacher and not experiment.teacher):
        raise InputError("A run cannot gain a log or a teacher midway. Start a new one --from this.")
    objects = as_given(data, read_policy(folder.teacher) if folder.teacher.exists() else teacher)[1]
    needs_starts = experiment.start_from and (experiment.data or isinstance(experiment.agent, RaceConfig))
    return objects._replace(factory=env, starts=kept_starts(folder, experiment) if needs_starts else {})


def _extended(folder: Folder, stored: Experiment, changes: Mapping[str, Any]) -> Experiment:
    checkpoints = read_past(folder, stored).checkpoints
    experiment = extended(stored, checkpoints, changes)
    stopped = sum(each.has_reached(experiment.stop_at) for each in checkpoints.values())
    if "stop_at" not in changes and experiment.budget != stored.budget and stopped == experiment.seeds:
        raise InputError(
            f"Every seed has reached stop_at = {experiment.stop_at:g}, so a higher budget would have no "
            "effect. Give a higher --stop-at too."
        )
    is_over = [np.any(getattr(each.state.agent, "is_finished", False)) for each in checkpoints.values()]
    if experiment.budget != stored.budget and sum(is_over) == experiment.seeds:
        raise InputError(f"{stored.agent.name} stopped by itself, so a higher budget would have no effect.")
    return experiment


def _for_good(folder: Folder, experiment: Experiment) -> RunResult | None:
    """The result of a run that has nothing left to do."""
    result = finished(folder, experiment)
    goes_on = ("time", "stalled") if isinstance(experiment.agent, RaceConfig) else ("time",)
    return None if result is None or any(run.ended in goes_on for run in result.runs) else result


def _admitted(experiment: Experiment, objects: Given, places: int) -> Prepared:
    if isinstance(experiment.agent, RaceConfig):
        return admit_race(experiment, objects, places)
    return admitted(experiment, objects)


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
            folder, (experiment, _, starts, _) = folders[name], runs[name]
            # Runs of one origin start from one copy, though the origin may have trained on in between.
            starts = kept_starts(folder, experiment) if starts and folder.start.exists() else starts
            starts = origins.setdefault(experiment.start_from, starts)
            if result := finished(folder, experiment):
                outcomes[name] = result
                continue
            path = new_directory(folder.path, name)
            held.enter_context(locked(path) if name in begun else claimed(path, experiment))
            writers[opened(folder, runs[name]._replace(starts=starts))] = name
        for writer, outcome in drive(list(writers), place, root, watch) if writers else ():
            outcomes[writers[writer]] = outcome
    return {name: outcomes[name] for name in runs}


def finished(folder: Folder, experiment: Experiment) -> RunResult | None:
    """A finished run's result, without touching its folder."""
    if not folder.result.exists():
        return None
    if isinstance(experiment.agent, RaceConfig):
        return stored_result(folder, experiment)
    checkpoints = read_past(folder, experiment).checkpoints
    if not is_complete(experiment, checkpoints):
        return None
    runs = with_test(folder, experiment, seed_results(experiment, checkpoints, checkpoints))
    if folder.estimates.exists():
        try:
            found = adapter(list[Estimate]).validate_json(folder.estimates.read_bytes())
            runs = tuple(replace(run, estimate=each) for run, each in zip(runs, found, strict=True))
        except ValueError:
            raise InputError(f"{folder.estimates} is damaged. Delete it, and use purerl estimate.") from None
    return RunResult(out=folder.path, seconds=0, experiment=experiment, runs=runs)


def run_name(experiment: Experiment) -> str:
    return f"{re.split('[:/]', task_name(experiment))[-1].partition('#')[0]}-{experiment.agent.name}"


def _finish(
    folder: Folder, prepared: Prepared, place: Place, watch: Watcher | None, spent: float
) -> RunResult:
    if isinstance(prepared.experiment.agent, RaceConfig):
        return race(folder, prepared, place, watch, spent)
    with closing(drive([opened(folder, prepared)], place, folder.path, watch, spent)) as outcomes:
        _, outcome = next(outcomes)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
