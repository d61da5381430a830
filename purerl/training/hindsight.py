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


class Arrival(NamedTuple):
    """What reaching a goal does, beyond all that the judge says."""

    bonus: float
    ends: bool


def arrival_in(spaces: Spaces, windows: Windows, judge: Judge) -> Arrival:
    """As these real steps show it. Costs only lower a reward, so the best-paid steps show a bonus."""
    steady = _keeps_its_goal(spaces, windows)
    paid, arrived = _judged(spaces, windows, judge, windows.next_observation[:, spaces.goals[1]])
    beyond = windows.reward[:, 0] - paid
    there, elsewhere = beyond[steady & arrived], beyond[steady & ~arrived]
    if not there.size or not elsewhere.size:
        return Arrival(0, False)
    bonus = max(there.max() - elsewhere.max(), 0) + min(there.max() - elsewhere.min(), 0)
    return Arrival(float(bonus), bool(windows.terminated[steady & arrived].all()))


def relabelled(
    spaces: Spaces, windows: Windows, judge: Judge, arrival: Arrival, *, chosen: Array, later: Array
) -> Windows:
    """One-step windows `[sample]`, of which those `chosen` aim for what the observation `later` achieved.

    A step keeps whatever it paid beyond its goal, such as a toll, and any ending that its goal did not cause.
    One that was given a new goal stays as it is, since either goal may have decided its reward.
    """
    achieved, desired = spaces.goals
    chosen, real_goal = chosen & _keeps_its_goal(spaces, windows), windows.next_observation[:, desired]
    goal = np.where(chosen[:, None], later[:, achieved], real_goal)

    for_real, arrived = _judged(spaces, windows, judge, real_goal)
    for_new, arrives = _judged(spaces, windows, judge, goal)
    reward = for_new + (windows.reward[:, 0] - for_real) + arrival.bonus * (1.0 * arrives - arrived)

    ended = windows.terminated
    if judge.ending:
        got, info, ends = windows.next_observation[:, achieved], _info(windows), ended.copy()
        ends[ended] = judge.ending(got[ended], real_goal[ended], info[ended]) == 0
        ends[chosen] |= judge.ending(got[chosen], goal[chosen], info[chosen]) != 0
    else:
        ends = ended | (arrives & arrival.ends)

    before, after = windows.observation.copy(), windows.next_observation.copy()
    before[chosen, desired] = after[chosen, desired] = goal[chosen]
    return replace(
        windows,
        observation=before,
        next_observation=after,
        reward=np.where(chosen, reward, windows.reward[:, 0])[:, None],
        terminated=np.where(chosen, ends, ended),
    )


def _judged(spaces: Spaces, windows: Windows, judge: Judge, goal: Array) -> tuple[Array, Array]:
    """What each step earns under its `goal`, and whether that is the prize for reaching a goal."""
    got, info = windows.next_observation[:, spaces.goals[0]], _info(windows)
    some = slice(None) if info.size else slice(1)
    paid = judge.reward(got, goal, info)
    return paid, paid == judge.reward(got[some], got[some], info[some])


def _info(windows: Windows) -> Array:
    return windows.extras["info"][:, 0] if "info" in windows.extras else np.zeros((len(windows.length), 0))


def _keeps_its_goal(spaces: Spaces, windows: Windows) -> Array:
    desired = spaces.goals[1]
    return np.asarray((windows.observation[:, desired] == windows.next_observation[:, desired]).all(axis=1))
