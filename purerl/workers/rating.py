"""The score of players who compete: how far they are ahead of random play, measured through earlier selves.

Random play has the rating 0. A policy's rating is the mean, over its rivals, of its lead over each plus
that rival's own rating. It plays from every seat, with the rival on all the others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.games import lead_of, return_names
from purerl.core.records import Array, record
from purerl.core.spaces import Game
from purerl.policies.lineup import Lineup
from purerl.policies.random_policy import RandomPolicy


@record
class Rival:
    """An earlier self. It plays by sampling, so that its games differ."""

    policy: Lineup
    rating: float
    steps: int


def is_rated(policy: object) -> bool:
    """A single player among fixed ones has a return that means something."""
    return isinstance(policy, Lineup) and policy.competes and len(policy.seats) > 1


def with_rival(rivals: tuple[Rival, ...], policy: Lineup, rating: float, steps: int) -> tuple[Rival, ...]:
    """One joins whenever the steps have doubled, whatever its rating, so that luck lifts no later one."""
    if rivals and steps < 2 * rivals[-1].steps:
        return rivals
    return (*rivals, Rival(policy=replace(policy, samples=True), rating=rating, steps=steps))


def leads_in(tallies: Array, info: Sequence[str], game: Game, seat: int) -> Array:
    """A seat's lead in each game of a `tally`, whose last columns are those of `info`."""
    return lead_of(tallies[..., [info.index(name) - len(info) for name in return_names(game)]], seat)


def rated_tally(
    policy: Lineup,
    rivals: Sequence[Rival],
    episodes: int,
    info: Sequence[str],
    play: Callable[[Mapping[int, Behaviour], int, int], Array],
) -> Array:
    """`play(opponents, episodes, first)` tallies some games. A lead plus the rival's rating is the return."""
    random = {seat: RandomPolicy(spaces=own.spaces) for seat, own in policy.seats.items()}
    sides: list[tuple[Mapping[int, Behaviour], float]] = [(random, 0.0)]
    sides += [(rival.policy.seats, rival.rating) for rival in rivals]
    each, tallies = -(-episodes // (len(sides) * len(policy.seats))), list[Array]()
    for players, rating in sides:
        for seat in policy.seats:
            others = {other: player for other, player in players.items() if other != seat}
            tallies.append(play(others, each, each * len(tallies)))
            tallies[-1][..., 0] = leads_in(tallies[-1], info, policy.game, seat) + rating
    return np.concatenate(tallies, axis=1)
