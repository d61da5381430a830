"""Twin delayed deterministic policy gradients (Fujimoto et al., 2018): one action for each state, pushed up
the slope of a critic."""

from collections.abc import Callable
from dataclasses import replace
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.agent import START, Agent, Metrics, Progress, SearchSpace
from purerl.core.keys import Key
from purerl.core.numbers import Fraction, NonNegative
from purerl.core.records import fields_of, record, settings, within
from purerl.core.replay import Windows
from purerl.core.spaces import Spaces
from purerl.learning.critics import (
    CriticsConfig,
    CriticsState,
    critics_loss,
    first_critic,
    init_critics,
    is_actors_turn,
    value_and_slope,
    with_actor_and_critics,
)
from purerl.learning.descent import Loss, stepped
from purerl.learning.off_policy import (
    Batch,
    batch_mean,
    each_batch,
    mean_metrics,
    observe_rollout,
    replay_trainee,
    towards,
    with_relabelled_rewards,
)
from purerl.learning.returns import n_step
from purerl.nn.activations import tanh_chain
from purerl.nn.network import Network, backward, forward
from purerl.nn.squashed import DeterministicHead
from purerl.policies.replay_policies import critics_forward


@settings
class TD3Config(CriticsConfig):
    """TD3."""

    name: str = "td3"
    tau: Fraction = 0.04
    exploration_std: NonNegative = 0.2
    """The deviation of the noise that TD3 explores with, where an action runs from −1 to 1."""
    smoothing_std: NonNegative = 0.2
    """The deviation of the noise on the target's action, so that a narrow peak of Q counts for little."""
    smoothing_clip: NonNegative = 0.5
    """The limit on the noise of `smoothing_std`."""

    search_space: ClassVar[SearchSpace] = {**CriticsConfig.search_space, "exploration_std": "0.05..0.5"}


@record
class TD3State(CriticsState):
    """An actor and its critics, and the actor's slowly moving copy."""

    target_actor: Network


def td3_init(config: TD3Config, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> TD3State:
    """The first state."""
    parts = spaces.action_numbers
    head = DeterministicHead(parts=parts, std=config.exploration_std, correlations=config.noise_correlations)
    state = init_critics(config, spaces, key, head, dtype=dtype)
    actor = state.policy.model.actor
    return TD3State(
        **fields_of(state), target_actor=Network(layers=actor.layers, parameters=actor.parameters)
    )


def td3_loss(config: TD3Config, actor: Network, critics: Network, batch: Batch) -> Loss:
    """The actor's loss: the batch's mean of −Q₁(s, π(s)), and its gradient."""
    outputs, tape = forward(actor, batch.x)
    action = np.tanh(outputs)
    q, d_q = value_and_slope(critics, batch.x, action, first_critic)  # d_q is ∂Q/∂a
    return -batch_mean(q), backward(actor, tape, tanh_chain(action, -d_q) / q.shape[-1])


def td3_update(
    config: TD3Config,
    state: TD3State,
    windows: Windows,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = td3_loss,
    critic_loss: Callable[..., Loss] = critics_loss,
) -> tuple[TD3State, Metrics]:
    """A gradient step for each batch. With the settings of `td3-paper`, it is the paper's Algorithm 1."""
    steps = n_step(windows, config.gamma)  # R = r + γr′ + ..., and γⁿ
    policy = with_relabelled_rewards(config, state.policy, steps)
    actor = replay_trainee(config, policy.model.actor, state.actor_moments, progress)  # with its optimizer
    critics = replay_trainee(config, policy.critics, state.critic_moments, progress)
    targets, target_actor, losses, values = state.target_critics, state.target_actor, [], []
    for batch in each_batch(policy, steps, key):
        # 1. a′ = π′(s′) + clipped noise, and y = R + γⁿ min Q′(s′, a′).
        noise = within(config.smoothing_std * batch.next_noise, -config.smoothing_clip, config.smoothing_clip)
        next_action = within(np.tanh(forward(target_actor, batch.next_x)[0]) + noise, -1, 1)
        y = batch.reward + batch.discount * critics_forward(targets, batch.next_x, next_action)[0].min(
            axis=-1
        )

        # 2. Both critics descend (Q(s, a) − y)².
        error, gradient = critic_loss(config, critics.network, batch, target=y[..., None])
        critics = stepped(critics, gradient)

        # 3. Less often, the actor climbs the first critic, and the target networks follow.
        if is_actors_turn(config, critics):
            actor = stepped(actor, loss(config, actor.network, critics.network, batch)[1])
            targets = towards(targets, critics.network, config.tau)
            target_actor = towards(target_actor, actor.network, config.tau)
        losses.append(error)
        values.append(y)

    state = with_actor_and_critics(replace(state, target_actor=target_actor), policy, actor, critics, targets)
    return state, mean_metrics(policy, value_loss=losses, q_value=values)


AGENT = Agent(config=TD3Config, state=TD3State, init=td3_init, update=td3_update, observe=observe_rollout)
