"""Two hanging links with a motor between them, as in Sutton and Barto's book. The tip must swing up.

A state is the first link's angle from straight down, the second's from the first, and the two rates. Each
link is 1 m long, weighs 1 kg, and has a moment of inertia of 1 about its middle.
"""

from math import cos, pi, sin

import numpy as np

from purerl.core.records import Array, freeze, within
from purerl.core.spaces import Choices, Spaces
from purerl.envs.tasks.control import ARM, BODY, GROUND, Stroke, Task, box

GRAVITY, DT, FASTEST = 9.8, 0.2, freeze([4 * pi, 9 * pi])


def rates(state: Array, torque: Array) -> Array:
    """The state's derivative by time."""
    first, second, first_spin, second_spin = state[..., 0], state[..., 1], state[..., 2], state[..., 3]
    fold, bend = np.cos(second), np.sin(second)
    inertia, coupling = 0.25 + (1.25 + fold) + 1 + 1, 0.25 + 0.5 * fold + 1  # the mass matrix's first row
    lower_weight = 0.5 * GRAVITY * np.cos(first + second - pi / 2)
    whirl = -0.5 * (second_spin * second_spin) * bend - second_spin * first_spin * bend
    load = whirl + 1.5 * GRAVITY * np.cos(first - pi / 2) + lower_weight
    drive = torque + coupling / inertia * load - 0.5 * (first_spin * first_spin) * bend - lower_weight
    rate = np.empty_like(state)
    rate[..., :2] = state[..., 2:]
    rate[..., 3] = swing = drive / (1.25 - coupling * coupling / inertia)
    rate[..., 2] = -(coupling * swing + load) / inertia
    return rate


def step(state: Array, action: Array) -> tuple[Array, Array, Array]:
    """A Runge-Kutta step under a torque of −1, 0 or 1. It costs 1, unless the tip ends 1 m up."""
    state, torque = np.asarray(state, np.float64), action - 1.0
    k1 = rates(state, torque)
    k2 = rates(state + DT / 2 * k1, torque)
    k3 = rates(state + DT / 2 * k2, torque)
    k4 = rates(state + DT * k3, torque)
    state = state + DT / 6 * (k1 + 2 * k2 + 2 * k3 + k4)
    angles = state[..., :2]
    while np.count_nonzero(outside := np.abs(angles) > pi):
        angles -= outside * np.copysign(2 * pi, angles)
    state[..., 2:] = within(state[..., 2:], -FASTEST, FASTEST)
    is_up = -np.cos(state[..., 0]) - np.cos(state[..., 1] + state[..., 0]) > 1
    return state, is_up - 1.0, is_up


def observe(state: Array) -> Array:
    """Each angle's cosine and sine, and then the rates."""
    seen, angles = np.empty((*state.shape[:-1], 6), np.float32), state[..., :2]
    seen[..., 0:4:2], seen[..., 1:4:2], seen[..., 4:] = np.cos(angles), np.sin(angles), state[..., 2:]
    return seen


def picture(state: Array) -> list[Stroke]:
    link, whole = 0.7, state[0] + state[1]
    elbow = link * sin(state[0]), -link * cos(state[0])
    tip = elbow[0] + link * sin(whole), elbow[1] - link * cos(whole)
    goal = Stroke([(-3, link), (3, link)], GROUND, 0.02)
    return [goal, Stroke([(0, 0), elbow], BODY, 0.1), Stroke([elbow, tip], ARM, 0.1)]


TASK = Task(
    spaces=Spaces(
        observation=box([-1, -1, -1, -1, *-FASTEST], [1, 1, 1, 1, *FASTEST]),
        action=Choices(counts=(3,), starts=(0,)),
    ),
    first_state=lambda generator: generator.uniform(-0.1, 0.1, 4).astype(np.float32),
    step=step,
    observe=observe,
    picture=picture,
    steps_a_second=15,
)
