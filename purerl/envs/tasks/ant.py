"""The Ant's task: observations and rewards, computed for many engines at once."""

from collections.abc import Mapping
from math import hypot, inf
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.keys import draw
from purerl.core.records import Array, within
from purerl.core.simulator import Outcome, SlotError
from purerl.core.spaces import Box, Spaces
from purerl.system.commands import require

TORQUE, START_HEIGHT, FALLEN_HEIGHT, TARGET_X = 250.0, 0.75, 0.26, 1000.0
# Columns of `Engine.read`. The first 28 stand where the observation has them.
CENTRE, VELOCITY, ANGLES, SPEEDS = slice(1, 3), slice(3, 5), slice(8, 24, 2), slice(9, 24, 2)
FEET, YAW, TORSO = slice(24, 28), slice(28, 29), slice(29, 31)
SPACES = Spaces(
    observation=Box(shape=(28,), low=(-5,) * 28, high=(5,) * 28),
    action=Box(shape=(8,), low=(-1,) * 8, high=(1,) * 8),
)


class Ants:
    """A `Simulator`. `reward` is "full", with the costs of energy and of joints at their limits, or
    "report": 1 while alive, plus the speed towards the target."""

    envs = ()

    def __init__(self, count: int, limit: float = inf, reward: str = "full") -> None:
        if reward not in ("full", "report"):
            raise InputError(f"env.kwargs.reward is {reward!r}, but should be 'full' or 'report'.")
        require("bullet", "The Ant", "pybullet")
        from purerl.envs.tasks.ant_engine import DT, Engine

        self.engines = [Engine() for _ in range(count)]
        self._limit, self._full, self._dt = limit, reward == "full", DT
        low, high = self.engines[0].limits
        self._scale, self._shift = np.ones(28), np.zeros(28)
        self._shift[0], self._scale[3:6], self._scale[SPEEDS] = -START_HEIGHT, 0.3, 0.1
        self._scale[ANGLES], self._shift[ANGLES] = 2 / (high - low), -(high + low) / (high - low)
        self._age = np.zeros(count, np.int64)
        self._last = np.zeros((count, 31))
        self._to_go = np.zeros(count)

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, None]:
        return self.place(slots, draw(seeds, random_pose)), None

    def place(self, slots: Array, poses: Array) -> Array:
        """Start episodes from these joint angles."""
        for slot, pose in zip(slots.tolist(), poses.tolist(), strict=True):
            self.engines[slot].reset(pose)
        raw = np.array([self.engines[slot].read() for slot in slots.tolist()])
        raw[:, FEET] = 0
        observation, self._to_go[slots] = self._observe(raw, feet=raw[:, FEET])
        self._last[slots], self._age[slots] = raw, 0
        return within(observation, -5, 5)

    def step(self, slots: Array, actions: Array) -> Outcome:
        actions, rows = within(actions, -1, 1).astype(np.float64), []
        for slot, torques in zip(slots.tolist(), (TORQUE * actions).tolist(), strict=True):
            self.engines[slot].step(torques)
            rows.append(self.engines[slot].read())
        raw, which = np.array(rows), slice(None) if len(slots) == len(self.engines) else slots
        if np.count_nonzero(finite := np.isfinite(raw)) < raw.size:
            raise SlotError(slots[finite.all(axis=1).argmin()], "the observation is NaN or infinite")
        observation, to_go = self._observe(raw, feet=self._last[which, FEET])  # contacts lag by a step
        fallen = raw[:, 0] <= FALLEN_HEIGHT
        reward = (self._to_go[which] - to_go) / self._dt + np.where(fallen, -1.0 if self._full else 0.0, 1.0)
        if self._full:
            # 2 mean|a × speed| + 0.1 mean(a²) over the eight joints, and 0.1 for each at its limit
            effort, size = np.abs(actions), np.abs(observation)
            energy = effort * (size[:, SPEEDS] + 0.05 * effort)
            reward -= np.add.reduce(0.25 * energy + 0.1 * (size[:, ANGLES] > 0.99), 1)
        self._last[which], self._to_go[which] = raw, to_go
        self._age[which] += 1
        return Outcome(within(observation, -5, 5), reward, fallen, self._age[which] >= self._limit)

    def _observe(self, raw: Array, *, feet: Array) -> tuple[Array, Array]:
        """The observation before clipping, and the distance from the centre to the target.

        Vectors along the floor are complex numbers, so turning one into the torso's frame is a product.
        """
        turn = np.exp(-1j * raw[:, YAW])
        to_target = TARGET_X - raw[:, CENTRE].view(complex)
        to_go = np.abs(to_target)
        seen = raw[:, :28].copy()
        seen[:, CENTRE] = (to_target * turn / to_go).view(float)[:, ::-1]  # the bearing's sine and cosine
        seen[:, VELOCITY] = (raw[:, VELOCITY].view(complex) * turn).view(float)
        seen[:, FEET] = feet
        return (seen * self._scale + self._shift).astype(np.float32), to_go[:, 0]

    def info(self, slot: int) -> Mapping[str, Any]:
        """`distance` is how many metres the torso has come towards the target."""
        x, y = self._last[slot, TORSO].tolist()
        return {"distance": TARGET_X - hypot(TARGET_X - x, y)}

    def close(self) -> None:
        for engine in self.engines:
            engine.close()


def random_pose(generator: np.random.Generator) -> Array:
    return generator.uniform(-0.1, 0.1, 8)
