"""Environments with costs, with arguments to vary, and with data to overfit."""

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.support.envs import Coin
from tests.support.make import experiment
from tests.support.work import SMALL

HERE = "tests.support.use"


class Offers(gymnasium.Env):
    """Each of 20 steps shows an offer u, drawn evenly from 0 to 1. A share a of it pays ua, and costs a²."""

    observation_space = spaces.Box(0, 1, (1,))

    def __init__(self, dial=False, pay=1.0, toll=1.0, fee=0.0):
        self.action_space = spaces.Box(0, 1, (1,)) if dial else spaces.Discrete(2)
        self.pay, self.toll, self.fee = pay, toll, fee

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.offer = 0, self.np_random.random(1, np.float32)
        return self.offer, {}

    def step(self, action):
        share, offer = float(np.sum(action)), float(self.offer[0])
        self.t, self.offer = self.t + 1, self.np_random.random(1, np.float32)
        info = {"cost": self.toll * share**2 + self.fee, "high": share * (offer > 0.8), "t": self.t}
        return self.offer, self.pay * offer * share, False, self.t == 20, info


class SixValues(Offers):
    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        return observation, reward, info.pop("cost"), terminated, truncated, info


def best_return(budget, *, dial):
    """With q = budget / 20: take the offers above 1 − q, or on a dial, the share u√(3q) of each."""
    return 20 * (budget / 60) ** 0.5 if dial else budget * (1 - budget / 40)


def always(observation):
    return 1


class Weighed(Coin):
    """The constructor works its arguments into what it pays, and `info` tells them."""

    def __init__(self, mass=1.0, legs=2, sign=1, wide=False):
        super().__init__(length=3)
        self.told, self.pay = {"mass": mass, "legs": legs}, sign * mass
        self.observation_space = spaces.Box(0, 1, (1 + wide,))

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        return observation, self.pay * reward, terminated, truncated, self.told


class Backtest(Weighed):
    """Every episode is the same."""

    def reset(self, *, seed=None, options=None):
        return super().reset(seed=0)


class Market(Coin):
    """In the data "later", the right answers are the other way round."""

    def __init__(self, data="past"):
        super().__init__()
        self.is_flipped = data == "later"

    def named(self, action):
        return 1 - action if self.is_flipped else action

    def info(self):
        return {"misses": self.t - self.hits}


class Days(Offers):
    """Each episode is the next day of its data."""

    day = -1

    def reset(self, *, seed=None, options=None):
        self.day += 1
        return super().reset(seed=self.day)

    def step(self, action):
        *rest, info = super().step(action)
        return *rest, info | {"day": self.day}


def small(env, name="ppo", **changes):
    sizes = SMALL if name == "ppo" else {}
    return experiment(name, f"{HERE}:{env}", **{"steps": 1000, **sizes, **changes})
