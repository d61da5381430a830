"""REINFORCE: after each episode, make its actions likelier in proportion to what followed them."""

from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count
from purerl.core.records import Array, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.descent import descend, policy_change, policy_gradient_loss, report
from purerl.learning.learner import BatchedConfig, Learner, absorb, init_learner
from purerl.learning.samples import (
    Samples,
    acted,
    estimate,
    minibatches,
    standardised,
    with_current_critic,
    with_discount,
)
from purerl.policies.model import Model


@settings
class ReinforceConfig(BatchedConfig):
    """REINFORCE, with or without a baseline. Its state is a `Learner`."""

    name: Literal["reinforce"] = "reinforce"
    whole_episodes: Literal[True] = True
    rollout_steps: Count = 10_000
    baseline: bool = False
    """Learn a critic, and weigh each action by G − v(s) instead of G."""
    discount_gradient: bool = False
    """Weigh step t by γᵗ, as the policy-gradient theorem asks."""


def reinforce_init(
    config: ReinforceConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32
) -> Learner:
    """The first state, with a critic only if there is a baseline."""
    return init_learner(config, spaces, key, critic=config.baseline, dtype=dtype)


def reinforce_update(
    config: ReinforceConfig, state: Learner, rollout: Rollout, *, key: Key = 0, progress: Progress = START
) -> tuple[Learner, Metrics]:
    """One shuffled pass over whole episodes, ascending (G − v(s)) ∇ln π, where v = 0 without a baseline."""
    old, state = acted(state.policy, rollout), absorb(config, state, rollout)
    estimated = samples = estimate(state.policy, rollout, gamma=config.gamma, lam=None)
    if config.discount_gradient:
        samples = with_discount(samples, state.policy, rollout, config.gamma)

    def gradient(model: Model, batch: Samples) -> Array:
        if config.baseline:
            batch = with_current_critic(batch, model)
        if config.normalize_advantages:
            batch = standardised(batch)
        return policy_gradient_loss(config, model, batch)[1]

    state = descend(config, state, minibatches(config, samples, key, epochs=1), gradient, progress)
    kl, _ = policy_change(old, state.policy, rollout)
    return state, report(state.policy, rollout, estimated, entropy=old.entropy, kl=kl)


AGENT = Agent(config=ReinforceConfig, state=Learner, init=reinforce_init, update=reinforce_update)
