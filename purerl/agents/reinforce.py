"""REINFORCE: after each episode, make its actions likelier in proportion to what followed them."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count
from purerl.core.records import settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.descent import (
    Loss,
    actor_trainee,
    critic_trainee,
    descend,
    policy_gradient_loss,
    value_loss,
    with_trained,
)
from purerl.learning.learner import BatchedConfig, Learner, init_learner, update_normalisers
from purerl.learning.metrics import mean_kl, policy_entropy, value_metrics
from purerl.learning.returns import discounted_sum
from purerl.learning.samples import (
    minibatches,
    samples_of,
    scaled_rewards,
    standardised,
    state_values,
    with_current_critic,
)


@settings
class ReinforceConfig(BatchedConfig):
    """REINFORCE, with or without a baseline. Its state is a `Learner`."""

    name: str = "reinforce"
    whole_episodes: Literal[True] = True
    rollout_steps: Count = 10_000
    baseline: bool = False
    """Learn a critic, and weigh each action by G − v(s) instead of G."""
    bootstrap: bool = False
    """After a time limit, count the critic's value of the last state. Otherwise the return just stops."""
    discount_gradient: bool = False
    """Weigh step t by γᵗ, as the policy-gradient theorem asks."""

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        critics = () if self.baseline else ("bootstrap", "critic_learning_rate", "value_weight")
        return {**super().without_effect(spaces), **dict.fromkeys(critics, "agent.baseline is false")}


def reinforce_init(
    config: ReinforceConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32
) -> Learner:
    """The first state, with a critic only if there is a baseline."""
    return init_learner(config, spaces, key, critic=config.baseline, dtype=dtype)


def reinforce_update(
    config: ReinforceConfig,
    state: Learner,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = policy_gradient_loss,
    critic_loss: Callable[..., Loss] = value_loss,
) -> tuple[Learner, Metrics]:
    """One shuffled pass over whole episodes, ascending (G − v(s)) ∇ln π, where v = 0 without a baseline."""
    state = update_normalisers(config, state, rollout)
    old = state.policy

    # G = r + γG′, the return that followed each step
    returns = earned = discounted_sum(scaled_rewards(old, rollout), done=rollout.done, discount=config.gamma)
    if config.bootstrap:  # where a time limit cut the episode, v(s′) stands in for the last G′
        unseen = np.where(rollout.truncated & ~rollout.terminated, state_values(old, rollout, after=True), 0)
        returns = earned + discounted_sum(config.gamma * unseen, done=rollout.done, discount=config.gamma)
    discount = config.gamma**rollout.t if config.discount_gradient else None
    samples = samples_of(old, rollout, advantage=returns, target=returns, discount=discount)

    actor = actor_trainee(config, state, progress)
    critic = critic_trainee(config, state, progress) if config.baseline else None
    for batch in minibatches(samples, config.batch_size, key):
        if critic:  # Â = G − v(s), and then the critic descends (v(s) − G)²
            batch = with_current_critic(batch, critic.network)
            critic = descend(critic, partial(critic_loss, config), batch)
        if config.normalize_advantages:
            batch = standardised(batch)
        actor = descend(actor, partial(loss, config), batch)  # −γᵗÂ ln π
    state = with_trained(config, state, progress, actor, critic)

    metrics = {
        "entropy": policy_entropy(actor.network, samples),
        "kl": mean_kl(state.policy.model.actor, samples),
    }
    return state, metrics | value_metrics(
        old, rollout, value=state_values(old, rollout), target=returns, earned=earned
    )


AGENT = Agent(config=ReinforceConfig, state=Learner, init=reinforce_init, update=reinforce_update)
