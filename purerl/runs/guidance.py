"""A run's log and its teacher: how they are named, read and checked against its agent."""

import logging
from collections.abc import Callable, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from purerl.agents import NAMES
from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.logged import Logged
from purerl.core.spaces import Spaces
from purerl.envs.making import EnvFactory
from purerl.envs.names import FROM_PYTHON, find_rule
from purerl.envs.source import Source
from purerl.estimating.estimate import Estimate, estimate_return
from purerl.experiments.data_config import DataConfig
from purerl.experiments.experiment import Experiment, RaceConfig
from purerl.policies import Policy, as_policy
from purerl.runs.baselines import RulePolicy, is_baseline
from purerl.runs.disk.folder import load_policy
from purerl.runs.factory_ids import name_of_rule
from purerl.training.logs import FEWEST_EPISODES, bootstraps, usable_rows
from purerl.workers.job import Guidance, Starts

TABLE_IN_MEMORY, POLICY_IN_MEMORY = "<a table from Python>", "<a policy from Python>"
FEWEST_ROWS = 20

Data: TypeAlias = Any
"""A file, `minari:ID`, a mapping of columns or a DataFrame."""
Teacher: TypeAlias = str | Path | Policy | Callable[..., Any]


class Given(NamedTuple):
    """What a run has beside its settings, which can only name these."""

    factory: EnvFactory | None = None
    starts: Starts = MappingProxyType({})
    table: Data = None
    teacher: Policy | Callable[..., Any] | None = None
    changes: Mapping[str, Any] = MappingProxyType({})
    """The settings that the caller gave, by their paths."""


def as_given(data: Data, teacher: Teacher | None) -> tuple[dict[str, Any], Given]:
    """The arguments `data` and `teacher` as settings, and as objects where they are no names."""
    changes, given = dict[str, Any](), Given()
    if isinstance(data, str | PathLike):
        changes["data.file"] = str(data)
    elif data is not None:
        changes["data.file"], given = TABLE_IN_MEMORY, Given(table=data)
    if isinstance(teacher, str | PathLike):
        changes["teacher.name"] = str(teacher)
    elif callable(teacher):
        changes["teacher.name"], given = name_of_rule(teacher), given._replace(teacher=teacher)
    elif teacher is not None:
        changes["teacher.name"], given = POLICY_IN_MEMORY, given._replace(teacher=as_policy(teacher))
    return changes, given


def require_guidance_fits(experiment: Experiment) -> None:
    """What shows from the settings alone."""
    name, data, teacher = experiment.agent.name, experiment.data, experiment.teacher
    learns_from = getattr(experiment.agent, "learns_from", None)
    if learns_from == "a teacher" and not (teacher and experiment.env.id):
        raise InputError(f"{name} needs an environment and someone to ask: --env ID --teacher my_module:rule")
    if teacher and learns_from != "a teacher":
        raise InputError(f"{name} asks no teacher. Use the preset dagger, or start --from that policy.")
    if data is None:
        if learns_from in ("a log's actions", "a log's rewards"):
            raise InputError(f"{name} learns from a log. Give one: --data FILE")
        return
    if not data.file:
        raise InputError("The settings of data need a table. Give one: --data FILE")
    if not learns_from and not isinstance(experiment.agent, RaceConfig):
        raise InputError(
            f"{name} learns only from its own steps. Use offline, sac or dqn with --data, or train bc on the "
            "log and start --from that."
        )
    if learns_from == "rewards" and name in NAMES and not experiment.env.id:
        raise InputError(
            f"Without an environment, {name} would overrate the actions that the log lacks. Use the preset "
            "offline, or add --env ID."
        )
    if experiment.is_offline and experiment.episodes:
        raise InputError(
            f"{name} plays no episodes as it learns. Give --steps, which counts its gradient steps."
        )


def read_log(experiment: Experiment, table: Data, spaces: Spaces | None) -> tuple[Experiment, Logged]:
    """The log, and the experiment with its place and its hash."""
    from purerl.data.reading import read_data

    config = experiment.data or DataConfig()
    if config.file == TABLE_IN_MEMORY and table is None:
        raise InputError(
            "This run's table was given in Python. Give it again, as in purerl.resume(folder, data=...)."
        )
    logged = read_data(config, table, spaces)
    if logged.mask is not None and logged.spaces.masks == "none" and experiment.env.masks:
        logged = replace(logged, spaces=replace(logged.spaces, masks="given"))
    for note in logged.notes:
        logging.getLogger("purerl").info(note)
    file = str(Path(config.file).resolve()) if table is None and Path(config.file).exists() else config.file
    return replace(experiment, data=replace(config, file=file, sha256=logged.sha256)), logged


def require_learnable(experiment: Experiment, logged: Logged) -> None:
    if logged.rows < FEWEST_ROWS:
        raise InputError(f"The table has {logged.rows} rows, and learning needs at least {FEWEST_ROWS}.")
    if not (isinstance(experiment.agent, RaceConfig) or bootstraps(experiment.agent)):
        return
    if logged.reward is None:
        raise InputError(
            "The table has no rewards. Name their column with --set data.reward=NAME, or use bc."
        )
    if (usable := len(usable_rows(logged, bootstraps=True))) < FEWEST_ROWS:
        raise InputError(
            f"Only {usable} of the table's {logged.rows:,} rows show what their action led to, and learning "
            f"needs at least {FEWEST_ROWS}. If episodes end for good at their last row, add a column "
            "terminated that says so."
        )


def with_guidance(
    experiment: Experiment, source: Source, given: Given
) -> tuple[Experiment, Source, Guidance]:
    """The log and the teacher of a run in an environment, both held to its spaces."""
    logged, teacher = None, None
    if experiment.data:
        experiment, logged = read_log(experiment, given.table, source.spaces)
        require_learnable(experiment, logged)
        source = source._replace(spaces=logged.spaces)
    if experiment.teacher:
        teacher = _teacher(experiment, source, given.teacher)
    return experiment, source, Guidance(logged, teacher)


def _teacher(
    experiment: Experiment, source: Source, teacher: Policy | Callable[..., Any] | None
) -> Behaviour:
    assert experiment.teacher
    name = experiment.teacher.name
    if teacher is None and name.startswith((FROM_PYTHON, POLICY_IN_MEMORY)):
        raise InputError(
            "This run's teacher was given in Python. Give it again, as in purerl.resume(folder, teacher=...)."
        )
    if name == "random":
        raise InputError(
            "A random teacher has nothing to teach. Name a run, a policy file or module:function."
        )
    if teacher is None:
        teacher = find_rule(experiment.teacher) if is_baseline(name) else load_policy(name)
    if callable(teacher):
        return RulePolicy(teacher, source.spaces)
    source.as_learned_on_by(teacher.spaces)
    return teacher


def held_back_estimate(
    policy: Behaviour, logged: Logged, held_back: Logged, *, sample: bool, horizon: int | None
) -> Estimate:
    """By the part of a log that the policy never learned from, for episodes like those of the whole log."""
    found = estimate_return(policy, held_back, sample=sample, horizon=horizon)
    found = replace(found, logged=float(np.mean(np.asarray(logged.returns))))
    if logged.episodes >= FEWEST_EPISODES or found.estimate is None:
        return found
    # Only the end of each episode was held back.
    if logged.terminated.any():
        why = (
            f"It takes {FEWEST_EPISODES} episodes to hold whole ones back, and the log has {logged.episodes}."
        )
        return replace(found, estimate=None, low=None, high=None, method=None, declined=why)
    longer = (logged.rows / logged.episodes) / (held_back.rows / held_back.episodes)
    scaled = {name: longer * getattr(found, name) for name in ("estimate", "low", "high")}
    return replace(found, **scaled, horizon=int(logged.lengths.max()))
