"""DDPG (Lillicrap et al., 2016): an actor climbs one critic, and both have slowly following targets.

From this folder: purerl run td3 --env Pendulum-v1 --set agent.name=ddpg:AGENT"""

from dataclasses import replace

import numpy as np

import purerl as rl


@rl.settings
class Config(rl.CriticsConfig):
    critics: int = 1
    exploration_std: rl.NonNegative = 0.2


@rl.record
class State(rl.CriticsState):
    target_actor: rl.Actor


def init(config, spaces, key):
    head = rl.DeterministicHead(
        parts=spaces.action_numbers, std=config.exploration_std, correlations=config.noise_correlations
    )
    first = rl.init_critics(config, spaces, key, head)  # it refuses actions that are not bounded numbers
    return State(**rl.fields_of(first), target_actor=first.policy.model.actor)


def actor_loss(actor, critics, x):
    """The mean of −Q(s, a). This head's action is a = tanh(u), for the actor's outputs u."""
    u, tape = rl.forward(actor, x)
    action = np.tanh(u)
    q, slope = rl.value_and_slope(critics, x, action, rl.first_critic)  # Q and ∂Q/∂a
    return -q.mean(axis=-1), rl.backward(actor, tape, -slope * (1 - action**2) / q.shape[-1])


def update(config, state, windows, *, key, progress):
    policy, targets, target_actor = state.policy, state.target_critics, state.target_actor
    losses, values = [], []
    actor = rl.replay_trainee(config, policy.model.actor, state.actor_moments, progress)
    critics = rl.replay_trainee(config, policy.critics, state.critic_moments, progress)

    for batch in rl.each_batch(policy, rl.n_step(windows, config.gamma), key):
        next_action = np.tanh(rl.forward(target_actor, batch.next_x)[0])
        next_q, _ = rl.critics_forward(targets, batch.next_x, next_action)  # [*stack, sample, critic]
        y = batch.reward + batch.discount * next_q[..., 0]

        loss, gradient = rl.critics_loss(config, critics.network, batch, target=y[..., None])
        critics = rl.stepped(critics, gradient)
        actor = rl.stepped(actor, actor_loss(actor.network, critics.network, batch.x)[1])
        targets = rl.towards(targets, critics.network, config.tau)
        target_actor = rl.towards(target_actor, actor.network, config.tau)
        losses.append(loss)
        values.append(y)

    state = rl.with_actor_and_critics(state, policy, actor, critics, targets)
    metrics = rl.mean_metrics(policy, value_loss=losses, q_value=values)
    return replace(state, target_actor=target_actor), metrics


AGENT = rl.Agent(config=Config, state=State, init=init, update=update, observe=rl.observe_rollout)
