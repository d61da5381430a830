"""A Gymnasium `VectorEnv` as a `Simulator`, whose slots never seem to reset themselves.

A vector environment steps all its rows at once. Those that nobody asked for get some allowed action, and
what they return is dropped.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from purerl.core.errors import InputError
from purerl.core.nesting import nested_actions, rows_of
from purerl.core.records import Array
from purerl.core.simulator import Outcome
from purerl.core.stacks import map_arrays
from purerl.envs.adapters.values import flattener, mask_for
from purerl.envs.attributes import layers
from purerl.envs.spaces import describe
from purerl.policies.random_policy import RandomPolicy


def as_simulator(env: VectorEnv[Any, Any, Any], *, masks: bool) -> "VectorRows":
    """Gymnasium's two vectorisers can reset one row from a seed. Another's wrapper may not pass that on."""
    *wrappers, core = layers(env)
    try:
        mode = AutoresetMode(env.metadata.get("autoreset_mode"))
    except ValueError:
        raise InputError(
            f"{type(core).__name__} does not say when it resets. Set its metadata['autoreset_mode'] to "
            "NEXT_STEP, SAME_STEP or DISABLED, from gymnasium.vector.AutoresetMode."
        ) from None
    if isinstance(core, AsyncVectorEnv) and not core.shared_memory and mode is AutoresetMode.NEXT_STEP:
        raise InputError(
            "Without shared memory, an AsyncVectorEnv in the mode NEXT_STEP ignores the first action after a "
            "reset. Make it with shared_memory=True, or with autoreset_mode='SameStep'."
        )
    if any(type(each).__name__ == "DictInfoToList" for each in wrappers):
        raise InputError("Remove DictInfoToList from the vector environment: purerl reads info as a dict.")
    if isinstance(core, SyncVectorEnv | AsyncVectorEnv) and _rows_normalise(core):
        raise InputError(
            "Remove NormalizeObservation and NormalizeReward from the rows, since their statistics would be "
            "lost. purerl normalises both itself, and stores that with the policy."
        )
    plain = all(type(each).__module__.startswith("gymnasium.") for each in wrappers)
    seedable = plain and type(core) in (SyncVectorEnv, AsyncVectorEnv)
    return (SeededRows if seedable else SelfResettingRows)(env, mode, masks=masks)


def _rows_normalise(core: Any) -> bool:
    name = "update_running_mean"
    return all(core.call("has_wrapper_attr", name)) and any(core.get_attr(name))


class VectorRows:
    """What both kinds share: a step of every row, and what each row shows afterwards."""

    def __init__(self, env: VectorEnv[Any, Any, Any], mode: AutoresetMode, *, masks: bool) -> None:
        self.env, self.mode, self.num_envs = env, mode, env.num_envs
        self.observation_space, self.action_space = env.single_observation_space, env.single_action_space
        self._spaces = describe(self.observation_space, self.action_space, masks=masks)
        self._reads_masks = masks and self._spaces.mask_size > 0
        self._mask_method = self._reads_masks and self._has_mask_method()
        self._filler = RandomPolicy(spaces=self._spaces)
        self._shown: Any = None
        self._masks: Array | None = None
        self._infos: Mapping[str, Any] = {}
        self._ended = np.zeros(self.num_envs, bool)
        self._finished = np.zeros(self.num_envs, bool)
        self._final_infos: dict[int, Mapping[str, Any]] = {}

    def reset(self, slots: Array, seeds: Array) -> tuple[Any, Array | None]:
        raise NotImplementedError

    def step(self, slots: Array, actions: Any) -> Outcome:
        others = np.ones(self.num_envs, bool)
        others[slots] = False
        if others.any():
            if self.mode is AutoresetMode.DISABLED and (self._ended & others).any():
                self._reset_rows(self._ended & others, None)
            actions = self._among_fillers(slots, actions)
        self._shown, reward, terminated, truncated, self._infos = self.env.step(actions)
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        self._ended = terminated | truncated
        self._read_masks(np.arange(self.num_envs), self._infos)
        self._finished[slots] = self._ended[slots]
        final = self._infos.get("final_info", {}) if self.mode is AutoresetMode.SAME_STEP else self._infos
        self._final_infos |= {slot: _info_of(final, slot) for slot in slots[self._ended[slots]].tolist()}
        observation, mask = self._showing(slots)
        if self.mode is AutoresetMode.SAME_STEP:  # an ended row already shows its next episode
            for place in np.flatnonzero(self._ended[slots]).tolist():
                last = self._last_observation(slots[place])
                _write_row(observation, place, last)
                if mask is not None:
                    mask[place] = self._flags(last, self.info(slots[place]).get("action_mask"), ended=True)
        return Outcome(observation, np.asarray(reward)[slots], terminated[slots], truncated[slots], mask)

    def info(self, slot: int) -> Mapping[str, Any]:
        """A slot keeps that of its episode's end, while its row goes on."""
        return self._final_infos[slot] if self._finished[slot] else _info_of(self._infos, slot)

    def render(self) -> Any:
        frames = self.env.render()
        return None if frames is None else frames[0]

    def close(self) -> None:
        self.env.close()

    def _reset_all(self, seed: Any) -> None:
        self._shown, infos = self.env.reset(seed=seed)
        self._ended[:] = False
        self._read_masks(np.arange(self.num_envs), infos)

    def _reset_rows(self, rows: Array, seed: Any) -> None:
        self._shown, infos = self.env.reset(seed=seed, options={"reset_mask": rows.copy()})
        self._ended &= ~rows
        self._read_masks(np.flatnonzero(rows), infos)

    def _showing(self, slots: Array) -> tuple[Any, Array | None]:
        shown = map_arrays(np.asarray, self._shown)
        return rows_of(shown, slots), None if self._masks is None else self._masks[slots]

    def _last_observation(self, row: int) -> Any:
        if "final_obs" not in self._infos:
            raise ValueError("in the mode SAME_STEP, info['final_obs'] must hold the last observations")
        return rows_of(self._infos["final_obs"], row)

    def _among_fillers(self, slots: Array, actions: Any) -> Any:
        lots = np.zeros((self.num_envs, self._spaces.mask_size + self._spaces.action_numbers))
        chosen = self._filler.choose(lots, noise=lots, mask=self._masks)
        every = nested_actions(self._spaces.action, self._filler.for_env(chosen))
        _write_row(every, slots, actions)
        return every

    def _has_mask_method(self) -> bool:
        if isinstance(core := self.env.unwrapped, SyncVectorEnv | AsyncVectorEnv):
            return all(core.call("has_wrapper_attr", "action_masks"))
        return hasattr(core, "action_masks")

    def _read_masks(self, rows: Array, infos: Mapping[str, Any]) -> None:
        told = self._reads_masks and "action_mask" in infos
        if not (told or self._mask_method or self._masks is not None or self._spaces.masks == "observed"):
            return
        core: Any = self.env.unwrapped
        asked = [None] * self.num_envs
        if self._mask_method and not told:
            is_gymnasiums = isinstance(core, SyncVectorEnv | AsyncVectorEnv)
            asked = core.call("action_masks") if is_gymnasiums else core.action_masks()
        if self._masks is None:
            self._masks = np.ones((self.num_envs, self._spaces.mask_size), bool)
        for row in rows.tolist():
            mask = _info_of(infos, row).get("action_mask") if told else asked[row]
            self._masks[row] = self._flags(rows_of(self._shown, row), mask, ended=bool(self._ended[row]))

    def _flags(self, observation: Any, mask: Any, *, ended: bool) -> Any:
        flags = mask_for(self._spaces, flattener(self._spaces.observation)(observation), mask, ended=ended)
        return True if flags is None else flags


class SeededRows(VectorRows):
    """Each episode is reset from its own seed, whatever the autoreset mode has done or would do."""

    def __init__(self, env: VectorEnv[Any, Any, Any], mode: AutoresetMode, *, masks: bool) -> None:
        super().__init__(env, mode, masks=masks)
        self._seeds = np.zeros(self.num_envs, np.int64)
        self._moved_on = np.zeros(self.num_envs, bool)

    def reset(self, slots: Array, seeds: Array) -> tuple[Any, Array | None]:
        self._seeds[slots], self._moved_on[slots] = seeds, False
        if self._shown is None:
            self._reset_all(self._seeds.tolist())
        else:
            self._reset_rows(np.isin(np.arange(self.num_envs), slots), self._seeds.tolist())
        return self._showing(slots)

    def step(self, slots: Array, actions: Any) -> Outcome:
        """A slot only ever waits at the start of an episode. If its row went on meanwhile, it starts over."""
        if (waited := slots[self._moved_on[slots]]).size:
            self.reset(waited, self._seeds[waited])
        self._moved_on[:] = True
        self._moved_on[slots] = False
        return super().step(slots, actions)


class SelfResettingRows(VectorRows):
    """Only a reset of all the rows takes a seed. Otherwise a row gets the episode that comes by itself."""

    def __init__(self, env: VectorEnv[Any, Any, Any], mode: AutoresetMode, *, masks: bool) -> None:
        super().__init__(env, mode, masks=masks)
        self._in_use = 0

    @property
    def idle(self) -> Array:
        """The rows that will spend the next step on their reset."""
        return self._ended & (self.mode is AutoresetMode.NEXT_STEP)

    def reset(self, slots: Array, seeds: Array) -> tuple[Any, Array | None]:
        if len(slots) >= self._in_use:  # no episode is under way
            self._in_use = len(slots)
            self._reset_all(int(seeds[0]))
        elif self.mode is AutoresetMode.DISABLED:
            self._reset_rows(np.isin(np.arange(self.num_envs), slots), None)
        return self._showing(slots)


def _write_row(batch: Any, rows: int | Array, values: Any) -> None:
    if isinstance(batch, np.ndarray):
        batch[rows] = values
        return
    for key in batch if isinstance(batch, Mapping) else range(len(batch)):
        _write_row(batch[key], rows, values[key])


def _info_of(infos: Mapping[Any, Any], row: int) -> dict[Any, Any]:
    """Gymnasium keeps an array for each name, and under `_name` which rows have a value."""
    own: dict[Any, Any] = {}
    for name, values in infos.items():
        is_flags = str(name).startswith("_") and any(f"_{other}" == name for other in infos)
        if not is_flags and (f"_{name}" not in infos or infos[f"_{name}"][row]):
            if isinstance(values, Mapping):
                own[name] = _info_of(values, row)
            else:
                own[name] = values if np.isscalar(values) or values is None else rows_of(values, row)
    return own
