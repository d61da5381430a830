"""Environments with the habits of real ones. Most are a `Coin`, whose right score is 10."""

import itertools
import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.support.envs import Coin

SOURCES = {
    "np.random": lambda env: np.random.randint(2),
    "np.random.normal": lambda env: np.random.normal() > 0,
    "random": lambda env: random.gauss(0, 1) > 0,
    "a class's space": lambda env: env.action_space.sample(),
    "its own space": lambda env: env.space.sample()["side"],
    "a new space": lambda env: spaces.Discrete(2).sample(),
    "a new generator": lambda env: np.random.default_rng().integers(2),
    "np_random": lambda env: env.np_random.integers(2),
}
SEEDINGS = {
    "none": lambda env, seed: None,
    "the episode's": lambda env, seed: (np.random.seed(seed), random.seed(seed), env.action_space.seed(seed)),
    "entropy": lambda env, seed: (np.random.seed(), random.seed()),
}


class Dice(Coin):
    """Ignores its seed, and from step `start` on tosses with something else."""

    def __init__(self, source="np.random", seeding="none", start=0, length=10):
        super().__init__(length)
        self.source, self.seeding, self.start = source, seeding, start
        self.space = spaces.Dict(side=spaces.Discrete(2))
        self.kept = np.random.default_rng() if source == "a kept generator" else None

    def reset(self, *, seed=None, options=None):
        SEEDINGS[self.seeding](self, seed)
        return super().reset()

    def _toss(self):
        toss = SOURCES.get(self.source, lambda env: env.kept.integers(2))
        self.coin = int(toss(self)) if self.t >= self.start else self.t % 2
        return self.show()


class Doors(Coin):
    """The constructor draws which of 12 doors pays."""

    def __init__(self, source="np.random"):
        super().__init__()
        self.action_space = spaces.Discrete(12)
        self.door = {
            "np.random": lambda: np.random.randint(12),
            "random": lambda: random.randrange(12),
            "np_random": lambda: self.np_random.integers(12),
            "a new generator": lambda: np.random.default_rng().integers(12),
            "its own space": self.action_space.sample,
        }[source]()

    def named(self, action):
        return self.coin if action == self.door else None


class OutOfReach(Coin):
    """The constructor draws from the operating system."""

    def __init__(self):
        super().__init__()
        self.tilt = int.from_bytes(os.urandom(3)) / 2**24

    def show(self):
        return super().show() * np.float32(self.tilt)


class Days(Coin):
    """Episode d of a copy pays d. What moves the day on is its reset, its last step, or an iterator."""

    def __init__(self, moved_by="reset"):
        super().__init__(length=20)
        self.moved_by, self.day, self.days = moved_by, -(moved_by == "reset"), itertools.cycle(range(1000))

    def reset(self, *, seed=None, options=None):
        self.day = next(self.days) if self.moved_by == "iterator" else self.day + (self.moved_by == "reset")
        return super().reset(seed=seed)

    def step(self, action):
        observation, _, done, *rest = super().step(action)
        reward = float(self.day * done)
        self.day += done and self.moved_by == "last step"
        return observation, reward, done, *rest


class OneBoard(Coin):
    board = [0]  # noqa: RUF012
    coin = property(lambda self: self.board[0], lambda self, side: self.board.__setitem__(0, side))


class NoisyBoard(OneBoard):
    def show(self):
        return super().show() * np.float32(1 - os.urandom(1)[0] / 1e4)


class Licensed(Coin):
    """Only one may be open on this machine."""

    def __init__(self):
        super().__init__()
        open("licence", "x").close()

    def close(self):
        os.remove("licence")


class Course(Coin):
    """Pays more at each level. It goes up after 3 resets, or after 15 hits."""

    def __init__(self, counts="resets"):
        super().__init__()
        self.counts, self.progress = counts, {"resets": 0, "hits": 0}

    def reset(self, *, seed=None, options=None):
        self.progress["resets"] += self.counts == "resets"
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, done, *rest = super().step(action)
        if done and self.counts == "hits":
            self.progress["hits"] += self.hits
        level = self.progress["resets"] // 3 + self.progress["hits"] // 15
        return observation, reward * (1 + level * done), done, *rest


class Tour(gymnasium.Env):
    """Visit 6 stops once each. The mask is in the observation. The right score is 6."""

    action_space = spaces.Discrete(6)
    MASKS = {  # noqa: RUF012
        "Box": spaces.Box(0, 1, (6,), np.float32),
        "MultiBinary": spaces.MultiBinary(6),
        "MultiDiscrete": spaces.MultiDiscrete([2] * 6),
    }

    def __init__(self, kind="Box"):
        parts = [("visited", spaces.Discrete(7)), ("action_mask", self.MASKS[kind])]
        self.observation_space = spaces.Dict(parts)

    def see(self):
        return {"visited": int(6 - self.left.sum()), "action_mask": self.left.copy()}

    def reset(self, *, seed=None, options=None):
        self.left = np.ones(6, self.observation_space["action_mask"].dtype)
        return self.see(), {}

    def step(self, action):
        assert self.left[action], "a masked action was taken"
        self.left[action] = 0
        return self.see(), 1.0, not self.left.any(), False, {}


class LateMask(Coin):
    def __init__(self):
        super().__init__(length=40)

    def info(self):
        return {"action_mask": [True, False]} if self.t == 30 else {}


class Spending(Coin):
    """Spend under or over half of a Box(0, top)."""

    def __init__(self, top=1.0, dtype="float32"):
        super().__init__()
        self.top, self.action_space = top, spaces.Box(0, top, (1,), dtype)

    def named(self, action):
        return int(action[0] / self.top > 0.5)


class Reading(Coin):
    """Shows base + gap × coin as float64, in a Box that claims float32."""

    observation_space = spaces.Box(-np.inf, np.inf, (1,))

    def __init__(self, base=0.0, gap=1.0):
        super().__init__()
        self.base, self.gap = base, gap

    def show(self):
        return np.array([self.base + self.gap * self.coin])


class Blind(Coin):
    """Sees nothing, and pays for changing sides: 0 for any greedy policy, and 4.5 for a fair coin."""

    def show(self):
        return np.zeros(1, np.float32)

    def named(self, action):
        changed, self.last = self.t > 0 and action != self.last, action
        return self.coin if changed else None


class Lottery(Coin):
    """One step, which pays 1 on one episode in five. Which, depends on the seed and on the action."""

    action_space = spaces.Box(-1, 1, (1,))

    def step(self, action):
        won = np.random.default_rng([self.np_random.integers(2**31), *action.tobytes()]).random() < 0.2
        return self.show(), float(won), True, False, {}
