"""Feeding an agent from a log, which fills a buffer once."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from purerl.core.agent import AgentConfig, Behaviour
from purerl.core.keys import Key, derive, draw, generators
from purerl.core.logged import Logged
from purerl.core.records import Array, fields_of, seal
from purerl.core.replay import Examples, ReplayConfig, Windows
from purerl.core.rollout import Rollout
from purerl.core.stacks import map_arrays, take
from purerl.training.buffer import Buffer, chunk_of, in_batches
from purerl.training.collect import Collected
from purerl.training.episodes import Position, first_position
from purerl.training.loop import Feed, TrainState

NUMBERS_AT_ONCE = 2**22
FEWEST_EPISODES = 10
"""A log with fewer gives the end of each episode to hold back, and not whole ones."""
HELD_BACK_STEPS = 2048
BURN_IN = 128
"""A log holds no memories. So each is computed when it is needed, from up to so many steps before."""


def split(logged: Logged, share: float) -> tuple[Logged, Logged]:
    """The log without about this share of its steps, and that share. It is the same for every seed."""
    starts, ends = logged.borders[:-1], logged.borders[1:]
    if logged.episodes >= FEWEST_EPISODES:
        [random] = generators(0)
        is_held = random.permutation(logged.episodes) < max(1, round(share * logged.episodes))
        middles = np.where(is_held, starts, ends)
    else:
        middles = ends - np.ceil(share * (logged.lengths - 1)).astype(int)
    return _parts(logged, starts, middles), _parts(logged, middles, ends)


def _parts(logged: Logged, starts: Array, ends: Array) -> Logged:
    """Of each episode, the rows from its start up to its end here. One that ends early counts as cut."""
    used = ends > starts
    starts, ends, is_whole = starts[used], ends[used], (ends == logged.borders[1:])[used]
    borders = np.r_[0, np.cumsum(ends - starts)]
    rows = np.arange(borders[-1]) + np.repeat(starts - borders[:-1], ends - starts)
    by_row = {
        name: getattr(logged, name) for name in ("observation", "action", "reward", "mask", "probability")
    }
    following = logged.observation[np.minimum(ends, logged.rows - 1)]
    return replace(
        logged,
        **map_arrays(lambda column: seal(column[rows]), by_row),
        borders=borders,
        terminated=logged.terminated[used] & is_whole,
        final_observation=np.where(is_whole[:, None], logged.final_observation[used], following),
        has_final=logged.has_final[used] | ~is_whole,
    )


def usable_rows(logged: Logged, *, bootstraps: bool) -> Array:
    """Nothing says where the last step of a cut episode led, so no value can be learned from it."""
    usable = np.ones(logged.rows, bool)
    usable[logged.borders[1:] - 1] = logged.terminated | logged.has_final | (not bootstraps)
    return usable.nonzero()[0]


def rollouts_of(logged: Logged, *, bootstraps: bool) -> Iterator[Rollout]:
    """The log's usable steps, a piece at a time, as if one environment had taken them."""
    usable = usable_rows(logged, bootstraps=bootstraps)
    for rows in np.array_split(usable, 1 + usable.size * logged.spaces.features // NUMBERS_AT_ONCE):
        episode = logged.borders.searchsorted(rows, "right") - 1
        is_last = rows + 1 == logged.borders[episode + 1]
        following, is_final = rows + ~is_last, is_last & logged.has_final[episode]
        reached = logged.observation[following]
        reached[is_final] = logged.final_observation[episode[is_final]]
        terminated = is_last & logged.terminated[episode]
        steps = {
            "observation": logged.observation[rows].astype(logged.spaces.row_dtype),
            "action": logged.action[rows],
            "reward": np.zeros(len(rows)) if logged.reward is None else logged.reward[rows],
            "next_observation": reached.astype(logged.spaces.row_dtype),
            "terminated": terminated,
            "truncated": is_last & ~terminated,
            "age": rows - logged.borders[episode],
        }
        if logged.mask is not None:
            steps |= {"mask": logged.mask[rows], "next_mask": logged.mask[following] | is_last[:, None]}
        yield Rollout(**{name: seal(column[:, None]) for name, column in steps.items()})


def bootstraps(config: AgentConfig) -> bool:
    return getattr(config, "learns_from", None) in ("rewards", "a log's rewards")


class Logs(Feed):
    """It draws evenly from a log. All seeds share its buffer."""

    def __init__(self, config: ReplayConfig, logged: Logged, held_back: Logged | None = None) -> None:
        self._config = config
        self._buffer = self._filled(logged)
        self._held_back = self._filled(held_back) if held_back and not bootstraps(config) else None

    def _filled(self, logged: Logged) -> Buffer:
        buffer = Buffer(logged.spaces, 1, logged.rows, 0)
        for rollout in rollouts_of(logged, bootstraps=bootstraps(self._config)):
            buffer.add(chunk_of(logged.spaces, rollout, buffer.rows.stop, opening=not buffer.rows))
        return buffer

    def draw(self, state: TrainState, key: Array, rollout: Callable[[], Rollout]) -> Windows:
        """A batch for each step of the update, since without a collector those are gradient steps."""
        config, policy = self._config, state.agent.policy
        windows = self.windows(policy, key, config.rollout_size, config.batch_size, config.n_steps)
        if (held := self._held_back) is None:
            return windows
        places = max(1, len(held.rows) - config.sequence + 1)
        firsts = np.linspace(0, places - 1, min(places, HELD_BACK_STEPS // config.sequence + 1)).astype(int)
        same = np.broadcast_to(firsts, (len(key), 1, len(firsts)))
        return Examples(**fields_of(windows), held_back=self._from(held, policy, same, 1))

    def windows(self, policy: Behaviour, key: Key, batches: int, size: int, steps: int) -> Windows:
        """So many batches of this size for each seed, of windows of up to so many steps."""
        sequence = self._config.sequence
        places, shape = max(1, len(self._buffer.rows) - sequence + 1), (batches, size // sequence)
        firsts = draw(derive(key, "log"), lambda random: random.integers(places, size=shape))
        return self._from(self._buffer, policy, firsts, steps)

    def _from(self, buffer: Buffer, policy: Behaviour, firsts: Array, steps: int) -> Windows:
        """The windows of the sequences that begin at `firsts`, `[seed, batch, sequence]`."""
        each, sequence = [], self._config.sequence
        for member, own in enumerate(firsts.reshape(len(firsts), -1)):
            rows = np.minimum(own[:, None] + np.arange(sequence), buffer.rows.stop - 1)
            windows = buffer.windows(rows.ravel(), steps)
            if policy.memory_size:
                before, after = _memories(buffer, take(policy, member), own, sequence + steps - 1)
                ends = np.arange(sequence) + windows.length.reshape(rows.shape) - 1
                windows = replace(
                    windows,
                    memory=before[:, :sequence].reshape(rows.size, -1),
                    next_memory=np.take_along_axis(after, ends[..., None], 1).reshape(rows.size, -1),
                )
            each.append(windows)
        return in_batches(each, firsts.shape[1])


def _memories(buffer: Buffer, policy: Behaviour, firsts: Array, steps: int) -> tuple[Array, Array]:
    """The policy's memory before and after each of so many steps from `firsts`, `[sequence, step, width]`."""
    memory, before, after = np.zeros((len(firsts), policy.memory_size), np.float32), [], []
    for t in range(-min(BURN_IN, int(buffer.steps_before(firsts).max())), steps):
        rows = np.clip(firsts + t, 0, buffer.rows.stop - 1)
        step, memory = buffer.windows(rows, 1), memory * (buffer.steps_before(rows) > 0)[:, None]
        before.append(memory)
        memory = policy.rewarded(
            policy.remembered(memory, step.observation, step.action[:, 0]), step.reward[:, 0]
        )
        after.append(memory)
    return np.stack(before[-steps:], axis=1), np.stack(after[-steps:], axis=1)


class NoCollector:
    """Stands in for the environments of a run that has only a log. Its rollouts have no steps."""

    def __init__(self, envs: int) -> None:
        self._envs = envs

    def start(
        self, policy: Behaviour, seeds: Array, position: Any, trail: Any, catch_up: bool
    ) -> tuple[Position, int]:
        return first_position(np.zeros((len(seeds), self._envs), np.int64), policy), 0

    def begin(
        self,
        policy: Behaviour,
        position: Position,
        seeds: Array,
        steps: Array,
        key: Key,
        rehearsing: Array | None = None,
    ) -> Callable[[], Collected]:
        flags = np.zeros((len(seeds), 0, self._envs), bool)
        rows = np.zeros((*flags.shape, 1))
        nothing = Rollout(
            observation=rows,
            action=rows,
            reward=flags,
            next_observation=rows,
            terminated=flags,
            truncated=flags,
        )
        return lambda: Collected(position, nothing, [])

    def attributes(self, seeds: Array, position: Position) -> list[Counter[str]]:
        return [Counter() for _ in seeds]
