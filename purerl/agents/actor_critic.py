"""One-step actor-critic: after every step, both networks learn from δ = r + γv(s′) − v(s)."""

from typing import Literal

from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.records import Array, settings
from purerl.core.rollout import Rollout
from purerl.learning.descent import descend, policy_gradient_loss, report
from purerl.learning.learner import Learner, NetworkConfig, absorb, init_learner
from purerl.learning.samples import Samples, acted, estimate, with_discount
from purerl.policies.model import Model


@settings
class ActorCriticConfig(NetworkConfig):
    """One-step actor-critic. Its state is a `Learner`."""

    name: Literal["actor-critic"] = "actor-critic"
    whole_episodes: Literal[False] = False
    discount_gradient: bool = True
    """Weigh step t by I = γᵗ, as the policy-gradient theorem asks."""


def actor_critic_update(
    config: ActorCriticConfig, state: Learner, rollout: Rollout, *, key: Key = 0, progress: Progress = START
) -> tuple[Learner, Metrics]:
    """One optimizer step: the actor ascends Iδ ∇ln π, and the critic moves v(s) towards r + γv(s′)."""
    state = absorb(config, state, rollout)
    policy = state.policy
    samples = estimate(policy, rollout, gamma=config.gamma, lam=0.0)  # GAE(0) is δ
    if config.discount_gradient:
        samples = with_discount(samples, policy, rollout, config.gamma)

    def gradient(model: Model, batch: Samples) -> Array:
        return policy_gradient_loss(config, model, batch)[1]

    metrics = report(policy, rollout, samples, entropy=acted(policy, rollout).entropy)
    return descend(config, state, [samples], gradient, progress), metrics


AGENT = Agent(config=ActorCriticConfig, state=Learner, init=init_learner, update=actor_critic_update)
