"""Putting a policy, a rule or random play on some of a game's seats."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Literal, TypeAlias

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.games import seat_of
from purerl.core.spaces import Game
from purerl.core.stacks import digest
from purerl.envs.names import find_fixed_rule
from purerl.envs.source import Source
from purerl.envs.spaces import same_form
from purerl.experiments.sections import EnvConfig
from purerl.policies import Policy
from purerl.policies.lineup import Lineup
from purerl.policies.random_policy import RandomPolicy
from purerl.runs.baselines import Rule, RulePolicy, is_baseline
from purerl.runs.disk.folder import load_policy

Player: TypeAlias = Policy | Rule | Literal["random"]
"""What can be scored: a policy, a rule, or random actions."""


def on_seats(player: Player, game: Game, seats: Iterable[int]) -> dict[int, Behaviour]:
    """A game's policy plays each as it learned to. One for a single agent plays any whose spaces it has."""
    return {seat: _on_seat(player, game, seat) for seat in seats}


def _on_seat(player: Player, game: Game, seat: int) -> Behaviour:
    name, own = game.players[seat], game.seats[seat]
    if isinstance(player, str):
        return RandomPolicy(spaces=own)
    if callable(player):
        return RulePolicy(player, own, player=name)
    if isinstance(player, Lineup):  # the same game may call its players otherwise in another library
        by_place = name not in player.game.players and seat < len(player.game.players)
        player = player.of(player.game.players[seat] if by_place else name)
    if not (same_form(player.spaces.observation, own.observation) and player.spaces.action == own.action):
        raise InputError(f"That policy cannot play {name}, since it learned other observations or actions.")
    return player


def with_fixed_players(config: EnvConfig, source: Source) -> tuple[EnvConfig, Source]:
    """The source with those whom `env.fixed` names. A stored policy's name gains its digest, and keeps it."""
    if not config.fixed:
        return config, source
    game = source.spaces.game
    assert game
    names, seated = dict(config.fixed), dict[int, Behaviour]()
    for name, who in config.fixed.items():
        player: Player = "random"
        if is_baseline(who):
            player = "random" if who == "random" else find_fixed_rule(config, name)
        else:
            place, _, known = who.partition("#")
            player = load_policy(place)
            if known not in ("", digest(player)):
                raise InputError(f"env.fixed.{name}: {place} no longer holds the policy that this run met.")
            names[name] = f"{place}#{digest(player)}"
        seated |= on_seats(player, game, [seat_of(game, name)])
    return replace(config, fixed=names), source._replace(seated=seated)
