"""The cart-pole of Barto, Sutton and Anderson, for a batch at once. It matches Gymnasium's to the bit."""

from collections.abc import Mapping
from math import inf, pi
from typing import Any

import numpy as np

from purerl.core.keys import Key, draw
from purerl.core.records import Array, as_reals, freeze
from purerl.core.simulator import Outcome
from purerl.core.spaces import Box, Choices, Spaces

TRACK, TILT = 2.4, 12 * 2 * pi / 360
# As arrays, because NumPy would convert a Python number anew in every operation.
GRAVITY, DT, POLE_MASS, TOTAL_MASS, HALF_POLE, INERTIA = map(freeze, (9.8, 0.02, 0.1, 1.1, 0.5, 4 / 3))
POLE_MOMENT, PUSHES = freeze(POLE_MASS * HALF_POLE), freeze([-10.0, 10.0])
LIMITS = freeze([TRACK, inf, TILT, inf])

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
    drive = (PUSHES.take(action) + POLE_MOMENT * (spin * spin) * sin) / TOTAL_MASS
    swing = (GRAVITY * sin - cos * drive) / (HALF_POLE * (INERTIA - POLE_MASS * (cos * cos) / TOTAL_MASS))
    rates = np.empty_like(as_reals(state))
    rates[..., 0::2] = state[..., 1::2]
    rates[..., 1] = drive - POLE_MOMENT * swing * cos / TOTAL_MASS
    rates[..., 3] = swing
    state = state + DT * rates
    outside = np.abs(state) > LIMITS
    return state, outside[..., 0] | outside[..., 2]


class CartPoles:
    """The functions above as a `Simulator`. Every step pays 1."""

    def __init__(self, count: int, limit: int) -> None:
        self.state, self._age, self._limit = np.zeros((count, 4)), np.zeros(count, np.int64), np.array(limit)
        self._ones, self._rewards = np.ones(count, np.int64), freeze(np.ones(count))

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, None]:
        state = cartpole_reset(seeds)
        self.state[slots], self._age[slots] = state, 0
        return state.astype(np.float32), None

    def step(self, slots: Array, actions: Array) -> Outcome:
        which = slice(None) if len(slots) == len(self.state) else slots
        state, failed = cartpole_step(self.state[which], actions)
        self.state[which] = state
        self._age[which] = age = self._age[which] + self._ones[which]
        return Outcome(state.astype(np.float32), self._rewards[which], failed, age >= self._limit)

    def info(self, slot: int) -> Mapping[str, Any]:
        return {}
