"""Episodes in progress: each is its seed and its actions so far, which is enough to restore any simulator.

Collection and evaluation share the running tally of them.
"""

from collections.abc import Sequence
from typing import Self, TypeAlias

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.records import Array, Frozen, field_names, fields_of, record
from purerl.core.simulator import Simulator, SlotError
from purerl.core.spaces import Spaces, offsets
from purerl.core.stacks import map_arrays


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

    def __init__(self, simulator: Simulator, slots: Array, position: Position) -> None:
        self._simulator, self.slots, self._shape = simulator, slots, position.age.shape
        for name, array in fields_of(position).items():
            setattr(self, name, array.reshape((slots.size, *array.shape[len(self._shape) :])).copy())
        self.masked = not self.mask.all()
        self._accompany = getattr(simulator, "accompany", None)
        self._pending: tuple[Behaviour, Array] | None = None

    @classmethod
    def unstarted(cls, simulator: Simulator, slots: Array, seeds: Array, policy: Behaviour) -> Self:
        """Episodes with these `seeds`, waiting for `reset`."""
        return cls(simulator, slots, first_position(seeds, policy))

    def position(self) -> Position:
        arrays = {name: getattr(self, name) for name in field_names(Position)}
        return Position(
            **{name: array.reshape(self._shape + array.shape[1:]) for name, array in arrays.items()}
        )

    def choose(self, policy: Behaviour, noise: Array | None) -> Array:
        """The policy's choice for every row. A row's memory moves on only when the row is stepped."""
        mask = self.mask.reshape((*self._shape, -1)) if self.masked else None
        observation = self.observation.reshape((*self._shape, -1))
        action, memory = policy.step(
            self.memory.reshape((*self._shape, policy.memory_size)), observation, noise=noise, mask=mask
        )
        self._pending = policy, memory.reshape(self.memory.shape)
        if self._accompany:
            self._accompany(policy, self.slots.reshape(self._shape), sample=noise is not None)
        return action.reshape(self.slots.size, -1)

    def begin_anew(self, which: Which) -> None:
        """Count these rows as being at the start of an episode."""
        self.age[which], self.total[which] = 0, 0
        self.memory[which] = 0

    def reset(self, which: Which) -> None:
        self.begin_anew(which)
        self._see(which, *self._simulator.reset(self.slots[which], self.seed[which]))

    def step(self, which: Which, actions: Array) -> tuple[Array, Array, Array]:
        """Returns the reward, terminated and truncated."""
        observation, reward, terminated, truncated, mask = self._simulator.step(self.slots[which], actions)
        self.age[which] += 1
        self.total[which] += reward
        if self._pending and self.memory.size:
            policy, memory = self._pending
            self.memory[which] = policy.rewarded(memory[which], reward)
        self._see(which, observation, mask)
        return reward, terminated, truncated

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

    def info(self, row: int, names: Sequence[str]) -> tuple[float | None, ...]:
        """The named numbers from a row's last `info`; None for those that it lacks."""
        info = self._simulator.info(slot := int(self.slots[row])) if names else {}
        try:
            return tuple(
                None if info.get(name) is None else float(np.asarray(info[name]).item()) for name in names
            )
        except (TypeError, ValueError) as error:
            self.age[row] -= 1  # errors are placed after the last good step
            raise SlotError(slot, f"env.info logs single numbers only: {error}") from error


def _allowed(spaces: Spaces, chosen: Array, mask: Array) -> Array:
    counts = spaces.action_counts
    places = chosen[:, : len(counts)].astype(np.int64) + offsets(counts)
    return np.asarray(np.take_along_axis(mask, places, axis=1).all(axis=1))
