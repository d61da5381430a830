"""What random play shows of a game: whether anything is hidden, and whether its players compete."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from purerl.core.games import places_of
from purerl.core.records import Array
from purerl.envs.adapters.checked import Checked
from purerl.policies.random_policy import RandomPolicy

GAMES, LONGEST, MOST_STEPS = 30, 300, 1500
POSITIONS, LONGEST_UNPAID = 10, 5000


class _Played(NamedTuple):
    rows: Array
    actions: list[Array]


def _play(simulator: Checked, seed: int, steps: int, opening: Sequence[Array] = (), dice: int = 0) -> _Played:
    """The moves of `opening`, and then random ones."""
    policy, slot = RandomPolicy(spaces=simulator.spaces), np.arange(1)
    (row, mask), random = simulator.reset(slot, np.array([seed])), np.random.default_rng([seed, dice])
    rows, actions = [row[0]], list[Array]()
    for t in range(steps):
        drawn = policy.for_env(policy.choose(row, noise=policy.noise(random, (1,)), mask=mask))
        actions.append(opening[t] if t < len(opening) else drawn)
        row, _, terminated, truncated, mask = simulator.step(slot, actions[-1])
        rows.append(row[0])
        if terminated[0] or truncated[0]:
            break
    return _Played(np.array(rows), actions)


def is_open(simulator: Checked) -> bool:
    """Whether the seed changes nothing, and each other player sees which move was made.

    A game with dice counts as hidden. Sampling costs little there, and greedy play costs much in poker.
    """
    assert simulator.spaces.game
    places, first = places_of(simulator.spaces.game), _play(simulator, 0, POSITIONS)
    for t, action in enumerate(first.actions):
        if not all(
            np.array_equal(_play(simulator, 1 + n, t, first.actions).rows, first.rows[: t + 1])
            for n in range(3)
        ):
            return False
        mover = next(place for place in places if first.rows[t, place.moves])
        for dice in range(1, 5):
            other = _play(simulator, 0, t + 1, first.actions[:t], dice)
            unnoticed = [
                (other.rows[-1] == first.rows[t + 1])[each.view].all() for each in places if each != mover
            ]
            if any(unnoticed) and (other.actions[t] != action)[0, mover.action].any():
                return False
    return True


def competes(simulator: Checked) -> bool:
    """Whether some player's return falls where another's rises, or they add up to 0."""
    assert simulator.spaces.game
    if getattr(simulator.envs[0].unwrapped, "is_constant_sum", False):
        return True
    rewards, returns, steps = [place.reward for place in places_of(simulator.spaces.game)], list[Array](), 0
    while len(returns) < GAMES and steps < MOST_STEPS:
        rows = _play(simulator, len(returns), LONGEST).rows
        returns.append(rows[:, rewards].sum(axis=0))
        steps += len(rows)
    if not np.any(returns):  # a long game may pay only at its end
        returns.append(_play(simulator, 0, LONGEST_UNPAID).rows[:, rewards].sum(axis=0))
    table = np.array(returns)
    spread = table - table.mean(axis=0)
    together, sizes = spread.T @ spread, np.linalg.norm(spread, axis=0)
    is_zero_sum = table.any() and np.allclose(table.sum(axis=1), 0)
    return bool(is_zero_sum or (len(table) >= 10 and (together < -0.5 * np.outer(sizes, sizes)).any()))
