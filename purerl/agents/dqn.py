"""Deep Q-learning (Mnih et al., 2015), with double targets (van Hasselt et al., 2016) and n-step returns."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Agent, Envs, Metrics, Progress, SearchSpace
from purerl.core.errors import InputError
from purerl.core.keys import Key, derive
from purerl.core.numbers import Count, Fraction, NonNegative
from purerl.core.records import Array, record, settings, within
from purerl.core.replay import Windows
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss, stepped
from purerl.learning.losses import huber_loss, squared_error
from purerl.learning.networks import build_layers, policy_fields
from purerl.learning.off_policy import (
    Batch,
    OffPolicyConfig,
    batch_mean,
    each_batch,
    mean_metrics,
    observe_rollout,
    replay_trainee,
    return_bounds,
    towards,
    with_relabelled_rewards,
)
from purerl.learning.returns import n_step
from purerl.learning.schedules import Linear, Schedule, scheduled
from purerl.nn.network import Network, backward, forward, init_network
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.actions import Levels, decoder, refuse_mixed
from purerl.policies.network_policy import Model
from purerl.policies.replay_policies import QNetworkPolicy

MAX_ACTIONS = 10_000


@settings
class DQNConfig(OffPolicyConfig):
    """Double DQN."""

    name: str = "dqn"
    envs: Envs = 2
    rollout_steps: Count = 64
    schedule: Schedule = Linear()
    tau: Fraction = 0.04
    target_every: Count = 1
    """Gradient steps between the moves of the target network. The paper copies it, with a `tau` of 1."""
    double: bool = True
    """The learning network picks the next action, and not the target network as in the first paper."""
    error_clip: NonNegative = 0.0
    """An error counts for at most this much in the gradient, in the network's units. 0 has no limit."""
    epsilon: Fraction = 1.0
    """The share ε of random actions, at the start."""
    epsilon_schedule: Schedule = Linear(floor=0.02, until=0.2)
    """How ε changes."""
    longest_hold: Annotated[Count, Field(le=10_000)] = 64
    """A random action is repeated for up to this many steps, though mostly for few."""
    levels: Levels = 0
    """Split each number of a Box action into this many values."""

    usual_random_steps: ClassVar[int] = 1000
    cells: ClassVar[int] = 1
    search_space: ClassVar[SearchSpace] = {**OffPolicyConfig.search_space, "longest_hold": (1, 8, 64)}


@record
class DQNState:
    """The Q-network inside its policy, its optimizer, and its slowly moving copy."""

    policy: QNetworkPolicy
    moments: OptimizerState
    target: Network


def dqn_init(config: DQNConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> DQNState:
    """The first state. The network has an output for each action, or for each combination of its parts."""
    refuse_mixed(spaces, "dqn")
    if not (counts := decoder(spaces, config.levels).counts):
        raise InputError("dqn needs discrete actions, not a Box. Use 'sac', or set agent.levels=5.")
    if (actions := prod(counts)) > MAX_ACTIONS:
        raise InputError(f"dqn takes up to {MAX_ACTIONS:,} actions, counting all combinations. Use 'ppo'.")
    layers = build_layers(config, spaces, lambda inputs: [config.dense(inputs, actions, critic=True)])
    q = init_network(layers, derive(key, "critic"), scheme=config.critic_init, dtype=dtype)
    policy = QNetworkPolicy(
        model=Model(networks={"q": q}),
        epsilon=np.ones(np.shape(key)),
        longest_hold=config.longest_hold,
        **policy_fields(config, spaces, key),
    )
    return DQNState(policy=policy, moments=init_optimizer(q.parameters), target=q)


def dqn_loss(config: DQNConfig, q: Network, batch: Batch, *, target: Array) -> Loss:
    """The batch's mean of (Q(s, a) − y)², and its gradient."""
    values, tape = forward(q, batch.x)
    taken = batch.action[..., None] == np.arange(values.shape[-1])
    loss, d_value = squared_error(value := np.vecdot(values, taken), target=target)
    if clip := config.error_clip:  # Huber's loss, scaled to agree with the square for small errors
        loss, d_value = (2 * clip * each for each in huber_loss(value - target, clip))
    return batch_mean(loss), backward(q, tape, taken * (d_value / loss.shape[-1])[..., None])


def dqn_target(config: DQNConfig, policy: QNetworkPolicy, q: Network, target: Network, batch: Batch) -> Array:
    """y = R + γⁿ Q′(s′, argmax Q(s′, ·)): the learning network picks the action, and the target values it."""
    next_values = forward(target, batch.next_x)[0]
    picking = forward(q, batch.next_x)[0] if config.double else next_values
    best = policy.masked(picking, batch.next_mask).argmax(axis=-1, keepdims=True)
    return np.asarray(batch.reward + batch.discount * np.take_along_axis(next_values, best, axis=-1)[..., 0])


def dqn_update(
    config: DQNConfig,
    state: DQNState,
    windows: Windows,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = dqn_loss,
) -> tuple[DQNState, Metrics]:
    """A gradient step for each batch. The training loop acts ε-greedily, stores the steps and draws these."""
    steps = n_step(windows, config.gamma)  # R = r + γr′ + ..., and γⁿ
    policy, target = with_relabelled_rewards(config, state.policy, steps), state.target
    q = replay_trainee(config, policy.q, state.moments, progress)  # the network with its optimizer
    lowest, highest = return_bounds(config, policy, steps)  # infinite, unless goals are relabelled
    losses, values = [], []
    for batch in each_batch(policy, steps, key):
        # 1. Set y, and descend (Q(s, a) − y)².
        y = within(dqn_target(config, policy, q.network, target, batch), lowest, highest)
        error, gradient = loss(config, q.network, batch, target=y)
        q = stepped(q, gradient)

        # 2. The target network follows.
        if q.moments.count.item(0) % config.target_every == 0:
            target = towards(target, q.network, config.tau)
        losses.append(error)
        values.append(y)

    metrics = mean_metrics(policy, value_loss=losses, q_value=values) | {"epsilon": policy.epsilon}
    epsilon = scheduled(config.epsilon_schedule, config.epsilon, progress) + np.zeros_like(policy.epsilon)
    policy = replace(policy.with_networks(q=q.network), epsilon=epsilon)
    return replace(state, policy=policy, moments=q.moments, target=target), metrics


AGENT = Agent(config=DQNConfig, state=DQNState, init=dqn_init, update=dqn_update, observe=observe_rollout)
