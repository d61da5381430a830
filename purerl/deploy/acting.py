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


def act(policy: Policy, observation: Any, key: Key | None = None, *, mask: Any = None) -> Any:
    """The greedy action, ready for `env.step`. With a `key`, which is any integer, a sampled one.

    `mask` is the environment's action mask: an action that it forbids is never returned. A policy that
    trained with masks needs it, unless it is part of the observation.
    """
    policy, noise = as_policy(policy), None
    if key is not None:
        noise = policy.noise(_generator(key), (1,))
    x, flags = _batch_of_one(policy, observation, mask)
    return as_env_actions(policy.spaces, policy.for_env(policy.choose(x, noise=noise, mask=flags)))[0]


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
    ) -> tuple[Array, Any]:
        """Takes one observation, or a vectorised environment's batch."""
        if (size := _batch_size(self.policy.spaces.observation, observation)) is None:
            return np.asarray(self._act(observation, deterministic, action_masks)), state
        masks = [None] * size if action_masks is None else action_masks
        return np.array(
            [self._act(rows_of(observation, i), deterministic, masks[i]) for i in range(size)]
        ), state

    def _act(self, observation: Any, deterministic: bool, mask: Any) -> Any:
        self._calls += 1
        key = None if deterministic else derive(self._seed, "predict", self._calls)
        return act(self.policy, observation, key, mask=mask)


def _batch_size(space: Space, observation: Any) -> int | None:
    while isinstance(space, Group):
        observation, space = observation[space.keys[0]], space.parts[0]
    return len(observation) if np.ndim(observation) > len(space.shape) else None
