"""Truncated quantile critics (Kuznetsov et al., 2020): SAC whose critics each learn quantiles of the return.
Dropping the highest ones from the target sets how pessimistic it is."""

from dataclasses import replace
from functools import partial
from typing import Annotated

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.agents.sac import (
    SACState,
    SoftConfig,
    draw_action,
    sac_init,
    soft_actor_loss,
    temperature_gradient,
)
from purerl.core.agent import START, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count, Whole
from purerl.core.records import Array, settings
from purerl.core.replay import ReplayAgent, Transitions
from purerl.core.spaces import Spaces
from purerl.learning.critics import critics_loss, is_actors_turn, with_learned
from purerl.learning.descent import stepped
from purerl.learning.losses import quantile_loss
from purerl.learning.off_policy import (
    Batch,
    each_batch,
    having_drawn,
    mean_metrics,
    observe,
    towards,
    trainee,
)
from purerl.nn.network import Network
from purerl.policies.replay_policies import twin_forward


@settings
class TQCConfig(SoftConfig):
    """TQC. Its state is a `SACState`."""

    name: str = "tqc"
    quantiles: Annotated[Count, Field(le=200)] = 10
    """How many quantiles each critic learns."""
    dropped: Annotated[Whole, Field(ge=0)] = 1
    """How many of the highest quantiles the target leaves out, for each critic."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropped >= self.quantiles:
            raise ValueError(f"dropped ({self.dropped}) should be less than quantiles ({self.quantiles})")


def tqc_init(config: TQCConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> SACState:
    """The first state."""
    return sac_init(config, spaces, key, quantiles=config.quantiles, dtype=dtype)


def truncated_targets(
    config: TQCConfig, targets: Network, batch: Batch, action: Array, *, bonus: Array
) -> Array:
    """y = r + γⁿ (z + bonus) for each of both critics' quantiles z at (s′, action) but the highest."""
    quantiles = twin_forward(targets, batch.next_x, action)[0]
    pooled = np.sort(np.concatenate([quantiles[..., 0, :, :], quantiles[..., 1, :, :]], axis=-1), axis=-1)
    kept = pooled[..., : 2 * (config.quantiles - config.dropped)]
    return np.asarray(batch.reward[..., None] + batch.discount[..., None] * (kept + bonus[..., None]))


def tqc_update(
    config: TQCConfig, state: SACState, batches: Transitions, *, key: Key = 0, progress: Progress = START
) -> tuple[SACState, Metrics]:
    """The gradient steps of the paper's Algorithm 1, one for each batch."""
    policy, targets = having_drawn(config, state.policy, batches), state.target_critics
    actor = trainee(config, policy.model.actor, state.actor_moments, progress)  # a network with its optimizer
    critics = trainee(config, policy.critics, state.critic_moments, progress)
    log_alpha = trainee(config, state.log_temperature, state.temperature_moments, progress)
    losses, values, entropies = [], [], []
    for batch in each_batch(policy, batches, key):
        alpha = np.exp(log_alpha.network.parameters)

        # 1. Every quantile of both critics descends its quantile loss against all the targets y.
        next_action, next_log_prob = draw_action(actor.network, batch.next_x, batch.next_noise)
        y = truncated_targets(config, targets, batch, next_action, bonus=-alpha * next_log_prob)
        loss, gradient = critics_loss(
            critics.network, batch, partial(quantile_loss, targets=y[..., None, :, :])
        )
        critics = stepped(critics, gradient)

        if is_actors_turn(config, critics):
            # 2. The actor descends α ln π(a | s) − Q(s, a), where Q is the mean of all the quantiles.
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


AGENT = ReplayAgent(config=TQCConfig, state=SACState, init=tqc_init, observe=observe, update=tqc_update)
