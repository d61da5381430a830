"""Judging a policy or a rule from a log, before it is used."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from purerl.core.errors import InputError
from purerl.envs.making import EnvFactory
from purerl.envs.names import import_allowed
from purerl.envs.source import source_of
from purerl.estimating.estimate import Estimate, estimate_return
from purerl.experiments.data_config import DataConfig
from purerl.experiments.overrides import configure
from purerl.experiments.settings_files import preset
from purerl.policies.random_policy import RandomPolicy
from purerl.runs.baselines import RulePolicy
from purerl.runs.guidance import Data, as_given, read_log
from purerl.runs.players import Player, players_of
from purerl.runs.scores import as_player
from purerl.system.machine import one_thread
from purerl.workers.job import Guidance


def estimate(
    who: Player | str | Path,
    data: Data,
    *,
    sample: bool = False,
    horizon: int | None = None,
    best: bool = False,
    at: int | None = None,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> Estimate:
    """What a policy, a rule, `"random"` or a stored one would earn in an episode, from a log alone.

    `horizon` is the task's time limit, if no episode of the log reached it. `changes` are settings such as
    `{"data.reward": "profit"}`, beside those of the run that `who` names. `env` only gives a rule its spaces.
    A run that learned from this very log is judged on the part that it held back.
    """
    changes = dict(changes or {})
    for path in (path for path in changes if not path.startswith("data.")):
        raise InputError(f"{path} would have no effect on an estimate. Only the settings of data do.")
    if horizon is not None and horizon < 1:
        raise InputError(f"horizon = {horizon}: should be at least 1.")
    import_allowed(allow)
    player, trained = None, None
    if isinstance(who, str | Path):
        players, folder = players_of(who, best=best, at=at, run_seed=run_seed, first_only=True)
        [player], trained = players.values(), folder and folder.experiment()
    player = player or as_player(who)
    spaces = getattr(player, "spaces", None) or (source_of(env).spaces if env else None)
    own = replace(preset("offline"), data=(trained and trained.data) or DataConfig())
    named, given = as_given(data, None)
    _, logged = read_log(configure(own, named | changes), given.table, spaces)
    if trained and trained.data and trained.data.sha256 == logged.sha256:
        if (held_back := Guidance(logged).parts(trained)[1]) is None:
            raise InputError(f"{who} learned from all of this log, which would flatter it. Give another log.")
        logging.getLogger("purerl").info(
            "It learned from this log, so only the part that it held back is used."
        )
        logged = held_back
    policy = RandomPolicy(spaces=logged.spaces) if isinstance(player, str) else player
    with one_thread():
        judged = RulePolicy(policy, logged.spaces) if callable(policy) else policy
        return estimate_return(judged, logged, sample=sample or isinstance(player, str), horizon=horizon)
