"""What can be found out about an environment before training, and what to try on it."""

import time
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np

from purerl.core.records import settings
from purerl.core.spaces import Spaces
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.making import EnvFactory
from purerl.envs.probing import TROUBLE, Habits
from purerl.envs.source import Source, source_of
from purerl.experiments.overrides import configure
from purerl.experiments.sections import EnvConfig
from purerl.experiments.settings_files import preset
from purerl.policies.random_policy import RandomPolicy
from purerl.runs.race.entries import rules_of
from purerl.runs.race.recipes import settled
from purerl.system.machine import cores
from purerl.training.evaluate import play
from purerl.workers.admission import examined
from purerl.workers.scorable import learners

MOST_EPISODES, MOST_STEPS, MOST_SECONDS = 10, 1000, 3.0
PRESET = "auto"


@settings
class Findings:
    """What `check` found out. `preset` with `changes` is the experiment to run."""

    spaces: Spaces
    habits: Habits
    steps: int
    """How many steps the random policy took."""
    steps_per_second: float
    random_returns: tuple[float, ...]
    """The return of each episode that it finished."""
    preset: str
    changes: Mapping[str, Any]
    methods: tuple[str, ...] = ()
    """What `auto` would try, in order."""
    lanes: int = 1
    """How many of those it would begin with."""


def check(env: str | EnvConfig | EnvFactory) -> Findings:
    """Try an environment for about a thousand steps, or fewer if it is slow. `env` is as for `train`."""
    source = examined(source_of(env))
    changes = {"env.copies": 1} if source.habits.copies in TROUBLE else {}
    experiment = settled(configure(preset(PRESET), changes), source, cores())
    rules = rules_of(experiment, source)
    with borrowed_generators:
        steps, seconds, returns = _play_at_random(source)
    return Findings(
        spaces=source.spaces,
        habits=source.habits,
        steps=steps,
        steps_per_second=steps / seconds,
        random_returns=tuple(returns),
        preset=PRESET,
        changes=changes,
        methods=("self-play",)
        if source.habits.competes and learners(source) > 1
        else tuple(recipe.words for recipe in rules.recipes),
        lanes=rules.lanes,
    )


def _play_at_random(source: Source) -> tuple[int, float, list[float]]:
    """The steps, the seconds that they took, and the finished episodes' returns."""
    policy, seeds, steps, returns = RandomPolicy(spaces=source.spaces), np.zeros(1, np.int64), 0, []
    with source.guarded().open(1) as simulator:
        began = time.perf_counter()
        episodes = (
            play(simulator, policy, seeds, np.array([number]), max_steps=MOST_STEPS, sample=True)
            for number in range(MOST_EPISODES)
        )
        for now, playing in chain.from_iterable(episodes):
            steps += bool(now.age[0])
            returns += [] if playing[0] else [float(now.total[0])]
            if steps and (steps == MOST_STEPS or time.perf_counter() - began > MOST_SECONDS):
                break
        return steps, time.perf_counter() - began, returns
