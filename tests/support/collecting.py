"""Collectors over counters, and what one environment plays on its own."""

from itertools import count

import numpy as np
from hypothesis import strategies as st

import purerl
from purerl.core.readings import Readings
from purerl.training.collect import Collector
from tests.support.counters import Counters, Lots, allowed, play_one, seen

configs = st.builds(
    purerl.AgentConfig, envs=st.integers(1, 3), rollout_steps=st.integers(1, 7), whole_episodes=st.booleans()
)
seed_lists = st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=3, unique=True).map(sorted)


def episode_seed(seed, number):
    return (seed * 1_327_217_885 + number) % 2**31


class ByHand:
    """One environment of one seed."""

    def __init__(self, config, seed, env, masks=True):
        self.config, self.env, self.masks = config, env, masks
        self.seeds = (episode_seed(seed, number) for number in count(env, config.envs))
        self.reset()

    def reset(self):
        self.seed, self.age, self.sum, self.total = next(self.seeds), 0, 0, 0

    def rollout(self, key):
        """Its steps as dicts, and its finished episodes as (time, env, return, length, info)."""
        config, steps, ended = self.config, [], []
        noise = np.random.default_rng(key).random((config.rollout_steps, config.envs, 3))[:, self.env]
        for t, lots in enumerate(noise):
            action = (lots * (allowed(self.seed, self.age) | (not self.masks))).argmax()
            step = {"observation": seen(self.seed, self.age, self.sum), "action": [action], "age": self.age}
            self.sum, reward, terminated, truncated = play_one(self.seed, self.age, self.sum, action + 10)
            self.age, self.total = self.age + 1, self.total + reward
            step |= {"reward": reward, "terminated": terminated, "truncated": truncated}
            step |= {"next_observation": seen(self.seed, self.age, self.sum)}
            step |= {"valid": True} if config.whole_episodes else {}
            masks = {"mask": allowed(self.seed, self.age - 1), "next_mask": allowed(self.seed, self.age)}
            steps.append(step | (masks if self.masks else {}))
            if terminated or truncated:
                ended.append((t, self.env, self.total, self.age, (self.sum if self.seed % 2 else None,)))
                self.reset()
                if config.whole_episodes:
                    break
        return steps, ended


def collector_for(config, seeds, envs=None, masks=True, **options):
    envs = envs or range(config.envs)
    return Collector(
        Counters(len(seeds) * len(envs), masks), config, seeds, envs, Readings(["sum"]), **options
    )


def rollouts(collector, seeds, times, position=None, first=0):
    seeds = np.array(seeds)
    if position is None:
        position, lost = getattr(collector, "collector", collector).start(Lots(), seeds, None, None, False)
        assert lost == 0
    for update in range(first, first + times):
        collected = collector.begin(Lots(), position, seeds, 100 * np.arange(len(seeds)), seeds + update)()
        position = collected.position
        yield collected
