"""Episodes in progress: each is its seed and its actions so far, which is enough to restore any simulator.

Collection and evaluation share the running tally of them.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.readings import NO_READINGS, Readings
from purerl.core.records import Array, Frozen, field_names, fields_of, record, seal, unchecked
from purerl.core.simulator import Simulator, SlotError
from purerl.core.spaces import Spaces, offsets
from purerl.core.stacks import map_arrays, select


@record
class Position:
    """Where each environment stands. Every array starts with the axes `[*stack, env]`."""

    seed: Frozen
    """The seed of the episode's reset."""
    age: Frozen
    """Its steps so far."""
    total: Frozen
    """Its reward so far."""
    observation: Frozen
    mask: Frozen
    memory: Frozen
    """What the policy remembers of the episode."""
    tally: Frozen | None = None
    """What its `info` values have come to, if any is read at every step."""


def first_position(seeds: Array, policy: Behaviour) -> Position:
    """That of episodes with these `seeds`, before their reset."""
    spaces = policy.spaces
    return Position(
        seed=seeds,
        age=np.zeros(seeds.shape, np.int64),
        total=np.zeros(seeds.shape),
        observation=np.zeros((*seeds.shape, spaces.features), spaces.row_dtype),
        mask=np.ones((*seeds.shape, spaces.mask_size), bool),
        memory=np.zeros((*seeds.shape, policy.memory_size), np.float32),
    )


def join_positions(parts: Sequence[Position]) -> Position:
    """Stacked positions of neighbouring environments, as one."""
    return map_arrays(lambda *arrays: np.concatenate(arrays, axis=1), *parts)


T = TypeVar("T")
Which: TypeAlias = slice | Array
ALL = slice(None)
LONGEST_REPLAY = 10_000
"""A longer episode's actions are not kept, so that a task without an end takes no more and more room."""


class Episodes:
    """A working copy of a `Position`, flat, with a row for each of `slots`."""

    seed: Array
    age: Array
    total: Array
    observation: Array
    mask: Array
    memory: Array
    tally: Array | None = None
    cost: Array
    """Those of the rows that were stepped last."""

    def __init__(
        self, simulator: Simulator, slots: Array, position: Position, readings: Readings = NO_READINGS
    ) -> None:
        self._simulator, self.slots, self._shape = simulator, slots, position.age.shape
        for name, array in fields_of(position).items():
            if array is not None:
                setattr(self, name, array.reshape((slots.size, *array.shape[len(self._shape) :])).copy())
        self._readings = readings
        if readings.running and self.tally is None:
            self.tally = np.zeros((slots.size, 2, len(readings.running)))
        self.masked = not self.mask.all()
        self._accompany = getattr(simulator, "accompany", None)
        self._pending: tuple[Behaviour, Array] | None = None

    @classmethod
    def unstarted(
        cls, simulator: Simulator, slots: Array, seeds: Array, policy: Behaviour, readings: Readings
    ) -> Self:
        """Episodes with these `seeds`, waiting for `reset`."""
        return cls(simulator, slots, first_position(seeds, policy), readings)

    def position(self) -> Position:
        fields: dict[str, Any] = dict.fromkeys(field_names(Position))
        for name in fields:
            if (rows := getattr(self, name)) is not None:
                fields[name] = seal(rows.reshape(self._shape + rows.shape[1:]).copy())
        return unchecked(Position, **fields)

    def choose(self, policy: Behaviour, noise: Array | None, greedy: Array | None = None) -> Array:
        """The policy's choice for every row, without the noise in those that are `greedy`.

        A row's memory moves on only when the row is stepped.
        """
        mask = self.mask.reshape((*self._shape, -1)) if self.masked else None
        observation = self.observation.reshape((*self._shape, -1))
        before = self.memory.reshape((*self._shape, policy.memory_size))
        action, memory = policy.step(before, observation, noise=noise, mask=mask)
        if greedy is not None and greedy.any():
            plain = policy.step(before, observation, noise=None, mask=mask)
            action, memory = select(greedy.reshape(self._shape), new=plain, old=(action, memory))
        self._pending = policy, memory.reshape(self.memory.shape)
        if self._accompany:
            self._accompany(policy, self.slots.reshape(self._shape), sample=noise is not None)
        return action.reshape(self.slots.size, -1)

    def begin_anew(self, which: Which) -> None:
        """Count these rows as being at the start of an episode."""
        self.age[which], self.total[which] = 0, 0
        self.memory[which] = 0
        if self.tally is not None:
            self.tally[which] = 0

    def reset(self, which: Which) -> None:
        self.begin_anew(which)
        self._see(which, *self._simulator.reset(self.slots[which], self.seed[which]))

    def step(self, which: Which, actions: Array, idle: Array | None = None) -> tuple[Array, Array, Array]:
        """Returns the reward, terminated and truncated. An `idle` row only resets, and is not read."""
        observation, reward, terminated, truncated, mask = self._simulator.step(self.slots[which], actions)
        if self.tally is not None:
            self._read(self.tally, which, idle)
        self.age[which] += 1
        self.total[which] += reward
        if self._pending and self.memory.size:
            policy, memory = self._pending
            self.memory[which] = policy.rewarded(memory[which], reward)
        self._see(which, observation, mask)
        return reward, terminated, truncated

    def _read(self, tally: Array, which: Which, idle: Array | None) -> None:
        readings = self._readings
        new = np.zeros((len(slots := self.slots[which].tolist()), len(readings.running)))
        for row, slot in enumerate(slots):
            if idle is None or not idle[row]:
                new[row] = self._from_info(slot, readings.of_step)
        tally[which], self.cost = readings.tallied(tally[which], new), new[:, : len(readings.costs)]

    def _from_info(self, slot: int, read: Callable[[Mapping[str, Any]], T]) -> T:
        try:
            return read(self._simulator.info(slot))
        except ValueError as error:
            raise SlotError(slot, str(error)) from None

    def _see(self, which: Which, observation: Array, mask: Array | None) -> None:
        self.observation[which] = observation
        if mask is not None or self.masked:
            self.mask[which], self.masked = True if mask is None else mask, True

    def replay(self, policy: Behaviour, goal: Position, trail: Array) -> Array:
        """From a reset, take the last actions of `trail` again. Returns the rows that miss `goal`."""
        wanted = Episodes(self._simulator, self.slots, goal)
        lost = wanted.age > LONGEST_REPLAY
        for left in range(wanted.age.max(where=~lost, initial=0), 0, -1):
            if not (which := ((wanted.age >= left) & ~lost).nonzero()[0]).size:
                continue
            chosen = trail[:, -left].reshape(self.slots.size, -1)
            if self.masked:  # the same action may no longer be allowed
                lost[which] |= ~_allowed(policy.spaces, chosen[which], self.mask[which])
                if not (which := which[~lost[which]]).size:
                    continue
            _, terminated, truncated = self.step(which, policy.for_env(chosen[which]))
            lost[which] |= terminated | truncated
        self.memory = wanted.memory  # earlier weights made it, so it cannot be replayed
        lost |= (self.observation != wanted.observation).any(axis=1) | (self.mask != wanted.mask).any(axis=1)
        return np.flatnonzero(lost | (self.total != wanted.total))

    def info(self, row: int) -> tuple[float | None, ...]:
        """The readings of a row's episode; None for those that no `info` gave."""
        if not self._readings.each:
            return ()
        tally = None if self.tally is None else self.tally[row]
        try:
            return self._from_info(int(self.slots[row]), partial(self._readings.of_episode, tally))
        except SlotError:
            self.age[row] -= 1  # errors are placed after the last good step
            raise


def _allowed(spaces: Spaces, chosen: Array, mask: Array) -> Array:
    counts = spaces.action_counts
    places = chosen[:, : len(counts)].astype(np.int64) + offsets(counts)
    return np.asarray(np.take_along_axis(mask, places, axis=1).all(axis=1))
