"""Drawing batches from the buffers of a stack of seeds: n-step returns, and goals chosen with hindsight."""

from collections.abc import Callable, Iterable, Mapping
from math import prod
from typing import NamedTuple, TypeAlias

import numpy as np

from purerl.core.keys import Key, generators
from purerl.core.nesting import unpacked
from purerl.core.records import Array, seal
from purerl.core.replay import ReplayConfig, Transitions
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import map_arrays, take
from purerl.training.buffer import Buffer, Chunk, chunk_of

Judge: TypeAlias = Callable[[Array, Array], tuple[Array, Array | None]]
"""From rows of achieved and desired goals to their rewards and, if the task can tell, their endings."""


class Pace(NamedTuple):
    """When learning begins, and how many batches go with each rollout."""

    first_step: int
    batches: int


def pace(config: ReplayConfig, steps: int | None) -> Pace:
    """`steps` is the budget, if it is given in steps."""
    waiting = min(config.random_steps, steps // 8) if steps else config.random_steps
    rate = max(config.updates_per_step, min(1, config.least_updates / steps) if steps else 0)
    return Pace(waiting, max(1, round(rate * config.rollout_size)))


def draw(
    buffer: Buffer, config: ReplayConfig, rows: Array, random: np.random.Generator, judge: Judge | None
) -> Transitions:
    """The transitions that begin at these rows."""
    left, before = buffer.steps_left(rows), buffer.before(rows)
    # A return stops where its episode does, and at the newest step that the buffer has.
    n = np.minimum(left, 1 if judge else config.n_steps)
    last, reward = rows + (n - 1) * buffer.envs, buffer.reward[rows]
    for k in range(1, n.max()):
        reward += (k < n) * config.gamma**k * buffer.reward[np.minimum(rows + k * buffer.envs, last)]
    after, terminated = buffer.after(last), buffer.terminated[last]
    if judge:
        # Hindsight (Andrychowicz et al., 2017): pretend that the goal was what this or a later step reached.
        achieved, desired = buffer.spaces.goals
        chosen = random.random(len(rows)) < config.relabel
        goal = buffer.after(rows + random.integers(left) * buffer.envs)[achieved][chosen]
        before[desired][chosen] = after[desired][chosen] = goal
        if len(goal):
            paid, ended = judge(after[achieved][chosen], goal)
            if ended is None:  # reaching a goal ends the episode if it did so in every real step drawn
                prize = judge(goal[:1], goal[:1])[0].astype(reward.dtype)
                real = terminated[reward == prize]
                reached = paid.astype(reward.dtype) == prize
                ended = terminated[chosen] | (reached & real.any() & real.all())
            reward[chosen], terminated[chosen] = paid, ended
    spaces = buffer.spaces
    allowed = np.unpackbits(buffer.mask[last], axis=1, count=spaces.mask_size).view(bool)
    return Transitions(
        observation=seal(unpacked(spaces.observation, before)),
        action=buffer.action[rows],
        reward=reward,
        discount=config.gamma**n * ~terminated,
        next_observation=seal(unpacked(spaces.observation, after)),
        next_mask=allowed if spaces.mask_size else None,
    )


def _chosen_rows(rows: range, recency: float, count: int, random: np.random.Generator) -> Array:
    """Drawn evenly, an old step would have been seen many times before a new one was seen once."""
    places = len(rows) * random.random(count) ** (1 / (1 + recency))
    return rows.start + np.minimum(places.astype(np.int64), len(rows) - 1)


class Replay:
    """A buffer for each seed of a stack. All of them have taken `steps` steps.

    `stored` has the chunks that each seed had gathered by then, as far as they still exist.
    """

    def __init__(
        self,
        config: ReplayConfig,
        spaces: Spaces,
        speed: Pace,
        judge: Judge | None,
        stored: Mapping[int, Iterable[Chunk]],
        steps: int,
    ) -> None:
        self._config, self._spaces, self._pace, self._judge = config, spaces, speed, judge
        self.buffers: dict[int, Buffer] = {}
        self.latest: dict[int, Chunk] = {}
        """What the last rollout added."""
        for seed, chunks in stored.items():
            for chunk in chunks:
                self._buffer(seed, chunk.start).add(chunk)
            self._buffer(seed, steps)

    def _buffer(self, seed: int, start: int) -> Buffer:
        if seed not in self.buffers:
            self.buffers[seed] = Buffer(self._spaces, self._config.envs, self._config.buffer_size, start)
        return self.buffers[seed]

    def add(self, seeds: Array, rollout: Rollout) -> None:
        self.buffers = {seed: self.buffers[seed] for seed in seeds.tolist()}
        for member, (seed, buffer) in enumerate(self.buffers.items()):
            chunk = chunk_of(self._spaces, take(rollout, member), buffer.rows.stop, opening=not buffer.rows)
            buffer.add(chunk)
            self.latest[seed] = chunk

    def batches(self, seeds: Array, key: Key) -> Transitions | None:
        """The batches that go with one rollout. None until the buffers hold enough to learn from."""
        buffers, shape = (
            [self.buffers[seed] for seed in seeds.tolist()],
            (self._pace.batches, self._config.batch_size),
        )
        if len(buffers[0].rows) < max(1, min(self._pace.first_step, buffers[0].size)):
            return None
        each = [
            draw(
                buffer,
                self._config,
                _chosen_rows(buffer.rows, self._config.recency, prod(shape), random),
                random,
                self._judge,
            )
            for buffer, random in zip(buffers, generators(key), strict=True)
        ]
        return map_arrays(
            lambda *own: seal(np.stack(own).reshape((len(own), *shape, *own[0].shape[1:]))), *each
        )
