"""PPO with a changed loss: a quadratic cost on the ratio takes the place of the clip.

purerl run ppo --env CartPole-v1 --set agent.name=quadratic_ppo:AGENT
"""

from functools import partial

import numpy as np

import purerl as rl


def quadratic_loss(
    config: rl.PPOConfig, actor: rl.Actor, batch: rl.Samples, *, clip: rl.Array, penalty: rl.Array
) -> rl.Loss:
    """−rÂ + |Â| (r − 1)² / 2ε, which is least where the clip would begin."""
    now = rl.policy_forward(actor, batch)
    ratio = np.exp(now.log_prob - batch.old_log_prob)
    stiffness = np.abs(batch.advantage) / config.clip
    loss = -ratio * batch.advantage + stiffness * (ratio - 1) ** 2 / 2
    d_log_prob = ratio * (-batch.advantage + stiffness * (ratio - 1))  # since dr = r d ln π
    return rl.policy_backward(now, loss, d_log_prob, entropy_bonus=config.entropy_bonus)


update = partial(rl.ppo_update, loss=quadratic_loss)
AGENT = rl.Agent(config=rl.PPOConfig, state=rl.PPOState, init=rl.ppo_init, update=update)
