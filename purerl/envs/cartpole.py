"""The cart-pole of Barto, Sutton and Anderson, for a batch at once. It matches Gymnasium's to the bit."""

from collections.abc import Mapping
from math import inf, pi
from typing import Any

import numpy as np

from purerl.core.keys import Key, draw
from purerl.core.records import Array
from purerl.core.simulator import Outcome
from purerl.core.spaces import Box, Choices, Spaces

GRAVITY, PUSH, DT = 9.8, 10.0, 0.02
POLE_MASS, TOTAL_MASS, HALF_POLE = 0.1, 1.1, 0.5
TRACK, TILT = 2.4, 12 * 2 * pi / 360

_HIGH = tuple(np.array([2 * TRACK, inf, 2 * TILT, inf], np.float32).tolist())
SPACES = Spaces(
    observation=Box(shape=(4,), low=tuple(-bound for bound in _HIGH), high=_HIGH),
    action=Choices(counts=(2,), starts=(0,)),
)


def random_state(generator: np.random.Generator) -> Array:
    return generator.uniform(-0.05, 0.05, 4)


def cartpole_reset(seed: Key) -> Array:
    """States `[..., 4]`: the cart's position and speed, then the pole's angle and its rate."""
    return draw(seed, random_state)


def cartpole_step(state: Array, action: Array) -> tuple[Array, Array]:
    """One Euler step after a push left (0) or right (1): the new state, and whether it has failed."""
    angle, spin = state[..., 2], state[..., 3]
    sin, cos = np.sin(angle), np.cos(angle)
    drive = ((2 * PUSH) * action - PUSH + POLE_MASS * HALF_POLE * (spin * spin) * sin) / TOTAL_MASS
    swing = (GRAVITY * sin - cos * drive) / (HALF_POLE * (4 / 3 - POLE_MASS * (cos * cos) / TOTAL_MASS))
    rates = np.empty_like(state)
    rates[..., 0::2] = state[..., 1::2]
    rates[..., 1] = drive - POLE_MASS * HALF_POLE * swing * cos / TOTAL_MASS
    rates[..., 3] = swing
    state = state + DT * rates
    return state, (np.abs(state[..., 0]) > TRACK) | (np.abs(state[..., 2]) > TILT)


class CartPoles:
    """The functions above as a `Simulator`. Every step pays 1."""

    def __init__(self, count: int, limit: int) -> None:
        self.state, self._age, self._limit = np.zeros((count, 4)), np.zeros(count, np.int64), limit

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, None]:
        state = cartpole_reset(seeds)
        self.state[slots], self._age[slots] = state, 0
        return state.astype(np.float32), None

    def step(self, slots: Array, actions: Array) -> Outcome:
        which = slice(None) if len(slots) == len(self.state) else slots
        state, failed = cartpole_step(self.state[which], actions)
        self.state[which] = state
        self._age[which] += 1
        return Outcome(state.astype(np.float32), np.ones(len(slots)), failed, self._age[which] >= self._limit)

    def info(self, slot: int) -> Mapping[str, Any]:
        return {}
