"""The replay buffer of one seed. Its rows are steps, numbered from the run's start: by time, then by env.

A row keeps the observation that its step led to. The one that it began from is in the row before, or, at the
start of an episode, in a table of episodes. So each observation is kept once. It does no maths.
"""

from collections.abc import Mapping, Sequence
from dataclasses import field, replace
from math import prod
from typing import Any

import numpy as np

from purerl.core.agent import AgentConfig
from purerl.core.nesting import packed, unpacked
from purerl.core.records import Array, ByName, Frozen, record, seal
from purerl.core.replay import ReplayConfig, Windows
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces, leaves
from purerl.core.stacks import map_arrays


@record
class Chunk:
    """Consecutive rows from the one numbered `start`, as they are stored and sent."""

    start: int
    is_first: bool
    """Whether the buffer began with it."""
    action: Frozen
    reward: Frozen
    terminated: Frozen
    mask: Frozen
    """The actions allowed after the step, as bits."""
    reached: tuple[Frozen, ...]
    """The observation after the step, part by part."""
    opens: Frozen
    """Whether the observation before the step is among `openings`, as it is at the start of an episode."""
    openings: tuple[Frozen, ...]
    extras: ByName[Frozen] = field(default_factory=dict)
    """Whatever else a step carries. In a chunk that lacks one of these columns, it counts as 0."""

    @property
    def end(self) -> int:
        return self.start + len(self.reward)


def chunk_of(
    spaces: Spaces, rollout: Rollout, start: int, *, opening: bool, extras: Mapping[str, Array] = {}
) -> Chunk:
    """One seed's rollout. With `opening`, no row comes before it, so its first observations are kept too."""

    def rows(steps: Array) -> Array:
        return steps.reshape((rollout.reward.size, *steps.shape[2:]))

    def bits(mask: Array | None) -> Array:
        return np.packbits(
            np.ones((opens.size, spaces.mask_size), bool) if mask is None else rows(mask), axis=1
        )

    opens = rows(rollout.t) == 0
    opens[: rollout.reward.shape[1]] |= opening
    own = {"next_memory": rollout.next_memory, "info": rollout.info, "cost": rollout.cost}
    columns = {name: rows(column) for name, column in (own | dict(extras)).items() if column is not None}
    if spaces.mask_size:
        columns["forbidden"] = ~bits(rollout.mask)
    return Chunk(
        start=start,
        is_first=opening,
        action=rows(rollout.action).astype(np.float32 if rollout.action.dtype.kind == "f" else np.int32),
        reward=rows(rollout.reward),
        terminated=rows(rollout.terminated),
        mask=bits(rollout.next_mask),
        reached=tuple(packed(spaces.observation, rows(rollout.next_observation))),
        opens=opens,
        openings=tuple(packed(spaces.observation, rows(rollout.observation)[opens])),
        extras=columns,
    )


def joined(chunks: Sequence[Chunk]) -> Chunk:
    """Neighbouring chunks as one."""
    return map_arrays(lambda *arrays: np.concatenate(arrays), *chunks)


def in_batches(each: Sequence[Windows], batches: int) -> Windows:
    """Each seed's windows, as one record with the axes `[seed, batch, sample]`."""

    def stacked(*own: Array) -> Array:
        return seal(np.stack(own).reshape((len(own), batches, len(own[0]) // batches, *own[0].shape[1:])))

    return map_arrays(stacked, *each)


def is_worth_storing(config: AgentConfig, new_rows: int) -> bool:
    """Stored rows go a chunk at a time. Chunks this small keep the disk's share under twice the buffer."""
    return isinstance(config, ReplayConfig) and new_rows >= config.buffer_size / 8


def oldest_needed(config: ReplayConfig, end: int) -> int:
    """The first row that a buffer needs when it ends at `end`. It lies a time step before those drawn."""
    return max(0, end - config.buffer_size - config.envs)


def row_bytes(spaces: Spaces) -> int:
    """About how much memory a step takes."""
    observation = sum(prod(leaf.shape) * np.dtype(leaf.dtype).itemsize for leaf in leaves(spaces.observation))
    return observation + 4 * (len(spaces.action_counts) + spaces.action_numbers) + spaces.mask_size // 8 + 18


class Column:
    """An array that grows at its end and forgets its beginning. A row keeps its number throughout."""

    def __init__(self, first: int) -> None:
        self._first = self.end = first
        self._rows: Array = np.zeros(0)

    def append(self, rows: Array) -> None:
        used, needed = self.end - self._first, self.end - self._first + len(rows)
        if not self._rows.size:
            self._rows = np.zeros((needed, *rows.shape[1:]), rows.dtype)
        elif needed > len(self._rows):  # in place, so that there are never two copies
            self._rows.resize((needed + needed // 16, *rows.shape[1:]), refcheck=False)
        self._rows[used:needed] = rows
        self.end += len(rows)

    def forget_before(self, row: int) -> None:
        """Rows are moved up only once that frees a sixteenth of them."""
        if (dead := row - self._first) > len(self._rows) // 16 and self._rows.size:
            flat, width = self._rows.reshape(-1), self._rows[0].size
            flat[: (self.end - row) * width] = flat[dead * width : (self.end - self._first) * width]
            self._first = row

    def pad_to(self, end: int, like: Array | None = None) -> None:
        """Add rows of zeros, so that the next row is the one numbered `end`."""
        like = self._rows if like is None else like
        if end > self.end:
            self.append(np.zeros((end - self.end, *like.shape[1:]), like.dtype))

    def view(self, rows: range) -> Array:
        """These rows without a copy, to be used before any more are added."""
        return self._rows[rows.start - self._first : rows.stop - self._first]

    def __getitem__(self, rows: Array) -> Array:
        return self._rows.take(rows - self._first, axis=0)

    def __setitem__(self, rows: Array, values: Any) -> None:
        self._rows[rows - self._first] = values


class Buffer:
    """Keeps the latest `size` rows, rounded down to whole time steps."""

    def __init__(self, spaces: Spaces, envs: int, size: int, start: int) -> None:
        self.spaces, self.envs, self.size, self._start = spaces, envs, size - size % envs, start
        self.action, self.reward, self.terminated, self.mask, self._episode = (
            Column(start) for _ in range(5)
        )
        self._reached, self._opening = (
            [Column(first) for _ in leaves(spaces.observation)] for first in (start, 0)
        )
        self._first_row, self._last_row = Column(0), Column(0)  # of each episode
        self._extras: dict[str, Column] = {}
        self._current = np.zeros(envs, np.int64)

    @property
    def rows(self) -> range:
        """The rows that can be drawn."""
        return range(max(self._start, self.reward.end - self.size), self.reward.end)

    def add(self, chunk: Chunk) -> None:
        if not self._last_row.end and not chunk.opens[: self.envs].all():
            self._start += self.envs  # these rows only tell where the next ones began
            chunk = _opened(chunk, self.envs)
        rows = np.arange(chunk.start, chunk.end)
        for column in (self._first_row, self._last_row):
            column.append(rows[chunk.opens])
        new = np.where(chunk.opens, self._last_row.end - chunk.opens[::-1].cumsum()[::-1], 0)
        episode = np.maximum.accumulate(np.vstack([self._current, new.reshape(-1, self.envs)]))[1:]
        ends = np.vstack([episode[1:] != episode[:-1], np.ones(self.envs, bool)])
        self._last_row[episode[ends]], self._current = rows[ends.ravel()], episode[-1]
        columns = [self.action, self.reward, self.terminated, self.mask, self._episode, *self._reached]
        values = [chunk.action, chunk.reward, chunk.terminated, chunk.mask, episode.ravel(), *chunk.reached]
        for column, new_rows in zip(columns + self._opening, values + list(chunk.openings), strict=True):
            column.append(new_rows)
        for name, new_rows in chunk.extras.items():
            column = self._extras.setdefault(name, Column(self._start - self.envs))
            column.pad_to(chunk.start, new_rows)
            column.append(new_rows)
        for column in self._extras.values():
            column.pad_to(chunk.end)
        oldest = int(self._episode[self.rows.start + np.arange(self.envs)].min()) if self.rows else 0
        for column in (*columns, *self._extras.values()):
            column.forget_before(self.rows.start - self.envs)
        for column in (self._first_row, self._last_row, *self._opening):
            column.forget_before(oldest)

    def steps_left(self, rows: Array) -> Array:
        """How many steps of each row's episode the buffer holds, counting from that row."""
        return np.asarray((self._last_row[self._episode[rows]] - rows) // self.envs + 1)

    def steps_before(self, rows: Array) -> Array:
        """How many steps each row's episode had taken before it."""
        return np.asarray((rows - self._first_row[self._episode[rows]]) // self.envs)

    def reached(self, rows: Array) -> Array:
        """The observations that these steps led to."""
        return seal(unpacked(self.spaces.observation, [column[rows] for column in self._reached]))

    def windows(self, rows: Array, steps: int) -> Windows:
        """Up to so many steps from each row. A window stops with its episode, and at the newest step."""
        length = np.minimum(self.steps_left(rows), steps)
        last, time = rows + (length - 1) * self.envs, np.arange(steps)
        every, inside = np.minimum(rows[:, None] + time * self.envs, last[:, None]), time < length[:, None]

        def over_time(column: Column) -> Array:
            values = column[every]
            values[~inside] = 0
            return seal(values)

        episode = self._episode[rows]
        opens = self._first_row[episode] == rows
        earlier = np.where(opens, rows, rows - self.envs)
        parts = [column[earlier] for column in self._reached]
        for part, column in zip(parts, self._opening, strict=True):
            part[opens] = column[episode[opens]]
        extras, optional = dict(self._extras), {}
        forbidden, memory = extras.pop("forbidden", None), extras.pop("next_memory", None)
        if self.spaces.mask_size:
            optional["mask"] = self._flags(~forbidden[rows]) if forbidden else None
            optional["next_mask"] = self._flags(self.mask[last])
        if memory:
            optional |= {"memory": seal(memory[earlier] * ~opens[:, None]), "next_memory": seal(memory[last])}
        return Windows(
            observation=seal(unpacked(self.spaces.observation, parts)),
            next_observation=self.reached(last),
            row=rows,
            length=length,
            action=over_time(self.action),
            reward=over_time(self.reward),
            terminated=self.terminated[last],
            extras={name: over_time(column) for name, column in extras.items()},
            **optional,
        )

    def _flags(self, bits: Array) -> Array:
        return np.unpackbits(bits, axis=1, count=self.spaces.mask_size).view(bool)


def _opened(chunk: Chunk, envs: int) -> Chunk:
    """A chunk whose first time step opens episodes, with observations that are never read."""
    opens = np.r_[np.ones(envs, bool), chunk.opens[envs:]]
    kept = int(chunk.opens[:envs].sum())
    openings = [
        np.concatenate([after[:envs], own[kept:]])
        for after, own in zip(chunk.reached, chunk.openings, strict=True)
    ]
    return replace(chunk, opens=opens, openings=tuple(openings))
