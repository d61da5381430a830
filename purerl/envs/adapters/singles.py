"""Single Gymnasium environments as a `Simulator`. Everything that they return is copied and checked."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from purerl.core.nesting import nested_actions
from purerl.core.records import Array
from purerl.core.simulator import Outcome, SlotError, VoidStep
from purerl.core.spaces import Group, Space, Spaces, flat_dtype
from purerl.envs.adapters.generators import Turns
from purerl.envs.adapters.values import flattener, mask_for, not_finite
from purerl.envs.making import Env


class Shim:
    """Call it with `borrowed_generators` held. `draws` says that the environments are known to use those."""

    def __init__(
        self, envs: Sequence[Env], spaces: Spaces, *, masks: bool = True, draws: bool = False
    ) -> None:
        self.envs, self.spaces, self.turns = list(envs), spaces, Turns(envs, active=draws)
        self._flatten = flattener(spaces.observation)
        self._dtype = flat_dtype(spaces.observation)
        self._masks = masks and spaces.mask_size > 0
        self._observed = spaces.masks == "observed"
        self._mask_readers: dict[int, Callable[[], Any] | None] = {}
        self._infos: list[Mapping[str, Any]] = [{}] * len(envs)
        self.latest: Any = None
        """The last observation, as the environment gave it."""

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        try:
            return self._reset(slots, seeds)
        finally:  # even an error may come of a number that was not the environment's to draw
            if not self.turns.end(resetting=True):
                raise VoidStep

    def step(self, slots: Array, actions: Array) -> Outcome:
        try:
            return self._step(slots, actions)
        finally:
            if not self.turns.end(resetting=False):
                raise VoidStep

    def _reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        observations = self._rows(slots)
        masks: dict[int, Array | None] = {}
        for row, (slot, seed) in enumerate(zip(slots.tolist(), seeds.tolist(), strict=True)):
            if self.turns.active:
                self.turns.give(slot, seed)
            try:
                self.latest, info = self.envs[slot].reset(seed=seed)
                if self._masks and slot not in self._mask_readers:  # a property may need a reset first
                    self._mask_readers[slot] = mask_reader(self.envs[slot])
                mask = given_mask(info, self._mask_readers[slot]) if self._masks else None
            except (Exception, SystemExit) as error:
                raise SlotError(slot, raised(error), resetting=True) from error
            try:
                observations[row] = self._flatten(self.latest)
                masks[row] = mask_for(self.spaces, observations[row], mask, ended=False)
            except ValueError as error:
                raise SlotError(slot, str(error), resetting=True) from None
        return self._finite(slots, observations, resetting=True), self._stacked(slots, masks)

    def _step(self, slots: Array, actions: Array) -> Outcome:
        observations, rewards, in_turns = self._rows(slots), [], self.turns.active
        masks: dict[int, Array | None] = {}
        ended, cut = np.zeros(len(slots), bool), np.zeros(len(slots), bool)
        each = zip(slots.tolist(), as_env_actions(self.spaces, actions), strict=True)
        for row, (slot, action) in enumerate(each):
            if in_turns:
                self.turns.give(slot)
            try:
                observation, reward, terminated, truncated, info = self.envs[slot].step(action)
                self._infos[slot] = info
                if terminated or truncated:
                    ended[row], cut[row] = bool(terminated), bool(truncated)
                mask = (
                    given_mask(info, self._mask_readers[slot])
                    if self._masks and (info or self._mask_readers[slot])
                    else None
                )
            except (Exception, SystemExit) as error:
                raise SlotError(slot, raised(error)) from error
            try:
                rewards.append(reward if isinstance(reward, float) and isfinite(reward) else _number(reward))
                observations[row] = self._flatten(observation)
                if mask is not None or self._observed:
                    masks[row] = mask_for(
                        self.spaces, observations[row], mask, ended=bool(terminated or truncated)
                    )
            except (ValueError, OverflowError) as error:
                raise SlotError(slot, str(error)) from None
        self.latest = observation
        mask = self._stacked(slots, masks)
        return Outcome(self._finite(slots, observations), np.array(rewards), ended, cut, mask)

    def info(self, slot: int) -> Mapping[str, Any]:
        return self._infos[slot] or {}

    def _rows(self, slots: Array) -> Array:
        return np.empty((len(slots), self.spaces.features), self._dtype)

    def _finite(self, slots: Array, batch: Array, *, resetting: bool = False) -> Array:
        if np.count_nonzero(finite := np.isfinite(batch)) < batch.size:
            row = finite.all(axis=1).argmin()
            raise SlotError(slots[row], not_finite(self.spaces.observation, batch[row]), resetting=resetting)
        return batch

    def _stacked(self, slots: Array, masks: Mapping[int, Array | None]) -> Array | None:
        if not (given := {row: mask for row, mask in masks.items() if mask is not None}):
            return None
        stacked = np.ones((len(slots), self.spaces.mask_size), bool)
        stacked[list(given)] = list(given.values())
        return stacked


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


def given_mask(info: Any, read: Callable[[], Any] | None) -> Any:
    """The mask that comes beside an observation: that in `info`, or else what the `mask_reader` gives."""
    mask = info.get("action_mask") if info else None
    return read() if mask is None and read else mask


def mask_reader(env: Env) -> Callable[[], Any] | None:
    try:
        method = env.get_wrapper_attr("action_masks")
    except AttributeError:
        return None
    return method if callable(method) else lambda: env.get_wrapper_attr("action_masks")


def _number(reward: Any) -> float:
    if not isinstance(reward, float | int):
        array = np.asarray(reward)
        if array.size != 1 or array.dtype.kind not in "fiub":
            raise ValueError(f"the reward should be one number, not {reward!r:.80} of shape {array.shape}")
        reward = array.item()
    if not isfinite(reward):
        raise ValueError(f"the reward is {'infinite' if reward == reward else 'NaN'}")
    return float(reward)


def raised(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error)).rstrip()}"
