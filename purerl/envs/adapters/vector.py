"""A Gymnasium `VectorEnv` as `Rows`, which never seem to reset themselves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv

from purerl.core.errors import InputError
from purerl.core.nesting import rows_of
from purerl.core.records import Array
from purerl.core.simulator import Outcome
from purerl.core.stacks import map_arrays
from purerl.envs.adapters.batches import Batching, Rows
from purerl.envs.attributes import layers


def vector_rows(env: VectorEnv[Any, Any, Any], *, masks: bool) -> "VectorRows":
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


class VectorRows(Rows):
    """What both kinds share: a step of every row, and what each row shows afterwards."""

    steps_all, seeded = True, True

    def __init__(self, env: VectorEnv[Any, Any, Any], mode: AutoresetMode, *, masks: bool) -> None:
        idles = not self.seeded and mode is AutoresetMode.NEXT_STEP
        batching = Batching(int(env.num_envs), self.seeded, idles)
        super().__init__(env, env.single_observation_space, env.single_action_space, batching)
        self._mode, self._all = mode, np.arange(env.num_envs)
        self._reads_masks, self._has_mask_method = masks, masks and _has_mask_method(env.unwrapped)
        self._shown: Any = None
        self._masks: list[Any] = [None] * env.num_envs
        self._infos: Mapping[str, Any] = {}
        self._ended, self._finished = np.zeros(env.num_envs, bool), np.zeros(env.num_envs, bool)
        self._final_infos: dict[int, Mapping[str, Any]] = {}

    def step(self, rows: Array, actions: Any) -> Outcome:
        self._shown, reward, terminated, truncated, self._infos = self.env.step(actions)
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        self._ended = terminated | truncated
        self._read_masks(self._all, self._infos)
        self._finished[rows] = self._ended[rows]
        observation, masks = self._showing(rows)
        for place in np.flatnonzero(self._ended[rows]).tolist():
            row = int(rows[place])
            info = self._final_infos[row] = _info_of(self._infos, row)
            if self._mode is AutoresetMode.SAME_STEP:  # the row already shows its next episode
                _write_row(observation, place, self._last_observation(info))
                self._final_infos[row] = info.get("final_info") or {}
                masks[place] = self._final_infos[row].get("action_mask")
        return Outcome(observation, np.asarray(reward)[rows], terminated[rows], truncated[rows], masks)

    def ready(self, others: Array) -> tuple[Any, Any]:
        if self._mode is AutoresetMode.DISABLED and self._ended[others].any():
            self._reset_rows(self._ended & np.isin(self._all, others), None)
        return self._showing(others)

    def _showing(self, rows: Array) -> tuple[Any, Any]:
        return rows_of(map_arrays(np.asarray, self._shown), rows), [self._masks[row] for row in rows.tolist()]

    def info(self, row: int) -> Mapping[str, Any]:
        """That of an episode's end is kept, while its row goes on."""
        return self._final_infos[row] if self._finished[row] else _info_of(self._infos, row)

    def _reset_all(self, seed: Any) -> None:
        self._shown, infos = self.env.reset(seed=seed)
        self._ended[:] = False
        self._read_masks(self._all, infos)

    def _reset_rows(self, chosen: Array, seed: Any) -> None:
        self._shown, infos = self.env.reset(seed=seed, options={"reset_mask": chosen.copy()})
        self._ended &= ~chosen
        self._read_masks(np.flatnonzero(chosen), infos)

    def _last_observation(self, info: Mapping[str, Any]) -> Any:
        if "final_obs" not in info:
            raise ValueError("in the mode SAME_STEP, info['final_obs'] must hold the last observations")
        return info["final_obs"]

    def _read_masks(self, rows: Array, infos: Mapping[str, Any]) -> None:
        masks: Any = [None] * len(self._all)
        if self._reads_masks and "action_mask" in infos:
            masks = {row: _info_of(infos, row).get("action_mask") for row in rows.tolist()}
        elif self._has_mask_method:
            core = self.env.unwrapped
            is_gymnasiums = isinstance(core, SyncVectorEnv | AsyncVectorEnv)
            masks = core.call("action_masks") if is_gymnasiums else core.action_masks()
        for row in rows.tolist():
            self._masks[row] = masks[row]


def _has_mask_method(core: Any) -> bool:
    if isinstance(core, SyncVectorEnv | AsyncVectorEnv):
        return all(core.call("has_wrapper_attr", "action_masks"))
    return hasattr(core, "action_masks")


class SeededRows(VectorRows):
    """Each episode is reset from its own seed, whatever the autoreset mode has done or would do."""

    def __init__(self, env: VectorEnv[Any, Any, Any], mode: AutoresetMode, *, masks: bool) -> None:
        super().__init__(env, mode, masks=masks)
        self._seeds = np.zeros(env.num_envs, np.int64)
        self._moved_on = np.zeros(env.num_envs, bool)

    def reset(self, rows: Array, seeds: Array) -> tuple[Any, Any]:
        self._seeds[rows], self._moved_on[rows] = seeds, False
        if self._shown is None:
            self._reset_all(self._seeds.tolist())
        else:
            self._reset_rows(np.isin(self._all, rows), self._seeds.tolist())
        return self._showing(rows)

    def step(self, rows: Array, actions: Any) -> Outcome:
        """A row only ever waits at the start of an episode. If it went on meanwhile, it starts over."""
        if (waited := rows[self._moved_on[rows]]).size:
            self.reset(waited, self._seeds[waited])
        self._moved_on[:] = True
        self._moved_on[rows] = False
        return super().step(rows, actions)


class SelfResettingRows(VectorRows):
    """Only a reset of all the rows takes a seed. Otherwise a row gets the episode that comes by itself."""

    seeded = False

    def __init__(self, env: VectorEnv[Any, Any, Any], mode: AutoresetMode, *, masks: bool) -> None:
        super().__init__(env, mode, masks=masks)
        self._in_use = 0

    @property
    def idle(self) -> Array:
        """The rows that will spend the next step on their reset."""
        return self._ended & (self._mode is AutoresetMode.NEXT_STEP)

    def reset(self, rows: Array, seeds: Array) -> tuple[Any, Any]:
        if len(rows) >= self._in_use:  # no episode is under way
            self._in_use = len(rows)
            self._reset_all(int(seeds[0]))
        elif self._mode is AutoresetMode.DISABLED:
            self._reset_rows(np.isin(self._all, rows), None)
        return self._showing(rows)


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
