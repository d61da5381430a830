"""Advantage actor-critic: a whole agent outside the package, from public names alone.

purerl run ppo --env CartPole-v1 --set agent.name=a2c:AGENT
"""

from functools import partial

import purerl as rl


@rl.settings
class A2CConfig(rl.NetworkConfig):
    """The settings of any network agent, with other defaults, and one more."""

    envs: int = 16
    rollout_steps: int = 8
    learning_rate: float = 2e-3
    gae_lambda: float = 0.9


def a2c_update(
    config: A2CConfig, state: rl.Learner, rollout: rl.Rollout, *, key: rl.Key, progress: rl.Progress
) -> tuple[rl.Learner, rl.Metrics]:
    """One step for each rollout: the actor ascends Â ∇ln π, and the critic descends (v − G)²."""
    state = rl.update_normalisers(config, state, rollout)
    policy = state.policy

    value = rl.state_values(policy, rollout)
    advantage = rl.gae(
        rl.scaled_rewards(policy, rollout),
        value=value,
        next_value=rl.state_values(policy, rollout, after=True),
        terminated=rollout.terminated,
        truncated=rollout.truncated,
        gamma=config.gamma,
        lam=config.gae_lambda,
    )
    target = advantage + value
    samples = rl.samples_of(policy, rollout, advantage=advantage, target=target)

    actor = rl.actor_trainee(config, state, progress)
    critic = rl.critic_trainee(config, state, progress)
    actor = rl.descend(actor, partial(rl.policy_gradient_loss, config), samples)
    critic = rl.descend(critic, partial(rl.value_loss, config), samples)

    metrics = rl.value_metrics(policy, rollout, value=value, target=target)
    metrics["entropy"] = rl.policy_entropy(actor.network, samples)
    return rl.with_trained(config, state, progress, actor, critic), metrics


AGENT = rl.Agent(config=A2CConfig, state=rl.Learner, init=rl.init_learner, update=a2c_update)
