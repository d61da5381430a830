"""Working on a job: training, evaluating when that is due, and reporting what happened."""

import time
from collections import deque
from collections.abc import Generator, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from purerl.core.errors import InputError, RunError
from purerl.core.keys import EPISODE_SEEDS, derive
from purerl.core.records import Array
from purerl.core.stacks import take
from purerl.experiments.experiment import column_name
from purerl.policies.random_policy import IdlePolicy, RandomPolicy
from purerl.training.buffer import is_worth_storing
from purerl.training.evaluate import Score, beats, falls_far_below, has_not_improved, may_be_idle
from purerl.training.loop import Iteration, TrainState
from purerl.workers.job import Checkpoint, Job, Reached, Report, Row
from purerl.workers.starting import OpenJob, isolated, started

REPORT_SECONDS = 0.4
RECENT_EPISODES, EARLIEST_EPISODES = 50, 20
FEWEST_TO_CONFIRM = 20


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
                    journal.has_finished_seeds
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

    def __init__(self, before: Checkpoint | None, target: float | None) -> None:
        self.recent = deque(before.recent if before else (), RECENT_EPISODES)
        self.earliest = list(before.earliest if before else ())
        self.score = before.score if before else None
        self.best_return = before.best_return if before else None
        self.confirmations = before.confirmations if before else 0
        self.has_learned = before.has_learned if before else False
        self.watched = target if target is not None and (not before or before.has_watched(target)) else None
        self.sampled: Score | None = None
        self.random: Score | None = None
        self.idle: Score | None = None
        self.reached: Reached | None = None
        self._is_timed = target is not None and (not before or before.seconds > 0)
        self._began = time.monotonic() - (before.seconds if before else 0)

    @property
    def seconds(self) -> float | None:
        return max(time.monotonic() - self._began, 1e-6) if self._is_timed else None


class _Journal:
    """Gathers what happens between reports."""

    def __init__(self, job: Job, live: OpenJob) -> None:
        self._experiment, self._live, self._state = job.experiment, live, live.first
        self._next = Report.empty()._replace(notices=live.notices)
        self._finished, self._trails = np.zeros(len(job.seeds), bool), live.recorder.keep()
        stored = {int(checkpoint.state.seed): checkpoint for checkpoint in job.checkpoints}
        self._seeds = {seed: _Seed(stored.get(seed), job.experiment.stop_at) for seed in job.seeds}
        self._metric_names: set[str] = set()
        self.has_news = False
        if not job.checkpoints:
            self._note_the_start()

    def _note_the_start(self) -> None:
        """A stored policy is scored as it came, so that the best is never worse than that."""
        experiment = self._experiment
        if experiment.start_from and experiment.eval.episodes:
            self._evaluate(self._state)
        if experiment.log.keep_every or experiment.log.keep_every_episodes:
            self._keep(self._state)

    @property
    def has_finished_seeds(self) -> bool:
        return bool(self._finished.any())

    @property
    def is_full(self) -> bool:
        """Whether so much is new in a replay buffer that it must be stored now."""
        return is_worth_storing(
            self._experiment.agent, len(self._next.chunks) * self._experiment.agent.rollout_size
        )

    def add(self, iteration: Iteration) -> None:
        state, experiment = iteration.state, self._experiment
        finished, log = iteration.finished, experiment.log
        if iteration.metrics.keys() - self._metric_names:
            self._note_metrics(iteration.metrics)
        due = finished | self._has_passed(state, experiment.eval.every, experiment.eval.every_episodes)
        if experiment.start_from and experiment.stop_at is not None:
            due = due | (state.updates == 1)  # it may be good enough as it came
        if experiment.eval.episodes and np.count_nonzero(due):
            self._evaluate(take(state, due))
            if experiment.stop_at is not None:
                self._confirm(take(state, due), experiment.stop_at)
                finished = finished | np.isin(state.seed, list(self._live.stopped))
        if log.keep_every or log.keep_every_episodes:
            self._keep(take(state, self._has_passed(state, log.keep_every, log.keep_every_episodes)))
        logged = finished | (state.updates % log.every == 0)
        for member in logged.nonzero()[0] if iteration.metrics else ():
            values = {name: float(f"{each[member]:.6g}") for name, each in iteration.metrics.items()}
            self._next.metrics.append(_row(state, member, values))
        for episode in iteration.episodes:
            self._seeds[episode.seed].recent.append(episode.total)
            if episode.number <= EARLIEST_EPISODES:
                self._seeds[episode.seed].earliest.append(episode.total)
        for member in finished.nonzero()[0]:
            self._try_sampling(alone := take(state, np.array([member])))
            self._try_baselines(alone)
        if replay := self._live.replay:
            self._next.chunks.extend((seed, replay.latest[seed]) for seed in state.seed.tolist())
        self._next.episodes.extend(iteration.episodes)
        self._state, self._finished, self.has_news = state, finished, True
        self._trails = self._live.recorder.keep()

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

    def _confirm(self, state: TrainState, target: float) -> None:
        """An evaluation that meets the target may be luck, so episodes never played before must agree.

        They have new seeds. For an environment that walks through its data, they also come after all others.
        """
        usual = self._experiment.eval
        longer = replace(usual, episodes=max(usual.episodes, FEWEST_TO_CONFIRM))
        for member, seed in enumerate(state.seed.tolist()):
            own = self._seeds[seed]
            if own.score is None or own.score.mean_return < target:
                continue
            alone = take(state, np.array([member]))
            fresh = (derive(alone.seed, "confirm", alone.updates) % EPISODE_SEEDS).astype(np.int64)
            played = usual.episodes + own.confirmations * longer.episodes
            [score] = self._live.evaluator.evaluate(longer, alone, seeds=fresh, skip=played)
            own.confirmations += 1
            if score.mean_return >= target:
                is_first = own.watched == target
                own.reached = Reached(
                    target=target, seconds=own.seconds, confirmation=score, is_first=is_first
                )
                self._live.stopped.add(seed)

    def _evaluate(self, state: TrainState) -> None:
        scores = self._live.evaluator.evaluate(self._experiment.eval, state)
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
            [sampled] = self._live.evaluator.evaluate(replace(config, sample=True), state)
            # Where the evaluation has its own data, that is the likelier cause.
            own.sampled = sampled if not config.kwargs or beats(sampled, own.score, errors=2) else None

    def _try_baselines(self, state: TrainState) -> None:
        """A run that seems to have failed is set against random play, and against doing nothing."""
        own, config = self._seeds[int(state.seed[0])], self._experiment.eval
        if own.score is None or own.reached or self._experiment.start_from or not own.earliest:
            return
        spaces, evaluator = self._live.source.spaces, self._live.evaluator
        is_stuck = has_not_improved(own.score, own.earliest, own.recent, episodes=int(state.episodes[0]))
        if not (is_stuck or (not spaces.mask_size and may_be_idle(own.score, own.earliest))):
            return
        with suppress(RunError):  # an environment that a baseline breaks must not cost a finished run
            random = RandomPolicy(spaces=spaces)
            [own.random] = evaluator.evaluate(replace(config, sample=True), state, baseline=random)
            if not spaces.mask_size:
                idle = IdlePolicy(spaces=spaces)
                [own.idle] = evaluator.evaluate(replace(config, sample=False), state, baseline=idle)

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
                seconds=own.seconds or 0,
                reached=own.reached,
                watched=own.watched,
                confirmations=own.confirmations,
                earliest=tuple(own.earliest),
                has_learned=own.has_learned,
                random=own.random,
                idle=own.idle,
            )
        report, self._next, self.has_news = self._next, Report.empty(), False
        if self._finished.any():
            self._state = take(self._state, ~self._finished)
        return report


def _row(state: TrainState, member: int, values: Mapping[str, float | None]) -> Row:
    counters = state.seed, state.updates, state.steps, state.episodes
    seed, update, step, episode = (int(counter[member]) for counter in counters)
    return Row(seed, update, step, episode, values)
