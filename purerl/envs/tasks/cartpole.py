"""The cart-pole of Barto, Sutton and Anderson."""

from math import inf, pi

import numpy as np

from purerl.core.keys import Key, draw
from purerl.core.records import Array, as_reals, freeze
from purerl.core.spaces import Choices, Spaces
from purerl.envs.tasks.control import ARM, BODY, GROUND, Stroke, Task, box
from purerl.nn.activations import filled

TRACK, TILT = 2.4, 12 * 2 * pi / 360
# As arrays, because NumPy would convert a Python number anew in every operation.
GRAVITY, DT, POLE_MASS, TOTAL_MASS, HALF_POLE, INERTIA = map(freeze, (9.8, 0.02, 0.1, 1.1, 0.5, 4 / 3))
POLE_MOMENT, PUSHES = freeze(POLE_MASS * HALF_POLE), freeze([-10.0, 10.0])
LIMITS = freeze([TRACK, inf, TILT, inf])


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


def step(state: Array, action: Array) -> tuple[Array, Array, Array]:
    """Every step pays 1."""
    state, failed = cartpole_step(state, action)
    return state, filled(1, failed.shape, state.dtype), failed


def picture(state: Array) -> list[Stroke]:
    x, angle = 1.1 * state[0], state[2]
    return [
        Stroke([(-3, -0.7), (3, -0.7)], GROUND, 0.02),
        Stroke([(x - 0.25, -0.7), (x + 0.25, -0.7)], BODY, 0.3),
        Stroke([(x, -0.6), (x + 1.1 * np.sin(angle), 1.1 * np.cos(angle) - 0.6)], ARM, 0.09),
    ]


TASK = Task(
    spaces=Spaces(observation=box([*-2 * LIMITS], [*2 * LIMITS]), action=Choices(counts=(2,), starts=(0,))),
    first_state=random_state,
    step=step,
    picture=picture,
    steps_a_second=50,
)
