"""The tasks of kinds.py. Each imports its third-party package only when it is made."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import TransformObservation


def _showing(name: str, shown: list[int]) -> gymnasium.Env:
    env = gymnasium.make(name)
    space = spaces.Box(env.observation_space.low[shown], env.observation_space.high[shown])
    return TransformObservation(env, lambda observation: observation[shown], space)


def cartpole_without_velocities() -> gymnasium.Env:
    return _showing("CartPole-v1", [0, 2])


def pendulum_without_velocity() -> gymnasium.Env:
    return _showing("Pendulum-v1", [0, 1])


def repeat_previous() -> gymnasium.Env:
    from popgym.envs import RepeatPreviousEasy

    return RepeatPreviousEasy()


def repeat_first() -> gymnasium.Env:
    from popgym.envs import RepeatFirstEasy

    return RepeatFirstEasy()


def breakout() -> gymnasium.Env:
    """MinAtar/Breakout-v1, which has the three actions that do something."""
    from minatar.gym import BaseEnv

    return BaseEnv("breakout", use_minimal_action_set=True)


def door_key() -> gymnasium.Env:
    """What the agent sees, as a picture of 56 × 56 × 3."""
    from minigrid.wrappers import ImgObsWrapper, RGBImgPartialObsWrapper

    return ImgObsWrapper(RGBImgPartialObsWrapper(gymnasium.make("MiniGrid-DoorKey-5x5-v0")))


def cartpoles(mode: str) -> gymnasium.vector.VectorEnv:
    return gymnasium.make_vec("CartPole-v1", 16, vectorization_mode=mode)


class Thermostat(gymnasium.Env):
    """Ten steps. A bit is shown, and says which mode and which power pay. The most is 10."""

    def __init__(self) -> None:
        self.observation_space = spaces.Box(0, 1, (1,), np.float32)
        self.action_space = spaces.Dict(mode=spaces.Discrete(3), power=spaces.Box(0, 100, (1,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self._next_bit(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        miss = abs(float(action["power"][0]) - 30 - 40 * self.bit) / 100
        reward = float(action["mode"] == 2 * self.bit) * (1 - miss)
        self.t += 1
        return self._next_bit(), reward, self.t >= 10, False, {}

    def _next_bit(self) -> np.ndarray:
        self.bit = int(self.np_random.integers(2))
        return np.array([self.bit], np.float32)


class Beacon(gymnasium.Env):
    """Steer a dot to within 0.1 of a beacon in 20 steps, from a picture of 16 × 16 × 2.

    A step pays the distance that it gains, and arriving pays 1. Going straight there earns 1.47.
    """

    observation_space = spaces.Box(0, 255, (16, 16, 2), np.uint8)
    action_space = spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.dot, self.beacon, self.t = *self.np_random.uniform(0, 1, (2, 2)), 0
        return self._picture(), {}

    def step(self, action):
        before = float(np.linalg.norm(self.dot - self.beacon))
        self.dot, self.t = np.clip(self.dot + 0.1 * action, 0, 1), self.t + 1
        after = float(np.linalg.norm(self.dot - self.beacon))
        return self._picture(), before - after + (after < 0.1), after < 0.1, self.t == 20, {}

    def _picture(self) -> np.ndarray:
        pixels = np.stack(np.indices((16, 16)), axis=-1)[:, :, None] / 15
        squared = np.square(pixels - [self.dot, self.beacon]).sum(axis=-1)
        return (255 * np.exp(-squared / 0.02)).astype(np.uint8)
