"""Feeding an agent from replay buffers, which a collector fills as it goes."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from math import floor
from typing import Any

import numpy as np

from purerl.core.agent import AnyAgent, Behaviour
from purerl.core.errors import RunError
from purerl.core.keys import Key, derive, draw, generators
from purerl.core.records import Array, seal
from purerl.core.replay import ReplayConfig, Windows
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import map_arrays, take
from purerl.training.buffer import Buffer, Chunk, chunk_of, in_batches
from purerl.training.hindsight import Judge, arrival_in, relabelled
from purerl.training.logs import Logs
from purerl.training.loop import Budget, Feed, TrainState
from purerl.training.teaching import advice

TELLING_ROWS = 64
STEPS_TO_READ_A_LOG = 4000
"""With a log there is much to learn from at once, so each of these first steps brings a gradient step."""


def recent_rows(config: ReplayConfig, state: Any, rows: range, count: int, key: Key) -> Array:
    """Drawn evenly, an old step would have been seen many times before a new one was seen once."""
    places = len(rows) * draw(key, lambda random: random.random(count)) ** (1 / (1 + config.recency))
    return np.asarray(rows.start + np.minimum(places.astype(np.int64), len(rows) - 1))


def batches_due(config: ReplayConfig, budget: Budget, *, steps: int, episodes: int, held: int) -> int:
    """How many batches go with the rollout that begins after so many steps and episodes."""
    # An episode in progress counts as half of one. So even before any ends, a short budget shows as short.
    planned: float = budget.planned
    if budget.unit == "episodes":
        planned = planned * steps // (episodes + config.envs / 2)
    waiting, rate = config.random_steps, config.updates_per_step
    if waiting is None:
        waiting = min(config.usual_random_steps, int(planned) // 8)
    if steps < waiting or held < max(1, min(waiting, config.buffer_size - config.buffer_size % config.envs)):
        return 0
    if rate is None:
        rate = max(config.usual_rate, min(1, config.least_updates / max(1, planned)))
    return floor(rate * (steps + config.rollout_size)) - floor(rate * steps)


class Replay(Feed):
    """A buffer for each seed of a stack. All of them have taken `steps` steps.

    `stored` has the chunks that each seed had gathered by then, as far as they still exist.
    With `logs`, half of each batch comes from there. A `teacher` is asked about every new step.
    """

    def __init__(
        self,
        agent: AnyAgent,
        config: ReplayConfig,
        spaces: Spaces,
        budget: Budget,
        judge: Judge | None,
        stored: Mapping[int, Iterable[Chunk]],
        steps: int,
        *,
        logs: Logs | None = None,
        teacher: Behaviour | None = None,
    ) -> None:
        self._logs, self._teacher = logs, teacher
        self._agent, self._config, self._spaces = agent, config, spaces
        self._budget, self._judge = budget, judge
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

    def add(self, state: TrainState, key: Array, rollout: Rollout) -> None:
        self.store(state.agent, key, rollout)

    def store(self, learner: Any, key: Array, rollout: Rollout) -> None:
        annotate = self._agent.annotate
        extras = annotate(self._config, learner, rollout, derive(key, "annotate")) if annotate else {}
        if not isinstance(extras, dict) or any(
            np.shape(c)[:3] != rollout.reward.shape for c in extras.values()
        ):
            raise RunError("The agent's annotate should give a dict of arrays [*stack, time, env, ...].")
        for member, (seed, buffer) in enumerate(self.buffers.items()):
            own, noted = take((rollout, extras), member)
            if self._teacher:
                noted |= self._asked(self._teacher, buffer, learner.policy, own, derive(key, "ask")[member])
            chunk = chunk_of(self._spaces, own, buffer.rows.stop, opening=not buffer.rows, extras=noted)
            buffer.add(chunk)
            self.latest[seed] = chunk

    def _asked(
        self, teacher: Behaviour, buffer: Buffer, learner: Any, rollout: Rollout, key: Key
    ) -> dict[str, Array]:
        """The teacher's memory is kept in the buffer too, so that a resumed run finds it there."""
        memory = np.zeros((buffer.envs, teacher.memory_size), np.float32)
        if memory.size and buffer.rows:
            memory = buffer.windows(np.array(buffer.rows[-buffer.envs :]), 1).extras["teacher_memory"][:, 0]
        actions, memories = advice(teacher, memory, learner, rollout, key)
        return {"advice": actions} | ({"teacher_memory": memories} if memory.size else {})

    def draw(self, state: TrainState, key: Array, rollout: Callable[[], Rollout]) -> Windows | None:
        """From the earlier rollouts. None until the buffers hold enough to learn from."""
        self.buffers = {seed: self.buffers[seed] for seed in state.seed.tolist()}
        steps, episodes, held = int(state.steps[0]), int(state.episodes[0]), len(self._rows)
        batches = batches_due(self._config, self._budget, steps=steps, episodes=episodes, held=held)
        if batches and self._logs and self._config.updates_per_step is None and steps < STEPS_TO_READ_A_LOG:
            batches = self._config.rollout_size
        return self.windows(state.agent, key, batches) if batches else None

    def windows(self, learner: Any, key: Array, batches: int) -> Windows:
        """So many batches for each seed. With memory, each is made of whole sequences."""
        config = self._config
        from_log = config.batch_size // config.sequence // 2 * config.sequence if self._logs else 0
        own = self._drawn(learner, key, batches, config.batch_size - from_log)
        if not (self._logs and from_log):
            return own
        return _together(
            own, self._logs.windows(learner.policy, key, batches, from_log, own.reward.shape[-1])
        )

    @property
    def _rows(self) -> range:
        return next(iter(self.buffers.values())).rows

    def _drawn(self, learner: Any, key: Array, batches: int, size: int) -> Windows:
        config, sequence = self._config, self._config.envs * np.arange(self._config.sequence)
        firsts = range(self._rows.start, self._rows.stop - sequence[-1])
        count = batches * size // config.sequence
        picked = (self._agent.pick or recent_rows)(config, learner, firsts, count, derive(key, "draw"))
        if picked.shape != (len(key), count) or picked.min() < firsts.start or picked.max() >= firsts.stop:
            raise RunError(f"The agent's pick should give {count} of the rows in {firsts} for each seed.")
        rows = (picked[..., None] + sequence).reshape(len(key), -1)
        return in_batches(
            [*map(self._own_windows, self.buffers.values(), rows, derive(key, "relabel"))], batches
        )

    def _own_windows(self, buffer: Buffer, rows: Array, key: Key) -> Windows:
        if not self._judge:
            return buffer.windows(rows, self._config.n_steps)
        [random] = generators(key)
        chosen = random.random(len(rows)) < self._config.relabel
        later = buffer.reached(rows + random.integers(buffer.steps_left(rows)) * buffer.envs)
        arrival = arrival_in(self._spaces, buffer.windows(_telling_rows(buffer), 1), self._judge)
        return relabelled(
            self._spaces, buffer.windows(rows, 1), self._judge, arrival, chosen=chosen, later=later
        )


def _together(own: Windows, logged: Windows) -> Windows:
    """A log's steps have no row in the buffer, and their extras are 0. Their actions are their own advice."""
    samples = logged.length.shape
    extras = {name: np.zeros(samples + each.shape[3:], each.dtype) for name, each in own.extras.items()}
    extras |= {"advice": logged.action} if "advice" in extras else {}
    logged = replace(logged, extras=extras, row=np.full(samples, -1))
    return map_arrays(
        lambda a, b: seal(np.concatenate([a, b], axis=2, dtype=a.dtype, casting="unsafe")), own, logged
    )


def _telling_rows(buffer: Buffer) -> Array:
    """The latest steps, the latest endings and the best-paid step. A batch may hold no real arrival."""
    rows = buffer.rows
    endings = rows.start + np.flatnonzero(buffer.terminated.view(rows))[-TELLING_ROWS:]
    return np.concatenate(
        [rows[-4 * TELLING_ROWS :], endings, [rows.start + buffer.reward.view(rows).argmax()]]
    )
