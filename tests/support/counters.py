"""A simulator and a policy so simple that a test can play them by hand."""

import numpy as np
from gymnasium import spaces

import purerl
from purerl.core.simulator import Outcome, SlotError, VoidStep

SPACES = purerl.describe(spaces.Box(0, np.inf, (3,)), spaces.Discrete(3, start=10))


def play_one(seed, age, total, action):
    """One step: the new sum of actions, the reward, and both endings."""
    total, age = total + action - 10, age + 1
    return total, 0.5 * action + age, total >= 3 + seed % 4, age >= 2 + seed % 5


def seen(seed, age, total):
    return [seed % 1000, age, total]


def allowed(seed, age):
    return np.arange(3) != (seed + age) % 3


class Counters:
    """An episode adds up its actions, until that sum or its age passes a limit that its seed sets."""

    def __init__(self, count, masks=True):
        self.state, self.masks, self.resets = [None] * count, masks, [[] for _ in range(count)]
        self.trouble = lambda slot, seed, age: None
        self.told = lambda slot: {"sum": self.state[slot][2]} if self.state[slot][0] % 2 else {}

    def _look(self, slots):
        states = [self.state[slot] for slot in slots]
        masks = np.array([allowed(seed, age) for seed, age, _ in states]) if self.masks else None
        return np.array([seen(*state) for state in states], float), masks

    def reset(self, slots, seeds):
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self.state[slot] = seed, 0, 0
            self.resets[slot].append(seed)
            self.trouble(slot, seed, 0)
        return self._look(slots)

    def step(self, slots, actions):
        results = []
        for slot, action in zip(slots.tolist(), actions.tolist(), strict=True):
            seed, age, total = self.state[slot]
            assert not self.masks or allowed(seed, age)[action - 10]
            assert age == 0 or not any(play_one(seed, age - 1, total, 10)[2:]), "it was stepped past its end"
            total, *rest = play_one(seed, age, total, action)
            self.state[slot] = seed, age + 1, total
            results.append(rest)
            self.trouble(slot, seed, age + 1)
        observation, mask = self._look(slots)
        return Outcome(observation, *map(np.array, zip(*results, strict=True)), mask)

    def info(self, slot):
        return self.told(slot)

    def fail_at(self, bad_slot, calls):
        """The call numbered `calls` of that slot raises."""
        left = [calls]

        def trouble(slot, seed, age):
            left[0] -= slot == bad_slot
            if slot == bad_slot and left[0] == 0:
                raise SlotError(slot, "on purpose", resetting=age == 0)

        self.trouble = trouble

    def void_at(self, calls):
        left = [calls]

        def trouble(slot, seed, age):
            left[0] -= 1
            if left[0] == 0:
                raise VoidStep

        self.trouble = trouble


@purerl.settings
class Lots(purerl.Behaviour):
    """Takes the allowed action with the highest noise, or greedily the highest allowed."""

    spaces: purerl.Spaces = SPACES

    def noise(self, generator, shape):
        return generator.random((*shape, 3))

    def choose(self, observation, *, noise=None, mask=None):
        scores = np.arange(1, 4) + np.zeros_like(observation) if noise is None else noise
        return (scores * (1 if mask is None else mask)).argmax(-1, keepdims=True)

    def for_env(self, action):
        return action[..., 0] + 10
