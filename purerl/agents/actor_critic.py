"""One-step actor-critic: after every step, both networks learn from δ = r + γv(s′) − v(s)."""

from collections.abc import Callable
from functools import partial
from typing import Literal

from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.records import settings
from purerl.core.rollout import Rollout
from purerl.learning.descent import (
    Loss,
    actor_trainee,
    critic_trainee,
    descend,
    policy_gradient_loss,
    value_loss,
    with_trained,
)
from purerl.learning.learner import Learner, NetworkConfig, init_learner, update_normalisers
from purerl.learning.metrics import policy_entropy, value_metrics
from purerl.learning.returns import td_error
from purerl.learning.samples import samples_of, scaled_rewards, state_values


@settings
class ActorCriticConfig(NetworkConfig):
    """One-step actor-critic. Its state is a `Learner`."""

    name: str = "actor-critic"
    whole_episodes: Literal[False] = False
    discount_gradient: bool = True
    """Weigh step t by I = γᵗ, as the policy-gradient theorem asks."""


def actor_critic_update(
    config: ActorCriticConfig,
    state: Learner,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = policy_gradient_loss,
    critic_loss: Callable[..., Loss] = value_loss,
) -> tuple[Learner, Metrics]:
    """One optimizer step: the actor ascends Iδ ∇ln π, and the critic moves v(s) towards r + γv(s′)."""
    state = update_normalisers(config, state, rollout)
    old = state.policy

    # δ = r + γv(s′) − v(s), and I = γᵗ
    value = state_values(old, rollout)
    delta = td_error(
        scaled_rewards(old, rollout),
        value=value,
        next_value=state_values(old, rollout, after=True),
        terminated=rollout.terminated,
        gamma=config.gamma,
    )
    discount = config.gamma**rollout.t if config.discount_gradient else None
    samples = samples_of(old, rollout, advantage=delta, target=value + delta, discount=discount)

    # The actor descends −Iδ ln π, and the critic δ², with r + γv(s′) held constant.
    actor = descend(actor_trainee(config, state, progress), partial(loss, config), samples)
    critic = descend(critic_trainee(config, state, progress), partial(critic_loss, config), samples)

    metrics = {"entropy": policy_entropy(actor.network, samples)}
    metrics |= value_metrics(old, rollout, value=value, target=value + delta)
    return with_trained(config, state, progress, actor, critic), metrics


AGENT = Agent(config=ActorCriticConfig, state=Learner, init=init_learner, update=actor_critic_update)
