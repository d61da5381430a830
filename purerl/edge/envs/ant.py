"""The Ant's task: observations and rewards, computed for many engines at once."""

from collections.abc import Mapping
from math import hypot, inf
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.keys import draw
from purerl.core.records import Array
from purerl.core.simulator import Outcome, SlotError
from purerl.core.spaces import Box, Spaces
from purerl.edge.extras import require

TORQUE, START_HEIGHT, FALLEN_HEIGHT, TARGET_X = 250.0, 0.75, 0.26, 1000.0
SPACES = Spaces(
    observation=Box(shape=(28,), low=(-5,) * 28, high=(5,) * 28),
    action=Box(shape=(8,), low=(-1,) * 8, high=(1,) * 8),
)


class Ants:
    """A `Simulator`. `reward` is "full", with the costs of energy and of joints at their limits, or
    "report": 1 while alive, plus the speed towards the target."""

    def __init__(self, count: int, limit: float = inf, reward: str = "full") -> None:
        if reward not in ("full", "report"):
            raise InputError(f"env.kwargs.reward is {reward!r}, but should be 'full' or 'report'.")
        require("bullet", "The Ant", "pybullet")
        from purerl.edge.envs.ant_engine import DT, Engine

        self.engines = [Engine() for _ in range(count)]
        self._limit, self._full, self._dt = limit, reward == "full", DT
        self._low, high = self.engines[0].limits
        self._range = high - self._low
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
        raw[:, 27:] = 0
        observation, self._to_go[slots] = self._observe(raw, feet=raw[:, 27:])
        self._last[slots], self._age[slots] = raw, 0
        return _clipped(observation, 5)

    def step(self, slots: Array, actions: Array) -> Outcome:
        actions, rows = _clipped(actions, 1).astype(np.float64), []
        for slot, torques in zip(slots.tolist(), (TORQUE * actions).tolist(), strict=True):
            self.engines[slot].step(torques)
            rows.append(self.engines[slot].read())
        raw, which = np.array(rows), slice(None) if len(slots) == len(self.engines) else slots
        if np.count_nonzero(finite := np.isfinite(raw)) < raw.size:
            raise SlotError(slots[finite.all(axis=1).argmin()], "the observation is NaN or infinite")
        observation, to_go = self._observe(raw, feet=self._last[which, 27:])  # contacts lag by a step
        fallen = raw[:, 2] <= FALLEN_HEIGHT
        reward = (self._to_go[which] - to_go) / self._dt + np.where(fallen, -1.0 if self._full else 0.0, 1.0)
        if self._full:
            angle, speed = observation[:, 8:24:2], observation[:, 9:24:2]
            energy = (2 * np.abs(actions * speed) + 0.1 * (actions * actions)) / 8
            reward -= (energy + 0.1 * (np.abs(angle) > 0.99)).sum(axis=1)
        self._last[which], self._to_go[which] = raw, to_go
        self._age[which] += 1
        return Outcome(_clipped(observation, 5), reward, fallen, self._age[which] >= self._limit)

    def _observe(self, raw: Array, *, feet: Array) -> tuple[Array, Array]:
        """The observation before clipping, and the distance from the centre to the target."""
        _, _, z, _, _, yaw, vx, vy, vz, centre_x, centre_y = raw[:, :11].T.copy()
        ahead, aside = TARGET_X - centre_x, -centre_y
        bearing, sin, cos = np.arctan2(aside, ahead) - yaw, np.sin(yaw), np.cos(yaw)
        seen = np.empty((len(raw), 28), np.float32)
        seen[:, 0], seen[:, 1], seen[:, 2] = z - START_HEIGHT, np.sin(bearing), np.cos(bearing)
        seen[:, 3], seen[:, 4], seen[:, 5] = (
            0.3 * (cos * vx + sin * vy),
            0.3 * (cos * vy - sin * vx),
            0.3 * vz,
        )
        seen[:, 6:8] = raw[:, 3:5]
        seen[:, 8:24:2] = 2 * (raw[:, 11:27:2] - self._low) / self._range - 1
        seen[:, 9:24:2] = 0.1 * raw[:, 12:27:2]
        seen[:, 24:] = feet
        return seen, np.hypot(ahead, aside)

    def info(self, slot: int) -> Mapping[str, Any]:
        """`distance` is how many metres the torso has come towards the target."""
        x, y = self._last[slot, :2].tolist()
        return {"distance": TARGET_X - hypot(TARGET_X - x, y)}

    def close(self) -> None:
        for engine in self.engines:
            engine.close()


def random_pose(generator: np.random.Generator) -> Array:
    return generator.uniform(-0.1, 0.1, 8)


def _clipped(x: Array, bound: int) -> Array:
    return np.asarray(np.minimum(np.maximum(x, -bound), bound))
