"""Starting a run from stored policies. The run keeps its own copy of them, so their origin may go."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from purerl.core.errors import InputError
from purerl.core.records import fields_of
from purerl.core.spaces import Spaces
from purerl.core.stacks import digest
from purerl.envs.source import Source
from purerl.experiments.as_text import as_typed, env_text
from purerl.experiments.data_config import DataConfig
from purerl.experiments.experiment import FIRST_WEIGHTS, Experiment, RaceConfig
from purerl.experiments.overrides import configure
from purerl.learning.adopting import can_adopt, shape_settings
from purerl.policies import NetworkPolicy, Policy, TablePolicy, as_policy
from purerl.runs.disk.checkpoints import read_policy, write_policy
from purerl.runs.disk.folder import Folder, find_policies
from purerl.runs.guidance import POLICY_IN_MEMORY
from purerl.system import files
from purerl.system.machine import one_thread
from purerl.workers.job import Starts


def with_start(
    experiment: Experiment, start_from: str | Path | Policy | None = None
) -> tuple[Experiment, Starts]:
    """The experiment with its origin noted and its network's shape taken from there, and the policies."""
    origin = experiment.start_from if start_from is None else start_from
    if origin is None:
        return experiment, {}
    if isinstance(origin, str | PathLike):
        starts = _read(origin)
        name = str(Path(origin).resolve() if Path(origin).exists() else origin)
        _say_where(origin, experiment)
        experiment = _with_its_columns(origin, experiment)
    else:
        starts, name = {0: as_policy(origin)}, POLICY_IN_MEMORY
    return replace(shaped_for(experiment, starts), start_from=name), starts


def shaped_for(experiment: Experiment, starts: Starts) -> Experiment:
    """The experiment with the shape of these policies, if its agent can then take their networks over.

    Otherwise it will clone them, and takes only what a clone needs: any memory, and any levels.
    """
    if not starts or isinstance(config := experiment.agent, RaceConfig):
        return experiment
    for setting in set(experiment.changed) & set(FIRST_WEIGHTS):
        raise InputError(f"agent.{setting} would have no effect, since the run starts from a policy.")
    stored = starts[min(starts)]
    shape = {
        f"agent.{setting}": value
        for setting, value in shape_settings(stored).items()
        if getattr(config, setting, value) != value and setting not in experiment.changed
    }
    if not _takes_over(experiment, shape, stored):
        needed = ("agent.levels", "agent.memory", "agent.memory_sees_reward")
        shape = {path: value for path, value in shape.items() if value and path in needed}
    for path, value in shape.items():
        logging.getLogger("purerl").info(f"Taking {path}={as_typed(value)} from the policy to start from.")
    return replace(configure(experiment, shape), changed=experiment.changed)


def _takes_over(experiment: Experiment, shape: Mapping[str, Any], stored: Policy) -> bool:
    try:
        return can_adopt(_fresh(configure(experiment, shape), stored.spaces), stored)
    except InputError:
        return False


def _fresh(experiment: Experiment, spaces: Spaces) -> Policy:
    with one_thread():
        return as_policy(experiment.working_agent().init(experiment.agent, spaces, 0))


def _with_its_columns(origin: str | Path, experiment: Experiment) -> Experiment:
    """A table is read as the origin's was, unless the settings say otherwise."""
    if not (
        experiment.data and Folder(origin).config.is_file() and (theirs := Folder(origin).experiment().data)
    ):
        return experiment
    usual = fields_of(DataConfig())
    own = {name: value for name, value in fields_of(experiment.data).items() if value != usual[name]}
    return replace(experiment, data=replace(replace(theirs, sha256=None), **own))


def _say_where(origin: str | Path, experiment: Experiment) -> None:
    """The environment does not come along, and a forgotten argument would pass for a gain."""
    if Folder(origin).config.is_file() and experiment.env.id and Folder(origin).experiment().env.id:
        then, now = env_text(Folder(origin).experiment().env), env_text(experiment.env)
        if then != now:
            logging.getLogger("purerl").info(f"{origin} trained in {then}. This run trains in {now}.")
        for name, budget in Folder(origin).experiment().env.limits.items():
            if name not in experiment.env.limits:
                logging.getLogger("purerl").warning(
                    f"{origin} kept a limit that this run lacks. To keep it, add --limit {name}={budget:g}."
                )


def require_adoptable(experiment: Experiment, source: Source, starts: Starts) -> None:
    """The spaces must fit. Where the networks do not, the agent's policy must be of a kind that can clone."""
    for stored in starts.values():
        fresh = _fresh(experiment, source.as_learned_on_by(stored.spaces).spaces)
        if can_adopt(fresh, stored):
            continue
        if not isinstance(fresh, NetworkPolicy | TablePolicy):
            raise InputError(
                f"{experiment.agent.name} cannot start from {experiment.start_from}, nor clone it."
            )
        logging.getLogger("purerl").info(
            f"The networks of {experiment.start_from} are not this agent's, so it first clones that policy."
        )


def keep_starts(folder: Folder, experiment: Experiment, starts: Starts) -> None:
    """The copy appears whole, with a note of where it came from."""
    origin = {"from": experiment.start_from, "digests": {seed: digest(each) for seed, each in starts.items()}}
    with files.whole_folder(folder.start) as place:
        for seed, policy in starts.items():
            write_policy(policy, place / f"seed-{seed}.safetensors")
        files.write_json(place / "origin.json", origin)


def kept_starts(folder: Folder, experiment: Experiment) -> Starts:
    """The folder's own copy, which is made now if there is none yet."""
    if not folder.start.exists():
        keep_starts(folder, experiment, _read(experiment.start_from or ""))
    try:
        seeds = [int(seed) for seed in json.loads((folder.start / "origin.json").read_bytes())["digests"]]
    except (OSError, ValueError, LookupError, TypeError):
        raise InputError(f"{folder.start} is damaged. Delete it, and it is copied from its origin.") from None
    return {seed: read_policy(folder.start / f"seed-{seed}.safetensors") for seed in seeds}


def _read(origin: str | Path) -> Starts:
    if origin == POLICY_IN_MEMORY:
        raise InputError(
            "These settings start from a policy that was given in Python. Name its copy with --from: "
            "it is start/seed-0.safetensors in that run's folder."
        )
    if Path(origin).is_file():
        return {0: read_policy(Path(origin))}
    folder = find_policies(origin)
    return {seed: folder.policy(seed) for seed in folder.seeds()}
