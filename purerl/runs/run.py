"""Training into a folder, and carrying on from one."""

import re
from collections.abc import Collection
from contextlib import closing
from pathlib import Path

from purerl.core.errors import InputError
from purerl.core.replay import AnyAgent
from purerl.envs.making import EnvFactory
from purerl.envs.names import refusals
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import given
from purerl.policies import Policy
from purerl.runs.disk.folder import Folder, find_run
from purerl.runs.disk.new_folders import claimed, locked, new_directory
from purerl.runs.disk.writer import Writer
from purerl.runs.drive import Place, Watcher, drive, place_for
from purerl.runs.loading import load_experiment
from purerl.runs.opening import as_stored, named, prepare, require_start_fits, with_origin
from purerl.runs.results import RunResult, is_complete, seed_results
from purerl.runs.resuming.checks import read_past, require_fit
from purerl.runs.resuming.edits import Past, extended, record_changes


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
    env_id, factory = named(env)
    changes = given(seed=seed, seeds=seeds, steps=steps, episodes=episodes, stop_at=stop_at)
    changes |= given(**{"agent.name": agent, "env.id": env_id})
    loaded = load_experiment(experiment, changes, allow=allow, start_from=start_from)
    chosen, starts = with_origin(as_stored(loaded), start_from)
    source = prepare(chosen, factory)
    require_start_fits(chosen, source, starts)
    with (
        place_for(workers, cluster, chosen) as place,
        claimed(new_directory(out, run_name(chosen)), chosen) as folder,
    ):
        if starts:
            from purerl.runs.starting import keep_starts

            keep_starts(folder, chosen, starts)
        return _finish(Writer(folder, chosen, source, {}), place, watch)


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
        from purerl.runs.factories import require_same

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
        if "stop_at" not in changes and experiment != stored and _have_all_stopped(experiment, past):
            raise InputError(
                f"Every seed has reached stop_at = {experiment.stop_at:g}, so a higher budget would have no "
                "effect. Give a higher --stop-at too."
            )
        source = prepare(experiment, env, new=False)
        require_fit(folder, experiment, source, past)
        record_changes(folder, stored, experiment, past)
        return _finish(Writer(folder, experiment, source, past.checkpoints), place, watch)


def _have_all_stopped(experiment: Experiment, past: Past) -> bool:
    return sum(each.has_reached(experiment.stop_at) for each in past.checkpoints.values()) == experiment.seeds


def finished(folder: Folder, experiment: Experiment) -> RunResult | None:
    """A finished run's result, without touching its folder."""
    if not folder.result.exists():
        return None
    checkpoints = read_past(folder, experiment).checkpoints
    if not is_complete(experiment, checkpoints):
        return None
    return RunResult(
        out=folder.path,
        seconds=0,
        experiment=experiment,
        runs=seed_results(experiment, checkpoints, checkpoints),
    )


def run_name(experiment: Experiment) -> str:
    return f"{re.split('[:/]', experiment.env.id)[-1].partition('#')[0]}-{experiment.agent.name}"


def _finish(writer: Writer, place: Place, watch: Watcher | None) -> RunResult:
    with closing(drive([writer], place, writer.folder.path, watch)) as outcomes:
        _, outcome = next(outcomes)
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
