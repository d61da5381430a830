"""Trust-region policy optimisation: the best step for the surrogate whose KL stays within a bound."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar

from pydantic import Field

from purerl.core.agent import START, Agent, Envs, Metrics, Progress, SearchSpace
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative, Positive
from purerl.core.records import Array, settings
from purerl.core.rollout import Rollout
from purerl.learning.descent import (
    Loss,
    PolicyPass,
    actor_trainee,
    critic_trainee,
    descend,
    policy_backward,
    policy_forward,
    seed_by_seed,
    value_loss,
    with_trained,
)
from purerl.learning.learner import BatchedConfig, Learner, init_learner, update_normalisers
from purerl.learning.losses import surrogate_loss
from purerl.learning.metrics import ratio_metrics, value_metrics
from purerl.learning.returns import gae
from purerl.learning.samples import (
    Samples,
    minibatches,
    samples_of,
    scaled_rewards,
    standardised,
    state_values,
)
from purerl.nn.network import backward, tangent
from purerl.nn.optimizers import conjugate_gradient
from purerl.policies.network_policy import Actor


@settings
class TRPOConfig(BatchedConfig):
    """TRPO. Its state is a `Learner`. The optimizer, its rate and the mini-batches serve the critic alone."""

    name: str = "trpo"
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

    search_space: ClassVar[SearchSpace] = {
        **BatchedConfig.search_space,
        "gae_lambda": "0.8..0.99",
        "max_kl": "2e-3..0.05",
    }


def trpo_loss(config: TRPOConfig, now: PolicyPass) -> Loss:
    """The surrogate −E[rÂ], less the entropy bonus, and its gradient."""
    loss, d_log_prob = surrogate_loss(now.log_prob - now.batch.old_log_prob, advantage=now.batch.advantage)
    return policy_backward(now, loss, d_log_prob, entropy_bonus=config.entropy_bonus)


def fisher_product(now: PolicyPass, direction: Array) -> Array:
    """Fv = JᵀMJv: forwards through the network, through the distribution's own Fisher M, and back."""
    moved = now.pi.fisher(tangent(now.actor, now.tape, direction))
    return backward(now.actor, now.tape, now.batch.weight[..., None] * moved)


def trust_region_step(
    config: TRPOConfig, actor: Actor, samples: Samples, loss: Callable[..., Loss] = trpo_loss
) -> Array:
    """The actor's new parameters. If no step both helps and keeps the bound, they stay."""
    old = policy_forward(actor, samples)
    before, gradient = loss(config, old)

    def damped_fisher(v: Array) -> Array:
        return fisher_product(old, v) + config.damping * v

    # The direction is −F⁻¹g. The longest step s along it has ½ sᵀFs, which approximates the KL, at the bound.
    direction = conjugate_gradient(damped_fisher, -gradient, config.cg_iterations)
    curvature = float(direction @ damped_fisher(direction))
    if curvature <= 0:
        return actor.parameters
    step = direction * (2 * config.max_kl / curvature) ** 0.5

    # The line search shortens it until the true KL is within the bound and the loss has fallen.
    for attempt in range(config.backtracks):
        new = policy_forward(replace(actor, parameters=actor.parameters + 0.8**attempt * step), samples)
        kl = samples.weight @ new.pi.kl_from(old.pi.outputs)
        if kl <= config.max_kl and loss(config, new)[0] < before:
            return new.actor.parameters
    return actor.parameters


def trpo_update(
    config: TRPOConfig,
    state: Learner,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = trpo_loss,
    critic_loss: Callable[..., Loss] = value_loss,
) -> tuple[Learner, Metrics]:
    """One trust-region step for the actor, then several passes for the critic."""
    # As in PPO, the ratios divide by the probabilities that acted, from before the normalisers moved.
    old = state.policy
    state = update_normalisers(config, state, rollout)
    policy = state.policy

    # 1. Estimate the advantages.
    value = state_values(policy, rollout)
    advantage = gae(
        scaled_rewards(policy, rollout),
        value=value,
        next_value=state_values(policy, rollout, after=True),
        terminated=rollout.terminated,
        truncated=rollout.truncated,
        gamma=config.gamma,
        lam=config.gae_lambda,
    )
    samples = samples_of(policy, rollout, advantage=advantage, target=advantage + value, old=old)
    if config.normalize_advantages:
        samples = standardised(samples)

    # 2. Maximise E[rÂ], subject to E[KL(π_old ‖ π)] ≤ max_kl.
    moved = seed_by_seed(partial(trust_region_step, config, loss=loss), policy.model.actor, samples)
    actor = actor_trainee(config, state, progress)._replace(network=moved)

    # 3. Fit the critic, by descending (v(s) − target)².
    critic = critic_trainee(config, state, progress)
    for epoch in range(config.critic_epochs):
        for batch in minibatches(samples, config.batch_size, key, epoch):
            critic = descend(critic, partial(critic_loss, config), batch)
    state = with_trained(config, state, progress, actor, critic)

    metrics = ratio_metrics(state.policy.model.actor, samples)
    return state, metrics | value_metrics(policy, rollout, value=value, target=advantage + value)


AGENT = Agent(config=TRPOConfig, state=Learner, init=init_learner, update=trpo_update)
