"""Tiny environments whose right answers are known, with discrete or continuous actions."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces


class _Probe(gymnasium.Env[Any, Any]):
    def __init__(self, continuous: bool = False) -> None:
        self.observation_space = spaces.Discrete(2)
        self.action_space = spaces.Box(2, 4, (1,)) if continuous else spaces.Discrete(4)
        self.continuous, self.t = continuous, 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.t = 0
        return 0, {}


class Coin(_Probe):
    """Ten steps, each showing a coin and paying 1 for naming it. Two of four actions are masked at random."""

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        return self._toss()

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not self.continuous and not self.allowed[action]:
            raise ValueError("a masked action was taken")
        hit = (action[0] > 3 if self.continuous else action % 2) == self.coin
        self.t += 1
        coin, info = self._toss()
        return coin, float(hit), self.t == 10, False, info

    def _toss(self) -> tuple[int, dict[str, Any]]:
        self.coin, pair = self.np_random.integers(2, size=2).tolist()
        self.allowed = np.arange(4) // 2 == pair
        return self.coin, {} if self.continuous else {"action_mask": self.allowed}


class TwoSteps(_Probe):
    """State 0 leads to state 1, which pays 3 and ends. Their values are 3γ and 3."""

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.t += 1
        return 1, 3.0 * (self.t == 2), self.t == 2, False, {}


class Forever(_Probe):
    """Pays 1 a step, and is cut short after five. It never ends, so its value is 1 / (1 − γ)."""

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        self.t += 1
        return 0, 1.0, False, self.t == 5, {}
