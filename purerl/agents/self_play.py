"""Self-play by magnetic mirror descent (Sokota et al., 2023): PPO, with a pull towards a magnet.

Players who each climb their own return chase each other in circles, as in rock, paper, scissors. A pull
towards a fixed policy damps that, but leaves them short of an equilibrium. So the magnet slowly follows.
"""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from purerl.agents.ppo import PPOConfig, PPOState, ppo_init, ppo_update
from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative
from purerl.core.records import Array, Reals, fields_of, record, seal, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss, policy_backward, policy_forward
from purerl.learning.losses import clipped_loss
from purerl.learning.off_policy import towards
from purerl.learning.samples import Samples
from purerl.nn.network import forward
from purerl.policies.network_policy import Actor


@settings
class SelfPlayConfig(PPOConfig):
    name: str = "self-play"
    magnet: NonNegative = 0.2
    magnet_speed: Fraction = 0.02
    settling: Count = 100
    rate_power: float = 0.5
    entropy_power: float = 0.5


@record
class SelfPlayState(PPOState):
    magnet: Actor
    updates: Reals


def self_play_init(
    config: SelfPlayConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32
) -> SelfPlayState:
    state = ppo_init(config, spaces, key, dtype=dtype)
    return SelfPlayState(**fields_of(state), magnet=state.policy.model.actor, updates=np.zeros(np.shape(key)))


def magnet_loss(
    config: SelfPlayConfig, actor: Actor, batch: Samples, *, clip: Array, penalty: Array, magnet: Actor
) -> Loss:
    if config.magnet:
        drawn_to = magnet.distribution(forward(magnet, batch.x)[0], batch.mask).outputs
        batch = replace(batch, old_outputs=seal(drawn_to))
    now = policy_forward(actor, batch)
    losses, d_log_prob = clipped_loss(now.log_prob - batch.old_log_prob, advantage=batch.advantage, clip=clip)
    return policy_backward(
        now,
        losses,
        d_log_prob,
        entropy_bonus=config.entropy_bonus,
        kl_penalty=np.array(config.magnet) if config.magnet else None,
    )


def self_play_update(
    config: SelfPlayConfig,
    state: SelfPlayState,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
) -> tuple[SelfPlayState, Metrics]:
    age = 1 + state.updates.item(0) / config.settling
    now = replace(
        config,
        learning_rate=config.learning_rate / age**config.rate_power,
        entropy_bonus=config.entropy_bonus / age**config.entropy_power,
    )
    state, metrics = ppo_update(
        now, state, rollout, key=key, progress=progress, loss=partial(magnet_loss, magnet=state.magnet)
    )
    magnet = towards(state.magnet, state.policy.model.actor, config.magnet_speed)
    return replace(state, magnet=magnet, updates=state.updates + 1), metrics


AGENT = Agent(config=SelfPlayConfig, state=SelfPlayState, init=self_play_init, update=self_play_update)
