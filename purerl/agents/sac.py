"""Soft actor-critic (Haarnoja et al., 2018): maximise the return plus α times the policy's entropy."""

from dataclasses import replace
from functools import partial
from typing import ClassVar

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.agent import START, Metrics, Progress, SearchSpace
from purerl.core.keys import Key
from purerl.core.numbers import Fraction, Positive, Real
from purerl.core.records import Array, fields_of, record, settings
from purerl.core.replay import ReplayAgent, Transitions
from purerl.core.spaces import Spaces
from purerl.learning.critics import (
    CriticsConfig,
    CriticsState,
    action_parts,
    cautious_q,
    critics_loss,
    init_critics,
    is_actors_turn,
    the_mean,
    value_and_slope,
    with_learned,
)
from purerl.learning.descent import Loss, stepped
from purerl.learning.losses import squared_error
from purerl.learning.off_policy import (
    Batch,
    batch_mean,
    each_batch,
    having_drawn,
    mean_metrics,
    observe,
    towards,
    trainee,
)
from purerl.learning.schedules import Linear, Schedule, scheduled
from purerl.nn.modules import Constants
from purerl.nn.network import Network, backward, forward, init_network
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.nn.squashed import SquashedGaussian, SquashedHead


@settings
class SoftConfig(CriticsConfig):
    """The settings of the temperature."""

    temperature: Positive = 0.03
    """The weight of the entropy at the start, for rewards as they are after scaling."""
    target_entropy: Real = -0.5
    """The entropy that the temperature steers towards, in nats for each part of the action."""

    search_space: ClassVar[SearchSpace] = {**CriticsConfig.search_space, "target_entropy": "-2.0..0.3"}


@settings
class SACConfig(SoftConfig):
    """SAC, with a learned temperature."""

    name: str = "sac"
    optimism: Fraction = 0.5
    """At the start, the weight in the target of the critics' mean, against their minimum. The paper has 0.
    The mean makes an agent try what it is unsure of, and the minimum makes its last policy safe."""
    optimism_schedule: Schedule = Linear(until=0.7)
    """How `optimism` changes."""


@record
class SACState(CriticsState):
    """An actor and its critics, and the temperature."""

    log_temperature: Network
    """Its one parameter is ln α."""
    temperature_moments: OptimizerState


def sac_init(
    config: SoftConfig, spaces: Spaces, key: Key, *, quantiles: int = 1, dtype: DTypeLike = np.float32
) -> SACState:
    """The first state."""
    head = SquashedHead(parts=action_parts(config, spaces), correlations=config.noise_correlations)
    state = init_critics(config, spaces, key, head, quantiles=quantiles, dtype=dtype)
    log_alpha = init_network(Constants(size=1, start=np.log(config.temperature)), key, dtype=dtype)
    return SACState(
        **fields_of(state),
        log_temperature=log_alpha,
        temperature_moments=init_optimizer(log_alpha.parameters),
    )


def draw_action(actor: Network, x: Array, noise: Array) -> tuple[Array, Array]:
    """a = tanh(μ(x) + σ(x) · noise), and ln π(a | x)."""
    return SquashedGaussian(outputs=forward(actor, x)[0]).draw(noise)


def soft_actor_loss(actor: Network, critics: Network, batch: Batch, *, alpha: Array) -> tuple[Loss, Array]:
    """The batch's mean of α ln π(a | s) − Q(s, a) for fresh draws of a, its gradient, and the entropy."""
    outputs, tape = forward(actor, batch.x)
    pi = SquashedGaussian(outputs=outputs)
    action, log_prob = pi.draw(batch.noise)
    q, d_q = value_and_slope(critics, batch.x, action, the_mean)  # the critics' mean, and ∂Q/∂a
    d_outputs = pi.backward(batch.noise, action, d_action=-d_q, d_log_prob=alpha)
    loss = batch_mean(alpha * log_prob - q)
    return (loss, backward(actor, tape, d_outputs / q.shape[-1])), -batch_mean(log_prob)


def temperature_gradient(config: SoftConfig, entropy: Array, parts: int) -> Array:
    """The gradient by ln α of ln α · (entropy − target). α rises while the entropy is below its target."""
    return np.asarray(entropy - parts * config.target_entropy)[..., None]


def sac_update(
    config: SACConfig, state: SACState, batches: Transitions, *, key: Key = 0, progress: Progress = START
) -> tuple[SACState, Metrics]:
    """The gradient steps of the paper's Algorithm 1, one for each batch."""
    policy, targets = having_drawn(config, state.policy, batches), state.target_critics
    actor = trainee(config, policy.model.actor, state.actor_moments, progress)  # a network with its optimizer
    critics = trainee(config, policy.critics, state.critic_moments, progress)
    log_alpha = trainee(config, state.log_temperature, state.temperature_moments, progress)
    pessimism = 1 - scheduled(config.optimism_schedule, config.optimism, progress)
    losses, values, entropies = [], [], []
    for batch in each_batch(policy, batches, key):
        alpha = np.exp(log_alpha.network.parameters)

        # 1. Both critics descend (Q(s, a) − y)², where y = r + γⁿ (Q′(s′, a′) − α ln π(a′ | s′)).
        # Q′ lies between the two target critics' mean and, at a pessimism of 1, their minimum.
        next_action, next_log_prob = draw_action(actor.network, batch.next_x, batch.next_noise)
        y = batch.reward + batch.discount * (
            cautious_q(targets, batch.next_x, next_action, pessimism) - alpha * next_log_prob
        )
        loss, gradient = critics_loss(
            critics.network, batch, partial(squared_error, target=y[..., None, :, None])
        )
        critics = stepped(critics, gradient)

        if is_actors_turn(config, critics):
            # 2. The actor descends α ln π(a | s) − Q(s, a).
            (_, gradient), entropy = soft_actor_loss(actor.network, critics.network, batch, alpha=alpha)
            actor = stepped(actor, gradient)
            # 3. The temperature steers the entropy towards its target.
            log_alpha = stepped(log_alpha, temperature_gradient(config, entropy, next_action.shape[-1]))

        # 4. The target critics follow.
        targets = towards(targets, critics.network, config.tau)
        losses.append(loss)
        values.append(y)
        entropies.append(-next_log_prob)

    state = replace(state, log_temperature=log_alpha.network, temperature_moments=log_alpha.moments)
    metrics = mean_metrics(policy, value_loss=losses, q_value=values, entropy=entropies)
    metrics["temperature"] = alpha[..., 0]
    return with_learned(state, policy, actor, critics, targets), metrics


AGENT = ReplayAgent(config=SACConfig, state=SACState, init=sac_init, observe=observe, update=sac_update)
