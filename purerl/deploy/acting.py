"""Using a trained policy on raw observations, directly or behind Stable-Baselines3's interface."""

from collections.abc import Sized
from typing import Any

import numpy as np

from purerl.core.errors import InputError, suggestion
from purerl.core.keys import Key, derive, generators
from purerl.core.nesting import leaf_columns, nested
from purerl.core.records import Array
from purerl.core.spaces import Group, Space, Spaces, leaves, plain, raw_parts
from purerl.envs.adapters.singles import as_env_actions
from purerl.envs.adapters.values import flattener, mask_for, not_finite
from purerl.nn.squashed import DeterministicHead
from purerl.policies import Policy, as_policy, policy_for
from purerl.policies.greedy import EpsilonGreedy
from purerl.policies.lineup import is_sampled
from purerl.policies.memory import NEEDS_STEP
from purerl.policies.replay_policies import ActorCriticsPolicy

NEEDS_REWARD = "This policy sees rewards. Use purerl.step, and pass the last one as reward=."


def act(
    policy: Policy, observation: Any, key: Key | None = None, *, mask: Any = None, player: Any = None
) -> Any:
    """The greedy action, ready for `env.step`. With a `key`, which is any integer, a sampled one.

    `mask` is the environment's action mask: an action that it forbids is never returned. A policy that
    trained with masks needs it, unless it is part of the observation.

    A policy that learned from a table also takes a row, as a dict or a pandas Series. It returns a text
    choice as its text, and an action of several columns that has one as a dict by their names.

    In a game, `player` says whose observation it is. A policy whose greedy form would be easy to exploit
    always samples, and without a `key` it draws anew each time.
    """
    if (policy := policy_for(policy, player)).memory_size:
        raise InputError(NEEDS_STEP)
    return step(policy, None, observation, key, mask=mask)[0]


def step(
    policy: Policy,
    memory: Array | None,
    observation: Any,
    key: Key | None = None,
    *,
    mask: Any = None,
    reward: float | None = None,
    player: Any = None,
) -> tuple[Any, Array]:
    """As `act`, for any policy: the action, and the memory to pass next time. None starts an episode.

    `reward` is what came with `observation`. Only a policy that trained with `memory_sees_reward` needs it.
    """
    policy = policy_for(policy, player)
    random = _generator(key) if key is not None else np.random.default_rng() if is_sampled(policy) else None
    noise = None if random is None else policy.noise(random, (1,))
    x, flags = _batch(policy, observation, mask)
    action, after = policy.step(_recalled(policy, memory, reward)[None], x, noise=noise, mask=flags)
    return _in_words(policy.spaces, policy.for_env(action)), after[0]


def _in_words(spaces: Spaces, batch: Array) -> Any:
    """The one action of a batch from `for_env`, with any text choice as its text."""
    columns = spaces.columns
    if columns is None or not (texts := dict(columns.texts)).keys() & set(columns.action):
        return as_env_actions(spaces, batch)[0]
    cells = {
        name: texts[name][int(cell) - own.start] if own and name in texts else int(cell) if own else cell
        for name, own, cell in zip(
            columns.action, raw_parts(spaces.action), batch.ravel().tolist(), strict=True
        )
    }
    return cells if len(cells) > 1 else cells[columns.action[0]]


def _from_row(spaces: Spaces, row: Any) -> Any:
    """A row by its columns' names as an observation. Anything else is one already."""
    space, columns = spaces.observation, spaces.columns
    if columns is None or not hasattr(row, "keys"):
        return row
    cells = {plain(name): cell for name, cell in row.items()}
    if lacking := [name for name in columns.observation if plain(name) not in cells]:
        if space.kind == "Dict":
            return row
        raise ValueError(f"the row has no {lacking[0]!r}")
    texts, numbers = dict(columns.texts), []
    for name, own in zip(columns.observation, raw_parts(space), strict=True):
        cell = row[name] if name in row else cells[plain(name)]
        if own and name in texts:
            if plain(cell) not in (known := [plain(text) for text in texts[name]]):
                raise ValueError(f"{name} is {cell!r:.60}. {suggestion(str(cell), texts[name]).rstrip('.')}")
            cell = own.start + known.index(plain(cell))
        try:
            numbers.append(float(cell))
        except (TypeError, ValueError):
            numbers.append(np.nan)
        if not np.isfinite(numbers[-1]):
            raise ValueError(f"{name} is {cell!r:.60}, which is no finite number")
    parts = zip(leaves(space), leaf_columns(space), strict=True)
    return nested(space, (np.reshape(numbers[own], leaf.shape) for leaf, own in parts))


def _recalled(policy: Policy, memory: Any, reward: float | None) -> Array:
    if memory is None:
        return np.zeros(policy.memory_size, np.float32)
    if not isinstance(memory, np.ndarray) or memory.shape != (policy.memory_size,):
        raise InputError(f"memory should be None, or what the last step returned, not {memory!r:.60}.")
    if not policy.sees_reward:
        return memory
    if reward is None or not np.isfinite(reward):
        raise InputError(NEEDS_REWARD)
    return policy.rewarded(memory, np.asarray(reward, float))


def value(policy: Policy, observation: Any, *, mask: Any = None, player: Any = None) -> float:
    """The expected discounted return from here, in the environment's own reward units."""
    policy = policy_for(policy, player)
    x, flags = _batch(policy, observation, mask, needs_mask=isinstance(policy, EpsilonGreedy))
    return float(policy.value(x, flags)[0])


def probabilities(policy: Policy, observation: Any, *, mask: Any = None, player: Any = None) -> Array:
    """How likely each discrete action is. An action's parts stand side by side, as in a mask."""
    policy = policy_for(policy, player)
    return np.array(policy.probabilities(*_batch(policy, observation, mask))[0])


def q_values(policy: Policy, observation: Any, *, mask: Any = None) -> Array:
    """A Q-learning or DQN policy's value for each action; −∞ where it is masked."""
    if not isinstance(policy := as_policy(policy), EpsilonGreedy):
        raise InputError(
            "Only q-learning and dqn have Q-values. For this policy, use probabilities() or value()."
        )
    return np.array(policy.q_values(*_batch(policy, observation, mask))[0])


def _generator(key: object) -> np.random.Generator:
    if isinstance(key, np.random.Generator):
        return key
    if isinstance(key, list | tuple) or (array := np.asarray(key)).ndim or type(array.item()) is not int:
        hint = " Give an action mask by name: mask=..." if isinstance(key, Sized) else ""
        raise InputError(f"key should be an integer or a NumPy Generator, not {key!r:.60}.{hint}")
    return generators(derive(array.item(), "act"))[0]


def _batch(
    policy: Policy, observation: Any, mask: Any, size: int | None = None, *, needs_mask: bool = True
) -> tuple[Array, Array | None]:
    """Checked rows of features and of flags: for one observation and its mask, or for a batch of `size`."""
    spaces = policy.spaces
    if needs_mask and mask is None and spaces.masks == "given":
        raise InputError(
            "This policy trained with action masks, and knows nothing of the actions that they forbade. "
            "Give it the environment's mask: mask= for act, and action_masks= for Predictor."
        )
    try:
        flatten = flattener(spaces.observation)
        observation = _from_row(spaces, observation) if size is None else observation
        x = (flatten(observation)[None] if size is None else flatten(observation, (size,))).astype(np.float64)
        if np.count_nonzero(finite := np.isfinite(x)) < x.size:
            raise ValueError(not_finite(spaces.observation, x[finite.all(axis=1).argmin()]))
        if mask is None and spaces.masks != "observed":
            return x, None
        masks = [mask] * len(x) if size is None or mask is None else mask
        if len(masks) != len(x):
            raise ValueError(f"there are {len(masks)} action masks for {size} observations")
        return x, np.array([mask_for(spaces, row, each) for row, each in zip(x, masks, strict=True)])
    except ValueError as error:
        raise InputError(f"This does not fit the policy: {error}.") from None


class Predictor:
    """A policy behind Stable-Baselines3's `predict`, for its `evaluate_policy` and tools like it."""

    def __init__(self, policy: Policy, seed: int = 0, *, player: Any = None) -> None:
        self.policy, self._seed, self._calls = policy_for(policy, player), seed, 0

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
        x, flags = _batch(policy, observation, action_masks, size)
        self._calls += 1
        noise = None
        if (is_sampled(policy) or not deterministic) and not _is_deterministic(policy):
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
