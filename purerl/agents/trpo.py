"""Trust-region policy optimisation: the best step for the surrogate whose KL stays within a bound."""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from purerl.core.agent import START, Agent, Envs, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative, Positive
from purerl.core.records import Array, settings
from purerl.core.rollout import Rollout
from purerl.core.stacks import take
from purerl.learning.descent import Loss, actor_loss, fit_critic, policy_change, report
from purerl.learning.learner import BatchedConfig, Learner, absorb, init_learner
from purerl.learning.losses import surrogate_loss
from purerl.learning.samples import Samples, acted, estimate, minibatches, standardised, with_old_policy
from purerl.nn.conjugate_gradient import conjugate_gradient
from purerl.nn.distributions import Distribution
from purerl.nn.network import Tape
from purerl.policies.model import Model, actor_backward, actor_forward, actor_tangent


@settings
class TRPOConfig(BatchedConfig):
    """TRPO. Its state is a `Learner`. The optimizer, its rate and the mini-batches serve the critic alone."""

    name: Literal["trpo"] = "trpo"
    envs: Envs = 8
    rollout_steps: Count = 128
    max_kl: Positive = 0.01
    """The bound on each step's mean KL."""
    cg_iterations: Annotated[Count, Field(le=1000)] = 10
    """Iterations of conjugate gradients."""
    damping: NonNegative = 0.1
    """Added to the Fisher matrix's diagonal."""
    backtracks: Annotated[Count, Field(le=100)] = 10
    """Step lengths that the line search tries, each 0.8 of the last."""
    critic_epochs: Annotated[Count, Field(le=1000)] = 10
    """The critic's passes over each rollout."""
    gae_lambda: Fraction = 0.95
    """λ: 0 is the one-step error, 1 the whole return."""


def trpo_loss(config: TRPOConfig, model: Model, batch: Samples) -> Loss:
    """The surrogate −E[rÂ], and the actor's gradient."""
    assert batch.old_log_prob is not None
    pi, tape = actor_forward(model, batch.x, batch.mask)
    log_prob, score = pi.log_prob(batch.action)
    loss, d_log_prob = surrogate_loss(log_prob - batch.old_log_prob, advantage=batch.advantage)
    d_outputs = d_log_prob[..., None] * score
    return actor_loss(config, model, batch, pi, tape, (loss, d_outputs))


def fisher_product(model: Model, batch: Samples, pi: Distribution, tape: Tape, direction: Array) -> Array:
    """Fv = JᵀMJv: forwards through the network, through the distribution's own Fisher M, and back."""
    moved = pi.fisher(actor_tangent(model, tape, direction))
    return actor_backward(model, tape, batch.weight[..., None] * moved)


def trust_region_step(config: TRPOConfig, model: Model, batch: Samples) -> Model:
    """One unstacked model's step along −F⁻¹g. If no length both helps and keeps the bound, it stays."""
    loss, gradient = trpo_loss(config, model, batch)
    pi, tape = actor_forward(model, batch.x, batch.mask)

    def damped(v: Array) -> Array:
        return fisher_product(model, batch, pi, tape, v) + config.damping * v

    direction = conjugate_gradient(damped, -gradient, config.cg_iterations)
    curvature = float(direction @ damped(direction))
    if curvature <= 0:
        return model
    step = np.zeros_like(model.parameters)
    step[: direction.size] = direction * (2 * config.max_kl / curvature) ** 0.5  # KL ≈ ½ sᵀFs
    for attempt in range(config.backtracks):
        moved = replace(model, parameters=model.parameters + 0.8**attempt * step)
        kl = batch.weight @ actor_forward(moved, batch.x, batch.mask)[0].kl_from(pi.outputs)
        if kl <= config.max_kl and trpo_loss(config, moved, batch)[0] < loss:
            return moved
    return model


def trpo_update(
    config: TRPOConfig, state: Learner, rollout: Rollout, *, key: Key = 0, progress: Progress = START
) -> tuple[Learner, Metrics]:
    """One trust-region step for the actor, then several passes for the critic."""
    behaviour, state = acted(state.policy, rollout), absorb(config, state, rollout)
    old, model = state.policy, state.policy.model
    estimated = estimate(old, rollout, gamma=config.gamma, lam=config.gae_lambda)
    samples = with_old_policy(estimated, behaviour, outputs=False)
    if config.normalize_advantages:
        samples = standardised(samples)

    parameters = np.empty_like(model.parameters)
    for member in np.ndindex(parameters.shape[:-1]):  # each line search takes its own path
        own = take(samples, member)
        parameters[member] = trust_region_step(
            config, take(model, member), take(own, own.weight > 0)
        ).parameters
    state = replace(state, policy=replace(old, model=replace(model, parameters=parameters)))

    batches = minibatches(config, samples, key, epochs=config.critic_epochs)
    state = fit_critic(config, state, batches, progress)
    kl, log_ratio = policy_change(acted(old, rollout), state.policy, rollout)
    loss, _ = surrogate_loss(log_ratio, advantage=samples.advantage)
    return state, report(old, rollout, estimated, policy_loss=loss, entropy=behaviour.entropy, kl=kl)


AGENT = Agent(config=TRPOConfig, state=Learner, init=init_learner, update=trpo_update)
