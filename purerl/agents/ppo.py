"""Proximal policy optimisation: several passes over a rollout, without straying far from its policy."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Agent, Aside, Envs, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative, Positive
from purerl.core.records import Array, Reals, fields_of, record, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.learning.descent import Loss, actor_loss, critic_loss, descend, policy_change, report, together
from purerl.learning.learner import BatchedConfig, Learner, absorb, init_learner
from purerl.learning.losses import clipped_loss, surrogate_loss
from purerl.learning.samples import (
    Samples,
    acted,
    estimate,
    minibatches,
    standardised,
    with_current_critic,
    with_old_policy,
)
from purerl.learning.schedules import Constant, Schedule, scheduled
from purerl.policies.model import Model, actor_forward


@settings
class PPOConfig(BatchedConfig):
    """PPO, clipped or with a KL penalty."""

    name: Literal["ppo"] = "ppo"
    envs: Envs = 8
    rollout_steps: Count = 128
    epochs: Annotated[Count, Field(le=1000)] = 10
    """Passes over each rollout."""
    objective: Literal["clipped", "kl-penalty", "unclipped"] = "clipped"
    """What keeps the new policy near the old: the clip, a KL penalty, or nothing."""
    clip: Positive = 0.2
    """ε: a ratio gains nothing by leaving [1 − ε, 1 + ε]."""
    clip_schedule: Schedule = Constant()
    """How ε changes."""
    kl_penalty: Positive = 1.0
    """β at the start, for the `kl-penalty` objective."""
    kl_target: NonNegative = 0.01
    """β doubles or halves to keep each update's KL near this. 0 keeps β fixed."""
    estimator: Literal["gae", "monte-carlo"] = "gae"
    """GAE, or Â = G − v(s) from plain returns, with the current critic at each mini-batch."""
    gae_lambda: Fraction = 0.95
    """λ: 0 is the one-step error, 1 the whole return."""


@record
class PPOState(Learner):
    """A learner, and the weight of its KL penalty."""

    penalty: Reals
    """β for each member of the stack."""


def ppo_init(config: PPOConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> PPOState:
    """The first state. `spaces` come from `describe`, and an array of keys gives a stack."""
    learner = init_learner(config, spaces, key, dtype=dtype)
    return PPOState(**fields_of(learner), penalty=np.full(np.shape(key), config.kl_penalty, dtype))


def ppo_loss(
    config: PPOConfig, model: Model, batch: Samples, *, clip: Array, penalty: Array, aside: Aside = partial
) -> Loss:
    """PPO's whole objective on a batch, and its gradient. `clip` and `penalty` are `[*stack, 1]`."""
    assert batch.old_log_prob is not None
    critic = critic_loss(config, model, batch, aside)  # a second core can work on it meanwhile
    pi, tape = actor_forward(model, batch.x, batch.mask)
    log_prob, score = pi.log_prob(batch.action)
    loss, d_log_prob = _policy_loss(config, log_prob - batch.old_log_prob, batch.advantage, clip)
    d_outputs = d_log_prob[..., None] * score
    if config.objective == "kl-penalty":
        assert batch.old_outputs is not None
        loss = loss + penalty * pi.kl_from(batch.old_outputs)
        d_outputs += penalty[..., None] * pi.d_kl_from(batch.old_outputs)
    actor = actor_loss(config, model, batch, pi, tape, (loss, d_outputs))
    return together(actor, critic())


def ppo_update(
    config: PPOConfig,
    state: PPOState,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
    aside: Aside = partial,
) -> tuple[PPOState, Metrics]:
    """Learn from one rollout of `state.policy`. `key` shuffles it, and `progress` drives the schedules."""
    old, state = acted(state.policy, rollout), absorb(config, state, rollout)
    monte_carlo = config.estimator == "monte-carlo"
    estimated = estimate(
        state.policy, rollout, gamma=config.gamma, lam=None if monte_carlo else config.gae_lambda
    )
    samples = with_old_policy(estimated, old, outputs=config.objective == "kl-penalty")
    samples = _scaled(config, samples)

    rank, dtype = samples.weight.ndim, samples.weight.dtype
    clip = align(scheduled(config.clip_schedule, config.clip, progress).astype(dtype), rank)
    penalty = align(state.penalty, rank)

    def gradient(model: Model, batch: Samples) -> Array:
        if monte_carlo:
            batch = _scaled(config, with_current_critic(batch, model))
        return ppo_loss(config, model, batch, clip=clip, penalty=penalty, aside=aside)[1]

    batches = minibatches(config, samples, key, epochs=config.epochs)
    state = descend(config, state, batches, gradient, progress)

    kl, log_ratio = policy_change(old, state.policy, rollout)
    metrics = report(
        state.policy,
        rollout,
        estimated,
        policy_loss=_policy_loss(config, log_ratio, samples.advantage, clip)[0],
        entropy=old.entropy,
        kl=kl,
        clip_fraction=np.abs(np.expm1(log_ratio)) > clip,
    )
    if config.objective == "kl-penalty":
        metrics = {**metrics, "kl_penalty": state.penalty}
        state = replace(state, penalty=_adapted(config, state.penalty, metrics["kl"]))
    return state, metrics


def _policy_loss(config: PPOConfig, log_ratio: Array, advantage: Array, clip: Array) -> Loss:
    if config.objective == "clipped":
        return clipped_loss(log_ratio, advantage=advantage, clip=clip)
    return surrogate_loss(log_ratio, advantage=advantage)


def _scaled(config: PPOConfig, samples: Samples) -> Samples:
    return standardised(samples) if config.normalize_advantages else samples


def _adapted(config: PPOConfig, penalty: Array, kl: Array) -> Array:
    """Double β after too long a step and halve it after too short a one, within bounds it can return from."""
    if not config.kl_target:
        return penalty
    factor = np.where(kl > 1.5 * config.kl_target, 2, np.where(kl < config.kl_target / 1.5, 0.5, 1))
    return np.asarray(np.clip(penalty * factor, 1e-3, 1e3), penalty.dtype)


AGENT = Agent(config=PPOConfig, state=PPOState, init=ppo_init, update=ppo_update, sets_aside=True)
