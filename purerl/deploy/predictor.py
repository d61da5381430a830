"""A policy for tools that were written for Stable-Baselines3."""

from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.keys import derive, generators
from purerl.core.records import Array
from purerl.core.spaces import Group, Space
from purerl.deploy.acting import NEEDS_REWARD, batch_of_many, batch_of_one
from purerl.envs.adapters.singles import as_env_actions
from purerl.nn.squashed import DeterministicHead
from purerl.policies import Policy, as_policy
from purerl.policies.replay_policies import ActorCriticsPolicy


class Predictor:
    """A policy behind Stable-Baselines3's `predict`, for its `evaluate_policy` and tools like it."""

    def __init__(self, policy: Policy, seed: int = 0) -> None:
        self.policy, self._seed, self._calls = as_policy(policy), seed, 0

    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, Any]:
        """Takes one observation, or a vectorised environment's batch. Pass back the `state` that it returns.

        That holds a policy's memory, which is cleared where `episode_start` is true.
        """
        policy, size = self.policy, _batch_size(self.policy.spaces.observation, observation)
        x, flags = (
            batch_of_one(policy, observation, action_masks)
            if size is None
            else batch_of_many(policy, observation, action_masks, size)
        )
        self._calls += 1
        noise = None
        if not deterministic and not _is_deterministic(policy):
            [generator] = generators(derive(self._seed, "predict", self._calls))
            noise = policy.noise(generator, (1, len(x)))[0]
        memory = self._memory(policy, state, episode_start, len(x))
        chosen, memory = policy.step(memory, x, noise=noise, mask=flags)
        state = (memory,) if memory.size else state
        actions: Any = policy.for_env(chosen)
        if isinstance(policy.spaces.action, Group):  # a list, from which each environment is given its own
            actions = as_env_actions(policy.spaces, actions)
            return actions[0] if size is None else actions, state
        return actions[0, ...] if size is None else actions, state

    def _memory(self, policy: Policy, state: Any, episode_start: Any, rows: int) -> Array:
        memory = np.zeros((rows, policy.memory_size), np.float32)
        if not memory.size:
            return memory
        if (starts := np.asarray(episode_start, bool).ravel()).size not in (1, rows):
            raise InputError(f"episode_start has {starts.size} flags for {rows} observations.")
        goes_on = ~np.broadcast_to(starts, rows)
        if state is not None and goes_on.any():
            if np.shape(state[0]) != memory.shape:
                raise InputError(
                    "state should be None, or what the last call on these environments returned."
                )
            if policy.sees_reward:
                raise InputError(NEEDS_REWARD)
            memory[goes_on] = np.asarray(state[0])[goes_on]
        return memory


def _is_deterministic(policy: Policy) -> bool:
    """TD3's noise belongs to its training. Stable-Baselines3 adds none in `predict` either."""
    return isinstance(policy, ActorCriticsPolicy) and isinstance(policy.model.actor.head, DeterministicHead)


def _batch_size(space: Space, observation: Any) -> int | None:
    """None for a single observation, and for one so unlike its space that checking it will say how."""
    try:
        while isinstance(space, Group):
            observation, space = observation[space.keys[0]], space.parts[0]
        return len(observation) if np.ndim(observation) > len(space.shape) else None
    except (LookupError, TypeError, ValueError):
        return None
