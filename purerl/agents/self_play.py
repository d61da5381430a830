"""Self-play by magnetic mirror descent (Sokota et al., 2023): PPO, with a pull towards a magnet.

Players who each climb their own return chase each other in circles, as in rock, paper, scissors. A pull
towards a fixed policy damps that, but leaves them short of an equilibrium. So the magnet slowly follows.
As a mean of many policies, it is steadier than any of them, and so it is the policy that a run hands over.

Where something is hidden, a rival can steer into situations that good play never meets. An entropy bonus lets
a bad move's chance fall exponentially, so those go unpractised. A weak pull towards uniform play does not.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import ClassVar, Literal, cast

import numpy as np
from numpy.typing import DTypeLike

from purerl.agents.ppo import PPOConfig, PPOState, ppo_init, ppo_update
from purerl.core.agent import START, Agent, Metrics, Progress, SearchSpace
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative
from purerl.core.records import Array, Frozen, derived, fields_of, record, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss, policy_backward, policy_forward
from purerl.learning.losses import clipped_loss
from purerl.learning.off_policy import towards
from purerl.learning.samples import Samples
from purerl.nn.network import forward
from purerl.policies.network_policy import Actor, NetworkPolicy


@settings
class SelfPlayConfig(PPOConfig):
    """PPO with a magnet. It needs no budget: its steps shrink with its own updates."""

    name: str = "self-play"
    objective: Literal["clipped"] = "clipped"
    magnet: NonNegative = 0.6
    """α: the weight in the loss of the policy's KL divergence from the magnet."""
    magnet_speed: Fraction = 0.04
    """How far the magnet's weights move towards the policy's after each update. Where something is hidden,
    twice as far."""
    uniform: NonNegative = 0.025
    """Where something is hidden, the weight of a second such divergence, from uniform play."""
    settling: Count = 100
    """After n updates, the magnet's speed is divided by 1 + n / settling, and its weight and the learning
    rate by the root of that."""

    search_space: ClassVar[SearchSpace] = {**PPOConfig.search_space, "magnet": "0.1..2.0"}

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        is_hidden = spaces.game and spaces.game.is_hidden
        return {**super().without_effect(spaces), **({} if is_hidden else {"uniform": "nothing is hidden"})}


@record
class SelfPlayState(PPOState):
    """PPO's state, whose policy has the magnet ρ as its actor. `actor` is π, which learns."""

    actor: Actor
    updates: Frozen

    @derived
    def explorer(self) -> NetworkPolicy:
        return self.policy.with_networks(actor=self.actor)


def self_play_init(
    config: SelfPlayConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32
) -> SelfPlayState:
    """The first state. The magnet begins as the policy, which is close to uniform."""
    state = ppo_init(config, spaces, key, dtype=dtype)
    return SelfPlayState(
        **fields_of(state), actor=state.policy.model.actor, updates=np.zeros(np.shape(key), np.int64)
    )


def magnet_loss(
    config: SelfPlayConfig, actor: Actor, batch: Samples, *, magnet: Actor, clip: Array, penalty: Array
) -> Loss:
    """PPO's clipped loss, less the entropy bonus, plus α KL(ρ ‖ π) and β KL(uniform ‖ π), and its gradient.

    The paper has KL(π ‖ ρ), no β, and a KL term where this has the clip. PPO's own `penalty` is not used.
    """
    now, rho = policy_forward(actor, batch), forward(magnet, batch.x)[0]
    losses, d_log_prob = clipped_loss(now.log_prob - batch.old_log_prob, advantage=batch.advantage, clip=clip)
    uniform = np.zeros_like(rho)  # as outputs for numbers, it is a standard normal distribution
    pulls = [
        (weight, actor.distribution(outputs, batch.mask).outputs)
        for weight, outputs in ((config.magnet, rho), (config.uniform, uniform))
        if weight
    ]
    return policy_backward(now, losses, d_log_prob, entropy_bonus=config.entropy_bonus, pulls=pulls)


def self_play_update(
    config: SelfPlayConfig,
    state: SelfPlayState,
    rollout: Rollout,
    *,
    key: Key = 0,
    progress: Progress = START,
) -> tuple[SelfPlayState, Metrics]:
    """One update, on the turns of all the players who share this policy."""
    # 1. Steps shrink, so that noise dies down. The pull weakens, so that the players come ever nearer.
    calm = (1 + state.updates.item(0) / config.settling) ** -0.5
    beta = config.uniform if (hidden := state.policy.spaces.hidden) else 0
    now = replace(
        config, learning_rate=calm * config.learning_rate, magnet=calm * config.magnet, uniform=beta
    )

    # 2. PPO, with the pull towards the magnet in the actor's loss.
    magnet, before = state.policy.model.actor, replace(state, policy=state.explorer)
    loss = partial(magnet_loss, magnet=magnet)
    learned, metrics = ppo_update(now, before, rollout, key=key, progress=progress, loss=loss)

    # 3. The magnet follows. It must stay slower than the actor, or the circles come back. One that
    # will be played by sampling moves sooner, since what is left of its uniform start would show.
    actor, speed = learned.policy.model.actor, min(config.magnet_speed * (2 if hidden else 1), 1)
    policy = learned.policy.with_networks(actor=towards(magnet, actor, calm**2 * speed))
    return replace(
        cast(SelfPlayState, learned), policy=policy, actor=actor, updates=state.updates + 1
    ), metrics


AGENT = Agent(config=SelfPlayConfig, state=SelfPlayState, init=self_play_init, update=self_play_update)
