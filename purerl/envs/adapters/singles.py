"""Single Gymnasium environments as a `Simulator`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np

from purerl.core.nesting import nested_actions
from purerl.core.records import Array
from purerl.core.simulator import SlotError
from purerl.core.spaces import Group, Space, Spaces, flat_dtype
from purerl.envs.adapters.checked import Checked, Given, raised
from purerl.envs.adapters.generators import Turns
from purerl.envs.adapters.values import flags_of


class Singles(Checked):
    """Each row is copied at once, since the next environment may write to the same array."""

    def __init__(self, envs: Sequence[Any], spaces: Spaces, *, masks: bool, draws: bool) -> None:
        super().__init__(envs, spaces, Turns(envs, active=draws), masks=masks)
        self._features, self._dtype = spaces.features, flat_dtype(spaces.observation)
        self._mask_readers: dict[int, Callable[[], Any] | None] = {}
        self._infos: list[Mapping[str, Any]] = [{}] * len(envs)

    def _reset(self, slots: Array, seeds: Array, given: Given) -> Array:
        observations = np.empty((len(slots), self._features), self._dtype)
        for row, (slot, seed) in enumerate(zip(slots.tolist(), seeds.tolist(), strict=True)):
            if self.turns.active:
                self.turns.give(slot, seed)
            try:
                self.latest, info = self.envs[slot].reset(seed=seed)
                if self._reads_masks and slot not in self._mask_readers:  # a property may need a reset first
                    self._mask_readers[slot] = _mask_reader(self.envs[slot])
                mask = self._mask(slot, info) if self._reads_masks else None
            except (Exception, SystemExit) as error:
                raise SlotError(slot, raised(error), resetting=True) from error
            try:
                observations[row] = self._flatten(self.latest)
                if mask is not None:
                    given.append((row, flags_of(self.spaces, mask)))
            except ValueError as error:
                raise SlotError(slot, str(error), resetting=True) from None
        return observations

    def _step(self, slots: Array, actions: Array, given: Given) -> tuple[Array, Array, Array, Array]:
        count, in_turns, reads_masks = len(slots), self.turns.active, self._reads_masks
        observations, rewards = np.empty((count, self._features), self._dtype), np.empty(count)
        ended, cut = np.zeros(count, bool), np.zeros(count, bool)
        each = as_env_actions(self.spaces, actions)
        for row, slot in enumerate(slots.tolist()):
            if in_turns:
                self.turns.give(slot)
            try:
                observation, reward, terminated, truncated, info = self.envs[slot].step(each[row])
                self._infos[slot] = info
                if terminated or truncated:
                    ended[row], cut[row] = bool(terminated), bool(truncated)
                mask = self._mask(slot, info) if reads_masks and (info or self._mask_readers[slot]) else None
            except (Exception, SystemExit) as error:
                raise SlotError(slot, raised(error)) from error
            try:
                rewards[row] = reward if isinstance(reward, float) else reward_of(reward)
                observations[row] = self._flatten(observation)
                if mask is not None:
                    given.append((row, flags_of(self.spaces, mask)))
            except (ValueError, OverflowError) as error:
                raise SlotError(slot, str(error)) from None
        self.latest = observation
        return observations, rewards, ended, cut

    def info(self, slot: int) -> Mapping[str, Any]:
        return self._infos[slot] or {}

    def _mask(self, slot: int, info: Any) -> Any:
        """The mask in `info`, or else the environment's `action_masks`."""
        mask, read = info.get("action_mask") if info else None, self._mask_readers[slot]
        return read() if mask is None and read else mask


def as_env_actions(spaces: Spaces, actions: Array) -> Sequence[Any]:
    """A batch from a policy's `for_env`, as separate members of the action space."""
    return _separate(spaces.action, nested_actions(spaces.action, actions))


def _separate(space: Space, batch: Any) -> Sequence[Any]:
    """Ints for a Discrete space, dicts and tuples for theirs, and arrays for any other."""
    if isinstance(space, Group):
        parts = [_separate(part, batch[key]) for key, part in zip(space.keys, space.parts, strict=True)]
        rows = list(zip(*parts, strict=True))
        return rows if space.kind == "Tuple" else [dict(zip(space.keys, row, strict=True)) for row in rows]
    if batch.ndim > 1:
        return list(batch)
    if space.kind == "Discrete" and space.dtype == "int64":
        return list(batch.tolist())
    return [np.asarray(action) for action in batch]


def _mask_reader(env: gymnasium.Env[Any, Any]) -> Callable[[], Any] | None:
    try:
        method = env.get_wrapper_attr("action_masks")
    except AttributeError:
        return None
    return method if callable(method) else lambda: env.get_wrapper_attr("action_masks")


def reward_of(reward: Any) -> float:
    if isinstance(reward, int | float):
        return float(reward)
    if (array := np.asarray(reward)).size != 1 or array.dtype.kind not in "fiub":
        raise ValueError(f"the reward should be one number, not {reward!r:.80} of shape {array.shape}")
    return float(array.item())
