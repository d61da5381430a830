"""Games, as an adapter around an agent: each group of players is one learner, which is given their turns."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal, cast

import numpy as np
from pydantic import BeforeValidator, Field

from purerl.core.agent import START, AnyAgent, Metrics, Progress, explorer_of
from purerl.core.errors import InputError
from purerl.core.games import seat_of, whole_state
from purerl.core.keys import Key, derive, draw
from purerl.core.numbers import Whole
from purerl.core.records import Array, derived, record, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Game, Spaces, has_image
from purerl.core.stacks import stack, take
from purerl.learning.turns import OpenTurns, Turns, as_rollout, no_open_turns, turns_of
from purerl.policies.lineup import Lineup

BLANKED = 1 / 8
"""In this share of the environments a critic is not shown the state, so that it can also judge without."""


def _grouped(value: Any) -> Any:
    if not isinstance(value, str) or value in ("equal", "none"):
        return value
    return [[name.strip() for name in group.split("+")] for group in value.split(",")]


@settings
class GameConfig:
    """How the players of a game learn."""

    groups: Annotated[Literal["equal", "none"] | tuple[tuple[str, ...], ...], BeforeValidator(_grouped)] = (
        "equal"
    )
    """Who shares networks: players with `equal` spaces, `none`, or those that you join, as in `a+b,c+d`. Any
    that you leave out learn alone."""
    critic: Literal["auto", "whole", "own"] = "auto"
    """A critic sees the `whole` state, or only its player's `own` observation, which makes independent
    learners. `auto` takes the whole, unless the players see all of it already, or see images."""
    compete: bool = False
    """The players' returns against each other say nothing, so a policy's score is its rating."""
    play: Literal["auto", "greedy", "sampled"] = "auto"
    """How the trained policy acts. With `auto`, players who compete sample, unless they move in turn and
    nothing is hidden."""
    openings: Annotated[Whole, Field(ge=0, le=1000)] = 0
    """Where players move in turn and nothing is hidden, half of the games in training begin with up to so
    many random moves."""


@record
class GameState:
    """The agent's own state for each group, and the open turns of each seat that learns."""

    policy: Lineup
    learners: tuple[Any, ...]
    waiting: tuple[OpenTurns, ...]

    @derived
    def explorer(self) -> Lineup:
        return replace(self.policy, members=tuple(cast(Any, explorer_of(each)) for each in self.learners))


def per_player(agent: AnyAgent, rules: GameConfig) -> AnyAgent:
    return replace(agent, state=GameState, init=partial(_init, agent, rules), update=partial(_update, agent))


def groups_of(rules: GameConfig, game: Game) -> tuple[tuple[int, ...], ...]:
    free = [seat for seat, name in enumerate(game.players) if name not in game.fixed]
    if rules.groups == "equal":
        kinds = dict.fromkeys(game.seats[seat] for seat in free)
        return tuple(tuple(seat for seat in free if game.seats[seat] == kind) for kind in kinds)
    named = () if rules.groups == "none" else rules.groups
    groups = [tuple(seat_of(game, name) for name in group) for group in named if group]
    seats = [seat for group in groups for seat in group]
    if len(set(seats)) < len(seats) or set(seats) - set(free):
        raise InputError("game.groups names a player twice, or one that env.fixed names too.")
    for group in groups:
        if len({game.seats[seat] for seat in group}) > 1:
            names = ", ".join(game.players[seat] for seat in group)
            raise InputError(f"game.groups: {names} cannot share networks, since their spaces differ.")
    return (*groups, *((seat,) for seat in free if seat not in seats))


def _unseen(rules: GameConfig, game: Game) -> int:
    """The state of the whole, and a flag that says that it is shown."""
    is_needless = not game.is_hidden or any(has_image(own.observation) for own in game.seats)
    if rules.critic == "own" or (rules.critic == "auto" and is_needless):
        return 0
    return int(1 + whole_state(game).stop - whole_state(game).start)


def _own_key(key: Key, group: int) -> Key:
    return derive(key, "group", group) if group else key


def _init(agent: AnyAgent, rules: GameConfig, config: Any, spaces: Spaces, key: Key) -> GameState:
    game = spaces.game
    assert game
    groups, shape, learners = groups_of(rules, game), (*np.shape(key), config.envs), []
    for number, group in enumerate(groups):
        told = len(group) * (len(group) > 1)
        own = replace(game.seats[group[0]], told=told, unseen=_unseen(rules, game), hidden=game.is_hidden)
        learner = agent.init(config, own, _own_key(key, number))
        learners.append(replace(learner, running_return=np.zeros((*shape[:-1], config.envs * len(group)))))
    policy = Lineup(
        spaces=spaces,
        members=tuple(learner.policy for learner in learners),
        groups=groups,
        competes=rules.compete,
        samples=rules.compete and not game.is_open if rules.play == "auto" else rules.play == "sampled",
    )
    waiting = [
        no_open_turns(
            shape,
            features=spaces.features,
            parts=len(policy.seating.columns[seat]),
            flags=own.spaces.mask_size,
            memory=own.memory_size,
        )
        for seat, own in policy.seats.items()
    ]
    return GameState(policy=policy, learners=tuple(learners), waiting=tuple(waiting))


def _update(
    agent: AnyAgent,
    config: Any,
    state: GameState,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
) -> tuple[GameState, Metrics]:
    """Seeds have different numbers of turns, so each is updated alone."""
    if rollout.reward.ndim > 2:
        each = [take((state, rollout, np.asarray(key), progress), n) for n in range(len(rollout.reward))]
        done = [_update(agent, config, *own[:2], key=own[2], progress=own[3]) for own in each]
        names = [name for name in done[0][1] if all(name in metrics for _, metrics in done)]
        return stack([(own, {name: np.asarray(metrics[name]) for name in names}) for own, metrics in done])
    lineup, seating, envs = state.policy, state.policy.seating, rollout.reward.shape[1]
    turns, waiting = {}, []
    for seat, before in zip(lineup.seats, state.waiting, strict=True):
        turns[seat], left = turns_of(
            rollout, before, seating.places[seat], parts=seating.columns[seat], memory=seating.memories[seat]
        )
        waiting.append(left)
    learners, reports = list(state.learners), []
    for number, group in enumerate(lineup.groups):
        shown = draw(derive(key, "blank", number), lambda random: random.random((envs,))) >= BLANKED
        seen = [_as_seen(lineup, number, seat, turns[seat], shown) for seat in group]
        if any(own.env.size for own in seen):
            own = as_rollout(seen, envs, multiple=config.memory_steps if config.memory else 1)
            learners[number], metrics = agent.update(
                config, learners[number], own, key=_own_key(key, number), progress=progress
            )
            reports.append(metrics)
    policy = replace(
        lineup, spaces=rollout.noted_in(lineup.spaces), members=tuple(learner.policy for learner in learners)
    )
    means = {name: np.mean([each[name] for each in reports], axis=0) for name in (reports or [{}])[0]}
    return GameState(policy=policy, learners=tuple(learners), waiting=tuple(waiting)), means


def _as_seen(lineup: Lineup, number: int, seat: int, turns: Turns, shown: Array) -> Turns:
    """The turns as a group's networks take them: the player's observation, who it is, and the state."""
    member, view, columns = lineup.members[number], lineup.seating.places[seat].view, dict(turns.columns)
    spaces, is_shown = member.spaces, shown[turns.env, None]
    who = np.tile(lineup.seats[seat].appended[: spaces.told], (len(turns.env), 1))
    for name in ("observation", "next_observation"):
        whole = [is_shown, is_shown * columns[name][:, whole_state(lineup.game)]] if spaces.unseen else []
        columns[name] = np.hstack(
            [columns[name][:, view], who, *whole], dtype=spaces.row_dtype, casting="unsafe"
        )
    columns["action"] = columns["action"].astype(lineup.seats[seat].action_dtype)
    return Turns(turns.env, columns)
