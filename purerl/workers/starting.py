"""A job with its environments open: started afresh, or brought back to its checkpoints."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from purerl.core.agent import AnyAgent
from purerl.core.keys import derive
from purerl.core.replay import ReplayConfig
from purerl.core.stacks import stack
from purerl.envs.adapters.checked import Checked
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.goals import judging
from purerl.envs.source import Source
from purerl.learning.limits import Lagrangian
from purerl.system.machine import one_thread
from purerl.training.collect import Collects
from purerl.training.episodes import LONGEST_REPLAY
from purerl.training.hindsight import Judge
from purerl.training.logs import Logs, NoCollector, rollouts_of
from purerl.training.loop import Feed, Iteration, TrainState, first_state, iterate
from purerl.training.replay import Replay
from purerl.training.trail import Recorder
from purerl.workers.collectors import SharedCollector, open_collector
from purerl.workers.evaluation import Evaluator
from purerl.workers.job import Job
from purerl.workers.pool import open_pool
from purerl.workers.second_core import SplitUpdate

T = TypeVar("T")
CATCH_UP_SECONDS = 60


class OpenJob(NamedTuple):
    """A job that is ready to train. Each item of `iterations` is one update."""

    source: Source
    first: TrainState
    iterations: Iterator[Iteration]
    recorder: Recorder
    replay: Replay | None
    notices: list[str]
    stopped: set[int]
    """A seed that is added here trains no further."""
    evaluator: Evaluator


@contextmanager
def started(job: Job) -> Iterator[OpenJob]:
    agent, source = job.experiment.working_agent(job.source.spaces), job.source
    config = source.fitted(job.experiment.agent)
    if job.checkpoints:
        source = source.as_seen_by(job.checkpoints[0].state.agent.policy.spaces)
    elif job.starts:
        source = source.as_learned_on_by(job.starts[min(job.starts)].spaces)
    rules, game = job.experiment.game, source.spaces.game
    trained_in = source._replace(
        openings=rules.openings if rules and game and game.is_open and source.config.copies != 1 else 0
    )
    with ExitStack() as held:
        pool = held.enter_context(open_pool(job.children))
        collector: Collects
        if job.experiment.is_offline:
            collector = NoCollector(config.envs)
        elif job.shares:
            callers = pool.everyone if job.collects_here else pool.children
            collector = SharedCollector(callers, trained_in, config, job.seeds)
        else:
            collector = held.enter_context(open_collector(trained_in, config, job.seeds, range(config.envs)))
        if job.splits:
            agent = replace(agent, update=SplitUpdate(pool))
        recorder = Recorder(collector, {int(each.state.seed): each.trail for each in job.checkpoints})
        if job.checkpoints:
            state, notices = _resumed(job, recorder)
        else:
            state, notices = _begun(job, source, collector), []
        feed = _feed(job, agent, source, collector, int(state.steps[0]), held)
        replay = feed if isinstance(feed, Replay) else None
        if replay and job.checkpoints and not replay.buffers[job.seeds[0]].rows:
            notices.append("The replay buffer was dropped, so it fills again before learning goes on.")
        budget, stopped, restrain = job.experiment.budget, set[int](), None
        if state.fine_tuning:
            from purerl.workers.fine_tuning import restrained

            restrain = partial(restrained, config.gamma, budget)
        budgets = source.config.limits
        limits = (
            Lagrangian(
                config,
                budgets,
                budget.planned,
                budget.unit == "episodes",
                sample=job.experiment.eval.sample,
            )
            if budgets
            else None
        )
        if limits and not job.checkpoints:
            state = replace(state, prices=limits.init(source.spaces, derive(state.seed, "limits")))
        iterations = iterate(
            agent, config, budget, state, recorder, feed, stopped=stopped, restrain=restrain, limits=limits
        )
        evaluator = Evaluator(source, recorder, pool.everyone[: None if job.shares else 1], {})
        held.callback(pool.desk.close)  # what an evaluation keeps is opened last, and so is closed first
        yield OpenJob(source, state, iterations, recorder, replay, notices, stopped, evaluator)


def _begun(job: Job, source: Source, collector: Collects) -> TrainState:
    seeds = np.array(job.seeds)
    agent = job.experiment.working_agent(source.spaces)
    learner = agent.init(job.experiment.agent, source.spaces, derive(seeds, "init"))
    state = first_state(job.seeds, learner, collector.start(learner.policy, seeds, None, None, False)[0])
    observe, logged = agent.observe, job.guidance.parts(job.experiment)[0]
    for steps in rollouts_of(logged, bootstraps=False) if logged and observe else ():
        assert observe
        learner = observe(source.fitted(job.experiment.agent), learner, stack([steps] * len(seeds)))
    if not job.starts:
        return replace(state, agent=learner)
    from purerl.workers.fine_tuning import warm_started

    return warm_started(replace(state, agent=learner), job, collector)


def _feed(
    job: Job, agent: AnyAgent, source: Source, collector: Collects, steps: int, held: ExitStack
) -> Feed:
    config, (logged, held_back) = source.fitted(job.experiment.agent), job.guidance.parts(job.experiment)
    if not isinstance(config, ReplayConfig):
        return Feed()
    logs = Logs(config, logged, held_back) if logged else None
    if logs and job.experiment.is_offline:
        return logs
    if logs and config.random_steps is None:  # the log has filled the buffer
        config = replace(config, random_steps=0)
    judge = held.enter_context(_open_judge(source, collector)) if config.relabels(source.spaces) else None
    stored = {seed: job.experience.get(seed, ()) for seed in job.seeds}
    budget = job.experiment.budget
    return Replay(
        agent, config, source.spaces, budget, judge, stored, steps, logs=logs, teacher=job.guidance.teacher
    )


@contextmanager
def _open_judge(source: Source, collector: Collects) -> Iterator[Judge]:
    """What judges relabelled goals: a copy that training has open in this process, or else a new one."""
    assert source.relabelling
    with ExitStack() as held:
        if not isinstance(simulator := getattr(collector, "simulator", None), Checked):
            simulator = held.enter_context(source.guarded().checked(1))
            simulator.reset(np.arange(1), np.arange(1))
        yield held.enter_context(judging(simulator, source.relabelling))


def _resumed(job: Job, recorder: Recorder) -> tuple[TrainState, list[str]]:
    state, habits = stack([checkpoint.state for checkpoint in job.checkpoints]), job.source.habits
    # An environment that counts its resets is given them all again, unless that would take long.
    counts = habits.carried or (not habits.repeats and habits.copies == "independent")
    catch_up = counts and habits.reset_seconds * state.episodes.sum() < CATCH_UP_SECONDS
    position, lost = recorder.restore(state.agent.policy, state.position, state.seed, catch_up=bool(catch_up))
    notices, too_long = [], int(np.count_nonzero(state.position.age > LONGEST_REPLAY))
    if too_long:
        notices.append(
            f"{too_long} episodes in progress are longer than the {LONGEST_REPLAY:,} steps that a checkpoint "
            "keeps, so they start afresh."
        )
    if lost > too_long:
        notices.append(
            f"The environment did not replay the same from its seed and actions, so {lost - too_long} "
            "episodes in progress start afresh. The run goes on, but will differ from an unbroken one."
        )
    held = zip(job.checkpoints, recorder.collector.attributes(state.seed, position), strict=True)
    missed = {
        name for then, now in held if then.attributes for name, _ in then.attributes.items() - now.items()
    }
    if missed and (names := sorted(missed & set(habits.carried) if lost else missed)):
        notices.append(
            f"Not restored in the environment: {', '.join(names[:8])}{' and more' * (len(names) > 8)}. "
            "What depends on that, such as a curriculum, starts again, and will differ from an unbroken run."
        )
    return replace(state, position=position), notices


def isolated(work: Generator[T, None, None]) -> Generator[T, None, None]:
    """Advance `work` with one BLAS thread and our own generators. Between items, the caller's are back."""
    try:
        while True:
            with one_thread(), borrowed_generators:
                item = next(work, None)
            if item is None:
                return
            yield item
    finally:
        with borrowed_generators:
            work.close()
