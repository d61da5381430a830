"""Scoring a policy, a baseline, or a run's policies."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.stacks import stack
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.making import EnvFactory
from purerl.envs.source import Source, source_of
from purerl.experiments.overrides import given
from purerl.experiments.sections import EnvConfig, EvalConfig
from purerl.policies import as_policy
from purerl.policies.lineup import Lineup, Seating, is_sampled
from purerl.policies.random_policy import RandomPolicy
from purerl.runs.baselines import RulePolicy, baseline_named, is_baseline
from purerl.runs.players import arrange
from purerl.runs.seats import Player, on_seats, with_fixed_players
from purerl.system.machine import one_thread
from purerl.training.evaluate import Score
from purerl.workers.evaluation import scored, tally_stack
from purerl.workers.rating import is_rated


def evaluate(
    policy: Player,
    env: str | EnvConfig | EnvFactory,
    *,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
    max_steps: int = 10_000,
) -> Score:
    """Play `episodes` greedy or sampled episodes, each cut after `max_steps`. `env` is as for `train`.

    `policy` may also be a function from observation to action, or `"random"`. With the same `seed`, all
    play the same episodes.
    """
    rules = EvalConfig(episodes=episodes, sample=sample, max_steps=max_steps)
    if not rules.episodes:
        raise InputError("episodes = 0: should be at least 1.")
    config = env if isinstance(env, EnvConfig) else EnvConfig()
    return score_of(as_player(policy), with_fixed_players(config, source_of(env))[1], rules, seed)


def evaluate_run(
    run_dir: str | Path,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    best: bool = False,
    at: int | None = None,
    max_steps: int | None = None,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> dict[int, Score]:
    """The score of each seed's last or best policy, or of its kept one nearest to the step `at`.

    By default each plays the episodes of its run's own evaluations. With `seed`, all play that seed's.
    The best policy plays the episodes after those, since they chose it. `run_seed` picks one seed's policy.
    Actions are greedy unless `sample` is set. `env` replaces the id, and keeps arguments and wrappers.
    `changes` replaces settings, as in `{"env.kwargs.demand": 8}`. With `env`, `run_dir` may also be a policy
    file, `"random"` or `"module:function"`. `allow` is as for `run`.
    """
    asked = playing_changes(changes, episodes=episodes, seed=seed, sample=sample, max_steps=max_steps)
    match = arrange(run_dir, env, asked, best=best, at=at, run_seed=run_seed, allow=allow)
    scores = {
        each: score_of(
            player, match.source, match.config, match.seed_of(each), match.skip, not match.is_elsewhere
        )
        for each, player in match.players.items()
    }
    say_if_repeated(scores)
    return scores


def playing_changes(
    changes: Mapping[str, Any] | None, *, seed: int | None, sample: bool, **others: int | None
) -> dict[str, Any]:
    """`changes` together with the arguments that stand for settings of `eval`."""
    own = given(seed=seed, **{f"eval.{name}": value for name, value in others.items()})
    return {**(changes or {}), **own, **({"eval.sample": True} if sample else {})}


def as_player(thing: object) -> Player:
    if isinstance(thing, str) and is_baseline(thing):
        return baseline_named(thing)
    return thing if callable(thing) else as_policy(thing)


def score_of(
    player: Player, source: Source, config: EvalConfig, seed: int, skip: int = 0, replay: bool = True
) -> Score:
    """The first `skip` episodes chose the player. To `replay` them shows which later ones repeat them."""
    if isinstance(player, Lineup) and is_rated(player) and len(player.seats.keys() - source.seated) > 1:
        raise InputError(
            "These players compete, so their return against each other says nothing. Give them an opponent: "
            "purerl eval RUN --opponent random, purerl.match in Python, or --set env.fixed.NAME=random."
        )
    first, skip = (0, skip) if replay else (skip, 0)
    seen, behaviour = as_behaviour(player, source)
    rules = replace(config, episodes=skip + config.episodes)
    with one_thread(), borrowed_generators:
        tallies = tally_stack(seen, rules, behaviour, np.array([seed]), skip=first)
    [choosing], [score] = (scored(each, source, config) for each in np.split(tallies, [skip], axis=1))
    repeated = sum(each in choosing.checksums for each in score.checksums)
    return score if score.by_chance else replace(score, repeated=repeated)


def say_if_repeated(scores: Mapping[int, Score]) -> None:
    for seed, score in scores.items():
        if score.repeated:
            logging.getLogger("purerl").warning(
                f"{score.repeated} of the {len(score.returns)} episodes of seed {seed} repeat one that chose "
                "its best policy, so this score is no independent test of it."
            )


def as_behaviour(player: Player, source: Source) -> tuple[Source, Behaviour]:
    """The environment as a player sees it, and what acts there."""
    if isinstance(player, str):
        return source, RandomPolicy(spaces=source.spaces)
    if (game := source.spaces.game) and not isinstance(player, Lineup):
        seats = on_seats(player, game, (n for n in range(len(game.players)) if n not in source.seated))
        source = source.guarded()._replace(from_a_library=False) if callable(player) else source
        return source, Seating(source.spaces, seats, as_played=callable(player) or is_sampled(player))
    if not callable(player):
        return source.as_seen_by(player.spaces), stack([player])
    # A rule may itself carry something from step to step, so it plays one episode at a time, and each once.
    policy = RulePolicy(player, source.spaces)
    return source.guarded()._replace(spaces=policy.spaces, from_a_library=False), policy
