"""A job: some seeds of one experiment, trained as one stack. It is the same work wherever it runs."""

import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from purerl.agents import agent_named
from purerl.core.agent import Behaviour
from purerl.core.errors import InputError, RunError
from purerl.core.keys import derive
from purerl.core.records import Array, Frozen, record
from purerl.core.stacks import stack, take
from purerl.envs.making import EnvFactory
from purerl.envs.source import Source, source_of
from purerl.experiments.experiment import EvalConfig, Experiment
from purerl.policies import Policy
from purerl.system.blas import one_thread
from purerl.training.evaluate import Score, score
from purerl.training.loop import Episode, Iteration, TrainState, first_state, iterate
from purerl.training.position import extend_trail, stack_trails
from purerl.workers.collectors import open_collector
from purerl.workers.helper import Helper

REPORT_SECONDS = 0.4
EVALUATED_AT_ONCE = 10
MAX_NUMBERS = 10**9


@record
class Checkpoint:
    """One seed, between two updates."""

    state: TrainState
    trail: Frozen
    """The latest actions `[time, env, parts]`, which replay the episodes in progress."""
    score: Score | None = None
    """The latest evaluation."""
    best_return: float | None = None


class Job(NamedTuple):
    experiment: Experiment
    source: Source
    seeds: Sequence[int]
    checkpoints: Sequence[Checkpoint] = ()
    """One for each seed, or none at the start."""
    workers: int = 1
    """The processes that collect."""
    helped: bool = False
    """Whether a second process takes what the agent's update sets aside."""


class Row(NamedTuple):
    """Named numbers about one seed at one moment."""

    seed: int
    update: int
    step: int
    episode: int
    values: Mapping[str, float | None]


class Report(NamedTuple):
    """All that happened since a job's last report."""

    checkpoints: dict[int, Checkpoint]
    best: dict[int, Policy]
    """The policies that beat their seed's earlier evaluations."""
    episodes: list[Episode]
    metrics: list[Row]
    evaluations: list[Row]
    restarted: int = 0
    """Episodes that did not replay, and began afresh."""

    def followed_by(self, later: "Report") -> "Report":
        return Report(
            self.checkpoints | later.checkpoints,
            self.best | later.best,
            self.episodes + later.episodes,
            self.metrics + later.metrics,
            self.evaluations + later.evaluations,
            self.restarted + later.restarted,
        )


def check(experiment: Experiment, factory: EnvFactory | None = None) -> Source:
    """Everything that can be found wrong before training: the environment, its fit to the agent, the size."""
    config, source = experiment.agent, source_of(experiment.env, factory)
    if (numbers := config.rollout_size * config.width(source.spaces)) > MAX_NUMBERS:
        raise InputError(
            f"A rollout would hold {numbers:,} numbers; the limit is {MAX_NUMBERS:,}. "
            "Lower agent.envs, agent.rollout_steps or agent.hidden."
        )
    with one_thread():
        agent_named(config.name).init(config, source.spaces, 0)
    return source


@contextmanager
def started(job: Job) -> Iterator[tuple[TrainState, Iterator[Iteration], int]]:
    """Open a job's environments. Gives its first state, its updates, and how many episodes did not replay."""
    config, agent = job.experiment.agent, agent_named(job.experiment.agent.name)
    with open_collector(job.source, config, job.seeds, job.workers) as collector, ExitStack() as helpers:
        if job.helped and agent.sets_aside:
            helper = helpers.enter_context(closing(Helper()))
            agent = replace(agent, update=partial(agent.update, aside=helper))
        if job.checkpoints:
            state = stack([checkpoint.state for checkpoint in job.checkpoints])
            trail = stack_trails([checkpoint.trail for checkpoint in job.checkpoints])
            position, lost = collector.start(state.agent.policy, state.position, trail)
            state = replace(state, position=position)
        else:
            learner = agent.init(config, job.source.spaces, derive(np.array(job.seeds), "init"))
            position, lost = collector.start(learner.policy, None, None)
            state = first_state(job.seeds, learner, position)
        yield state, iterate(agent, config, job.experiment.budget, state, collector), lost


def evaluate_stack(source: Source, config: EvalConfig, policy: Behaviour, seeds: Array) -> list[Score]:
    """Score a stack of policies in fresh environments, which training never sees."""
    at_once = min(config.episodes, EVALUATED_AT_ONCE)
    with source.open(len(seeds) * at_once) as simulator:
        return score(
            simulator, policy, seeds, episodes=config.episodes, at_once=at_once, max_steps=config.max_steps,
            sample=config.sample, info=source.info,
        )  # fmt: skip


def work(job: Job) -> Generator[Report, None, None]:
    """Train and evaluate, with a report a few times a second. A failure follows the last good report."""
    with one_thread(), started(job) as (state, iterations, lost):
        journal, last_report = _Journal(job, state, lost), time.monotonic()
        try:
            for iteration in iterations:
                journal.add(iteration)
                if iteration.finished.any() or time.monotonic() - last_report > REPORT_SECONDS:
                    yield journal.report()
                    last_report = time.monotonic()
        except RunError:
            if journal.has_news:
                yield journal.report()
            raise


class _Journal:
    """Gathers what happens between reports."""

    def __init__(self, job: Job, state: TrainState, lost: int) -> None:
        self._job, self._state, self._next = job, state, Report({}, {}, [], [], [], lost)
        self._actions: list[Array] = []
        self._finished = np.zeros(len(job.seeds), bool)
        self._latest = {int(checkpoint.state.seed): checkpoint for checkpoint in job.checkpoints}
        self._scores = {seed: (each.score, each.best_return) for seed, each in self._latest.items()}

    @property
    def has_news(self) -> bool:
        return bool(self._actions)

    def add(self, iteration: Iteration) -> None:
        state, experiment = iteration.state, self._job.experiment
        due = iteration.finished
        for every, now, before in (
            (experiment.eval.every, state.steps, self._state.steps),
            (experiment.eval.every_episodes, state.episodes, self._state.episodes),
        ):
            due = due | (now // every > before // every) if every else due
        if np.count_nonzero(due):
            self._evaluate(take(state, due))
        for member in (iteration.finished | (state.updates % experiment.log.every == 0)).nonzero()[0]:
            values = {name: float(f"{each[member]:.6g}") for name, each in iteration.metrics.items()}
            self._next.metrics.append(_row(state, member, values))
        self._next.episodes.extend(iteration.episodes)
        self._actions.append(iteration.rollout.action)
        self._state, self._finished = state, iteration.finished

    def _evaluate(self, state: TrainState) -> None:
        source = self._job.source
        scores = evaluate_stack(source, self._job.experiment.eval, state.agent.policy, state.seed)
        for member, (seed, result) in enumerate(zip(state.seed.tolist(), scores, strict=True)):
            _, best = self._scores.get(seed, (None, None))
            if best is None or result.mean_return >= best:  # of equals, the one that trained longer
                best = result.mean_return
                self._next.best[seed] = take(state.agent.policy, member)
            self._scores[seed] = result, best
            self._next.evaluations.append(_row(state, member, result.summary(source.info)))

    def report(self) -> Report:
        for member, seed in enumerate(self._state.seed.tolist()):
            state, before = take(self._state, member), self._latest.get(seed)
            trail = extend_trail(
                None if before is None else before.trail,
                [each[member] for each in self._actions],
                state.position,
            )
            result, best = self._scores.get(seed, (None, None))
            checkpoint = Checkpoint(state=state, trail=trail, score=result, best_return=best)
            self._latest[seed] = self._next.checkpoints[seed] = checkpoint
        report, self._next, self._actions = self._next, Report({}, {}, [], [], []), []
        if self._finished.any():
            self._state = take(self._state, ~self._finished)
        return report


def _row(state: TrainState, member: int, values: Mapping[str, float | None]) -> Row:
    counters = state.seed, state.updates, state.steps, state.episodes
    seed, update, step, episode = (int(counter[member]) for counter in counters)
    return Row(seed, update, step, episode, values)
