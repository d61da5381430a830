"""Judging a policy or a rule from a log, before it is used."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

from purerl.core.errors import InputError
from purerl.core.logged import Logged
from purerl.envs.making import EnvFactory
from purerl.envs.names import import_allowed
from purerl.envs.source import source_of
from purerl.estimating.estimate import Estimate, estimate_return
from purerl.experiments.data_config import DataConfig
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure
from purerl.experiments.settings_files import preset
from purerl.policies.random_policy import RandomPolicy
from purerl.runs.baselines import RulePolicy
from purerl.runs.guidance import TABLE_IN_MEMORY, Data, as_given, held_back_estimate, read_log
from purerl.runs.players import players_of
from purerl.runs.scores import as_player
from purerl.runs.seats import Player
from purerl.system.machine import one_thread
from purerl.workers.job import Guidance

HELD_TO_THE_LOG = (
    "Its numbers are held to the range that the table shows. If the real bounds are wider, give them with "
    "--env, or with data.action_low and data.action_high."
)


def estimate(
    who: Player | str | Path,
    data: Data,
    changes: Mapping[str, Any] | None = None,
    *,
    sample: bool = False,
    best: bool = False,
    at: int | None = None,
    env: str | EnvFactory | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> Estimate:
    """What a policy, a rule, `"random"` or a stored one would earn in an episode, from a log alone.

    `changes` are settings such as `{"data.reward": "profit"}`, beside those of the run that `who` names.
    `env` only gives a rule its spaces, and is never played.
    A run that learned from this very log is judged on the part that it held back.
    """
    changes = dict(changes or {})
    for path in (path for path in changes if not path.startswith("data.")):
        raise InputError(f"{path} would have no effect on an estimate. Only the settings of data do.")
    import_allowed(allow)
    player, trained = None, None
    if isinstance(who, str | PathLike):
        players, folder = players_of(who, best=best, at=at, run_seed=run_seed, first_only=True)
        [player], trained = players.values(), folder.experiment() if folder else None
    elif best or at is not None or run_seed is not None:
        raise InputError("best, at and run_seed pick among a run's policies, and this is no run.")
    player = player or as_player(who)
    if sample and (callable(player) or isinstance(player, str)):
        raise InputError("--sample would have no effect on a baseline.")
    spaces = getattr(player, "spaces", None) or (source_of(env).spaces if env else None)
    own = replace(preset("offline"), data=(trained and trained.data) or DataConfig())
    named, given = as_given(data, None)
    read, logged = read_log(configure(own, named | changes), given.table, spaces)
    policy = RandomPolicy(spaces=logged.spaces) if isinstance(player, str) else player
    judged = RulePolicy(policy, logged.spaces) if callable(policy) else policy
    options: dict[str, Any] = {"sample": sample or isinstance(player, str)}
    options["horizon"] = read.data and read.data.time_limit
    held_back = _held_back(trained, read, logged)
    with one_thread():
        if held_back:
            return held_back_estimate(judged, logged, held_back, **options)
        found = estimate_return(judged, logged, **options)
    is_guessed = not spaces and logged.spaces.action_numbers and not (read.data and read.data.action_high)
    return replace(found, notes=(HELD_TO_THE_LOG,)) if is_guessed else found


def _held_back(trained: Experiment | None, read: Experiment, logged: Logged) -> Logged | None:
    """The part of this log that a run did not learn from, if it learned from this log."""
    if not (trained and trained.data and read.data):
        return None
    if trained.data.sha256 != logged.sha256:
        if trained.data.file == read.data.file != TABLE_IN_MEMORY:
            raise InputError(
                f"{read.data.file} has changed since the run learned from it, and any rows that it learned "
                "from would flatter it. Give a file of new rows alone."
            )
        return None
    if (held_back := Guidance(logged).parts(trained)[1]) is None:
        raise InputError("The run learned from all of this log, which would flatter it. Give another log.")
    logging.getLogger("purerl").info("It learned from this log, so only the part that it held back is used.")
    return held_back
