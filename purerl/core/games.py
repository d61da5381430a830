"""Several players as one environment. It takes an action from each, and shows them all in one row.

That row has three numbers for each player: whether it is to move, how its episode has just ended, and the
reward that it has just got. Then comes what each player sees, flattened, and last any state of the whole.
The action is a Tuple with a part for each player. The part of one who is not to move counts for nothing.
So a game is collected, replayed and shared among workers like any other environment.
"""

from dataclasses import replace
from functools import cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from purerl.core.errors import InputError, suggestion
from purerl.core.records import Array
from purerl.core.spaces import Box, Game, Group, Spaces, raw_parts

TERMINATED, TRUNCATED = 1, 2


class Place(NamedTuple):
    """Where one player's numbers stand."""

    moves: int
    ending: int
    reward: int
    view: slice
    mask: slice
    """Among the flags of the whole action."""
    action: slice
    """Among the numbers of the whole action."""


def side_by_side(widths: list[int], start: int = 0) -> list[slice]:
    return [slice(*ends) for ends in pairwise(accumulate(widths, initial=start))]


def places_of(game: Game) -> list[Place]:
    count = len(game.players)
    views = side_by_side([own.features for own in game.seats], 3 * count)
    masks = side_by_side([own.mask_size for own in game.seats])
    actions = side_by_side([len(raw_parts(own.action)) for own in game.seats])
    return [
        Place(seat, count + seat, 2 * count + seat, views[seat], masks[seat], actions[seat])
        for seat in range(count)
    ]


def whole_state(game: Game) -> slice:
    """The game's own state, or else all that its players see."""
    start = 3 * len(game.players)
    end = start + sum(own.features for own in game.seats)
    return slice(end, end + game.state) if game.state else slice(start, end)


@cache
def spaces_of(game: Game) -> Spaces:
    width = whole_state(game).stop
    row = Box(shape=(width,), low=(-np.inf,) * width, high=(np.inf,) * width, dtype="float64")
    actions = tuple(own.action for own in game.seats)
    return Spaces(
        observation=row, action=Group(kind="Tuple", keys=tuple(range(len(actions))), parts=actions), game=game
    )


def seat_of(game: Game, player: object) -> int:
    if (name := str(player)) not in game.players:
        raise InputError(f"This game has no player {name!r}. {suggestion(name, game.players)}")
    return game.players.index(name)


def return_names(game: Game) -> tuple[str, ...]:
    """Under which names `info` gives each player's return so far."""
    return tuple(f"return_{player}" for player in game.players)


def own_mask(place: Place, mask: Array | None) -> Array | None:
    return None if mask is None or place.mask.start == place.mask.stop else mask[..., place.mask]


def with_fixed(spaces: Spaces, players: tuple[str, ...]) -> Spaces:
    if not players:
        return spaces
    if spaces.game is None:
        raise InputError(
            "env.fixed would have no effect, since this environment is no game of several players."
        )
    if len({seat_of(spaces.game, name) for name in players}) == len(spaces.game.players):
        raise InputError("env.fixed names every player, so none is left to learn.")
    return replace(spaces, game=replace(spaces.game, fixed=players))


def require_same_game(now: Spaces, trained: Spaces, name: str) -> None:
    if not (now.game and trained.game):
        kinds = ["one agent", "a game of several players"][:: 1 if now.game else -1]
        raise InputError(f"The policy is for {kinds[0]}, and {name} is for {kinds[1]}.")
    forms = [[(own.features, own.action) for own in game.seats] for game in (now.game, trained.game)]
    if forms[0] != forms[1] or now.game.state != trained.game.state:
        raise InputError(
            f"The game {name} does not have the players and the spaces that the policy learned. It had "
            f"{', '.join(trained.game.players)}, who saw {[features for features, _ in forms[1]]} features."
        )
    if idle := set(trained.game.fixed) - set(now.game.fixed):
        raise InputError(
            f"{min(idle)} was fixed, and has no policy. Say who plays it: --set env.fixed.{min(idle)}=random"
        )


def lead_of(returns: Array, seat: int) -> Array:
    """A player's return less the mean of all, for returns `[..., player]`. Its sign says who has won.

    In a zero-sum game it is the return itself, and so it is for a player who is alone.
    """
    return np.asarray((returns[..., seat] - returns.mean(axis=-1) * (returns.shape[-1] > 1)).round(9))
