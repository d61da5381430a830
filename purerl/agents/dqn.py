"""Deep Q-learning (Mnih et al., 2015), with double targets (van Hasselt et al., 2016) and n-step returns."""

from dataclasses import replace
from math import prod
from typing import Annotated, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Envs, Metrics, Progress, SearchSpace
from purerl.core.errors import InputError
from purerl.core.keys import Key, derive
from purerl.core.numbers import Count, Fraction, Whole
from purerl.core.records import Array, record, settings, within
from purerl.core.replay import ReplayAgent, Transitions
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss, stepped
from purerl.learning.encoders import Encoder
from purerl.learning.layouts import encoding_front
from purerl.learning.losses import squared_error
from purerl.learning.off_policy import (
    Batch,
    OffPolicyConfig,
    batch_mean,
    each_batch,
    having_drawn,
    mean_metrics,
    observe,
    return_bounds,
    towards,
    trainee,
)
from purerl.learning.schedules import Linear, Schedule, scheduled
from purerl.nn.categorical import CategoricalHead
from purerl.nn.network import Network, backward, forward, init_network
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.actions import Levels, decoder, refuse_mixed
from purerl.policies.network_policy import Layout, Model
from purerl.policies.replay_policies import QNetworkPolicy

MAX_ACTIONS = 10_000


@settings
class DQNConfig(OffPolicyConfig):
    """Double DQN."""

    name: str = "dqn"
    envs: Envs = 2
    rollout_steps: Count = 64
    random_steps: Annotated[Whole, Field(ge=0)] = 1000
    schedule: Schedule = Linear()
    tau: Fraction = 0.04
    epsilon: Fraction = 1.0
    """The share ε of random actions, at the start."""
    epsilon_schedule: Schedule = Linear(floor=0.02, until=0.2)
    """How ε changes."""
    longest_hold: Annotated[Count, Field(le=10_000)] = 64
    """A random action is repeated for up to this many steps, though mostly for few."""
    levels: Levels = 0
    """Split each number of a Box action into this many values."""
    encoder: Encoder = "auto"
    """`auto` puts images through convolutions, `conv` also any grid, and `dense` nothing."""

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
    front = encoding_front(spaces, config.encoder)
    layers = front.then(config.layers(front.outputs, actions, critic=True))
    q = init_network(layers, derive(key, "critic"), scheme=config.critic_init, dtype=dtype)
    model = Model(
        layout=Layout(actor=q.layers, head=CategoricalHead(counts=(actions,))), parameters=q.parameters
    )
    policy = QNetworkPolicy(
        model=model,
        levels=config.levels,
        longest_hold=config.longest_hold,
        **config.policy_fields(spaces, key, config.encoder),
    )
    return DQNState(policy=policy, moments=init_optimizer(q.parameters), target=q)


def dqn_loss(q: Network, x: Array, *, action: Array, target: Array) -> Loss:
    """The batch's mean of (Q(s, a) − y)², and its gradient. `action` is each action's number."""
    values, tape = forward(q, x)
    taken = action[..., None] == np.arange(values.shape[-1])
    loss, d_value = squared_error(np.vecdot(values, taken), target=target)
    return batch_mean(loss), backward(q, tape, taken * (d_value / loss.shape[-1])[..., None])


def double_target(policy: QNetworkPolicy, q: Network, target: Network, batch: Batch) -> Array:
    """y = r + γⁿ Q′(s′, argmax Q(s′, ·)): the learning network picks the action, and the target values it."""
    next_q = forward(q, batch.next_x)[0]
    if batch.next_mask is not None:
        next_q = np.where(policy.allowed(batch.next_mask), next_q, -np.inf)
    best = next_q.argmax(axis=-1, keepdims=True)
    next_value = np.take_along_axis(forward(target, batch.next_x)[0], best, axis=-1)[..., 0]
    return np.asarray(batch.reward + batch.discount * next_value)


def dqn_update(
    config: DQNConfig, state: DQNState, batches: Transitions, *, key: Key = 0, progress: Progress = START
) -> tuple[DQNState, Metrics]:
    """A gradient step for each batch. The training loop acts ε-greedily, stores the steps and draws these."""
    policy = having_drawn(config, state.policy, batches)
    q = trainee(config, policy.model.actor, state.moments, progress)  # the network with its optimizer
    lowest, highest = return_bounds(config, policy, batches)  # infinite, unless goals are relabelled
    target, losses, values = state.target, [], []
    for batch in each_batch(policy, batches, key):
        y = within(double_target(policy, q.network, target, batch), lowest, highest)
        loss, gradient = dqn_loss(q.network, batch.x, action=policy.number_of(batch.action), target=y)
        q = stepped(q, gradient)
        target = towards(target, q.network, config.tau)
        losses.append(loss)
        values.append(y)

    metrics = mean_metrics(policy, value_loss=losses, q_value=values) | {"epsilon": policy.epsilon}
    epsilon = scheduled(config.epsilon_schedule, config.epsilon, progress) + np.zeros_like(policy.epsilon)
    policy = replace(policy, model=replace(policy.model, parameters=q.network.parameters), epsilon=epsilon)
    return DQNState(policy=policy, moments=q.moments, target=target), metrics


AGENT = ReplayAgent(config=DQNConfig, state=DQNState, init=dqn_init, observe=observe, update=dqn_update)
