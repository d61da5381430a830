"""Who plays in an evaluation or a film, and where: a run's policies, a policy file, or a baseline."""

import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from purerl.core.errors import InputError
from purerl.envs.making import EnvFactory
from purerl.envs.names import import_allowed
from purerl.envs.source import Source, source_of
from purerl.experiments.as_text import env_text
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import given
from purerl.experiments.sections import EvalConfig
from purerl.experiments.settings_files import preset
from purerl.runs.baselines import baseline_named, is_baseline
from purerl.runs.disk.folder import Folder, find_run, load_policy
from purerl.runs.factory_ids import id_and_factory, say_if_other
from purerl.runs.prepare import load_experiment
from purerl.runs.seats import Player, with_fixed_players
from purerl.workers.evaluation import closer_look
from purerl.workers.rating import is_rated

PLAYING = ("seed", "eval.episodes", "eval.max_steps", "eval.sample", "eval.metric")
"""Beside the environment's settings, those that bear on playing."""


class Match(NamedTuple):
    """Players by the seed of their run, and the environment and the rules that they play under."""

    players: dict[int, Player]
    source: Source
    config: EvalConfig
    seed: int | None
    """The seed of everybody's episodes. Without one, each plays those of its own."""
    skip: int
    """How many episodes to leave out, since they chose the player and would flatter it."""
    is_elsewhere: bool = False
    """The environment differs from the one that chose it, so no episode here can repeat one of those."""

    def seed_of(self, run_seed: int) -> int:
        return run_seed if self.seed is None else self.seed


def arrange(
    what: str | Path,
    env: str | EnvFactory | None,
    changes: Mapping[str, Any],
    *,
    best: bool,
    at: int | None,
    run_seed: int | None,
    allow: Collection[str],
    first_only: bool = False,
) -> Match:
    for path in changes:
        if path not in PLAYING and not path.startswith(("env.", "eval.kwargs")):
            raise InputError(
                f"{path} would have no effect on playing. Only the settings of env and eval do."
                + f" For an argument of the environment, write env.kwargs.{path}." * ("." not in path)
            )
    env_id, factory = id_and_factory(env)
    changes = {**changes, **given(**{"env.id": env_id})}
    import_allowed(allow)
    players, folder = players_of(what, best=best, at=at, run_seed=run_seed, first_only=first_only)
    if folder is None and "env.id" not in changes:
        raise InputError(f"{what} does not say which environment to play in. Add one with --env ID.")
    if changes.get("eval.sample") and is_baseline(what):
        raise InputError("--sample would have no effect on a baseline.")
    own = folder.experiment() if folder else preset("ppo")
    changes.setdefault("eval.sample", own.eval.sample and bool(own.env.limits))  # as its limits were kept
    if folder and factory:
        say_if_other(factory, own.env.id)
    chosen = load_experiment(*_held_out(own, changes), allow=allow, trains=False)
    if not chosen.eval.episodes and "eval.episodes" in changes:
        raise InputError("episodes = 0: should be at least 1.")
    return Match(
        players=players,
        source=with_fixed_players(chosen.env, source_of(chosen.env, factory))[1],
        config=replace(chosen.eval, episodes=chosen.eval.episodes or EvalConfig.episodes),
        seed=chosen.seed if "seed" in changes else None,
        skip=_choosing(folder) if folder and (best or (at is None and folder.stored_seeds("chosen"))) else 0,
        is_elsewhere=env_text(chosen.env) != env_text(own.eval.applied_to(own.env)),
    )


def _choosing(folder: Folder) -> int:
    """How many episodes may have chosen a run's best policy."""
    own = folder.experiment()
    lengths = folder.evaluations.table("eval_length") if own.env.limits else np.ones(1)
    return closer_look(own, float(lengths[-1:].max(initial=1))).episodes


def _held_out(own: Experiment, changes: Mapping[str, Any]) -> tuple[Experiment, dict[str, Any]]:
    """The run's `eval.kwargs` apply, as in its own evaluations, but give way to the caller's."""
    asked = {re.sub(r"^eval\.kwargs", "env.kwargs", path): value for path, value in changes.items()}
    return replace(own, env=own.eval.applied_to(own.env), eval=replace(own.eval, kwargs={}), test=None), asked


def players_of(
    what: str | Path, *, best: bool, at: int | None, run_seed: int | None, first_only: bool
) -> tuple[dict[int, Player], Folder | None]:
    if not is_baseline(what) and not Path(what).is_file():
        folder = find_run(what, shipped=True)
        seeds = folder.seeds(run_seed)[: 1 if first_only else None]
        return {seed: folder.policy(seed, best=best, at=at) for seed in seeds}, folder
    if best or at is not None or run_seed is not None:
        raise InputError(f"--best, --at and --run-seed pick among a run's policies, and {what} is no run.")
    return {0: baseline_named(str(what)) if is_baseline(what) else load_policy(what)}, None


def is_self_play(what: str | Path) -> bool:
    """Whether it names a policy whose return against itself would say nothing."""
    with suppress(InputError):  # whoever plays it says what is wrong
        return not is_baseline(what) and is_rated(load_policy(what))
    return False
