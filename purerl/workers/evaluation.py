"""Scoring policies in environments that are opened for that."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import inf
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.records import Array
from purerl.core.simulator import Simulator, VoidStep
from purerl.core.stacks import take
from purerl.envs.adapters.checked import Checked
from purerl.envs.games.seated import Seated
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.experiments.sections import EvalConfig
from purerl.policies.lineup import Lineup, is_sampled
from purerl.training.collect import Collector
from purerl.training.evaluate import Score, scores_of, tally
from purerl.training.loop import TrainState
from purerl.training.trail import Recorder
from purerl.workers.pool import Caller, Desk
from purerl.workers.rating import Rival, is_rated, rated_tally

if TYPE_CHECKING:
    from purerl.workers.deadline import Deadline

EVALUATED_AT_ONCE = 10
MOST_EPISODES, MOST_STEPS, MOST_SHARE = 200, 20_000, 0.2
"""Of a closer look. The share is of the run's budget."""


class Evaluator(NamedTuple):
    """Scores the policies of a job that is training."""

    source: Source
    recorder: Recorder
    scorers: Sequence[Caller]
    """The processes that share out an evaluation, of which this one is the first."""
    rivals: dict[int, tuple[Rival, ...]]
    """Where players compete, the earlier selves that each seed is rated against."""

    def evaluate(
        self,
        config: EvalConfig,
        state: TrainState,
        *,
        baseline: Behaviour | None = None,
        seeds: Array | None = None,
        skip: int = 0,
    ) -> list[Score]:
        """In environments that training never sees, unless there may be only one.

        A `baseline` plays in the policy's place. `seeds` and `skip` pick other episodes than the usual ones.
        """
        policy, seeds = baseline or state.agent.policy, state.seed if seeds is None else seeds
        if not is_rated(policy):
            return scored(self._tallies(config, state, policy, seeds, skip), self.source, config)
        scores = []
        for member, seed in enumerate(state.seed.tolist()):
            alone = cast(Lineup, take(policy, np.array([member])))
            play = partial(self._against, config, state, alone, seeds[[member]], 2 * skip)
            tallies = rated_tally(alone, self.rivals.get(seed, ()), config.episodes, self.source.info, play)
            scores += scored(tallies, self.source, config)
        return scores

    def _against(
        self, config: EvalConfig, state: TrainState, policy: Lineup, seeds: Array, skip: int,
        opponents: Mapping[int, Behaviour], episodes: int, first: int,
    ) -> Array:  # fmt: skip
        against = self._replace(source=self.source._replace(opponents=opponents))
        return against._tallies(replace(config, episodes=episodes), state, policy, seeds, skip + first)

    def _tallies(
        self, config: EvalConfig, state: TrainState, policy: Behaviour, seeds: Array, skip: int
    ) -> Array:
        if self.source.config.copies != 1 or not isinstance(self.recorder.collector, Collector):
            source = self.source._replace(config=config.applied_to(self.source.config))
            return tally_stack(source, config, policy, seeds, skip=skip, callers=self.scorers)
        first = 0 if replays_skipped(self.source) else skip
        tallies = self._borrowing(
            replace(config, episodes=skip - first + config.episodes), policy, seeds, first
        )
        replays = self.source.habits.repeats or bool(self.source.habits.rewound)
        self.recorder.restore(state.agent.policy, state.position, state.seed, replay=replays)
        return tallies[:, skip - first :]

    def _borrowing(self, config: EvalConfig, policy: Behaviour, seeds: Array, first: int) -> Array:
        """The only copy plays, as a new one would if it can be rewound."""
        assert isinstance(self.recorder.collector, Collector)
        simulator = self.recorder.collector.simulator
        as_new = simulator.bookmarks.as_new() if isinstance(simulator, Checked) else nullcontext()
        with as_new, suppress(VoidStep):
            return _tally(simulator, self.source, config, policy, seeds, first=first, at_once=1)
        return self._borrowing(config, policy, seeds, first)


def tally_stack(
    source: Source,
    config: EvalConfig,
    policy: Behaviour,
    seeds: Array,
    *,
    skip: int = 0,
    callers: Sequence[Caller] = (),
) -> Array:
    """The `tally` of a stack of policies in new environments. The first `skip` episodes are left out.

    A library's episodes are played side by side, and `callers` share them out. In any other environment one
    copy plays all of a policy's episodes in a row, and unless it is known to forget, those left out too.
    """
    if replays_skipped(source):
        from_the_first = replace(config, episodes=skip + config.episodes)
        return _in_new(None, source, from_the_first, policy, seeds, 0)[:, skip:]
    if not callers:
        return _in_new(None, source, config, policy, seeds, skip)
    count = max(1, min(len(callers), config.episodes // 2)) if plays_side_by_side(source) else 1
    shares = pairwise(config.episodes * i // count for i in range(count + 1))
    pending = [
        call(_in_new, source, replace(config, episodes=end - start), policy, seeds, skip + start)
        for call, (start, end) in zip(callers[:count], shares, strict=True)
    ]
    return np.concatenate([result() for result in pending], axis=1)


def scored(tallies: Array, source: Source, config: EvalConfig) -> list[Score]:
    return scores_of(tallies, source.info, source.config.limits, config.metric)


def closer_look(experiment: Experiment, length: float) -> EvalConfig:
    """A few episodes cannot show that a limit is kept. So with limits it has more, of about this `length`."""
    config, steps = experiment.eval, min(MOST_STEPS, MOST_SHARE * (experiment.steps or inf))
    if not experiment.env.limits:
        return config
    return replace(config, episodes=max(config.episodes, min(MOST_EPISODES, int(steps / length))))


def final_look(
    experiment: Experiment, length: float, deadline: "Deadline | None", waiting: int = 1
) -> tuple[EvalConfig, int]:
    """How the chosen policy is scored, and how many episodes to leave out, since they may have chosen it."""
    config = closer_look(experiment, length)
    return deadline.shortened(config, length, waiting) if deadline else config, config.episodes


def acting_seconds(source: Source) -> float:
    """About what a step of an evaluation takes beside the simulator's own time."""
    return 2e-6 if plays_side_by_side(source) else 4e-5


def replays_skipped(source: Source) -> bool:
    """Whether an episode can be reached only by playing all those before it."""
    return not (plays_side_by_side(source) or source.habits.forgets)


def plays_side_by_side(source: Source) -> bool:
    return source.from_a_library and source.config.copies != 1


def _in_new(
    desk: Desk | None, source: Source, config: EvalConfig, policy: Behaviour, seeds: Array, first: int
) -> Array:
    at_once = min(config.episodes, EVALUATED_AT_ONCE) if plays_side_by_side(source) else 1
    together = at_once if source.batching and source.batching.seeded else 1
    try:
        with _opened(desk, source, len(seeds) * at_once, together) as simulator:
            return _tally(simulator, source, config, policy, seeds, first=first, at_once=at_once)
    except VoidStep:
        return _in_new(desk, source.guarded(), config, policy, seeds, first)


def _opened(
    desk: Desk | None, source: Source, count: int, together: int
) -> AbstractContextManager[Simulator]:
    """Opening can take longer than playing. So a job keeps copies that forget, for its next evaluation."""
    if desk is None or source.habits.draws or not source.habits.forgets:
        return source.open(count, together=together)
    wanted, (kept, closing, simulator) = (
        (count, source.habits),
        desk.kept.get("evaluation", (None, None, None)),
    )
    if kept != wanted:
        closing = closing or desk.enter_context(ExitStack())
        closing.close()
        simulator = closing.enter_context(source.open(count, together=together))
        desk.kept["evaluation"] = wanted, closing, simulator
    return nullcontext(simulator)


def _tally(
    simulator: Simulator,
    source: Source,
    config: EvalConfig,
    policy: Behaviour,
    seeds: Array,
    *,
    first: int,
    at_once: int,
) -> Array:
    return tally(
        Seated(simulator, source.spaces, source.opponents) if source.opponents else simulator,
        policy,
        seeds,
        episodes=config.episodes,
        max_steps=config.max_steps,
        at_once=at_once,
        first=first,
        sample=config.sample or is_sampled(policy),
        readings=source.readings,
    )
