"""What a control task consists of, and many copies of one as a `Simulator`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from purerl.core.keys import draw
from purerl.core.records import Array
from purerl.core.simulator import Outcome
from purerl.core.spaces import Box, Spaces


class Stroke(NamedTuple):
    """A line through `points`, in a picture that runs from −3 to 3 across and from −1.5 to 1.5 upwards."""

    points: Sequence[tuple[float, float]]
    colour: str
    width: float


GROUND, BODY, ARM = "gray", "#264653", "#e76f51"


def as_it_is(state: Array) -> Array:
    return state.astype(np.float32)


class Task(NamedTuple):
    """States are arrays `[..., numbers]`, and `step` and `observe` take any batch of them."""

    spaces: Spaces
    first_state: Callable[[np.random.Generator], Array]
    step: Callable[[Array, Array], tuple[Array, Array, Array]]
    """From states and actions to the next states, the rewards, and whether each episode has ended."""
    picture: Callable[[Array], list[Stroke]]
    steps_a_second: int
    observe: Callable[[Array], Array] = as_it_is


def box(low: Sequence[float], high: Sequence[float]) -> Box:
    """Bounds as float32 holds them."""
    lowest, highest = np.array([low, high], np.float32).tolist()
    return Box(shape=(len(low),), low=tuple(lowest), high=tuple(highest))


class Copies:
    envs = ()

    def __init__(self, task: Task, count: int, limit: int) -> None:
        self._task, self._limit, self._age = task, np.array(limit), np.zeros(count, np.int64)
        self._state = np.zeros((count, len(task.first_state(np.random.default_rng(0)))))

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, None]:
        state = draw(seeds, self._task.first_state)
        self._state[slots], self._age[slots] = state, 0
        return self._task.observe(state), None

    def step(self, slots: Array, actions: Array) -> Outcome:
        which = slice(None) if len(slots) == len(self._state) else slots
        state, reward, ended = self._task.step(self._state[which], actions)
        self._state[which] = state
        self._age[which] += 1
        return Outcome(self._task.observe(state), reward, ended, self._age[which] >= self._limit)

    def info(self, slot: int) -> Mapping[str, Any]:
        return {}
