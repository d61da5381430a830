"""Instances of a user's batched environment as one `Simulator`. What they return is copied and checked."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from purerl.core.nesting import nested_actions
from purerl.core.records import Array
from purerl.core.simulator import Outcome, SlotError, VoidStep
from purerl.core.spaces import Spaces, offsets
from purerl.envs.adapters.first_slot import FirstSlot, info_of
from purerl.envs.adapters.generators import Turns
from purerl.envs.adapters.singles import raised
from purerl.envs.adapters.values import as_flags, flat_batch, not_finite


def instance_starts(count: int, *, together: int, rows: int) -> list[int]:
    """The first slot of each instance. Each run of `together` slots has instances of its own."""
    return [first + row for first in range(0, count, together) for row in range(0, together, rows)]


class Batches:
    """Instance i serves the slots from `starts[i]`. Call it with `borrowed_generators` held."""

    def __init__(
        self,
        instances: Sequence[FirstSlot],
        starts: Sequence[int],
        spaces: Spaces,
        *,
        masks: bool,
        draws: bool,
    ) -> None:
        self._simulators, self._starts = [each.env for each in instances], np.array(starts)
        self._spaces, self._reads_masks = spaces, masks and spaces.mask_size > 0
        self.turns = Turns(instances, active=draws)

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        observations, masks = [], []
        for instance, own, rows in self._shares(slots):
            with self._turn(instance, slots[own], int(seeds[own][0])):
                seen, mask = self._simulators[instance].reset(rows, seeds[own].copy())
            observations.append(self._flat(slots[own], seen, resetting=True))
            masks.append(self._mask(slots[own], observations[-1], mask, None))
        return _joined(observations), self._joined_masks(masks, observations)

    def step(self, slots: Array, actions: Array) -> Outcome:
        parts = []
        for instance, own, rows in self._shares(slots):
            with self._turn(instance, slots[own], None):
                given = nested_actions(self._spaces.action, actions[own])
                seen, reward, terminated, truncated, mask = self._simulators[instance].step(rows, given)
            seen = self._flat(slots[own], seen, resetting=False)
            reward = _column(slots[own], "rewards", reward, float)
            terminated = _column(slots[own], "terminated", terminated, bool)
            truncated = _column(slots[own], "truncated", truncated, bool)
            _require(slots[own], np.isfinite(reward), lambda row: "the reward is NaN or infinite", False)
            mask = self._mask(slots[own], seen, mask, terminated | truncated)
            parts.append((seen, reward, terminated, truncated, mask))
        observations, rewards, ends, cuts, masks = zip(*parts, strict=True)
        mask = self._joined_masks(masks, observations)
        return Outcome(_joined(observations), _joined(rewards), _joined(ends), _joined(cuts), mask)

    def info(self, slot: int) -> Mapping[str, Any]:
        [(instance, _, rows)] = self._shares(np.array([slot]))
        return info_of(self._simulators[instance], int(rows[0]))

    def _shares(self, slots: Array) -> Iterator[tuple[int, slice, Array]]:
        """Each instance that has some of `slots`: which of them, and its own numbers for them."""
        for instance, (start, end) in enumerate(pairwise([*slots.searchsorted(self._starts), len(slots)])):
            if start < end:
                yield instance, slice(start, end), slots[start:end] - self._starts[instance]

    @contextmanager
    def _turn(self, instance: int, slots: Array, seed: int | None) -> Iterator[None]:
        if self.turns.active:
            self.turns.give(instance, seed)
        try:
            yield
        except (Exception, SystemExit) as error:
            raise SlotError(slots[0], raised(error), resetting=seed is not None) from error
        finally:
            if not self.turns.end(resetting=seed is not None):
                raise VoidStep

    def _flat(self, slots: Array, batch: Any, *, resetting: bool) -> Array:
        space = self._spaces.observation
        try:
            flat = flat_batch(space, batch, len(slots))
        except ValueError as error:
            raise SlotError(slots[0], str(error), resetting=resetting) from None
        _require(slots, np.isfinite(flat), lambda row: not_finite(space, flat[row]), resetting)
        return flat

    def _mask(self, slots: Array, features: Array, mask: Any, ended: Array | None) -> Array | None:
        """A slot whose episode has `ended` need not allow anything."""
        spaces, resetting = self._spaces, ended is None
        if mask is None and spaces.masks == "observed":
            mask = features[:, spaces.mask_features]
        if mask is None or not self._reads_masks:
            return None
        if np.shape(mask) != (shape := (len(slots), spaces.mask_size)):
            problem = f"the action masks have shape {np.shape(mask)}, but should have {shape}"
            raise SlotError(slots[0], problem, resetting=resetting)
        try:
            flags = as_flags(mask).reshape(shape)
        except ValueError as error:
            raise SlotError(slots[0], str(error), resetting=resetting) from None
        allows = np.logical_or.reduceat(flags, offsets(spaces.action_counts), axis=1).all(axis=1)
        fine = np.asarray(allows if ended is None else allows | ended)
        _require(slots, fine, lambda row: "the action mask allows no action", resetting)
        flags[~allows] = True
        return flags

    def _joined_masks(self, masks: Sequence[Array | None], like: Sequence[Array]) -> Array | None:
        if all(mask is None for mask in masks):
            return None
        everything = [np.ones((len(rows), self._spaces.mask_size), bool) for rows in like]
        return _joined(
            [every if mask is None else mask for mask, every in zip(masks, everything, strict=True)]
        )


class SelfResettingBatches(Batches):
    """Of instances that cannot reset one slot from a seed. It is `SelfResetting`."""

    def idle(self, slots: Array) -> Array:
        return _joined([self._simulators[instance].idle[rows] for instance, _, rows in self._shares(slots)])


def _joined(parts: Sequence[Array]) -> Array:
    return parts[0] if len(parts) == 1 else np.concatenate(parts)


def _column(slots: Array, name: str, values: Any, dtype: type) -> Array:
    if (array := np.asarray(values)).shape != slots.shape or array.dtype.kind not in "fiub":
        raise SlotError(slots[0], f"{name} should be numbers of shape {slots.shape}, not {values!r:.80}")
    return array.astype(dtype)


def _require(slots: Array, fine: Array, problem: Callable[[int], str], resetting: bool) -> None:
    if np.count_nonzero(fine) < fine.size:
        row = int(np.argwhere(~fine)[0, 0])
        raise SlotError(slots[row], problem(row), resetting=resetting)
