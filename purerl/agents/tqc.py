"""Truncated quantile critics (Kuznetsov et al., 2020): SAC whose critics each learn quantiles of the return.
Dropping the highest ones from the target sets how pessimistic it is."""

from collections.abc import Callable
from typing import Annotated

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.agents.sac import SACState, SoftConfig, note_entropy, sac_init, sac_loss, sac_update
from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count, NonNegative, Whole
from purerl.core.records import Array, settings
from purerl.core.replay import Windows
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss
from purerl.learning.losses import TARGETS_AT_ONCE, quantile_loss
from purerl.learning.off_policy import Batch, observe_rollout
from purerl.nn.network import Network, backward
from purerl.policies.actions import refuse_mixed
from purerl.policies.replay_policies import critics_forward


@settings
class TQCConfig(SoftConfig):
    """TQC. Its state is a `SACState`."""

    name: str = "tqc"
    quantiles: Annotated[Count, Field(le=200)] = 10
    """How many quantiles each critic learns."""
    dropped: Annotated[Whole, Field(ge=0)] = 1
    """How many of the highest quantiles the target leaves out, for each critic."""
    huber: NonNegative = 0.0
    """κ: errors up to this are squared, in the critics' units. The paper has 1, for rewards that are not
    scaled. Scaled ones make every error smaller than that, and the critics would learn expectiles."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropped >= self.quantiles:
            raise ValueError(f"dropped ({self.dropped}) should be less than quantiles ({self.quantiles})")

    def width(self, spaces: Spaces) -> int:
        pairs = self.batch_size * self.critics * self.quantiles * TARGETS_AT_ONCE
        return super().width(spaces) + pairs // self.rollout_size


def tqc_init(config: TQCConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> SACState:
    """The first state."""
    refuse_mixed(spaces, "tqc", "Use 'sac'.")
    return sac_init(config, spaces, key, quantiles=config.quantiles, dtype=dtype)


def truncated_quantiles(config: TQCConfig, progress: Progress) -> Callable[[Array], Array]:
    """All the critics' quantiles z, pooled, without the highest. Each gives a target y of its own."""
    kept = config.critics * (config.quantiles - config.dropped)
    return lambda quantiles: np.sort(quantiles, axis=-1)[..., :kept]


def tqc_critic_loss(config: TQCConfig, critics: Network, batch: Batch, *, target: Array) -> Loss:
    """Each quantile's loss against all the targets: its mean for each critic, summed over the critics."""
    outputs, tape = critics_forward(critics, batch.x, batch.action)
    by_critic = outputs.reshape((*outputs.shape[:-1], config.critics, config.quantiles))
    loss, d_quantiles = quantile_loss(by_critic, targets=target[..., None, :], kappa=config.huber)
    count = outputs.shape[-2] * config.quantiles
    return loss.sum(axis=(-3, -2, -1)) / count, backward(
        critics, tape, d_quantiles.reshape(tape.shape) / count
    )


def tqc_update(
    config: TQCConfig,
    state: SACState,
    windows: Windows,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., tuple[Loss, Array]] = sac_loss,
    critic_loss: Callable[..., Loss] = tqc_critic_loss,
) -> tuple[SACState, Metrics]:
    """SAC's update, with these targets and this critics' loss. The actor climbs the quantiles' mean."""
    return sac_update(
        config,
        state,
        windows,
        key=key,
        progress=progress,
        loss=loss,
        critic_loss=critic_loss,
        next_value=truncated_quantiles,
    )


AGENT = Agent(
    config=TQCConfig,
    state=SACState,
    init=tqc_init,
    update=tqc_update,
    observe=observe_rollout,
    annotate=note_entropy,
)
