"""From a policy loss to a step: the entropy bonus, the critic's loss, the optimizer and the report."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import TypeAlias

import numpy as np

from purerl.core.agent import Aside, Metrics, Progress
from purerl.core.records import Array
from purerl.core.rollout import Rollout
from purerl.core.stacks import align, select
from purerl.learning.learner import L, NetworkConfig
from purerl.learning.losses import score_loss, squared_error
from purerl.learning.samples import Acted, Samples, flat
from purerl.learning.schedules import scheduled
from purerl.nn.distributions import Distribution
from purerl.nn.moments import explained_variance, mean_where
from purerl.nn.network import Layers, Network, Tape, backward, forward
from purerl.nn.optimizers import clip_by_norm, optimizer_step
from purerl.policies.model import Model, actor_backward, actor_forward, with_min_std
from purerl.policies.network_policy import NetworkPolicy

Loss: TypeAlias = tuple[Array, Array]
"""A loss `[*stack]` and its gradient `[*stack, P]`."""


def actor_loss(
    config: NetworkConfig, model: Model, batch: Samples, pi: Distribution, tape: Tape, each: Loss
) -> Loss:
    """The mean of `each` sample's loss, less the entropy bonus, and the actor's gradient.

    `each` holds the losses and their derivatives by the outputs of `pi`.
    """
    loss, d_outputs = each
    if config.entropy_bonus:
        loss = loss - config.entropy_bonus * pi.entropy()
        d_outputs = d_outputs - config.entropy_bonus * pi.d_entropy()
    return np.vecdot(batch.weight, loss), actor_backward(model, tape, batch.weight[..., None] * d_outputs)


def critic_loss(
    config: NetworkConfig, model: Model, batch: Samples, aside: Aside = partial
) -> Callable[[], Loss]:
    """`value_weight` times the mean of (v − G)², and the critic's gradient. Call the result to get them."""
    weight = config.value_weight * batch.weight
    return aside(regression_loss, model.layout.critic, model.critic_parameters, batch.x, batch.target, weight)


def regression_loss(layers: Layers, parameters: Array, x: Array, target: Array, weight: Array) -> Loss:
    """Σ w (v(x) − G)² for a network v with one output, and its gradient."""
    net = Network(layers=layers, parameters=parameters)
    value, tape = forward(net, x)
    loss, d_value = squared_error(value[..., 0], target=target)
    return np.vecdot(weight, loss), backward(net, tape, (weight * d_value)[..., None])


def together(actor: Loss, critic: Loss) -> Loss:
    return actor[0] + critic[0], np.concatenate([actor[1], critic[1]], axis=-1)


def policy_gradient_loss(config: NetworkConfig, model: Model, batch: Samples) -> Loss:
    """The mean of −γᵗÂ ln π, plus the critic's loss if there is a critic."""
    pi, tape = actor_forward(model, batch.x, batch.mask)
    advantage = batch.advantage if batch.discount is None else batch.discount * batch.advantage
    log_prob, score = pi.log_prob(batch.action)
    loss, d_log_prob = score_loss(log_prob, advantage=advantage)
    d_outputs = d_log_prob[..., None] * score
    actor = actor_loss(config, model, batch, pi, tape, (loss, d_outputs))
    return actor if model.layout.critic is None else together(actor, critic_loss(config, model, batch)())


def descend(
    config: NetworkConfig,
    state: L,
    batches: Iterable[Samples],
    gradient_of: Callable[[Model, Samples], Array],
    progress: Progress,
) -> L:
    """One optimizer step for each batch. A member whose batch is empty stays as it is, optimizer too."""
    model, optimizer = state.policy.model, state.optimizer
    rate = _rates(config, model, progress)
    for batch in batches:
        gradient = gradient_of(model, batch)
        if config.max_grad_norm:
            gradient = clip_by_norm(gradient, config.max_grad_norm)
        stepped, parameters = optimizer_step(
            config.optimizer, optimizer, parameters=model.parameters, gradient=gradient, rate=rate
        )
        if config.whole_episodes and not (busy := batch.weight[..., 0] > 0).all():
            stepped = select(busy, new=stepped, old=optimizer)
            parameters = select(busy, new=parameters, old=model.parameters)
        model, optimizer = Model(layout=model.layout, parameters=parameters), stepped
    if config.min_std:
        model = with_min_std(model, scheduled(config.min_std_schedule, config.min_std, progress))
    return replace(state, policy=replace(state.policy, model=model), optimizer=optimizer)


def fit_critic(config: NetworkConfig, state: L, batches: Iterable[Samples], progress: Progress) -> L:
    """`descend` on the critic's loss alone."""
    model = state.policy.model
    still = np.zeros_like(model.parameters[..., : model.layout.critic_start])

    def gradient(model: Model, batch: Samples) -> Array:
        return np.concatenate([still, critic_loss(config, model, batch)()[1]], axis=-1)

    return descend(config, state, batches, gradient, progress)


def _rates(config: NetworkConfig, model: Model, progress: Progress) -> Array:
    rate = align(scheduled(config.schedule, config.learning_rate, progress), model.parameters.ndim)
    if config.critic_learning_rate is None:
        return rate
    in_critic = np.arange(model.parameters.shape[-1]) >= model.layout.critic_start
    return rate * np.where(in_critic, config.critic_learning_rate / config.learning_rate, 1)


def report(policy: NetworkPolicy, rollout: Rollout, samples: Samples, **each: Array) -> Metrics:
    """The mean over a rollout of `each` `[*stack, sample]` array, and how good the critic was before it.

    `samples` are as `estimate` gave them. Separate heads are averaged.
    """
    real = samples.weight > 0
    metrics = {}
    if policy.model.layout.critic is not None:
        value = samples.target - samples.advantage
        each["value_loss"] = squared_error(value, target=samples.target)[0]
        metrics["explained_variance"] = explained_variance(value, target=samples.target, valid=real)
    metrics = dict(zip(each, mean_where(np.array(list(each.values())), real), strict=True)) | metrics
    if rollout.valid is not None:  # whole episodes: the first target is the episode's discounted return
        first = samples.target[..., : rollout.reward.shape[-1]].mean(axis=-1)
        metrics["discounted_return"] = first * align(policy.reward_scale, first.ndim)
    if not policy.heads:
        return metrics
    averaged = {name: values.mean(axis=-1) for name, values in metrics.items()}
    return averaged | {"first_head_entropy": metrics["entropy"][..., 0]}


def policy_change(old: Acted, new: NetworkPolicy, rollout: Rollout) -> tuple[Array, Array]:
    """For each sample: KL(old ‖ new), and the log ratio of its action."""
    rollout = rollout.in_blocks
    pi = new.distribution(rollout.observation, rollout.mask)
    log_prob, _ = pi.log_prob(new.to_heads(rollout.action))
    return flat(new, pi.kl_from(old.outputs)), flat(new, log_prob) - old.log_prob
