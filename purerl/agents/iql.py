"""Implicit Q-learning (Kostrikov, Nair and Levine, 2022): improve on a log, with its own actions alone.

V(s) is a high expectile of the values of the actions that the log took at s. That stands in for their
maximum, so no critic is ever asked about an action that it has not seen.
"""

from collections.abc import Callable
from functools import partial
from math import log
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Agent, Metrics, Progress, SearchSpace
from purerl.core.keys import Key, derive
from purerl.core.numbers import Count, Fraction, NonNegative, Positive, Real
from purerl.core.records import Array, ByName, record, settings
from purerl.core.replay import Windows
from purerl.core.spaces import Spaces
from purerl.learning.critics import critics_loss, init_action_values
from purerl.learning.descent import Loss, stepped, with_least_std
from purerl.learning.imitation import ImitationConfig, imitation_loss
from purerl.learning.learner import init_actor
from purerl.learning.losses import expectile_loss
from purerl.learning.networks import build_layers, policy_fields
from purerl.learning.off_policy import (
    Batch,
    batch_mean,
    each_batch,
    mean_metrics,
    observe_rollout,
    replay_trainee,
    towards,
)
from purerl.learning.returns import n_step
from purerl.nn.network import Network, backward, forward, init_network
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.network_policy import Model
from purerl.policies.replay_policies import ActorCriticsPolicy, critics_forward


@settings
class IQLConfig(ImitationConfig):
    """Implicit Q-learning. A step of its budget is a gradient step."""

    name: str = "iql"
    gamma: Fraction = 0.99
    n_steps: Annotated[Count, Field(le=1000)] = 3
    """How many logged rewards a target adds up. The paper has 1. More show an action's effect sooner, but
    take the log's next actions as they were."""
    expectile: Annotated[Real, Field(gt=0, lt=1)] = 0.8
    """The paper's τ. With ½, V is the value of the log's policy, and towards 1 that of its best actions."""
    sharpness: NonNegative = 2.0
    """β: an action's weight is exp(β · advantage). 0 is cloning. The paper has advantages in the reward's
    units. Here they are in units of their root mean square, so that one β serves every task."""
    largest_weight: Positive = 100.0
    """No weight is larger."""

    cells: ClassVar[int] = 3
    has_critics: ClassVar[bool] = True
    learns_from: ClassVar[Literal["a log's rewards"]] = "a log's rewards"
    search_space: ClassVar[SearchSpace] = {"expectile": "0.6..0.95", "sharpness": "0.5..5.0"}


@record
class IQLState:
    """The networks `actor`, `critics` for Q and `critic` for V, their optimizers, and Q's slow copy."""

    policy: ActorCriticsPolicy
    optimizer: ByName[OptimizerState]
    target_critics: Network


def iql_init(config: IQLConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> IQLState:
    """The first state."""
    value = build_layers(config, spaces, lambda inputs: [config.dense(inputs, 1, critic=True)], cell=2)
    networks = {
        "actor": init_actor(config, spaces, key, partial(config.dense, critic=False), dtype=dtype),
        "critics": init_action_values(config, spaces, key, copies=2, dtype=dtype),
        "critic": init_network(value, derive(key, "value"), scheme=config.critic_init, dtype=dtype),
    }
    policy = ActorCriticsPolicy(
        model=Model(networks=networks), epsilon=np.zeros(np.shape(key)), **policy_fields(config, spaces, key)
    )
    optimizer = {name: init_optimizer(network.parameters) for name, network in networks.items()}
    return IQLState(policy=policy, optimizer=optimizer, target_critics=networks["critics"])


def iql_value_loss(config: IQLConfig, value: Network, batch: Batch, *, q: Array) -> tuple[Loss, Array]:
    """The batch's mean of the expectile loss between V(s) and Q(s, a), with its gradient. Also V(s)."""
    v, tape = forward(value, batch.x)
    loss, d_v = expectile_loss(v[..., 0], target=q, expectile=config.expectile)
    return (batch_mean(loss), backward(value, tape, d_v[..., None] / q.shape[-1])), v[..., 0]


def advantage_weights(config: IQLConfig, advantage: Array) -> Array:
    """exp(β A / rms(A)), up to `largest_weight`."""
    size = np.sqrt(batch_mean(advantage * advantage))[..., None] + 1e-12
    return np.asarray(np.exp(np.minimum(config.sharpness * advantage / size, log(config.largest_weight))))


def iql_update(
    config: IQLConfig,
    state: IQLState,
    windows: Windows,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = imitation_loss,
    critic_loss: Callable[..., Loss] = critics_loss,
) -> tuple[IQLState, Metrics]:
    """A gradient step for each batch. It is the paper's Algorithm 1, with its two loops run together."""
    steps, policy, targets = n_step(windows, config.gamma), state.policy, state.target_critics
    actor = replay_trainee(config, policy.model.actor, state.optimizer["actor"], progress)
    critics = replay_trainee(config, policy.critics, state.optimizer["critics"], progress)
    value = replay_trainee(config, policy.model.critic, state.optimizer["critic"], progress)
    value_losses, policy_losses, values = [], [], []
    for batch in each_batch(policy, steps, key, extra=steps.action):
        # 1. V descends the expectile loss towards Q′(s, a), the lower of the two target critics.
        q = critics_forward(targets, batch.x, batch.action)[0].min(axis=-1)
        (_, gradient), v = iql_value_loss(config, value.network, batch, q=q)
        value = stepped(value, gradient)

        # 2. Both critics descend (Q(s, a) − y)², where y = R + γⁿV(s′).
        y = batch.reward + batch.discount * forward(value.network, batch.next_x)[0][..., 0]
        error, gradient = critic_loss(config, critics.network, batch, target=y[..., None])
        critics = stepped(critics, gradient)

        # 3. The target critics follow.
        targets = towards(targets, critics.network, config.tau)

        # 4. The actor descends −exp(β (Q′ − V)) ln π(a | s), so it imitates the better actions more.
        weight = advantage_weights(config, q - v)
        policy_loss, gradient = loss(config, actor.network, batch, action=batch.extra, weight=weight)
        actor = stepped(actor, gradient)
        value_losses.append(error)
        policy_losses.append(policy_loss)
        values.append(y)

    actor = with_least_std(actor, np.array(config.min_std), policy.decoder.numbers)
    return IQLState(
        policy=policy.with_networks(actor=actor.network, critics=critics.network, critic=value.network),
        optimizer={"actor": actor.moments, "critics": critics.moments, "critic": value.moments},
        target_critics=targets,
    ), mean_metrics(policy, value_loss=value_losses, policy_loss=policy_losses, q_value=values)


AGENT = Agent(config=IQLConfig, state=IQLState, init=iql_init, update=iql_update, observe=observe_rollout)
