"""Moore's car, which climbs a hill only by first backing up the other. A state is its place and speed."""

from functools import partial

import numpy as np

from purerl.core.records import Array, within
from purerl.core.spaces import Choices, Spaces
from purerl.envs.tasks.control import ARM, BODY, GROUND, Stroke, Task, box

LEFT, RIGHT, FASTEST, GRAVITY = -1.2, 0.6, 0.07, 0.0025
DISCRETE_GOAL, CONTINUOUS_GOAL = 0.5, 0.45


def drive(state: Array, push: Array, goal: float) -> tuple[Array, Array]:
    """The next state, and whether it has passed the goal. The wall on the left stops the car dead."""
    speed = within(state[..., 1] + (push - GRAVITY * np.cos(3 * state[..., 0])), -FASTEST, FASTEST)
    new = np.empty_like(state)
    new[..., 0] = place = within(state[..., 0] + speed, LEFT, RIGHT)
    new[..., 1] = np.where((place == LEFT) & (speed < 0), 0, speed)
    return new, (place >= goal) & (speed >= 0)


def discrete_step(state: Array, action: Array) -> tuple[Array, Array, Array]:
    """The actions are left, coast and right. Every step costs 1."""
    state, arrived = drive(state, 0.001 * (action - 1), DISCRETE_GOAL)
    return state, np.full(arrived.shape, -1.0), arrived


def continuous_step(state: Array, action: Array) -> tuple[Array, Array, Array]:
    """Arriving pays 100, and every step costs a tenth of the throttle's square."""
    throttle = action[..., 0].astype(np.float64)
    state, arrived = drive(state, 0.0015 * within(throttle, -1, 1), CONTINUOUS_GOAL)
    return state, 100 * arrived - 0.1 * (throttle * throttle), arrived


def picture(goal: float, state: Array) -> list[Stroke]:
    def road(start: float, end: float, above: float = 0) -> list[tuple[float, float]]:
        return [(3.2 * (x + 0.3), np.sin(3 * x) - 0.2 + above) for x in np.linspace(start, end, 40)]

    flag = [road(goal, goal)[0], road(goal, goal, 0.5)[0]]
    car = road(state[0] - 0.05, state[0] + 0.05, 0.12)[::39]
    return [Stroke(road(LEFT, RIGHT), GROUND, 0.03), Stroke(flag, ARM, 0.05), Stroke(car, BODY, 0.18)]


DISCRETE = Task(
    spaces=Spaces(
        observation=box([LEFT, -FASTEST], [RIGHT, FASTEST]), action=Choices(counts=(3,), starts=(0,))
    ),
    first_state=lambda generator: np.array([generator.uniform(-0.6, -0.4), 0]),
    step=discrete_step,
    picture=partial(picture, DISCRETE_GOAL),
    steps_a_second=30,
)
CONTINUOUS = DISCRETE._replace(
    spaces=Spaces(observation=DISCRETE.spaces.observation, action=box([-1], [1])),
    step=continuous_step,
    picture=partial(picture, CONTINUOUS_GOAL),
)
