"""Hindsight (Andrychowicz et al., 2017): pretend that the goal was what this or a later step reached."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np

from purerl.core.records import Array
from purerl.core.replay import Windows
from purerl.core.spaces import Spaces

OfGoals: TypeAlias = Callable[[Array, Array, Array], Array]
"""From rows of achieved goals, of desired goals and of numbers from `info`, to one value for each row."""


class Judge(NamedTuple):
    """What a task says of a step under any goal."""

    reward: OfGoals
    """The part of the reward that the goal decides, in the units in which the agent is paid."""
    ending: OfGoals | None = None


def relabelled(spaces: Spaces, windows: Windows, judge: Judge, *, chosen: Array, later: Array) -> Windows:
    """One-step windows `[sample]`, of which those `chosen` aim for what the observation `later` achieved.

    A step keeps whatever it paid beyond its goal, such as a toll, and any ending that its goal did not cause.
    """
    achieved, desired = spaces.goals
    got, real_goal = windows.next_observation[:, achieved], windows.next_observation[:, desired]
    goal = later[:, achieved]
    info = windows.extras["info"][:, 0] if "info" in windows.extras else np.zeros((len(got), 0))

    for_real = judge.reward(got, real_goal, info)
    for_new = for_real.copy()
    for_new[chosen] = judge.reward(got[chosen], goal[chosen], info[chosen])
    some = slice(None) if info.size else slice(1)
    prize = judge.reward(got[some], got[some], info[some])
    arrived, arrives = for_real == prize, for_new == prize

    beyond = windows.reward[:, 0] - for_real
    reward = for_new + beyond + _bonus(beyond, arrived) * (1.0 * arrives - arrived)

    ended = windows.terminated
    if judge.ending:
        ends = ended.copy()
        ends[ended] = judge.ending(got[ended], real_goal[ended], info[ended]) == 0
        ends[chosen] |= judge.ending(got[chosen], goal[chosen], info[chosen]) != 0
    else:  # reaching a goal ends the episode if it did so in every real step drawn
        ends = ended | (arrives & arrived.any() & ended[arrived].all())

    before, after = windows.observation.copy(), windows.next_observation.copy()
    before[chosen, desired] = after[chosen, desired] = goal[chosen]
    return replace(
        windows,
        observation=before,
        next_observation=after,
        reward=np.where(chosen, reward, windows.reward[:, 0])[:, None],
        terminated=np.where(chosen, ends, ended),
    )


def _bonus(beyond: Array, arrived: Array) -> float:
    """What `step` pays for arriving and `compute_reward` leaves out.

    It shows where every real arrival was paid more beyond its goal than every other step, or less.
    """
    if arrived.all() or not arrived.any():
        return 0
    there, elsewhere = beyond[arrived], beyond[~arrived]
    return float(max(there.min() - elsewhere.max(), 0) + min(there.max() - elsewhere.min(), 0))
