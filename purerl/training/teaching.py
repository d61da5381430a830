"""Asking a teacher what it would have done, in the states that another policy reached."""

from typing import Any

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.keys import Key, generators
from purerl.core.records import Array
from purerl.core.rollout import Rollout


def advice(
    teacher: Behaviour, memory: Array, learner: Any, rollout: Rollout, key: Key = 0
) -> tuple[Array, Array]:
    """For one seed's rollout `[time, env]`: the teacher's greedy actions as the learner codes them, and its
    memory after each step. `memory` is the one that it had before the first. A rule draws from `key`.
    """
    actions, memories, ages = [], [], rollout.t
    masks = rollout.mask if teacher.spaces.mask_size == learner.spaces.mask_size else None
    if not teacher.memory_size:  # its steps do not wait for each other
        rows = rollout.reward.size
        seen, flags = (
            rollout.observation.reshape(rows, -1),
            None if masks is None else masks.reshape(rows, -1),
        )
        noise = teacher.noise(generators(key)[0], (rows,)) if getattr(teacher, "samples", False) else None
        given = teacher.for_env(teacher.choose(seen, noise=noise, mask=flags)).reshape((*ages.shape, -1))
        return _coded_for(learner, given), np.zeros((*ages.shape, 0), np.float32)
    for t, observation in enumerate(rollout.observation):
        memory = memory * (ages[t] > 0)[:, None]
        chosen, _ = teacher.step(memory, observation, mask=None if masks is None else masks[t])
        actions.append(teacher.for_env(chosen).reshape(len(chosen), -1))
        taken = _coded_for(teacher, learner.for_env(rollout.action[t]).reshape(len(chosen), -1))
        memory = teacher.rewarded(teacher.remembered(memory, observation, taken), rollout.reward[t])
        memories.append(memory)
    return _coded_for(learner, np.array(actions)), np.array(memories)


def _coded_for(policy: Any, actions: Array) -> Array:
    return np.asarray(policy.decoder.encoded(actions))
