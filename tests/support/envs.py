"""Small environments whose right answers are known."""

import ctypes
import os
import signal
import sys
import time
from copy import deepcopy

import gymnasium
import numpy as np
from gymnasium import spaces


class Coin(gymnasium.Env):
    """Ten steps, each showing a coin and paying 1 for naming it. Subclasses change how."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, length=10):
        self.length = length

    def show(self):
        return np.array([self.coin], np.float32)

    def named(self, action):
        return action

    def info(self):
        return {}

    def _toss(self):
        self.coin = int(self.np_random.integers(2))
        return self.show()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.hits = 0, 0
        return self._toss(), self.info()

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        reward = float(self.named(action) == self.coin)
        self.t, self.hits = self.t + 1, self.hits + reward
        return self._toss(), reward, self.t >= self.length, False, self.info()


class Offsets(Coin):
    observation_space = spaces.Discrete(2, start=10)
    action_space = spaces.Discrete(3, start=-1)

    def show(self):
        return 10 + self.coin

    def named(self, action):
        return {-1: 0, 1: 1}.get(action)


class MatrixAction(Coin):
    action_space = spaces.Box(np.float32([[2, -1, 0], [0, 0, -9]]), np.float32([[4, 1, 50], [1, 0.1, -8]]))

    def named(self, action):
        assert (action.dtype, action.shape) == (np.float32, (2, 3))
        return int(action[0, 0] > 3)


class ManyChoices(Coin):
    action_space = spaces.MultiDiscrete([3, 2], start=[5, -1])

    def named(self, action):
        return {(7, -1): 0, (5, 0): 1}.get(tuple(action))


class Switches(Coin):
    observation_space = spaces.MultiBinary(2)
    action_space = spaces.MultiBinary(3)

    def show(self):
        return np.int8([self.coin, 1])

    def named(self, action):
        return action[1]


class OneBuffer(Coin):
    def __init__(self):
        super().__init__()
        self.buffer = np.zeros(1, np.float32)

    def show(self):
        self.buffer[0] = self.coin
        return self.buffer


class FarFromZero(Coin):
    observation_space = spaces.Box(-np.inf, np.inf, (2,), np.float64)

    def __init__(self, base=1000.0, gap=1.0):
        super().__init__()
        self.base, self.gap = base, gap

    def show(self):
        return np.array([self.base + self.gap * self.coin, 7])


class Nested(Coin):
    observation_space = spaces.Dict(
        noise=spaces.Box(-1, 1, (2, 2)),
        inner=spaces.Tuple([spaces.MultiBinary(2), spaces.Discrete(2, start=3)]),
    )

    def show(self):
        noise = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        return {"noise": noise, "inner": (np.int8([0, 1]), 3 + self.coin)}


class MaskInInfo(Coin):
    """Two of four actions name each side, and one of each pair is forbidden at random."""

    action_space = spaces.Discrete(4)

    def _toss(self):
        self.allowed = np.int8([1, 1, 0, 0] if self.np_random.integers(2) else [0, 0, 1, 1])
        return super()._toss()

    def named(self, action):
        assert self.allowed[action], "a masked action was taken"
        return action % 2

    def info(self):
        return {"action_mask": self.allowed}


class MaskByMethod(MaskInInfo):
    def info(self):
        return {}

    def action_masks(self):
        return [bool(flag) for flag in self.allowed]


class MaskByProperty(MaskByMethod):
    @property
    def action_masks(self):
        return self.allowed


class Quirky(Coin):
    """Habits that plain Gymnasium tolerates."""

    def __init__(self, max_episode_steps):
        super().__init__(length=max_episode_steps)
        self.seed = 0

    def reset(self, *, options, **kwargs):
        return super().reset(**kwargs)

    def info(self):
        assert self.spec.max_episode_steps == self.length

    def close(self):
        sys.exit()


class Peeking(gymnasium.RewardWrapper):
    def reward(self, reward):
        return self.env.unwrapped.t + self.np_random.random()


class Chatty(Coin):
    def info(self):
        print("from Python")
        os.write(1, b"from the descriptor\n")
        ctypes.CDLL(None).printf(b"from C\n")
        return {"hits": self.hits, "won": self.hits > 5, "word": "text"}


class Faulty(Coin):
    """Goes wrong at step 7 of an episode, once it has taken `after` steps in all."""

    def __init__(self, fault, after=0):
        super().__init__()
        self.fault, self.left = fault, after

    def close(self):
        if self.left < 0:
            raise BrokenPipeError("this must not hide the real fault")

    def step(self, action):
        observation, reward, *rest = super().step(action)
        self.left -= 1
        if self.t != 7 or self.left > 0:
            return observation, reward, *rest
        if self.fault == "raise":
            raise KeyError("the gearbox fell off")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hang":
            open("hanging", "w").close()
            time.sleep(600)
        wrong = {
            "nan": (observation * np.nan, reward),
            "inf": (observation, np.inf),
            "shape": (np.zeros(3), reward),
            "rewards": (observation, [1.0, 2.0]),
            "none": (None, reward),
        }
        return *wrong[self.fault], *rest


class Gated(Coin):
    """Slow while the file "gate" exists, and stops altogether before a run can end."""

    steps = 0

    def step(self, action):
        self.steps += 1
        while os.path.exists("gate"):
            time.sleep(0.0005)
            if self.steps < 600:
                break
        return super().step(action)


class Unrepeatable(Coin):
    observation_space = spaces.Box(0, 1, (2,))

    def show(self):
        return np.float32([self.coin, os.urandom(1)[0] / 255])


class Forever(gymnasium.Env):
    """Pays 1 a step. It is cut short after `limit` steps, or never; it never ends."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, limit=5):
        self.limit = limit

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        self.t += 1
        return np.ones(1, np.float32), 1.0, False, self.t == self.limit, {}


class OldForever:
    """`Forever` in the old API, as a plain class."""

    observation_space, action_space = Forever.observation_space, Forever.action_space

    def seed(self, seed):
        self.seeded = seed

    def reset(self):
        assert isinstance(self.seeded, int)
        self.t = 0
        return np.ones(1, np.float32)

    def step(self, action):
        self.t += 1
        return np.ones(1, np.float32), 1.0, self.t == 5, {"TimeLimit.truncated": True} if self.t == 5 else {}


class Wanderer(Coin):
    """Its episodes end at random, the sooner the higher its action."""

    action_space = spaces.Box(-1, 1, (1,))

    def named(self, action):
        return None

    def step(self, action):
        observation, *_ = super().step(action)
        return observation, float(action[0]), self.np_random.random() < 0.08 + 0.04 * action[0], False, {}


class Shaped(gymnasium.Env):
    """Random observations of any space. It checks every action that it gets."""

    def __init__(self, observation_space, action_space):
        self.observation_space, self.action_space = deepcopy(observation_space), action_space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.t = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        assert np.asarray(action).dtype == self.action_space.dtype
        self.t += 1
        return (
            self.observation_space.sample(),
            float(np.tanh(np.sum(action, dtype=float))),
            self.t == 3,
            False,
            {},
        )


gymnasium.register("TestQuirky-v0", f"{__name__}:Quirky")
gymnasium.register("TestCoin-v0", f"{__name__}:Coin", kwargs={"length": 1000}, max_episode_steps=10)
