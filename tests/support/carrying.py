"""Environments whose rows bear on each other, or whose episodes follow from the earlier ones."""

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

HERE = "tests.support.carrying"


class Ledger(gymnasium.Env):
    """Each episode is the next page, whatever its seed. A step pays the page's entry, times the stake."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)
    ENTRIES = np.random.default_rng(3).uniform(-1, 1, (4000, 1)).astype(np.float32)

    def __init__(self, pages=4000, length=4, turned_by="reset"):
        self.pages, self.length, self.turned_by, self.page = pages, length, turned_by, -(turned_by == "reset")

    def reset(self, *, seed=None, options=None):
        self.page, self.t = self.page + (self.turned_by == "reset"), 0
        self.stake = (options or {}).get("stake", 1)
        return self.ENTRIES[self.page % self.pages], {}

    def step(self, action):
        entry, info, self.t = self.ENTRIES[self.page % self.pages], {"page": self.page}, self.t + 1
        self.page += self.t == self.length and self.turned_by == "last step"
        return entry, self.stake * float(entry[0]) * (2 * int(action) - 1), self.t == self.length, False, info


def ledgers(mode="NextStep", processes=False):
    return (AsyncVectorEnv if processes else SyncVectorEnv)([Ledger] * 3, autoreset_mode=mode)


def always_buy(observation):
    return 1


def always_sell(observation):
    return 0


class Choir(VectorEnv):
    """Each of three rows is shown its note at first. All are paid 1 for each step on which all sing theirs.

    An episode has four steps. With `hidden`, the later ones show nothing.
    """

    num_envs = 3
    single_observation_space, single_action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def __init__(self, mode="SameStep", hidden=False, heard=None):
        self.metadata, self.mode, self.hidden = {"autoreset_mode": AutoresetMode(mode)}, mode, hidden
        self.heard = [] if heard is None else heard

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if options is None or options["reset_mask"][0]:
            self.notes, self.t = self.np_random.integers(2, size=3), 0
        return self.show(), {}

    def show(self):
        return np.float32(2 * self.notes[:, None] - 1) * (self.t == 0 or not self.hidden)

    def step(self, actions):
        never = np.zeros(3, bool)
        if self.t == 4:
            return self.reset()[0], np.zeros(3), never, never, {}
        self.heard.append((self.t, self.show(), np.array(actions)))
        reward, self.t = np.full(3, float((actions == self.notes).all())), self.t + 1
        last, over = self.show(), np.full(3, self.t == 4)
        if self.t == 4 and self.mode == "SameStep":
            return self.reset()[0], reward, over, never, {"final_obs": last}
        return last, reward, over, never, {}
