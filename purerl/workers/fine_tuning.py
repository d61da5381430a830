"""Training on from stored policies, without losing what they can do, and in the units of the new task."""

from dataclasses import replace
from typing import Any

import numpy as np

from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.core.stacks import align, select, stack, take
from purerl.learning.adopting import adopted, can_adopt, in_new_units, lacks_critic, with_actor_slowed
from purerl.learning.returns import discounted_sum, td_error
from purerl.policies import NetworkPolicy, Policy
from purerl.policies.replay_policies import ActorCriticsPolicy, ReplayPolicy
from purerl.training.collect import Collects
from purerl.training.loop import Budget, FineTuning, TrainState
from purerl.workers.cloning import MOST_STEPS, cloned, cloning_steps, in_the_environment, in_the_log
from purerl.workers.job import Job
from purerl.workers.tether import adjusted, held, new_tether

WARM_UP_STEPS, WARM_UP_SHARE = 10_000, 0.25
"""A new critic learns alone for so many steps, or for this share of the budget if that is less."""
STEADY_COUNT = 1e7
FIRST_STEPS = 1000
"""So many show whether the task is still the one that the policy learned."""
CAREFUL_SHARES = {"replay": 0.1, "fresh": 0.25}
"""How much of each step the actor takes, where it is. Its new experience holds only what the policy does
well, so full steps would make it forget the rest."""
SAME_TASK, OTHER_TASK = 0.2, 0.5
"""As the critic's mean error grows from the first to the second, in rewards, that share grows to 1."""
OTHER_UNITS = 5
"""Rewards are in other units if even the largest is so many times smaller than the stored ones."""


def warm_started(state: TrainState, job: Job, collector: Collects) -> TrainState:
    """A first state with the stored policies in it, or with their clones.

    A seed starts from the policy of its own number, or else from the lowest's, whatever its companions.
    """
    seeds, lowest = state.seed.tolist(), job.starts[min(job.starts)]
    stored, fresh = [job.starts.get(seed, lowest) for seed in seeds], take(state.agent.policy, 0)
    new_critic = lacks_critic(fresh, lowest)
    if not can_adopt(fresh, lowest):
        stored = [
            _clone(take(state.agent.policy, i), each, job, collector, seeds[i])
            for i, each in enumerate(stored)
        ]
        lowest, new_critic = stored[0], isinstance(fresh, NetworkPolicy) and len(fresh.model.networks) > 1
        state = replace(state, position=collector.start(state.agent.policy, state.seed, None, None, False)[0])
    agent = stack([adopted(take(state.agent, member), policy) for member, policy in enumerate(stored)])
    if job.experiment.is_offline:  # its own steps will never show that it has gone wrong
        return replace(state, agent=agent)
    seen, position = state.position.observation, state.position
    if (
        agent.policy.spaces.observation != lowest.spaces.observation
    ):  # a rollout shows whether its units differ
        seen = collector.begin(
            agent.policy, position, state.seed, state.steps, state.seed
        )().rollout.observation
        position, _ = collector.start(agent.policy, state.seed, None, None, False)
    policies = [
        in_new_units(take(agent.policy, member), policy.spaces, seen[member].reshape(-1, seen.shape[-1]))
        for member, policy in enumerate(stored)
    ]
    policies = list(map(_with_steady_normaliser, policies)) if new_critic else policies
    tuning = FineTuning(
        new_critic=new_critic,
        errors=np.zeros((len(seeds), 4)),
        largest_reward=np.zeros(len(seeds)),
        tether=new_tether(agent.policy) if new_critic and isinstance(fresh, ActorCriticsPolicy) else None,
    )
    return replace(state, agent=replace(agent, policy=stack(policies)), position=position, fine_tuning=tuning)


def _with_steady_normaliser(policy: Policy) -> Policy:
    """A clone has seen few steps. New ones would shift its statistics, and with them all that it does."""
    if not isinstance(policy, NetworkPolicy) or (seen := policy.observations) is None:
        return policy
    return replace(policy, observations=replace(seen, count=np.maximum(seen.count, STEADY_COUNT)))


def _clone(fresh: Policy, stored: Policy, job: Job, collector: Collects, seed: int) -> Policy:
    experiment, logged = job.experiment, job.guidance.parts(job.experiment)[0]
    steps = cloning_steps(experiment.budget.planned if experiment.steps else MOST_STEPS)
    gather = (
        in_the_log(logged, steps) if logged and experiment.is_offline else in_the_environment(collector, seed)
    )
    return cloned(fresh, stored, gather, gamma=experiment.agent.gamma, steps=steps, seed=seed)


def restrained(
    gamma: float, budget: Budget, before: TrainState, after: TrainState, rollout: Rollout
) -> TrainState:
    """Take back a part of what an update did to the actor, and follow a change in the rewards' units."""
    tuning, policy, learned = before.fine_tuning, before.agent.policy, after.agent
    if tuning is None or not isinstance(policy, NetworkPolicy):
        return after
    if tuning.new_critic:  # it has seen only this actor's own actions, so the actor is then let go gradually
        warm_ups = np.maximum(
            before.steps / WARM_UP_STEPS, budget.used(before) / (WARM_UP_SHARE * budget.planned)
        )
        most = CAREFUL_SHARES["replay"] if isinstance(policy, ReplayPolicy) else 1
        share = most * np.clip((warm_ups - 1) / 2, 0, 1) ** 2
    elif "actor" in policy.model.networks and len(policy.model.networks) == 1:  # no critic can tell
        share = np.ones(len(before.seed))
    else:
        if (is_early := before.steps < FIRST_STEPS).any():
            tuning = replace(
                tuning, errors=tuning.errors + is_early[:, None] * _errors(gamma, policy, rollout)
            )
        share = _share(policy, tuning.errors)
    if np.any(share < 1):
        learned = with_actor_slowed(share, new=learned, old=policy)
    if tuning.tether:
        tether = adjusted(tuning.tether, rollout, gamma=gamma, is_still=share == 0)
        tuning, learned = replace(tuning, tether=tether), held(tether, learned, rollout)
    sizes = rollout.reward
    if not isinstance(policy, ReplayPolicy):  # its statistics are those of sums of rewards
        sizes = discounted_sum(rollout.reward, done=rollout.done, discount=gamma)
    tuning = replace(
        tuning, largest_reward=np.maximum(tuning.largest_reward, np.abs(sizes).max(axis=(-2, -1)))
    )
    return replace(after, agent=_in_smaller_units(learned, after, tuning.largest_reward), fine_tuning=tuning)


def _errors(gamma: float, policy: NetworkPolicy, rollout: Rollout) -> Array:
    """A rollout's part of `FineTuning.errors`."""
    value = policy.values(rollout.observation, rollout.memory, rollout.mask)
    next_value = policy.values(rollout.next_observation, rollout.next_memory, rollout.next_mask)
    delta = td_error(
        rollout.reward, value=value, next_value=next_value, terminated=rollout.terminated, gamma=gamma
    )
    each = (
        np.stack([np.ones_like(delta), delta, delta**2, rollout.reward**2], axis=-1) * rollout.real[..., None]
    )
    return np.asarray(each.reshape(len(each), -1, 4).cumsum(axis=1)[:, -1])  # in order, whatever the padding


def _share(policy: NetworkPolicy, errors: Array) -> Array:
    """A task has changed if the critic's errors lean one way, by more than chance."""
    steps, total, squares, paid = errors.T
    size, is_replay = np.sqrt(paid / steps), isinstance(policy, ReplayPolicy)
    if is_replay and policy.returns is not None:
        size = np.maximum(size, np.sqrt(policy.returns.mean_square[..., 0]))
    lean = (np.abs(total) - 2 * np.sqrt(squares)) / steps / np.maximum(size, 1e-150)
    careful = CAREFUL_SHARES["replay" if is_replay else "fresh"]
    return np.asarray(np.interp(lean, (SAME_TASK, OTHER_TASK), (careful, 1)))


def _in_smaller_units(learned: Any, state: TrainState, largest: Array) -> Any:
    """Larger rewards soon take over the running statistics. Smaller ones never would.

    A rare reward may still be to come, so whole episodes must have been seen first.
    """
    if (returns := learned.policy.returns) is None:
        return learned
    size = np.sqrt(returns.mean_square[..., 0])
    has_seen_enough = (state.steps >= FIRST_STEPS / 2) & (
        (state.episodes >= state.position.age.shape[-1]) | (state.steps >= WARM_UP_STEPS)
    )
    if not (shrunk := has_seen_enough & (largest > 0) & (OTHER_UNITS * largest < size)).any():
        return learned
    factor = align(largest / np.where(shrunk, size, 1), 2)
    rescaled = replace(
        returns,
        count=align(1.0 * state.steps, 2),
        mean=factor * returns.mean,
        variance=factor**2 * returns.variance,
    )
    return replace(learned, policy=replace(learned.policy, returns=select(shrunk, new=rescaled, old=returns)))
