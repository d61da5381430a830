"""From a loss for each sample to a step: the chain rule through a network, and the optimizer."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeAlias

import numpy as np

from purerl.core.agent import Progress
from purerl.core.records import Array, seal
from purerl.core.stacks import align, select, take
from purerl.learning.learner import L, Learner, NetworkConfig
from purerl.learning.losses import score_loss, squared_error
from purerl.learning.samples import Samples
from purerl.learning.schedules import scheduled
from purerl.nn.heads import Distribution
from purerl.nn.network import N, Network, Tape, backward, forward, moved
from purerl.nn.optimizers import Optimizer, OptimizerState, clip_by_norm, optimizer_step
from purerl.policies.network_policy import Actor, Model

Loss: TypeAlias = tuple[Array, Array]
"""A loss `[*stack]` and its gradient `[*stack, P]`."""


class PolicyPass(NamedTuple):
    """An actor's forward pass over a batch. `log_prob` is ln π(a | s) for each sample's action."""

    actor: Actor
    batch: Samples
    pi: Distribution
    log_prob: Array
    score: Array
    """The derivative of `log_prob` by the actor's outputs."""
    tape: Tape


def policy_forward(actor: Actor, batch: Samples) -> PolicyPass:
    """Run an actor on a batch."""
    outputs, tape = forward(actor, batch.x)
    pi = actor.distribution(outputs, batch.mask)
    return PolicyPass(actor, batch, pi, *pi.log_prob(batch.action), tape)


def policy_backward(
    now: PolicyPass,
    loss: Array,
    d_log_prob: Array,
    *,
    entropy_bonus: float = 0,
    kl_penalty: Array | None = None,
) -> Loss:
    """The batch's mean of loss − entropy_bonus · H(π) + kl_penalty · KL(π_old ‖ π), and its gradient.

    `loss` is each sample's, and `d_log_prob` its derivative by that sample's ln π.
    """
    pi, batch, d_outputs = now.pi, now.batch, d_log_prob[..., None] * now.score
    if kl_penalty is not None:
        beta = align(np.asarray(kl_penalty, loss.dtype), loss.ndim)
        loss = loss + beta * pi.kl_from(batch.old_outputs)
        d_outputs += beta[..., None] * pi.d_kl_from(batch.old_outputs)
    if entropy_bonus:
        loss = loss - entropy_bonus * pi.entropy()
        d_outputs -= entropy_bonus * pi.d_entropy()
    return np.vecdot(batch.weight, loss), backward(now.actor, now.tape, batch.weight[..., None] * d_outputs)


def policy_gradient_loss(config: NetworkConfig, actor: Actor, batch: Samples) -> Loss:
    """The batch's mean of −γᵗÂ ln π, less the entropy bonus, and its gradient."""
    now = policy_forward(actor, batch)
    advantage = batch.advantage if batch.discount is None else batch.discount * batch.advantage
    loss, d_log_prob = score_loss(now.log_prob, advantage=advantage)
    return policy_backward(now, loss, d_log_prob, entropy_bonus=config.entropy_bonus)


def value_loss(config: NetworkConfig, critic: Network, batch: Samples) -> Loss:
    """`value_weight` times the batch's mean of (v − G)², and its gradient."""
    value, tape = forward(critic, batch.x)
    loss, d_value = squared_error(value[..., 0], target=batch.target)
    weight = config.value_weight * batch.weight
    return np.vecdot(weight, loss), backward(critic, tape, (weight * d_value)[..., None])


class Trainee(NamedTuple, Generic[N]):
    """A network in the middle of an update, with its optimizer and its rate."""

    network: N
    moments: OptimizerState
    optimizer: Optimizer
    rate: Array
    max_grad_norm: float = 0
    frozen: bool = False


def stepped(trainee: Trainee[N], gradient: Array) -> Trainee[N]:
    """One step of the optimizer, down a gradient that is first shortened to `max_grad_norm`."""
    network, moments, optimizer, rate, limit, _ = trainee
    gradient = clip_by_norm(gradient, limit) if limit else gradient
    moments, parameters = optimizer_step(
        optimizer, moments, parameters=network.parameters, gradient=gradient, rate=rate
    )
    return Trainee(moved(network, parameters), moments, optimizer, rate, limit)


def descend(trainee: Trainee[N], loss: Callable[[N, Samples], Loss], batch: Samples) -> Trainee[N]:
    """One step down the gradient of `loss(network, batch)`. A seed whose batch is empty stays as it is."""
    if trainee.frozen:
        return trainee
    new = stepped(trainee, loss(trainee.network, batch)[1])
    if np.count_nonzero(first := batch.weight[..., 0]) == first.size:
        return new
    network, moments = select(np.asarray(batch.weight.any(axis=-1)), new=new[:2], old=trainee[:2])
    return trainee._replace(network=network, moments=moments)


def actor_trainee(config: NetworkConfig, state: Learner, progress: Progress) -> Trainee[Actor]:
    """A learner's actor, ready for `descend`."""
    actor = state.policy.model.actor
    return _trainee(config, state, actor, slice(actor.layers.count), config.learning_rate, progress, "actor")


def critic_trainee(config: NetworkConfig, state: Learner, progress: Progress) -> Trainee[Network]:
    """A learner's critic, ready for `descend`."""
    critic, rate = state.policy.model.critic, config.critic_learning_rate or config.learning_rate
    return _trainee(config, state, critic, slice(-critic.layers.count, None), rate, progress, "critic")


def _trainee(
    config: NetworkConfig, state: Learner, net: N, own: slice, rate: float, progress: Progress, name: str
) -> Trainee[N]:
    both = state.optimizer
    moments = OptimizerState(count=both.count, m=both.m[..., own], v=both.v[..., own])
    now = align(scheduled(config.schedule, rate, progress), net.parameters.ndim)
    return Trainee(net, moments, config.optimizer, now, config.max_grad_norm, state.frozen == name)


def with_trained(
    config: NetworkConfig,
    state: L,
    progress: Progress,
    actor: Trainee[Actor],
    critic: Trainee[Network] | None = None,
) -> L:
    """The learner with these networks and their optimizers. No σ is left below `min_std`."""
    trained: list[Trainee[Any]] = [actor] if critic is None else [actor, critic]
    parameters = np.concatenate([each.network.parameters for each in trained], axis=-1)
    if config.min_std and (numbers := state.policy.decoder.numbers):
        floor = np.maximum(scheduled(config.min_std_schedule, config.min_std, progress), 1e-30)
        log_std = parameters[..., : actor.network.layers.count][..., -numbers:]
        log_std[...] = np.maximum(log_std, align(np.log(floor), log_std.ndim))
    optimizer = OptimizerState(
        count=np.maximum(actor.moments.count, trained[-1].moments.count),
        m=seal(np.concatenate([each.moments.m for each in trained], axis=-1)),
        v=seal(np.concatenate([each.moments.v for each in trained], axis=-1)),
    )
    model = Model(layout=state.policy.model.layout, parameters=seal(parameters))
    return replace(state, policy=replace(state.policy, model=model), optimizer=optimizer)


def seed_by_seed(function: Callable[[Actor, Samples], Array], actor: Actor, samples: Samples) -> Actor:
    """For a step that branches: the actor with the parameters that `function` gives each seed on its own."""
    parameters = np.empty_like(actor.parameters)
    for member in np.ndindex(parameters.shape[:-1]):
        own = take(samples, member)
        parameters[member] = function(take(actor, member), own if own.sequence else take(own, own.weight > 0))
    return replace(actor, parameters=parameters)
