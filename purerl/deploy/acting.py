"""Using a trained policy on raw observations."""

from collections.abc import Sized
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.keys import Key, derive, generators
from purerl.core.nesting import rows_of
from purerl.core.records import Array
from purerl.core.spaces import Group, Space
from purerl.envs.shim import as_env_actions
from purerl.envs.values import flattener, mask_for, not_finite
from purerl.policies import Policy, as_policy
from purerl.policies.greedy import EpsilonGreedy
from purerl.policies.recurrent_policy import NEEDS_STEP, RecurrentPolicy


def act(policy: Policy, observation: Any, key: Key | None = None, *, mask: Any = None) -> Any:
    """The greedy action, ready for `env.step`. With a `key`, which is any integer, a sampled one.

    `mask` is the environment's action mask: an action that it forbids is never returned. A policy that
    trained with masks needs it, unless it is part of the observation.
    """
    if isinstance(policy := as_policy(policy), RecurrentPolicy):
        raise InputError(NEEDS_STEP)
    noise = None if key is None else policy.noise(_generator(key), (1,))
    x, flags = _batch_of_one(policy, observation, mask)
    return as_env_actions(policy.spaces, policy.for_env(policy.choose(x, noise=noise, mask=flags)))[0]


def step(
    policy: Policy,
    memory: Array | None,
    observation: Any,
    key: Key | None = None,
    *,
    mask: Any = None,
    reward: float | None = None,
) -> tuple[Any, Array]:
    """As `act`, for any policy: the action, and the memory to pass next time. None starts an episode.

    `reward` is what came with `observation`. Only a policy that trained with `memory_sees_reward` needs it.
    """
    if not isinstance(policy := as_policy(policy), RecurrentPolicy):
        return act(policy, observation, key, mask=mask), np.zeros(0, np.float32)
    noise = None if key is None else policy.noise(_generator(key), (1,))
    x, flags = _batch_of_one(policy, observation, mask)
    action, after = policy.step(_recalled(policy, memory, reward)[None], x, noise=noise, mask=flags)
    return as_env_actions(policy.spaces, policy.for_env(action))[0], after[0]


def _recalled(policy: RecurrentPolicy, memory: Any, reward: float | None) -> Array:
    if memory is None:
        return np.zeros(policy.memory_size, np.float32)
    if not isinstance(memory, np.ndarray) or memory.shape != (policy.memory_size,):
        raise InputError(f"memory should be None, or what the last step returned, not {memory!r:.60}.")
    if not policy.sees_reward:
        return memory
    if reward is None or not np.isfinite(reward):
        raise InputError("This policy sees rewards. Use purerl.step, and pass the last one as reward=.")
    return policy.rewarded(memory, np.asarray(reward, float))


def value(policy: Policy, observation: Any, *, mask: Any = None) -> float:
    """The expected discounted return from here, in the environment's own reward units."""
    policy = as_policy(policy)
    return float(
        policy.value(*_batch_of_one(policy, observation, mask, needs_mask=isinstance(policy, EpsilonGreedy)))[
            0
        ]
    )


def probabilities(policy: Policy, observation: Any, *, mask: Any = None) -> Array:
    """How likely each discrete action is. An action's parts stand side by side, as in a mask."""
    policy = as_policy(policy)
    return np.array(policy.probabilities(*_batch_of_one(policy, observation, mask))[0])


def q_values(policy: Policy, observation: Any, *, mask: Any = None) -> Array:
    """A Q-learning or DQN policy's value for each action; −∞ where it is masked."""
    if not isinstance(policy := as_policy(policy), EpsilonGreedy):
        raise InputError(
            "Only q-learning and dqn have Q-values. For this policy, use probabilities() or value()."
        )
    return np.array(policy.q_values(*_batch_of_one(policy, observation, mask))[0])


def _generator(key: object) -> np.random.Generator:
    if isinstance(key, np.random.Generator):
        return key
    if isinstance(key, list | tuple) or (array := np.asarray(key)).ndim or type(array.item()) is not int:
        hint = " Give an action mask by name: mask=..." if isinstance(key, Sized) else ""
        raise InputError(f"key should be an integer or a NumPy Generator, not {key!r:.60}.{hint}")
    return generators(derive(array.item(), "act"))[0]


def _batch_of_one(
    policy: Policy, observation: Any, mask: Any, *, needs_mask: bool = True
) -> tuple[Array, Array | None]:
    if mask is None and needs_mask and policy.spaces.masks == "given":
        raise InputError(
            "This policy trained with action masks, and knows nothing of the actions that they forbade. "
            "Give it the environment's mask: mask= for act, and action_masks= for Predictor."
        )
    try:
        x = flattener(policy.spaces.observation)(observation).astype(np.float64)
        if not np.isfinite(x).all():
            raise ValueError(not_finite(policy.spaces.observation, x))
        flags = mask_for(policy.spaces, x, mask)
    except ValueError as error:
        raise InputError(f"This does not fit the policy: {error}.") from None
    return x[None], None if flags is None else flags[None]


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
        size = _batch_size(self.policy.spaces.observation, observation)
        observations = [observation] if size is None else [rows_of(observation, row) for row in range(size)]
        masks = [action_masks] * len(observations) if size is None or action_masks is None else action_masks
        remembers, memories = isinstance(self.policy, RecurrentPolicy), [None] * len(observations)
        if remembers and state is not None:
            starts = np.broadcast_to(False if episode_start is None else episode_start, len(observations))
            memories = [None if start else row for start, row in zip(starts, state[0], strict=True)]
        steps = [
            step(self.policy, memory, each, self._key(deterministic), mask=mask)
            for memory, each, mask in zip(memories, observations, masks, strict=True)
        ]
        actions, after = zip(*steps, strict=True)
        return self._batched(actions, size), (np.array(after),) if remembers else state

    def _key(self, deterministic: bool) -> Key | None:
        self._calls += 1
        return None if deterministic else derive(self._seed, "predict", self._calls)

    def _batched(self, actions: tuple[Any, ...], size: int | None) -> Any:
        """A batch of Dict or Tuple actions is a list, from which Stable-Baselines3 gives each env its own."""
        if isinstance(self.policy.spaces.action, Group):
            return actions[0] if size is None else list(actions)
        return np.asarray(actions[0] if size is None else actions)


def _batch_size(space: Space, observation: Any) -> int | None:
    while isinstance(space, Group):
        observation, space = observation[space.keys[0]], space.parts[0]
    return len(observation) if np.ndim(observation) > len(space.shape) else None
