"""Using a trained policy on raw observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.keys import Key, derive, draw
from purerl.core.records import Array
from purerl.core.spaces import Group, Space
from purerl.envs.shim import as_env_actions
from purerl.envs.spaces import flat_mask, flattener, not_finite
from purerl.policies import Policy, TablePolicy


def act(policy: Policy, observation: Any, key: Key | None = None, *, mask: Any = None) -> Any:
    """The greedy action, ready for `env.step`. With a `key`, which is any integer, a sampled one.

    `mask` is the environment's action mask: an action that it forbids is never returned.
    """
    x, flags = _batch_of_one(policy, observation, mask)
    noise = None if key is None else draw(derive(key, "act"), lambda generator: policy.noise(generator, (1,)))
    return as_env_actions(policy.spaces, policy.for_env(policy.choose(x, noise=noise, mask=flags)))[0]


def value(policy: Policy, observation: Any, *, mask: Any = None) -> float:
    """The expected discounted return from here, in the environment's own reward units."""
    return float(policy.value(*_batch_of_one(policy, observation, mask))[0])


def probabilities(policy: Policy, observation: Any, *, mask: Any = None) -> Array:
    """How likely each discrete action is. An action's parts stand side by side, as in a mask."""
    return np.array(policy.probabilities(*_batch_of_one(policy, observation, mask))[0])


def q_values(policy: Policy, observation: Any, *, mask: Any = None) -> Array:
    """A Q-learning policy's value for each action; −∞ where it is masked."""
    if not isinstance(policy, TablePolicy):
        raise InputError("Only q-learning has Q-values. For this policy, use probabilities() or value().")
    return np.array(policy.q_values(*_batch_of_one(policy, observation, mask))[0])


def _batch_of_one(policy: Policy, observation: Any, mask: Any) -> tuple[Array, Array | None]:
    try:
        x = flattener(policy.spaces.observation)(observation).astype(np.float64)
        if not np.isfinite(x).all():
            raise ValueError(not_finite(policy.spaces.observation, x))
        return x[None], None if mask is None else flat_mask(policy.spaces.action, mask)[None]
    except ValueError as error:
        raise InputError(f"This does not fit the policy: {error}.") from None


class Predictor:
    """A policy behind Stable-Baselines3's `predict`, for its `evaluate_policy` and tools like it."""

    def __init__(self, policy: Policy, seed: int = 0) -> None:
        self.policy, self._seed, self._calls = policy, seed, 0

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
            [self._act(_row(observation, i), deterministic, masks[i]) for i in range(size)]
        ), state

    def _act(self, observation: Any, deterministic: bool, mask: Any) -> Any:
        self._calls += 1
        key = None if deterministic else derive(self._seed, "predict", self._calls)
        return act(self.policy, observation, key, mask=mask)


def _batch_size(space: Space, observation: Any) -> int | None:
    while isinstance(space, Group):
        observation, space = observation[space.keys[0]], space.parts[0]
    return len(observation) if np.ndim(observation) > len(space.shape) else None


def _row(batch: Any, index: int) -> Any:
    if isinstance(batch, Mapping):
        return {key: _row(part, index) for key, part in batch.items()}
    return tuple(_row(part, index) for part in batch) if isinstance(batch, tuple) else batch[index]
