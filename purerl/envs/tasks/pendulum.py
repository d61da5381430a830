"""A rod on a weak motor, which must swing itself up. A state is its angle from upright, and its spin."""

from math import cos, pi, sin

import numpy as np

from purerl.core.records import Array, within
from purerl.core.spaces import Spaces
from purerl.envs.tasks.control import ARM, BODY, Stroke, Task, box

DT, FASTEST, STRONGEST = 0.05, 8.0, 2.0
GRAVITY, MOTOR = 15.0, 3.0
"""3g / 2l and 3 / ml², for a rod of 1 m and 1 kg under g = 10."""


def step(state: Array, action: Array) -> tuple[Array, Array, Array]:
    """It never ends, and pays for being upright, still and idle."""
    angle, spin, torque = state[..., 0], state[..., 1], within(action[..., 0], -STRONGEST, STRONGEST)
    tilt = (angle + pi) % (2 * pi) - pi
    cost = tilt * tilt + 0.1 * (spin * spin) + 0.001 * (torque * torque)
    new = np.empty_like(state)
    new[..., 1] = spin = within(spin + (GRAVITY * np.sin(angle) + MOTOR * torque) * DT, -FASTEST, FASTEST)
    new[..., 0] = angle + spin * DT
    return new, -cost, np.zeros(cost.shape, bool)


def observe(state: Array) -> Array:
    seen = np.empty((*state.shape[:-1], 3), np.float32)
    seen[..., 0], seen[..., 1], seen[..., 2] = np.cos(state[..., 0]), np.sin(state[..., 0]), state[..., 1]
    return seen


def picture(state: Array) -> list[Stroke]:
    tip = -1.3 * sin(state[0]), 1.3 * cos(state[0])
    return [Stroke([(0, 0), tip], ARM, 0.14), Stroke([(-0.08, 0), (0.08, 0)], BODY, 0.16)]


TASK = Task(
    spaces=Spaces(
        observation=box([-1, -1, -FASTEST], [1, 1, FASTEST]), action=box([-STRONGEST], [STRONGEST])
    ),
    first_state=lambda generator: generator.uniform((-pi, -1), (pi, 1)),
    step=step,
    observe=observe,
    picture=picture,
    steps_a_second=30,
)
