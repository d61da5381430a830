"""Feeding an agent from stored steps, which fill its buffer once."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from purerl.core.agent import Agent, AnyAgent, Metrics, Progress
from purerl.core.errors import InputError
from purerl.core.keys import derive
from purerl.core.replay import ReplayConfig
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import stack, take
from purerl.training.loop import Budget
from purerl.training.replay import Replay

BATCHES_AN_UPDATE = 32


def learn_from(
    agent: AnyAgent, config: ReplayConfig, spaces: Spaces, steps: Rollout, *, updates: int, seed: int = 0
) -> Iterator[tuple[Any, Metrics]]:
    """Train a replay agent on stored steps `[time, env]` alone. It yields each update's state and metrics.

    An update takes 32 batches. There is no task to judge other goals, so none is relabelled. A step that
    does not begin where the one before it ended starts a new episode.
    """
    _require_fit(agent, config, spaces, steps)
    jumps = np.roll(steps.observation, -1, axis=0) != steps.next_observation
    steps = replace(steps, truncated=steps.truncated | jumps.any(axis=-1), age=None)
    return _updates(agent, config, spaces, steps, updates, seed)


def _require_fit(agent: AnyAgent, config: ReplayConfig, spaces: Spaces, steps: Rollout) -> None:
    if not (
        isinstance(agent, Agent) and isinstance(config, ReplayConfig) and isinstance(config, agent.config)
    ):
        raise InputError(
            "learn_from needs an agent with a buffer, such as agent_named('sac'), and its config."
        )
    levels = getattr(config, "levels", 0)
    counts = (levels,) * spaces.action_numbers if levels else spaces.action_counts
    shapes = (spaces.features,), (len(spaces.action_counts) + spaces.action_numbers,)
    if (found := (steps.observation.shape[2:], steps.action.shape[2:])) != shapes:
        raise InputError(
            f"After [time, env], observations and actions need the shapes {shapes}, not {found}."
        )
    choices, numbers = np.split(steps.action, [len(counts)], axis=-1)
    if not ((choices >= 0) & (choices < counts)).all() or not (np.abs(numbers) <= 1).all():
        raise InputError("Stored actions must count choices from 0, and scale numbers to run from −1 to 1.")
    if getattr(config, "memory", 0) and steps.next_memory is None:
        raise InputError("An agent with memory learns from steps that have memory and next_memory.")
    if not steps.real.all():
        raise InputError("Stored steps must all be real ones, with no padding.")


def _updates(
    agent: AnyAgent, config: ReplayConfig, spaces: Spaces, steps: Rollout, updates: int, seed: int
) -> Iterator[tuple[Any, Metrics]]:
    config = replace(config, envs=steps.reward.shape[1], relabel=0, recency=0)
    seeds, steps = np.array([seed]), stack([steps])
    learner = agent.init(config, spaces, derive(seeds, "init"))
    learner = agent.observe(config, learner, steps) if agent.observe else learner
    everything = replace(config, buffer_size=max(steps.reward.size, config.rollout_size))
    feed = Replay(agent, everything, spaces, Budget("updates", updates), None, {seed: ()}, 0)
    feed.store(learner, seeds, steps)
    for update in range(updates):
        key = derive(seeds, "update", update)
        progress = Progress(fraction=np.array([update / updates]), episodes=np.zeros(1, np.int64))
        windows = feed.windows(learner, key, BATCHES_AN_UPDATE)
        learner, metrics = agent.update(config, learner, windows, key=key, progress=progress)
        yield take((learner, dict(metrics)), 0)
