"""Single Gymnasium environments as a `Simulator`. Everything that they return is copied and checked."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from math import isfinite
from typing import Any

import numpy as np

from purerl.core.records import Array
from purerl.core.simulator import Outcome, SlotError
from purerl.core.spaces import Choices, Spaces
from purerl.envs.making import Env
from purerl.envs.spaces import flat_dtype, flat_mask, flattener, not_finite


class Shim:
    def __init__(self, envs: Sequence[Env], spaces: Spaces, *, masks: bool = True) -> None:
        self.envs, self._spaces = envs, spaces
        self._flatten = flattener(spaces.observation)
        self._dtype = flat_dtype(spaces.observation)
        self._masks = masks and isinstance(spaces.action, Choices)
        self._mask_readers: dict[int, Callable[[], Any] | None] = {}
        self._infos: list[Mapping[str, Any]] = [{}] * len(envs)

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        observations = self._rows(slots)
        masks: dict[int, Array | None] = {}
        for row, (slot, seed) in enumerate(zip(slots.tolist(), seeds.tolist(), strict=True)):
            try:
                observation, info = self.envs[slot].reset(seed=seed)
                if self._masks:
                    if slot not in self._mask_readers:  # only after a reset, since a property may need one
                        self._mask_readers[slot] = _mask_reader(self.envs[slot])
                    masks[row] = self._mask(slot, info, False, resetting=True)
            except SlotError:
                raise
            except (Exception, SystemExit) as error:
                raise SlotError(slot, _raised(error), resetting=True) from error
            try:
                observations[row] = self._flatten(observation)
            except ValueError as error:
                raise SlotError(slot, str(error), resetting=True) from None
        return self._finite(slots, observations, resetting=True), self._stacked(slots, masks)

    def step(self, slots: Array, actions: Array) -> Outcome:
        observations, rewards = self._rows(slots), []
        masks: dict[int, Array | None] = {}
        ended, cut = np.zeros(len(slots), bool), np.zeros(len(slots), bool)
        each = zip(slots.tolist(), as_env_actions(self._spaces, actions), strict=True)
        for row, (slot, action) in enumerate(each):
            try:
                observation, reward, terminated, truncated, info = self.envs[slot].step(action)
                self._infos[slot] = info
                if terminated or truncated:
                    ended[row], cut[row] = bool(terminated), bool(truncated)
                if self._masks and (info or self._mask_readers[slot]):
                    masks[row] = self._mask(slot, info, bool(terminated or truncated))
            except SlotError:
                raise
            except (Exception, SystemExit) as error:
                raise SlotError(slot, _raised(error)) from error
            try:
                rewards.append(reward if isinstance(reward, float) and isfinite(reward) else _number(reward))
                observations[row] = self._flatten(observation)
            except (ValueError, OverflowError) as error:
                raise SlotError(slot, str(error)) from None
        mask = self._stacked(slots, masks)
        return Outcome(self._finite(slots, observations), np.array(rewards), ended, cut, mask)

    def info(self, slot: int) -> Mapping[str, Any]:
        return self._infos[slot] or {}

    def _rows(self, slots: Array) -> Array:
        return np.empty((len(slots), self._spaces.features), self._dtype)

    def _finite(self, slots: Array, batch: Array, *, resetting: bool = False) -> Array:
        if np.count_nonzero(finite := np.isfinite(batch)) < batch.size:
            row = finite.all(axis=1).argmin()
            raise SlotError(slots[row], not_finite(self._spaces.observation, batch[row]), resetting=resetting)
        return batch

    def _mask(self, slot: int, info: Any, ended: bool, *, resetting: bool = False) -> Array | None:
        mask = info.get("action_mask") if info else None
        if mask is None and (read := self._mask_readers[slot]):
            mask = read()
        try:
            return None if mask is None else flat_mask(self._spaces.action, mask, ended=ended)
        except ValueError as error:
            raise SlotError(slot, str(error), resetting=resetting) from None

    def _stacked(self, slots: Array, masks: Mapping[int, Array | None]) -> Array | None:
        if not (given := {row: mask for row, mask in masks.items() if mask is not None}):
            return None
        stacked = np.ones((len(slots), self._spaces.mask_size), bool)
        stacked[list(given)] = list(given.values())
        return stacked


def as_env_actions(spaces: Spaces, actions: Array) -> Sequence[Any]:
    """A batch as separate actions: ints for a Discrete space, and arrays for any other."""
    if actions.ndim > 1:
        return list(actions)
    if spaces.action.kind == "Discrete" and spaces.action.dtype == "int64":
        return list(actions.tolist())
    return [np.asarray(action) for action in actions]


def _mask_reader(env: Env) -> Callable[[], Any] | None:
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


def _raised(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error)).rstrip()}"
