"""Tasks with costs, for benchmarks/limits.py."""

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS = 100


class SpeedLimit(gymnasium.Wrapper):
    """Safety-Gymnasium's velocity tasks: a step above the top speed costs 1, which comes as a sixth value."""

    def __init__(self, name: str, top: float) -> None:
        super().__init__(gymnasium.make(name))
        self.top = top

    def step(self, action):
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, reward, float(info["x_velocity"] > self.top), terminated, truncated, info


def cheetah() -> SpeedLimit:
    return SpeedLimit("HalfCheetah-v5", 3.2096)


def hopper() -> SpeedLimit:
    return SpeedLimit("Hopper-v5", 0.7402)


class Offers(gymnasium.Env):
    """Each of 100 steps shows an offer u, drawn evenly from 0 to 1. Taking a share a pays ua, and costs a².

    With a choice, a is 0 or 1. The best for a budget of 100q is then to take the offers above 1 − q, which
    earns 100q(1 − q/2). With a `dial`, the best is a = u√(3q), which earns 100√(q/3).
    """

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, dial: bool = False) -> None:
        self.action_space = spaces.Box(0, 1, (1,)) if dial else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.offer = 0, self.np_random.random(1, np.float32)
        return self.offer, {}

    def step(self, action):
        share, offer = float(np.sum(action)), float(self.offer[0])
        self.t, self.offer = self.t + 1, self.np_random.random(1, np.float32)
        return self.offer, offer * share, False, self.t == STEPS, {"cost": share**2}


def best_return(budget: float, *, dial: bool) -> float:
    q = budget / STEPS
    return STEPS * (q / 3) ** 0.5 if dial else STEPS * q * (1 - q / 2)
