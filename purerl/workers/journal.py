"""Working on a job: training, evaluating when that is due, and reporting what happened."""

import time
from collections import deque
from collections.abc import Generator, Mapping
from dataclasses import replace

import numpy as np

from purerl.core.errors import RunError
from purerl.core.stacks import take
from purerl.training.buffer import is_worth_storing
from purerl.training.evaluate import Score, falls_far_below
from purerl.training.loop import Iteration, TrainState
from purerl.workers.job import Checkpoint, Job, Report, Row
from purerl.workers.live import Live, isolated, started

REPORT_SECONDS = 0.4
RECENT_EPISODES = 50


def work(job: Job) -> Generator[Report, None, None]:
    """Train and evaluate, with a report a few times a second. A failure follows the last good report."""
    return isolated(_reports(job))


def _reports(job: Job) -> Generator[Report, None, None]:
    with started(job) as live:
        journal, last_report = _Journal(job, live), time.monotonic()
        try:
            for iteration in live.iterations:
                journal.add(iteration)
                if (
                    iteration.finished.any()
                    or journal.is_full
                    or time.monotonic() - last_report > REPORT_SECONDS
                ):
                    yield journal.report()
                    last_report = time.monotonic()
        except RunError:
            if journal.has_news:
                yield journal.report(failed=True)
            raise


class _Seed:
    """What a seed's checkpoint holds beside its training."""

    def __init__(self, before: Checkpoint | None) -> None:
        self.recent = deque(before.recent if before else (), RECENT_EPISODES)
        self.score = before.score if before else None
        self.best_return = before.best_return if before else None
        self.sampled: Score | None = None


class _Journal:
    """Gathers what happens between reports."""

    def __init__(self, job: Job, live: Live) -> None:
        self._experiment, self._live, self._state = job.experiment, live, live.first
        self._next = Report.empty()._replace(notices=live.notices)
        self._finished, self._trails = np.zeros(len(job.seeds), bool), live.recorder.keep()
        stored = {int(checkpoint.state.seed): checkpoint for checkpoint in job.checkpoints}
        self._seeds = {seed: _Seed(stored.get(seed)) for seed in job.seeds}
        self.has_news = False

    @property
    def is_full(self) -> bool:
        """Whether so much is new in a replay buffer that it must be stored now."""
        return is_worth_storing(
            self._experiment.agent, len(self._next.chunks) * self._experiment.agent.rollout_size
        )

    def add(self, iteration: Iteration) -> None:
        state, experiment = iteration.state, self._experiment
        due = iteration.finished
        for every, now, before in (
            (experiment.eval.every, state.steps, self._state.steps),
            (experiment.eval.every_episodes, state.episodes, self._state.episodes),
        ):
            due = due | (now // every > before // every) if every else due
        if np.count_nonzero(due):
            self._evaluate(take(state, due))
        logged = iteration.finished | (state.updates % experiment.log.every == 0)
        for member in logged.nonzero()[0] if iteration.metrics else ():
            values = {name: float(f"{each[member]:.6g}") for name, each in iteration.metrics.items()}
            self._next.metrics.append(_row(state, member, values))
        for episode in iteration.episodes:
            self._seeds[episode.seed].recent.append(episode.total)
        for member in iteration.finished.nonzero()[0]:
            self._try_sampling(take(state, np.array([member])))
        if replay := self._live.replay:
            self._next.chunks.extend((seed, replay.latest[seed]) for seed in state.seed.tolist())
        self._next.episodes.extend(iteration.episodes)
        self._state, self._finished, self.has_news = state, iteration.finished, True
        self._trails = self._live.recorder.keep()

    def _evaluate(self, state: TrainState) -> None:
        scores = self._live.evaluate(self._experiment.eval, state)
        for member, (seed, score) in enumerate(zip(state.seed.tolist(), scores, strict=True)):
            own = self._seeds[seed]
            own.score = score
            if own.best_return is None or score.mean_return >= own.best_return:  # of equals, the later
                own.best_return = score.mean_return
                self._next.best[seed] = take(state.agent.policy, member)
            self._next.evaluations.append(_row(state, member, score.summary(self._live.source.info)))

    def _try_sampling(self, state: TrainState) -> None:
        """Greedy play can be stuck where sampled play works, so a bad last score gets a second look."""
        own, config = self._seeds[int(state.seed[0])], self._experiment.eval
        if own.score and not config.sample and falls_far_below(own.score, own.recent):
            [own.sampled] = self._live.evaluate(replace(config, sample=True), state)

    def report(self, *, failed: bool = False) -> Report:
        """After a failure, the environments have moved past the last state, and may be gone."""
        seeds, trails = self._state.seed.tolist(), self._trails()
        collector = self._live.recorder.collector
        looked_into = not failed and not self._live.source.from_a_library
        held = collector.attributes(self._state.seed, self._state.position) if looked_into else None
        for member, seed in enumerate(seeds):
            own = self._seeds[seed]
            self._next.checkpoints[seed] = Checkpoint(
                state=take(self._state, member),
                trail=trails[seed],
                attributes=held[member] if held else None,
                recent=tuple(own.recent),
                score=own.score,
                sampled=own.sampled,
                best_return=own.best_return,
            )
        report, self._next, self.has_news = self._next, Report.empty(), False
        if self._finished.any():
            self._state = take(self._state, ~self._finished)
        return report


def _row(state: TrainState, member: int, values: Mapping[str, float | None]) -> Row:
    counters = state.seed, state.updates, state.steps, state.episodes
    seed, update, step, episode = (int(counter[member]) for counter in counters)
    return Row(seed, update, step, episode, values)
