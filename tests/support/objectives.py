"""Small states and rollouts, and what a policy makes of them."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import settings, strategies as st

from purerl import (
    discounted_sum,
    forward,
    gae,
    samples_of,
)
from purerl.policies.separate_heads import SeparateHeads, dealt
from tests.support.make import (
    ACTIONS,
    agent_config,
    agent_for,
    flat,
    random_rollout,
    random_state,
    randoms,
    with_parameters,
)

PLAIN = {
    "optimizer": "sgd",
    "learning_rate": 1,
    "max_grad_norm": 0,
    "envs": 4,
    "rollout_steps": 5,
    "gamma": 0.9,
}
PLAIN |= {
    "normalize_observations": False,
    "normalize_rewards": False,
    "value_weight": 0.7,
    "entropy_bonus": 0.05,
}
every_action = pytest.mark.parametrize("action", ACTIONS)
one_model = pytest.mark.parametrize("action", [name for name in ACTIONS if "separate" not in name])
few = settings(max_examples=settings().max_examples // 5)


@st.composite
def setups(draw, action, **chosen):
    """A config, a state and a rollout, over random depths, widths, activations, stacks and masks."""
    space, extra = ACTIONS[action]
    network = {"hidden": draw(st.lists(st.integers(1, 4), max_size=2))}
    network["activation"] = draw(st.sampled_from(["tanh", "relu", "sigmoid"]))
    chosen = {
        name: draw(value) if isinstance(value, st.SearchStrategy) else value for name, value in chosen.items()
    }
    config = agent_config(**PLAIN | extra | network | chosen)
    random, stack = draw(randoms), draw(st.sampled_from([(), (3,)]))
    state = random_state(config, space, random, stack)
    return config, state, random_rollout(config, state.policy, random, stack, masked=draw(st.booleans()))


def shared(policy, steps):
    """The same `[*stack, time, env]` for every head."""
    return np.repeat(steps[..., None, :, :], policy.heads, -3) if isinstance(policy, SeparateHeads) else steps


def own_part(policy, array):
    return dealt(array, policy.heads, 3) if isinstance(policy, SeparateHeads) and array is not None else array


def outputs(policy, net, observation):
    """`[*stack, time, env, K]`, with an axis for separate heads before that of time."""
    x = observation[..., None, :, :, :] if isinstance(policy, SeparateHeads) else observation
    return forward(replace(net, parameters=net.parameters[..., None, :]), x)[0]


def values(policy, observation):
    return outputs(policy, policy.model.critic, observation)[..., 0]


def look(state, rollout, parameters):
    """The distribution, the log-probabilities and the values, under other parameters."""
    policy = with_parameters(state, parameters).policy
    actor = policy.model.actor
    pi = actor.head.distribution(outputs(policy, actor, rollout.observation), own_part(policy, rollout.mask))
    value = values(policy, rollout.observation) if "critic" in policy.model.networks else 0
    return pi, pi.log_prob(own_part(policy, rollout.action))[0], value


def targets(state, rollout, lam):
    """What the critic should say: the λ-return, or the Monte Carlo return if λ is None."""
    policy = state.policy
    if lam is None:
        return shared(policy, discounted_sum(rollout.reward, done=rollout.done, discount=0.9))
    value, next_value = values(policy, rollout.observation), values(policy, rollout.next_observation)
    ends = {name: shared(policy, getattr(rollout, name)) for name in ("terminated", "truncated")}
    return value + gae(
        shared(policy, rollout.reward), value=value, next_value=next_value, **ends, gamma=0.9, lam=lam
    )


def samples_for(state, rollout):
    target = targets(state, rollout, 0.8)
    return samples_of(
        state.policy, rollout, advantage=target - values(state.policy, rollout.observation), target=target
    )


def scaled(config, advantage):
    if not getattr(config, "normalize_advantages", False):
        return advantage
    return (advantage - advantage.mean((-2, -1), keepdims=True)) / advantage.std((-2, -1), keepdims=True)


def after(config, state, rollout):
    return flat(agent_for(config).update(config, state, rollout)[0].policy)
