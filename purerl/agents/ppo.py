"""Proximal policy optimisation (Schulman et al., 2017): several passes over a rollout, with a loss that
gives the policy no reason to stray far from the one that gathered it.

Gradients are written by hand, so a `Loss` is a pair: a value and its derivative. Any array may have a leading
axis with an entry for each seed. Nothing here mixes them, so read it as if there were one.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Agent, Envs, Metrics, Progress, SearchSpace
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative, Positive
from purerl.core.records import Array, Reals, fields_of, record, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.descent import (
    Loss,
    actor_trainee,
    critic_trainee,
    descend,
    policy_backward,
    policy_forward,
    value_loss,
    with_trained,
)
from purerl.learning.learner import BatchedConfig, Learner, init_learner, update_normalisers
from purerl.learning.losses import clipped_loss, surrogate_loss
from purerl.learning.metrics import mean_kl, ratio_metrics, value_metrics
from purerl.learning.returns import discounted_sum, gae
from purerl.learning.samples import (
    Samples,
    dropped_if,
    minibatches,
    samples_of,
    scaled_rewards,
    standardised,
    state_values,
    with_current_critic,
)
from purerl.learning.schedules import Constant, Schedule, scheduled
from purerl.nn.network import Network
from purerl.policies.network_policy import Actor, NetworkPolicy


@settings
class PPOConfig(BatchedConfig):
    """PPO, clipped or with a KL penalty.

    The paper's N, T, K and M are `envs`, `rollout_steps`, `epochs` and `batch_size`. It inherits the last,
    with `gamma`, `entropy_bonus`, and the settings of the networks and of their optimizer, Adam.
    """

    name: str = "ppo"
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
    target_kl: Positive | None = None
    """An update takes no further epoch once its mean KL has passed this."""
    kl_penalty: Positive = 1.0
    """β at the start, for the `kl-penalty` objective."""
    kl_target: NonNegative = 0.01
    """For `kl-penalty`, β doubles or halves to keep each update's KL near this. 0 keeps β fixed."""
    estimator: Literal["gae", "monte-carlo"] = "gae"
    """GAE, or Â = G − v(s) from plain returns, with the current critic at each mini-batch."""
    gae_lambda: Fraction = 0.95
    """λ: 0 is the one-step error, 1 the whole return."""

    search_space: ClassVar[SearchSpace] = {
        **BatchedConfig.search_space,
        "gae_lambda": "0.8..0.99",
        "epochs": (3, 5, 10),
    }

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        unused, objective = dict(super().without_effect(spaces)), f"agent.objective is {self.objective}"
        if self.objective != "clipped":
            unused |= {"clip": objective, "clip_schedule": objective}
        if self.objective != "kl-penalty":
            unused |= {
                "kl_penalty": objective,
                "kl_target": f"{objective}. To stop early, set agent.target_kl",
            }
        if self.estimator != "gae":
            unused["gae_lambda"] = "agent.estimator is monte-carlo"
        if self.epochs == 1:
            unused["target_kl"] = "there is only one epoch"
        return unused


@record
class PPOState(Learner):
    """The actor, the critic, each one's optimizer, and the weight of the KL penalty."""

    penalty: Reals
    """β"""


def ppo_init(config: PPOConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> PPOState:
    """The first state, for the `spaces` that `purerl.describe` finds in an environment's."""
    learner = init_learner(config, spaces, key, dtype=dtype)
    return PPOState(**fields_of(learner), penalty=np.full(np.shape(key), config.kl_penalty, dtype))


def ppo_loss(config: PPOConfig, actor: Actor, batch: Samples, *, clip: Array, penalty: Array) -> Loss:
    """The actor's loss on a mini-batch, and its gradient. `clip` is ε and `penalty` is β."""
    now = policy_forward(actor, batch)
    log_ratio = now.log_prob - batch.old_log_prob  # ln r, for the ratio r = π(a | s) / π_old(a | s)

    # Each sample's loss, beside its derivative by ln π
    if config.objective == "clipped":  # −min(rÂ, clip(r, 1 − ε, 1 + ε) Â), the paper's equation 7
        losses, d_log_prob = clipped_loss(log_ratio, advantage=batch.advantage, clip=clip)
    else:  # −rÂ
        losses, d_log_prob = surrogate_loss(log_ratio, advantage=batch.advantage)

    # Add β KL(π_old ‖ π) (equation 8), subtract the entropy bonus (equation 9), average and backpropagate.
    beta = penalty if config.objective == "kl-penalty" else None
    return policy_backward(now, losses, d_log_prob, entropy_bonus=config.entropy_bonus, kl_penalty=beta)


def ppo_update(
    config: PPOConfig,
    state: PPOState,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = ppo_loss,
    critic_loss: Callable[..., Loss] = value_loss,
) -> tuple[PPOState, Metrics]:
    """One iteration of the paper's Algorithm 1.

    `key` shuffles the mini-batches, and `progress` drives the schedules. Either loss can be replaced.
    """
    # 1. "Run policy π_old in environment for T timesteps." The caller has done that: it is `rollout`.
    old = state.policy

    # Beyond the paper, observations and rewards are scaled by running statistics, which now take it in.
    # π_old keeps the statistics that it acted with. So the first ratios are not quite 1, and the clip also
    # holds the shift that new statistics cause. Without that, a third of `cartpole-ppo`'s seeds fail.
    state = update_normalisers(config, state, rollout)
    policy = state.policy

    # 2. "Compute advantage estimates."
    value = state_values(policy, rollout)
    advantage = advantages(config, policy, rollout, value)
    target = advantage + value
    samples = samples_of(policy, rollout, advantage=advantage, target=target, old=old)  # with ln π_old(a | s)
    samples = standardised(samples) if config.normalize_advantages else samples

    # 3. "Optimize surrogate L wrt θ, with K epochs and minibatch size M."
    # The actor and the critic share no weights, so equation 9 falls apart into a loss for each.
    clip = scheduled(config.clip_schedule, config.clip, progress)
    actor = actor_trainee(config, state, progress)  # a network together with its optimizer
    critic = critic_trainee(config, state, progress)
    for epoch in range(config.epochs):
        for batch in epoch_of(config, actor.network, samples, key, epoch):
            batch = up_to_date(config, batch, critic.network)
            # Each takes one optimizer step down its loss's gradient, shortened to max_grad_norm.
            actor = descend(actor, partial(loss, config, clip=clip, penalty=state.penalty), batch)
            critic = descend(critic, partial(critic_loss, config), batch)

    # 4. "θ_old ← θ": the next rollout is gathered with the new networks.
    state = with_trained(config, state, progress, actor, critic)
    is_clipped = config.objective == "clipped"
    metrics = ratio_metrics(state.policy.model.actor, samples, clip=clip, clipped=is_clipped)
    return with_next_penalty(
        config, state, metrics | value_metrics(policy, rollout, value=value, target=target)
    )


def advantages(config: PPOConfig, policy: NetworkPolicy, rollout: Rollout, value: Array) -> Array:
    """Â = δ + γλÂ′, where δ = r + γv(s′) − v(s). The rewards are divided by the spread of the returns.

    With `monte-carlo`, Â = G − v(s), where G sums the rewards up to the end of the episode or of the rollout.
    """
    reward = scaled_rewards(policy, rollout)
    if config.estimator == "monte-carlo":
        return np.asarray(discounted_sum(reward, done=rollout.done, discount=config.gamma) - value)
    return gae(
        reward,
        value=value,
        next_value=state_values(policy, rollout, after=True),
        terminated=rollout.terminated,
        truncated=rollout.truncated,
        gamma=config.gamma,
        lam=config.gae_lambda,
    )


# What follows is the variants. Under the default settings, they change nothing.


def epoch_of(config: PPOConfig, actor: Actor, samples: Samples, key: Key, epoch: int) -> Iterable[Samples]:
    """An epoch's mini-batches. With `target_kl`, a seed that has moved too far gets none."""
    if config.target_kl and epoch:
        samples = dropped_if(mean_kl(actor, samples) > config.target_kl, samples)
        if not samples.weight.any():
            return ()
    return minibatches(samples, config.batch_size, key, epoch)


def up_to_date(config: PPOConfig, batch: Samples, critic: Network) -> Samples:
    """With `monte-carlo`, G is fixed, but v(s) has moved since the last mini-batch."""
    if config.estimator != "monte-carlo":
        return batch
    batch = with_current_critic(batch, critic)
    return standardised(batch) if config.normalize_advantages else batch


def with_next_penalty(config: PPOConfig, state: PPOState, metrics: Metrics) -> tuple[PPOState, Metrics]:
    """The paper's section 4: double β after too long a step, and halve it after too short a one."""
    if config.objective != "kl-penalty":
        return state, metrics
    penalty, kl = state.penalty, metrics["kl"]
    if config.kl_target:
        penalty = np.where(kl > 1.5 * config.kl_target, 2 * penalty, penalty)
        penalty = np.where(kl < config.kl_target / 1.5, penalty / 2, penalty)
        penalty = np.clip(penalty, 1e-3, 1e3)  # bounds that it can come back from
    return replace(state, penalty=penalty), {**metrics, "kl_penalty": state.penalty}


AGENT = Agent(config=PPOConfig, state=PPOState, init=ppo_init, update=ppo_update)
