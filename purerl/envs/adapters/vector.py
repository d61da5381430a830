"""A Gymnasium `VectorEnv` as `Rows`, which never seem to reset themselves."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv

from purerl.core.errors import InputError
from purerl.core.nesting import rows_of
from purerl.core.records import Array
from purerl.core.simulator import Outcome
from purerl.core.stacks import map_arrays
from purerl.envs.adapters.batches import Batching, Rows
from purerl.envs.adapters.wrappers import WithOptions
from purerl.envs.attributes import layers

_NO_MODE = (
    "does not say when it resets. Set its metadata['autoreset_mode'] to NEXT_STEP, SAME_STEP or DISABLED, "
    "from gymnasium.vector.AutoresetMode."
)


def is_vector(made: object) -> bool:
    return any(kind.__name__ == "VectorEnv" for kind in type(made).__mro__)  # old Gym has its own class


def vector_rows(env: Any, options: Mapping[str, Any], *, masks: bool) -> "VectorRows":
    """Gymnasium's two vectorisers can reset one row from a seed. Another's wrapper may not pass that on."""
    *wrappers, core = layers(env)
    mode = _declared_mode(env, core)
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
    if options and isinstance(core, SyncVectorEnv):  # its own automatic resets would pass none
        core.envs = [WithOptions(row, options) for row in core.envs]
    if options and isinstance(core, AsyncVectorEnv) and not seedable and mode is not AutoresetMode.DISABLED:
        raise InputError(
            "env.options would reach only the first episodes, since this AsyncVectorEnv resets its rows "
            "without them. Make it with autoreset_mode='Disabled'."
        )
    return (SeededRows if seedable else SelfResettingRows)(env, mode, options, masks=masks)


def _declared_mode(env: Any, core: Any) -> AutoresetMode | None:
    mode = getattr(env, "metadata", {}).get("autoreset_mode") or getattr(core, "autoreset_mode", None)
    try:
        return None if mode is None else AutoresetMode(mode)
    except ValueError:
        raise InputError(f"{type(core).__name__} {_NO_MODE}") from None


def _rows_normalise(core: Any) -> bool:
    name = "update_running_mean"
    return all(core.call("has_wrapper_attr", name)) and any(core.get_attr(name))


class VectorRows(Rows):
    """What both kinds share: a step of every row, and what each row shows afterwards.

    One without a `mode` is taken to be of Gymnasium 0.29 or earlier, which reset in the same step.
    """

    steps_all, seeded = True, True

    def __init__(
        self, env: Any, mode: AutoresetMode | None, options: Mapping[str, Any], *, masks: bool
    ) -> None:
        idles = not self.seeded and mode is AutoresetMode.NEXT_STEP
        batching = Batching(int(env.num_envs), self.seeded, idles, separate=type(env) is SyncVectorEnv)
        super().__init__(env, (env.single_observation_space, env.single_action_space), batching, options)
        self._mode, self._is_declared = mode or AutoresetMode.SAME_STEP, mode is not None
        self._all, self.rewards = np.arange(env.num_envs), np.zeros(env.num_envs)
        self._reads_masks, self._has_mask_method = masks, masks and _has_mask_method(layers(env)[-1])
        self._shown: Any = None
        self._masks: list[Any] = [None] * env.num_envs
        self._infos: Mapping[str, Any] = {}
        self._ended, self._finished = np.zeros(env.num_envs, bool), np.zeros(env.num_envs, bool)
        self._final_infos: dict[int, Mapping[str, Any]] = {}

    def step(self, rows: Array, actions: Any) -> Outcome:
        resets_at_once = self._mode is AutoresetMode.SAME_STEP
        before = self._showing(rows)[0] if resets_at_once else None
        self._shown, rewards, terminated, truncated, self._infos = self.env.step(actions)
        self.rewards = np.array(rewards)
        terminated, truncated = np.asarray(terminated, bool), np.asarray(truncated, bool)
        self._ended = terminated | truncated
        self._read_masks(self._all, self._infos)
        self._finished[rows] = self._ended[rows]
        observation, masks = self._showing(rows)
        for place in np.flatnonzero(self._ended[rows]).tolist():
            row = int(rows[place])
            info = self._final_infos[row] = _info_of(self._infos, row)
            if resets_at_once:  # the row already shows its next episode
                last = self._last_observation(info, terminated=bool(terminated[row]))
                _write_row(observation, place, rows_of(before, place) if last is None else last)
                self._final_infos[row] = info.get("final_info") or {}
                masks[place] = self._final_infos[row].get("action_mask")
        return Outcome(observation, self.rewards[rows], terminated[rows], truncated[rows], masks)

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
        self._shown, infos = self.env.reset(seed=seed, **self._with_options())
        self._ended[:] = False
        self._read_masks(self._all, infos)

    def _reset_rows(self, chosen: Array, seed: Any) -> None:
        self._shown, infos = self.env.reset(seed=seed, options={**self._options, "reset_mask": chosen.copy()})
        self._ended &= ~chosen
        self._read_masks(np.flatnonzero(chosen), infos)

    def _last_observation(self, info: Mapping[str, Any], *, terminated: bool) -> Any:
        """None if it is missing after a true ending. Nothing is bootstrapped from that, so any will do."""
        last = info.get("final_obs", info.get("final_observation"))
        if last is None and not self._is_declared:
            raise InputError(f"{type(layers(self.env)[-1]).__name__} {_NO_MODE}")
        if last is None and not terminated:
            raise ValueError(
                "in the mode SAME_STEP, info['final_obs'] must hold the last observation of a truncated "
                "episode, since its value still counts"
            )
        return last

    def _read_masks(self, rows: Array, infos: Mapping[str, Any]) -> None:
        masks: Any = [None] * len(self._all)
        if self._reads_masks and "action_mask" in infos:
            masks = {row: _info_of(infos, row).get("action_mask") for row in rows.tolist()}
        elif self._has_mask_method:
            core = layers(self.env)[-1]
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

    def __init__(
        self, env: Any, mode: AutoresetMode | None, options: Mapping[str, Any], *, masks: bool
    ) -> None:
        super().__init__(env, mode, options, masks=masks)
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

    def __init__(
        self, env: Any, mode: AutoresetMode | None, options: Mapping[str, Any], *, masks: bool
    ) -> None:
        super().__init__(env, mode, options, masks=masks)
        self._in_use = 0
        self.seed, self.steps = 0, 0
        """The seed of the last reset of all the rows, and the steps since then."""
        self.starting = np.ones(env.num_envs, bool)
        """The rows whose next action belongs to a new episode, or to none."""

    @property
    def idle(self) -> Array:
        """The rows that will spend the next step on their reset."""
        return np.asarray(self._ended & (self._mode is AutoresetMode.NEXT_STEP))

    def reset(self, rows: Array, seeds: Array) -> tuple[Any, Any]:
        if len(rows) >= self._in_use:  # no episode is under way
            self._in_use = len(rows)
            self.seed, self.steps, self.starting[:] = int(seeds[0]), 0, True
            self._reset_all(self.seed)
        elif self._mode is AutoresetMode.DISABLED:
            self._reset_rows(np.isin(self._all, rows), None)
        return self._showing(rows)

    def step(self, rows: Array, actions: Any) -> Outcome:
        idle, outcome = self.idle, super().step(rows, actions)
        self.steps, self.starting = self.steps + 1, self._ended | idle
        return outcome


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
