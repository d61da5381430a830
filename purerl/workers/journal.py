"""Working on a job: training, evaluating when that is due, and reporting what happened."""

import time
from collections.abc import Generator, Iterable, Mapping

import numpy as np

from purerl.core.errors import InputError, RunError
from purerl.core.records import Array
from purerl.core.stacks import take
from purerl.experiments.sections import column_name
from purerl.training.buffer import is_worth_storing
from purerl.training.loop import Iteration, TrainState
from purerl.workers.deadline import Deadline
from purerl.workers.examiner import Examiner
from purerl.workers.job import Checkpoint, Job, Report, Row
from purerl.workers.starting import OpenJob, isolated, started

REPORT_SECONDS, PROMPT_SECONDS = 0.4, 0.05


def work(job: Job) -> Generator[Report, None, None]:
    """Train and evaluate, with a report a few times a second. A failure follows the last good report."""
    return isolated(_reports(job))


def _reports(job: Job) -> Generator[Report, None, None]:
    deadline = None if job.seconds is None else Deadline(job.seconds, job.source)
    with started(job) as live:
        journal = _Journal(job, live, deadline)
        began = last_report = time.monotonic()
        try:
            for iteration in () if live.stopped else live.iterations:
                journal.add(iteration)
                wait = PROMPT_SECONDS + (last_report - began) / 20 if job.races else REPORT_SECONDS
                if journal.is_urgent or time.monotonic() - last_report > min(wait, REPORT_SECONDS):
                    yield journal.report()
                    last_report = time.monotonic()
            if journal.has_news:
                yield journal.report()
        except RunError:
            if journal.has_news:
                yield journal.report(failed=True)
            raise


class _Journal:
    """Gathers what happens between reports."""

    def __init__(self, job: Job, live: OpenJob, deadline: Deadline | None) -> None:
        self._experiment, self._live, self._state = job.experiment, live, live.first
        self._races, self._deadline = job.races, deadline
        self._next = Report.empty()._replace(notices=live.notices)
        self._finished, self._trails = np.zeros(len(job.seeds), bool), live.recorder.keep()
        self._examiner = Examiner(job, live.evaluator, deadline)
        self._seeds = self._examiner.seeds
        self._metric_names: set[str] = set()
        self.has_news = False
        if not job.checkpoints:
            self._note_the_start()
        elif job.races:  # the time may have run out just as an evaluation was due
            self._examine(take(self._state, self._is_due(self._state)))
            self.has_news = True

    def _note_the_start(self) -> None:
        """A stored policy is scored as it came, so that the best is never worse than that."""
        experiment = self._experiment
        if experiment.start_from and experiment.eval.episodes:
            self._evaluate(self._state)
        if experiment.log.keep_every or experiment.log.keep_every_episodes:
            self._keep(self._state)

    @property
    def is_urgent(self) -> bool:
        """Whether a seed has ended, a race waits for a score, or a buffer's new rows must be stored now."""
        agent = self._experiment.agent
        is_full = is_worth_storing(agent, len(self._next.chunks) * agent.rollout_size)
        return bool(is_full or np.count_nonzero(self._finished) or (self._races and self._next.evaluations))

    def add(self, iteration: Iteration) -> None:
        state, log = iteration.state, self._experiment.log
        if iteration.metrics.keys() - self._metric_names:
            self._note_metrics(iteration.metrics)
        for episode in iteration.episodes:
            self._seeds[episode.seed].add(episode)
        due = iteration.finished | self._is_due(state)
        if self._deadline and not self._has_time(self._deadline, state, due):
            self._run_out(self._deadline, state)
        elif np.count_nonzero(due):
            self._examine(take(state, due))
        finished = iteration.finished
        if self._live.stopped:
            finished = finished | np.isin(state.seed, list(self._live.stopped))
        if log.keep_every or log.keep_every_episodes:
            self._keep(take(state, self._has_passed(state, log.keep_every, log.keep_every_episodes)))
        logged = finished | (state.updates % log.every == 0)
        for member in logged.nonzero()[0] if iteration.metrics else ():
            values = {name: float(f"{each[member]:.6g}") for name, each in iteration.metrics.items()}
            self._next.metrics.append(_row(state, member, values))
        for member in finished.nonzero()[0]:
            self._examiner.conclude(take(state, np.array([member])))
        if replay := self._live.replay:
            self._next.chunks.extend((seed, replay.latest[seed]) for seed in state.seed.tolist())
        self._next.episodes.extend(iteration.episodes)
        self._state, self._finished, self.has_news = state, finished, True
        self._trails = self._live.recorder.keep()

    def _is_due(self, state: TrainState) -> Array:
        experiment, config = self._experiment, self._experiment.eval
        due = self._has_passed(state, 0 if config.ratio else config.every, config.every_episodes)
        if config.ratio:
            due |= list(map(self._examiner.is_affordable, state.seed.tolist(), state.steps.tolist()))
        if experiment.start_from and experiment.stop_at is not None:
            due |= (state.updates == 1) & (self._state.updates == 0)  # it may be good enough as it came
        return due

    def _has_time(self, deadline: Deadline, state: TrainState, due: Array) -> bool:
        """For any evaluation that is due and another update. The end takes two evaluations, a race's one."""
        steps = self._examiner.steps_needed(state)
        reserved = steps if self._races else 2 * steps
        return deadline.allows_a_turn(reserved=reserved) and deadline.allows(
            steps * due.mean(), reserved=reserved
        )

    def _run_out(self, deadline: Deadline, state: TrainState) -> None:
        """The last policy is evaluated only if it has a rival, and there is time to score the winner too."""
        has_rival = any(self._seeds[seed].best for seed in state.seed.tolist())
        if has_rival and not self._races and deadline.allows(2 * self._examiner.steps_needed(state)):
            self._evaluate(state)
        for member, seed in enumerate(state.seed.tolist()):
            alone = take(state, np.array([member]))
            self._seeds[seed].timed_out = self._examiner.hand_over(alone, waiting=len(state.seed) - member)
            self._live.stopped.add(seed)

    def _note_metrics(self, names: Iterable[str]) -> None:
        """Each name heads a column of `metrics.csv`."""
        for name in names:
            try:
                self._metric_names.add(column_name(str(name)))
            except ValueError as error:
                raise InputError(f"The name of the agent's metric {name!r} {error}.") from None
        for own in self._seeds.values():
            own.has_learned = True

    def _has_passed(self, state: TrainState, steps: int, episodes: int) -> Array:
        """Which seeds passed a multiple of so many steps or episodes in this update. 0 stands for never."""
        passed, before = np.zeros(len(state.seed), bool), self._state
        if steps:
            passed |= state.steps // steps > before.steps // steps
        if episodes:
            passed |= state.episodes // episodes > before.episodes // episodes
        return passed

    def _keep(self, state: TrainState) -> None:
        for member, seed in enumerate(state.seed.tolist()):
            self._next.kept.append((seed, int(state.steps[member]), take(state.agent.policy, member)))

    def _examine(self, state: TrainState) -> None:
        if not (self._experiment.eval.episodes and state.seed.size):
            return
        self._evaluate(state)
        if (target := self._experiment.stop_at) is not None:
            for member, seed in enumerate(state.seed.tolist()):
                if self._examiner.confirm(take(state, np.array([member])), target):
                    self._live.stopped.add(seed)

    def _evaluate(self, state: TrainState) -> None:
        before = {seed: own.best for seed, own in self._seeds.items()}
        for member, score in enumerate(self._examiner.evaluate(state)):
            own = self._seeds[seed := int(state.seed[member])]
            if own.best and own.best is not before[seed]:
                self._next.best[seed] = own.best
            self._next.evaluations.append(_row(state, member, score.summary(self._live.source.info)))
        if self._races:
            self._keep(state)

    def report(self, *, failed: bool = False) -> Report:
        """After a failure, the environments have moved past the last state, and may be gone."""
        seeds, trails = self._state.seed.tolist(), self._trails()
        collector = self._live.recorder.collector
        looked_into = not failed and not self._live.source.from_a_library
        held = collector.attributes(self._state.seed, self._state.position) if looked_into else None
        for member, seed in enumerate(seeds):
            self._next.checkpoints[seed] = Checkpoint(
                state=take(self._state, member),
                trail=trails[seed],
                attributes=held[member] if held else None,
                **self._seeds[seed].as_fields(),
            )
        report, self._next, self.has_news = self._next, Report.empty(), False
        if self._finished.any():
            self._state = take(self._state, ~self._finished)
        return report


def _row(state: TrainState, member: int, values: Mapping[str, float | None]) -> Row:
    counters = state.seed, state.updates, state.steps, state.episodes
    seed, update, step, episode = (int(counter[member]) for counter in counters)
    return Row(seed, update, step, episode, values)
