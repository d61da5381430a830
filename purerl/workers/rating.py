"""The score of players who compete: how far they are ahead of random play, measured through earlier selves.

Random play has the rating 0. A policy's rating is the mean, over its rivals, of its return against each plus
that rival's own rating. It plays from every seat, with the rival on all the others.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.records import Array, record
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


def rated_tally(
    policy: Lineup,
    rivals: Sequence[Rival],
    episodes: int,
    play: Callable[[Mapping[int, Behaviour], int, int], Array],
) -> Array:
    """`play(opponents, episodes, first)` tallies some games. Each return gains its rival's rating."""
    random = {seat: RandomPolicy(spaces=own.spaces) for seat, own in policy.seats.items()}
    sides: list[tuple[Mapping[int, Behaviour], float]] = [(random, 0.0)]
    sides += [(rival.policy.seats, rival.rating) for rival in rivals]
    each, tallies = -(-episodes // (len(sides) * len(policy.seats))), list[Array]()
    for players, rating in sides:
        for seat in policy.seats:
            others = {other: player for other, player in players.items() if other != seat}
            tallies.append(play(others, each, each * len(tallies)))
            tallies[-1][..., 0] += rating
    return np.concatenate(tallies, axis=1)
