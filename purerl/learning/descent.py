"""From a loss for each sample to a step: the chain rule through a network, and the optimizer."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, NamedTuple, TypeAlias

import numpy as np

from purerl.core.agent import Progress
from purerl.core.records import Array
from purerl.core.stacks import align, select, take
from purerl.learning.learner import L, Learner, NetworkConfig
from purerl.learning.losses import score_loss, squared_error
from purerl.learning.networks import ModelConfig
from purerl.learning.samples import Samples
from purerl.learning.schedules import scheduled
from purerl.nn.heads import Distribution
from purerl.nn.network import N, Network, Tape, backward, forward, moved
from purerl.nn.optimizers import Optimizer, OptimizerState, clip_by_norm, optimizer_step
from purerl.policies.network_policy import Actor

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
    pulls: Sequence[tuple[float, Array]] = (),
) -> Loss:
    """The batch's mean of loss − entropy_bonus · H(π) + kl_penalty · KL(π_old ‖ π), and its gradient.

    `loss` is each sample's, and `d_log_prob` its derivative by that sample's ln π. Each of `pulls` adds
    another KL term, by its weight and the outputs of the distribution that it is taken from.
    """
    pi, batch, d_outputs = now.pi, now.batch, d_log_prob[..., None] * now.score
    for weight, outputs in pulls if kl_penalty is None else [(kl_penalty, batch.old_outputs), *pulls]:
        beta = align(np.asarray(weight, loss.dtype), loss.ndim)
        loss = loss + beta * pi.kl_from(outputs)
        d_outputs += beta[..., None] * pi.d_kl_from(outputs)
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


def trainee_of(
    config: ModelConfig, network: N, moments: OptimizerState, progress: Progress, rate: float | None = None
) -> Trainee[N]:
    """A network with its optimizer, and with `rate` or the config's own, as far as its schedule has come."""
    now = align(scheduled(config.schedule, rate or config.learning_rate, progress), network.parameters.ndim)
    return Trainee(network, moments, config.optimizer, now, config.max_grad_norm)


def stepped(trainee: Trainee[N], gradient: Array) -> Trainee[N]:
    """One step of the optimizer, down a gradient that is first shortened to `max_grad_norm`."""
    network, moments, optimizer, rate, limit = trainee
    gradient = clip_by_norm(gradient, limit) if limit else gradient
    moments, parameters = optimizer_step(
        optimizer, moments, parameters=network.parameters, gradient=gradient, rate=rate
    )
    return Trainee(moved(network, parameters), moments, optimizer, rate, limit)


def descend(trainee: Trainee[N], loss: Callable[[N, Samples], Loss], batch: Samples) -> Trainee[N]:
    """One step down the gradient of `loss(network, batch)`. A seed whose batch is empty stays as it is.

    So does a network whose loss gives an empty gradient.
    """
    if not (gradient := loss(trainee.network, batch)[1]).size:
        return trainee
    new = stepped(trainee, gradient)
    if np.count_nonzero(first := batch.weight[..., 0]) == first.size:
        return new
    network, moments = select(np.asarray(batch.weight.any(axis=-1)), new=new[:2], old=trainee[:2])
    return trainee._replace(network=network, moments=moments)


def actor_trainee(config: NetworkConfig, state: Learner, progress: Progress) -> Trainee[Actor]:
    """A learner's actor, ready for `descend`."""
    return trainee_of(config, state.policy.model.actor, state.optimizer["actor"], progress)


def critic_trainee(config: NetworkConfig, state: Learner, progress: Progress) -> Trainee[Network]:
    """A learner's critic, ready for `descend`."""
    critic, moments = state.policy.model.critic, state.optimizer["critic"]
    return trainee_of(config, critic, moments, progress, config.critic_learning_rate)


def with_trained(
    config: NetworkConfig,
    state: L,
    progress: Progress,
    actor: Trainee[Actor],
    critic: Trainee[Network] | None = None,
) -> L:
    """The learner with these networks and their optimizers. No σ is left below `min_std`."""
    if config.min_std and (numbers := state.policy.decoder.numbers):
        floor = scheduled(config.min_std_schedule, config.min_std, progress)
        actor = with_least_std(actor, floor, numbers)
    trained: dict[str, Trainee[Any]] = {"actor": actor} | ({"critic": critic} if critic else {})
    policy = state.policy.with_networks(**{name: each.network for name, each in trained.items()})
    optimizers = state.optimizer | {name: each.moments for name, each in trained.items()}
    return replace(state, policy=policy, optimizer=optimizers)


def with_least_std(actor: Trainee[N], floor: Array, numbers: int) -> Trainee[N]:
    """A Gaussian actor, whose last parameters are ln σ for its `numbers`, with no σ below `floor`."""
    parameters = actor.network.parameters.copy()
    log_std = parameters[..., parameters.shape[-1] - numbers :]
    log_std[...] = np.maximum(log_std, align(np.log(np.maximum(floor, 1e-30)), log_std.ndim))
    return actor._replace(network=moved(actor.network, parameters))


def seed_by_seed(function: Callable[[Actor, Samples], Array], actor: Actor, samples: Samples) -> Actor:
    """For a step that branches: the actor with the parameters that `function` gives each seed on its own."""
    parameters = np.empty_like(actor.parameters)
    for member in np.ndindex(parameters.shape[:-1]):
        own = take(samples, member)
        parameters[member] = function(take(actor, member), own if own.sequence else take(own, own.weight > 0))
    return replace(actor, parameters=parameters)
