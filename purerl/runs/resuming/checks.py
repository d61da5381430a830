"""Checking that a stored run can go on. Nothing here changes its folder."""

from typing import Any

from purerl.core.errors import InputError
from purerl.core.records import as_table
from purerl.core.stacks import named_arrays
from purerl.envs.source import Source
from purerl.experiments.experiment import EPISODE_COLUMNS, Experiment
from purerl.experiments.provenance import leaves
from purerl.runs.disk.checkpoints import read_notes
from purerl.runs.disk.folder import Folder
from purerl.runs.resuming.edits import Past, require_true_record
from purerl.runs.resuming.log_checks import require_logs_fit


def read_past(folder: Folder, experiment: Experiment) -> Past:
    """The folder's checkpoints, which must be those of this experiment."""
    _require_seeds(folder, experiment, set(folder.stored_seeds("*")))
    paths = {seed: folder.checkpoint(seed) for seed in folder.stored_seeds()}
    once_saved = set(folder.stored_seeds("best"))
    if folder.result.exists() and len(paths) < experiment.seeds:
        once_saved |= folder.evaluations.seeds()
    if lost := once_saved - paths.keys():
        raise InputError(
            f"{folder.checkpoint(min(lost))} is missing, and training that seed again would overwrite its "
            "logs and its best policy. Put the file back, or start a new run."
        )
    past = Past(folder.checkpoints(experiment), {seed: read_notes(path) for seed, path in paths.items()})
    for seed, each in past.checkpoints.items():
        if int(each.state.seed) != seed:
            raise InputError(f"{paths[seed]} is the checkpoint of seed {int(each.state.seed)}.")
    require_true_record(folder, experiment, past)
    return past


def require_fit(folder: Folder, experiment: Experiment, source: Source, past: Past) -> None:
    """The environment, the agent and the logs must all be those that the checkpoints continue."""
    _require_seeds(folder, experiment, {seed for log in folder.logs for seed in log.seeds()})
    if past.checkpoints:
        _require_same_agent(folder, experiment, source, past)
    for buffer in folder.buffers(experiment, past.checkpoints).values():
        buffer.require_whole()
    require_logs_fit(folder, EPISODE_COLUMNS + source.info, past)


def _require_seeds(folder: Folder, experiment: Experiment, stored: set[int]) -> None:
    if dropped := sorted(stored - set(experiment.all_seeds)):
        raise InputError(
            f"{folder.config} has seed = {experiment.seed} and seeds = {experiment.seeds}, which leaves out "
            f"the folder's seed {dropped[0]}. Undo that edit: seeds can be added, but not dropped."
        )


def _require_same_agent(folder: Folder, experiment: Experiment, source: Source, past: Past) -> None:
    """What the states themselves show, since code can change, and older checkpoints record no settings."""
    config = experiment.agent
    fresh = experiment.working_agent().init(config, source.spaces, 0)
    misfit = f"{folder.config} no longer fits the checkpoints:"
    for each in past.checkpoints.values():
        state = each.state
        source.as_seen_by(state.agent.policy.spaces)
        if (envs := len(state.position.age)) != config.envs:
            raise InputError(f"{misfit} agent.envs was {envs} and is now {config.envs}.")
        if _shapes(state.agent) != _shapes(fresh):
            raise InputError(f"{misfit} the agent or its sizes changed.")
        old, new = _words(state.agent), _words(fresh)
        for setting, value in leaves(as_table(config), "agent"):
            if was := [old[path] for path in old if old[path] != new.get(path) == value]:
                raise InputError(f"{misfit} {setting} was {was[0]!r} and is now {value!r}.")


def _shapes(state: Any) -> object:
    return type(state), {name: array.shape for name, array in named_arrays(state)}


def _words(state: Any) -> dict[str, str]:
    """The choices that a state holds by name, such as its activation."""
    return {path: value for path, value in leaves(as_table(state)) if isinstance(value, str)}
