"""Environments, rules and helpers for the tests of fine-tuning, baselines and searches."""

import csv
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import purerl
from tests.support.envs import Coin
from tests.support.make import experiment

HERE = "tests.support.work"
SMALL = {"agent__envs": 4, "agent__rollout_steps": 16, "agent__batch_size": 32, "agent__epochs": 2}


class Paid(Coin):
    """A hit pays `pay`, and every step a `tip` from `reset`'s options. `flipped` swaps the right answers."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, pay=1.0, flipped=False, render_mode=None):
        super().__init__()
        self.pay, self.flipped = pay, flipped

    def named(self, action):
        return 1 - action if self.flipped else action

    def reset(self, *, seed=None, options=None):
        self.tip = (options or {}).get("tip", 0)
        return super().reset(seed=seed)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, self.pay * reward + self.tip, *rest

    def render(self):
        return np.full((8, 8, 3), 255 * self.coin, np.uint8)


class Weather(Coin):
    """One step, which pays a number that the seed alone decides, and 0.1 more for naming the coin."""

    def step(self, action):
        luck = float(self.np_random.normal(0, 10))
        return self.show(), luck + 0.1 * (action == self.coin), True, False, {}


class Dial(Coin):
    """The coin is named by the sign of a number."""

    action_space = spaces.Box(-1, 1, (1,))

    def named(self, action):
        return int(action[0] > 0)


class Doubled(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return 2 * observation


class DoubledAndPaid(Doubled):
    def step(self, action):
        observation, reward, *rest = super().step(action)
        return observation, reward + 1, *rest


def copy_the_coin(observation):
    return observation[0]


def small(env="Paid", **changes):
    return experiment("cartpole-ppo", f"{HERE}:{env}", **{"steps": 1000, **SMALL, **changes})


def digests(result):
    return [run.digest for run in result.runs]


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def interrupted(*arguments, past=0.3, **options):
    """Run into "cut", with a report after every update, and interrupt it."""

    def interrupt(status):
        if status.fraction > past:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("purerl.workers.journal.REPORT_SECONDS", 0)
        with pytest.raises(KeyboardInterrupt):
            purerl.run(*arguments, out="cut", workers=1, watch=interrupt, **options)
