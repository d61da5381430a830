"""What the agents that imitate actions share: their settings, their actor and its loss."""

from collections.abc import Mapping
from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import Envs, SearchSpace
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative, Whole
from purerl.core.records import Array, settings
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss
from purerl.learning.learner import init_actor
from purerl.learning.networks import policy_fields
from purerl.learning.off_policy import Batch, OffPolicyConfig, batch_mean
from purerl.nn.network import backward, forward
from purerl.policies.network_policy import Actor, Model, NetworkPolicy

_FOR_CRITICS = "gamma", "tau", "n_steps", "layer_norm", "critic_init", "normalize_rewards"
_FOR_COLLECTING = "envs", "buffer_size", "updates_per_step", "least_updates", "random_steps", "recency"


@settings
class ImitationConfig(OffPolicyConfig):
    """The settings of the agents whose actor learns from given actions."""

    envs: Envs = 1
    batch_size: Count = 256
    n_steps: Annotated[Count, Field(le=1000)] = 1
    recency: NonNegative = 0.0
    random_steps: Annotated[Whole, Field(ge=0)] | None = 0
    relabel: Fraction = 0.0
    memory_sees_action: bool = False
    """A policy that sees its last action learns to repeat it, since a log mostly does."""
    min_std: NonNegative = 0.05
    """σ stays above this, where an action runs from −1 to 1. An exact teacher would drive it to 0."""

    cells: ClassVar[int] = 1
    has_critics: ClassVar[bool] = False
    search_space: ClassVar[SearchSpace] = {"learning_rate": "2e-4..3e-3", "batch_size": (64, 256)}

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        unused = {**super().without_effect(spaces), "relabel": f"{self.name} relabels no goals"}
        if not self.has_critics:
            unused |= dict.fromkeys(_FOR_CRITICS, f"{self.name} learns no values")
        if self.learns_from != "a teacher":
            unused |= dict.fromkeys(_FOR_COLLECTING, f"{self.name} draws evenly from a log")
        return unused if spaces.action_numbers else unused | {"min_std": "the actions are discrete"}


def init_imitator(config: ImitationConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike) -> NetworkPolicy:
    """A policy with an actor alone. It is of PPO's kind, so PPO can train it on."""
    actor = init_actor(config, spaces, key, partial(config.dense, critic=False), dtype=dtype)
    fields: dict[str, Any] = policy_fields(config, spaces, key) | {"returns": None}
    return NetworkPolicy(model=Model(networks={"actor": actor}), **fields)


def imitation_loss(
    config: OffPolicyConfig, actor: Actor, batch: Batch, *, action: Array, weight: Array | float = 1.0
) -> Loss:
    """The batch's mean of −w ln π(a | s), and its gradient."""
    outputs, tape = forward(actor, batch.x)
    log_prob, score = actor.distribution(outputs, batch.mask).log_prob(action)
    d_log_prob = -weight * np.ones_like(log_prob)
    d_outputs = d_log_prob[..., None] * score / log_prob.shape[-1]
    return batch_mean(d_log_prob * log_prob), backward(actor, tape, d_outputs)
