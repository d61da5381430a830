"""Evaluating a job's seeds: when that is due, whether a target is met, and how each one ends."""

import time
from collections import deque
from contextlib import suppress
from dataclasses import replace
from statistics import fmean
from typing import Any

import numpy as np

from purerl.core.errors import RunError
from purerl.core.keys import EPISODE_SEEDS, derive
from purerl.core.records import Array
from purerl.core.stacks import digest, stack, take
from purerl.experiments.sections import EvalConfig
from purerl.policies import Policy
from purerl.policies.lineup import Lineup
from purerl.policies.random_policy import IdlePolicy, RandomPolicy
from purerl.training.evaluate import (
    ERRORS_OF_DOUBT,
    Score,
    beats,
    falls_far_below,
    has_not_improved,
    may_be_idle,
    standard_error,
)
from purerl.training.loop import Episode, TrainState
from purerl.workers.deadline import Deadline
from purerl.workers.evaluation import Evaluator, closer_look, final_look, replays_skipped
from purerl.workers.job import Checkpoint, Job, Reached
from purerl.workers.rating import is_rated, with_rival

RECENT_EPISODES, EARLIEST_EPISODES = 50, 20
FEWEST_TO_CONFIRM = 20
FREE_CONFIRMATIONS = 2
"""So many do not count for `eval.ratio`. A near miss would put off the very evaluation that succeeds."""
GROWTH = 1.05
"""With `eval.ratio`, a run grows by this factor at least, from one evaluation to the next."""
SHORTEST_CUT = 1000
ERRORS_OF_A_FALL = 5
"""The highest of many ratings is itself about two standard errors too high."""


class Standing:
    """What a seed's checkpoint holds beside its training."""

    def __init__(self, before: Checkpoint | None, target: float | None, best: Policy | None) -> None:
        self.recent = deque(before.recent if before else (), RECENT_EPISODES)
        self.lengths = deque(before.lengths if before else (), RECENT_EPISODES)
        self.earliest = list(before.earliest if before else ())
        self.score = before.score if before else None
        self.best, self.best_return = best, before.best_return if before else None
        self.best_excess = before.best_excess if before else 0.0
        self.confirmations = before.confirmations if before else 0
        self.evaluated_at = before.evaluated_at if before else 0
        self.evaluation_steps = before.evaluation_steps if before else 0
        self.has_learned = before.has_learned if before else False
        self.watched = target if target is not None and (not before or before.has_watched(target)) else None
        self.rivals = before.rivals if before else ()
        self.sampled: Score | None = None
        self.random: Score | None = None
        self.idle: Score | None = None
        self.reached: Reached | None = None
        self.timed_out: str | None = None
        self.chosen: str | None = None
        self._is_timed = target is not None and (not before or before.seconds > 0)
        self._began = time.monotonic() - (before.seconds if before else 0)

    @property
    def seconds(self) -> float | None:
        return max(time.monotonic() - self._began, 1e-6) if self._is_timed else None

    def add(self, episode: Episode) -> None:
        self.recent.append(episode.total)
        self.lengths.append(episode.length)
        if episode.number <= EARLIEST_EPISODES:
            self.earliest.append(episode.total)

    def is_beaten_by(self, value: float, excess: float) -> bool:
        """A policy that keeps its limits comes before any that does not. Of equals, the later counts."""
        return self.best_return is None or (-excess, value) >= (-self.best_excess, self.best_return)

    def consider(self, policy: Policy, score: Score) -> None:
        """Keep the policy if it is the best so far."""
        if isinstance(policy, Lineup) and is_rated(policy):
            self.rivals = with_rival(self.rivals, policy, score.value, self.evaluated_at)
            # Ratings are noisy, and a later self is the likelier to be stronger.
            if self.is_beaten_by(score.value + ERRORS_OF_A_FALL * standard_error(score.returns), 0):
                self.best = policy
        if self.is_beaten_by(score.value, score.excess()):
            self.best, self.best_return, self.best_excess = policy, score.value, score.excess()

    def as_fields(self) -> dict[str, Any]:
        """Its part of a `Checkpoint`."""
        own = {name: value for name, value in vars(self).items() if name[0] != "_" and name != "best"}
        return own | {"seconds": self.seconds or 0}


class Examiner:
    """Every `state` is a stack of some of the job's seeds, and one that is `alone` has a single seed."""

    def __init__(self, job: Job, evaluator: Evaluator, deadline: Deadline | None) -> None:
        self._job, self._config, self._evaluator = job, job.experiment.eval, evaluator
        self._deadline = deadline
        stored = {int(checkpoint.state.seed): checkpoint for checkpoint in job.checkpoints}
        target = job.experiment.stop_at
        self.seeds = {seed: Standing(stored.get(seed), target, job.best.get(seed)) for seed in job.seeds}
        evaluator.rivals.update({seed: own.rivals for seed, own in self.seeds.items()})

    def episode_length(self, seed: int) -> float:
        """About how long a seed's next evaluation episode will be."""
        own = self.seeds[seed]
        return fmean(own.score.lengths if own.score else own.lengths or [self._config.max_steps])

    def steps_needed(self, state: TrainState) -> float:
        """About how many steps an evaluation will take, counting those that its resets are worth."""
        resets = self._deadline.reset_steps * len(state.seed) if self._deadline else 0
        return self._config.episodes * (resets + sum(map(self.episode_length, state.seed.tolist())))

    def is_affordable(self, seed: int, steps: int) -> bool:
        """Whether an evaluation is due by `eval.ratio`."""
        own, config = self.seeds[seed], self._config
        if not config.every or steps < max(own.evaluated_at + config.every, GROWTH * own.evaluated_at):
            return False
        allowed = (config.ratio or 0) * steps + self._job.spare_steps
        return own.evaluation_steps + config.episodes * self.episode_length(seed) <= allowed

    def evaluate(self, state: TrainState) -> list[Score]:
        """A score that is the best so far makes its policy the seed's `best`."""
        config, began = self._cut_short(state), time.monotonic()
        scores = [_at_worst(each, config, self._config) for each in self._evaluator.evaluate(config, state)]
        if self._deadline and (steps := sum(sum(score.lengths) for score in scores)) >= SHORTEST_CUT:
            self._deadline.step_seconds = (time.monotonic() - began) / steps
        for member, seed in enumerate(state.seed.tolist()):
            own = self.seeds[seed]
            own.score, own.evaluated_at = scores[member], int(state.steps[member])
            own.evaluation_steps += sum(own.score.lengths)
            closer = (
                self._looked_at_closely(take(state, np.array([member])), own.score)
                if own.score.costs
                else own.score
            )
            if closer or not own.best:
                own.score = scores[member] = closer or own.score
                own.consider(take(state.agent.policy, member), own.score)
            self._evaluator.rivals[seed] = own.rivals
        return scores

    def _looked_at_closely(self, alone: TrainState, score: Score) -> Score | None:
        """A policy that may be the best within its limits is judged on more episodes, if there is time."""
        own, length = self.seeds[int(alone.seed[0])], fmean(score.lengths)
        longer = closer_look(self._job.experiment, length)
        hoped = score.value + ERRORS_OF_DOUBT * standard_error(score.outcomes)
        if longer == self._config or score.excess(-ERRORS_OF_DOUBT) or not own.is_beaten_by(hoped, 0):
            return score
        if self._deadline and not self._deadline.allows(longer.episodes * length):
            return None
        [score] = self._evaluator.evaluate(longer, alone, seeds=_new_seeds(alone, "look closely"))
        own.evaluation_steps += sum(score.lengths)
        return score

    def _cut_short(self, state: TrainState) -> EvalConfig:
        """In a race, a greedy policy that is stuck must not use up the evaluations of those after it.

        What a cut episode would have cost or measured cannot be told, so such a race has no cuts.
        """
        may_cut = self._job.races and not (self._config.metric or self._job.source.config.limits)
        if not may_cut or not (lengths := self.seeds[int(state.seed[0])].lengths):
            return self._config
        longest = max(SHORTEST_CUT, 4 * max(lengths))
        return replace(self._config, max_steps=min(self._config.max_steps, longest))

    def confirm(self, alone: TrainState, target: float) -> bool:
        """An evaluation that meets the target may be luck, so episodes never played before must agree.

        They have new seeds. For an environment that walks through its data, they also come after all others.
        """
        own, usual = self.seeds[seed := int(alone.seed[0])], self._config
        if own.score is None or not (_meets(own.score, target) or self._trains_at(target, own)):
            return False
        longer = closer_look(self._job.experiment, self.episode_length(seed))
        longer = replace(longer, episodes=max(longer.episodes, FEWEST_TO_CONFIRM))
        skip = usual.episodes + own.confirmations * longer.episodes
        steps = (longer.episodes + skip * replays_skipped(self._job.source)) * self.episode_length(seed)
        if self._deadline and not self._deadline.allows(steps):
            return False
        [score] = self._evaluator.evaluate(longer, alone, seeds=_new_seeds(alone, "confirm"), skip=skip)
        own.evaluation_steps += round(steps) if own.confirmations >= FREE_CONFIRMATIONS else 0
        own.confirmations += 1
        if _meets(score, target):
            is_first = own.watched == target
            own.reached = Reached(target=target, seconds=own.seconds, confirmation=score, is_first=is_first)
        return own.reached is not None

    def _trains_at(self, target: float, own: Standing) -> bool:
        """A race's few episodes may all be hard ones. So there the latest training episodes can stand in."""
        if self._config.metric or self._job.source.config.limits:
            return False
        usual, latest = EvalConfig.episodes, list(own.recent)[-EvalConfig.episodes :]
        return self._job.races and self._config.episodes < usual == len(latest) and fmean(latest) >= target

    def hand_over(self, alone: TrainState, waiting: int = 1) -> str:
        """Score the best policy so far, on episodes that did not choose it, in the time that is left.

        Returns its digest.
        """
        own = self.seeds[seed := int(alone.seed[0])]
        policy, length = own.best or take(alone.agent.policy, 0), self.episode_length(seed)
        if self._config.episodes and not self._job.races:
            config, skip = final_look(self._job.experiment, length, self._deadline, waiting)
            skip *= bool(own.best)
            [own.score] = self._evaluator.evaluate(config, alone, baseline=stack([policy]), skip=skip)
        return digest(policy)

    def conclude(self, alone: TrainState) -> None:
        """At a seed's end, choose its policy if it has limits. Else look into a score that seems poor."""
        own = self.seeds[int(alone.seed[0])]
        if self._job.races or own.timed_out or is_rated(alone.agent.policy):
            return
        if self._job.source.config.limits:
            own.chosen = None if own.reached else self.hand_over(alone)
        elif not self._deadline or self._deadline.allows(3 * self.steps_needed(alone)):
            self._try_sampling(alone)
            self._try_baselines(alone)

    def _try_sampling(self, state: TrainState) -> None:
        """Greedy play can be stuck where sampled play works, so a bad last score gets a second look."""
        own, config = self.seeds[int(state.seed[0])], self._config
        if own.score and not config.sample and falls_far_below(own.score.returns, own.recent):
            [sampled] = self._evaluator.evaluate(replace(config, sample=True), state)
            # Where the evaluation has its own data, that is the likelier cause.
            own.sampled = sampled if not config.kwargs or beats(sampled, own.score, errors=2) else None

    def _try_baselines(self, state: TrainState) -> None:
        """A run that seems to have failed is set against random play, and against doing nothing."""
        own, config = self.seeds[int(state.seed[0])], self._config
        if own.score is None or own.reached or self._job.experiment.start_from or not own.earliest:
            return
        spaces, evaluator = self._evaluator.source.spaces, self._evaluator
        is_stuck = has_not_improved(own.score, own.earliest, own.recent, episodes=int(state.episodes[0]))
        if not (is_stuck or (not spaces.mask_size and may_be_idle(own.score, own.earliest))):
            return
        with suppress(RunError):  # an environment that a baseline breaks must not cost a finished run
            random = RandomPolicy(spaces=spaces)
            [own.random] = evaluator.evaluate(replace(config, sample=True), state, baseline=random)
            if not spaces.mask_size:
                idle = IdlePolicy(spaces=spaces)
                [own.idle] = evaluator.evaluate(replace(config, sample=False), state, baseline=idle)


def _meets(score: Score, target: float) -> bool:
    return score.value >= target and not score.excess()


def _new_seeds(alone: TrainState, purpose: str) -> Array:
    return (derive(alone.seed, purpose, alone.updates) % EPISODE_SEEDS).astype(np.int64)


def _at_worst(score: Score, played: EvalConfig, usual: EvalConfig) -> Score:
    """An episode that was cut early must not gain by it. So one that was losing is taken to lose on."""
    if played.max_steps == usual.max_steps or not score.cut:
        return score
    longer = usual.max_steps / played.max_steps
    each = zip(score.returns, score.lengths, strict=True)
    return replace(score, returns=tuple(min(x, x * longer) if n == played.max_steps else x for x, n in each))
