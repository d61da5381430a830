"""Starting from a policy whose networks do not fit the agent: the agent's own policy first clones it.

This is DAgger. The learner acts, the stored policy says what it would have done, and the learner fits all
the answers so far.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import cycle

import numpy as np

from purerl.core.keys import derive
from purerl.core.logged import Logged
from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.core.simulator import VoidStep
from purerl.core.stacks import map_arrays, stack, take
from purerl.learning.distilling import Lessons, taught
from purerl.learning.off_policy import merged
from purerl.learning.returns import discounted_sum
from purerl.policies import Policy, TablePolicy
from purerl.policies.replay_policies import ActorCriticsPolicy, ReplayPolicy
from purerl.training.collect import Collects
from purerl.training.episodes import Position
from purerl.training.logs import rollouts_of, split
from purerl.training.teaching import advice

ROUNDS, GRADIENT_STEPS = 12, 400
FEWEST_STEPS, MOST_STEPS = 2000, 24_000
EPSILON = 0.05

Gather = Callable[[Policy], Rollout]
"""Gives the next rollout `[time, env]` of one seed's policy."""


def cloning_steps(budget: int) -> int:
    """The steps that cloning takes in the environment, before those of the run's own budget."""
    return min(max(budget // 4, FEWEST_STEPS), MOST_STEPS)


def cloned(
    learner: Policy, teacher: Policy, gather: Gather, *, gamma: float, steps: int, seed: int
) -> Policy:
    """One seed's `learner`, once it acts like the `teacher`."""
    if isinstance(learner, ReplayPolicy | TablePolicy):
        learner = replace(
            learner, epsilon=np.array(0.0 if isinstance(learner, ActorCriticsPolicy) else EPSILON)
        )
    rollouts, actions, memory = list[Rollout](), list[Array](), np.zeros((1, teacher.memory_size), np.float32)
    for turn in range(ROUNDS):
        while sum(each.reward.size for each in rollouts) < steps * (turn + 1) / ROUNDS:
            rollouts.append(rollout := gather(learner))
            advised, [*_, memory] = advice(teacher, memory, learner, rollout)
            actions.append(advised)
            learner = _having_seen(learner, rollout) if turn < ROUNDS * 2 / 3 else learner
        # The early rounds' returns are those of a poor policy, so a Q-function forgets them.
        first = len(rollouts) // 2 * (turn >= ROUNDS * 2 / 3 and hasattr(learner, "q"))
        lessons = _lessons(rollouts[first:], actions[first:], gamma)
        rate = 3e-3 * (1 - turn / ROUNDS)
        learner = taught(learner, lessons, int(derive(seed, "clone", turn)), steps=GRADIENT_STEPS, rate=rate)
    return learner


def _having_seen(learner: Policy, rollout: Rollout) -> Policy:
    learner = replace(learner, spaces=rollout.noted_in(learner.spaces))
    if isinstance(learner, TablePolicy):
        return learner
    observations = merged(learner.observations, rollout.observation[rollout.real][:, None])
    if isinstance(learner, ReplayPolicy):
        return replace(
            learner, observations=observations, returns=merged(learner.returns, rollout.reward[..., None])
        )
    return replace(learner, observations=observations)


def _lessons(rollouts: list[Rollout], actions: list[Array], gamma: float) -> Lessons:
    """Where an episode was cut, the mean reward and the usual chance of an ending are taken to go on."""

    def whole(name: str) -> Array | None:
        parts = [getattr(each, name) for each in rollouts]
        return None if any(part is None for part in parts) else np.concatenate(parts)

    reward, terminated, done, real, observation = (
        np.asarray(whole(name)) for name in ("reward", "terminated", "done", "real", "observation")
    )
    done[-1] = True
    later = (
        (done & ~terminated)
        * gamma
        * reward[real].mean()
        / max(1 - gamma * (1 - terminated[real].mean()), 1e-3)
    )
    value = discounted_sum(reward + later, done=done, discount=gamma)
    lessons = Lessons(observation, whole("memory"), whole("mask"), np.concatenate(actions), value)
    return lessons if real.all() else map_arrays(lambda steps: steps[real][:, None], lessons)


def in_the_environment(collector: Collects, seed: int) -> Gather:
    """The learner acts, in episodes that begin with the first call."""
    seeds, positions = np.array([seed]), list[Position]()

    def gather(policy: Policy) -> Rollout:
        acting = stack([policy])
        position = positions[-1] if positions else collector.start(acting, seeds, None, None, False)[0]
        try:
            collected = collector.begin(
                acting, position, seeds, 0 * seeds, derive(seeds, "clone", len(positions))
            )()
        except VoidStep:
            positions.append(collector.start(acting, seeds, None, None, False)[0])
            return gather(policy)
        positions.append(collected.position)
        return take(collected.rollout, 0)

    return gather


def in_the_log(logged: Logged, count: int) -> Gather:
    """Without an environment, the teacher is asked about `count` of the log's states. Any memory is blank."""
    part = split(logged, count / logged.rows)[1] if count < logged.rows / 2 else logged
    steps = next(rollouts_of(part, bootstraps=False))
    pieces = (
        take(steps, rows)
        for rows in cycle(np.array_split(np.arange(len(steps.reward)), 1 + len(steps.reward) // 500))
    )

    def gather(policy: Policy) -> Rollout:
        piece = next(pieces)
        blank = np.zeros((*piece.reward.shape, policy.memory_size), np.float32)
        return replace(piece, memory=blank) if blank.size else piece

    return gather
