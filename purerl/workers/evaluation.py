"""Scoring policies in environments that are opened for that."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.records import Array
from purerl.core.simulator import VoidStep
from purerl.envs.source import Source
from purerl.experiments.experiment import EvalConfig
from purerl.training.collect import Collector
from purerl.training.evaluate import Score, score, scores_of, tally
from purerl.training.loop import TrainState
from purerl.training.trail import Recorder
from purerl.workers.pool import Caller, Desk

EVALUATED_AT_ONCE = 10


class Evaluator(NamedTuple):
    """Scores the policies of a job that is training."""

    source: Source
    recorder: Recorder
    scorers: Sequence[Caller]
    """The processes that can share out an evaluation."""

    def evaluate(
        self, config: EvalConfig, state: TrainState, *, seeds: Array | None = None, skip: int = 0
    ) -> list[Score]:
        """In environments that training never sees, unless there may be only one.

        `seeds` and `skip` pick other episodes than the usual ones.
        """
        policy, seeds = state.agent.policy, state.seed if seeds is None else seeds
        if self.source.config.copies != 1:
            source = self.source._replace(config=config.applied_to(self.source.config))
            return evaluate_stack(source, config, policy, seeds, skip=skip, callers=self.scorers)
        collector = self.recorder.collector
        assert isinstance(collector, Collector)
        while True:
            try:
                scores = score(collector.simulator, policy, seeds, skip=skip, **rules_of(self.source, config))
                break
            except VoidStep:
                continue
        self.recorder.restore(policy, state.position, state.seed, replay=self.source.habits.repeats)
        return scores


def evaluate_stack(
    source: Source,
    config: EvalConfig,
    policy: Behaviour,
    seeds: Array,
    *,
    skip: int = 0,
    callers: Sequence[Caller] = (),
) -> list[Score]:
    """Score a stack of policies in new environments. The first `skip` episodes are left out.

    `callers` share out the episodes, if those may be played side by side.
    """
    count = min(len(callers), config.episodes // 2) if _forgets(source) else 0
    if count < 2:
        return scores_of(_tally(None, source, config, policy, seeds, skip), source.info)
    shares = pairwise(config.episodes * i // count for i in range(count + 1))
    pending = [
        call(_tally, source, replace(config, episodes=end - start), policy, seeds, skip + start)
        for call, (start, end) in zip(callers[:count], shares, strict=True)
    ]
    return scores_of(np.concatenate([result() for result in pending], axis=1), source.info)


def _forgets(source: Source) -> bool:
    """A user's environment may carry something over a reset, so one copy plays all of a policy's episodes."""
    return source.from_a_library and source.config.copies != 1


def _tally(
    desk: Desk | None, source: Source, config: EvalConfig, policy: Behaviour, seeds: Array, skip: int
) -> Array:
    at_once = min(config.episodes, EVALUATED_AT_ONCE) if _forgets(source) else 1
    try:
        with source.open(len(seeds) * at_once, together=_together(source, at_once)) as simulator:
            return tally(simulator, policy, seeds, at_once=at_once, skip=skip, **rules_of(source, config))
    except VoidStep:
        return _tally(desk, source.guarded(), config, policy, seeds, skip)


def _together(source: Source, at_once: int) -> int:
    """Episodes share an instance only if its rows bear on no other, not even by what they draw."""
    habits, batching = source.habits, source.batching
    return at_once if batching and batching.seeded and habits.repeats and not habits.draws else 1


def rules_of(source: Source, config: EvalConfig) -> dict[str, Any]:
    return {
        "episodes": config.episodes,
        "max_steps": config.max_steps,
        "sample": config.sample,
        "info": source.info,
    }
