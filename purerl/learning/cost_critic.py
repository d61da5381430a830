"""The cost critic v_c(s), which foresees the discounted sum of a cost, and so tells which steps are to blame.

An agent is charged for δ_c = c + γv_c(s′) − v_c(s) in the place of c. Over an episode the two differ only by
v_c of the first state, so the best policy is the same (Ng et al., 1999). But GAE is linear in δ. So the
agent's advantages become Â − λÂ_c, and its own critic need not learn anew whenever the price λ moves.
"""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from purerl.core.agent import Progress
from purerl.core.keys import Key
from purerl.core.records import Array, record
from purerl.core.replay import Windows
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.descent import descend, trainee_of, value_loss
from purerl.learning.learner import NetworkConfig
from purerl.learning.networks import build_layers, policy_fields
from purerl.learning.returns import gae, td_error, window_sum
from purerl.learning.samples import Samples, minibatches, state_values
from purerl.learning.schedules import Linear
from purerl.nn.modules import Layers
from purerl.nn.moments import merge, moments_of
from purerl.nn.network import forward, init_network
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.network_policy import Model, NetworkPolicy

CONFIG = NetworkConfig(normalize_rewards=False, schedule=Linear(floor=0.05))
"""It is the same for every agent. It needs no memory, since an error in v_c changes no policy's worth."""
GAE_LAMBDA, EPOCHS, BATCH_SIZE = 0.95, 4, 256
LEARNS_FROM_EVERY = 4
"""Of the batches from a replay buffer, it learns from one in so many."""


@record
class CostCritic:
    """`model` holds the network and its normaliser."""

    model: NetworkPolicy
    moments: OptimizerState


def init_cost_critic(spaces: Spaces, key: Key) -> CostCritic:
    """It starts at 0 for every state."""
    layers = build_layers(CONFIG, spaces, lambda n: [Layers(sizes=(n, *CONFIG.hidden, 1), hidden="tanh")])
    network = init_network(layers, key, output_gain=0)
    model = NetworkPolicy(model=Model(networks={"critic": network}), **policy_fields(CONFIG, spaces, key))
    return CostCritic(model=model, moments=init_optimizer(network.parameters))


def having_seen(critic: CostCritic, rollout: Rollout) -> CostCritic:
    """With the rollout's observations in its normaliser."""
    assert critic.model.observations
    real = rollout.real.reshape((*rollout.reward.shape[:-2], -1))
    seen = moments_of(rollout.observation.reshape((*real.shape, -1)), real)
    return replace(critic, model=replace(critic.model, observations=merge(critic.model.observations, seen)))


def blame_in_rollout(
    critic: CostCritic, rollout: Rollout, cost: Array, *, gamma: float, key: Key, progress: Progress
) -> tuple[CostCritic, Array]:
    """The critic after it has learned from the rollout, and each step's δ_c from before that."""
    value = state_values(critic.model, rollout)
    ends = {"next_value": state_values(critic.model, rollout, after=True), "terminated": rollout.terminated}
    delta = td_error(cost, value=value, gamma=gamma, **ends)
    target = value + gae(cost, value=value, truncated=rollout.truncated, gamma=gamma, lam=GAE_LAMBDA, **ends)
    x = critic.model.inputs(rollout.observation)
    return _fitted(critic, x, target, rollout.real, epochs=EPOCHS, key=key, progress=progress), delta


def blame_in_windows(
    critic: CostCritic, windows: Windows, cost: Array, *, gamma: float, key: Key, progress: Progress
) -> tuple[CostCritic, Array]:
    """The same for windows. Their inner values cancel, so the first step gets γⁿv_c(s′) − v_c(s)."""
    network, shape = critic.model.model.critic, windows.length.shape
    x, next_x = critic.model.inputs(windows.observation), critic.model.inputs(windows.next_observation)
    value, next_value = (
        forward(network, each.reshape((*shape[:-2], -1, each.shape[-1])))[0].reshape(shape)
        for each in (x, next_x)
    )
    later = gamma**windows.length * ~windows.terminated * next_value
    delta = cost.copy()
    delta[..., 0] += later - value
    target, used = window_sum(cost, gamma) + later, np.zeros(shape, bool)
    used[..., ::LEARNS_FROM_EVERY, :] = True
    return _fitted(critic, x, target, used, epochs=1, key=key, progress=progress), delta


def _fitted(
    critic: CostCritic, x: Array, target: Array, used: Array, *, epochs: int, key: Key, progress: Progress
) -> CostCritic:
    """It descends (v_c(s) − target)² over the samples that are `used`."""
    rows = (*used.shape[:-2], -1)
    target, weight = (each.reshape(rows).astype(x.dtype) for each in (target, used))
    unread: dict[str, Any] = dict.fromkeys(("action", "advantage", "old_log_prob", "old_outputs"), target)
    samples = Samples(x=x.reshape((*rows, x.shape[-1])), target=target, weight=weight, block=1, **unread)
    trainee = trainee_of(CONFIG, critic.model.model.critic, critic.moments, progress)
    for epoch in range(epochs):
        for batch in minibatches(samples, BATCH_SIZE, key, epoch):
            trainee = descend(trainee, partial(value_loss, CONFIG), batch)
    return CostCritic(model=critic.model.with_networks(critic=trainee.network), moments=trainee.moments)
