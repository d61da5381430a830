"""Holding an actor near its first actions, for as long as moving away from them does harm.

A new critic has seen only those actions, so its slopes are wrong, and an actor that followed them freely
would lose what it can do. Held on a tether, it shows the critic where they lead at little cost.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.learning.adopting import with_actor_slowed
from purerl.policies import NetworkPolicy
from purerl.training.loop import Tether

FIRST_REACH, SHORTEST_REACH, LONGEST_REACH = 0.01, 0.001, 10.0
DOUBLING_STEPS, HALVING_STEPS, FADING_STEPS = 6000, 1500, 3000
TOLERANCE = 0.05
"""The share of its first worth that a policy may lose before the tether shortens."""


def new_tether(policy: NetworkPolicy) -> Tether:
    parameters = policy.model.actor.parameters
    sums = np.zeros((len(parameters), 3))
    return Tether(
        first_actor=parameters, reach=np.full(len(sums), FIRST_REACH), first_sums=sums, recent_sums=sums
    )


def adjusted(tether: Tether, rollout: Rollout, *, gamma: float, is_still: Array) -> Tether:
    """The tether grows while the policy earns what it did at first, and shortens while it does not."""
    steps = rollout.reward[0].size
    each = np.stack([np.ones(rollout.reward.shape), rollout.reward, rollout.terminated], axis=-1)
    sums = each.reshape(len(each), steps, 3).cumsum(axis=1)[:, -1]  # in order, whatever the stack
    first, recent = (
        tether.first_sums + is_still[:, None] * sums,
        np.exp(-steps / FADING_STEPS) * tether.recent_sums + sums,
    )
    usual = _worth(first, gamma)
    holds_up = _worth(recent, gamma) >= usual - TOLERANCE * np.abs(usual)
    factor = np.where(is_still, 1, 2 ** np.where(holds_up, steps / DOUBLING_STEPS, -steps / HALVING_STEPS))
    reach = np.clip(factor * tether.reach, SHORTEST_REACH, LONGEST_REACH)
    return replace(tether, reach=reach, first_sums=first, recent_sums=recent)


def _worth(sums: Array, gamma: float) -> Array:
    """The discounted return of a task with this mean reward and this chance of an ending at every step."""
    steps, rewards, endings = sums.T
    return np.asarray(rewards / np.maximum(steps - gamma * (steps - endings), 1e-3 * steps))


def held(tether: Tether, state: Any, rollout: Rollout) -> Any:
    """An agent's state, with its actor drawn back until it is within reach on this rollout's observations."""
    now: NetworkPolicy = state.policy
    first = now.with_networks(actor=replace(now.model.actor, parameters=tether.first_actor))
    a, b = (each.decide(each.outputs_over(rollout), None, rollout.mask) for each in (first, now))
    distance = np.sqrt(np.square(a - b).reshape(len(tether.reach), -1).mean(axis=-1))
    return with_actor_slowed(tether.reach / np.maximum(distance, tether.reach), new=state, old=first)
