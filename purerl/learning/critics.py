"""What SAC, TD3 and TQC share: an actor that climbs the action values of twin critics."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.errors import InputError
from purerl.core.keys import Key, derive
from purerl.core.numbers import Count, Decay, Whole
from purerl.core.records import Array, record, settings
from purerl.core.spaces import Spaces, has_image
from purerl.core.stacks import align
from purerl.learning.descent import Loss, Trainee
from purerl.learning.off_policy import Batch, OffPolicyConfig
from purerl.nn.activations import filled
from purerl.nn.heads import Head
from purerl.nn.network import Network, backward, init_network, input_gradient
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.actions import decoder, refuse_mixed
from purerl.policies.network_policy import Actor, Layout, Model
from purerl.policies.replay_policies import ActorCriticsPolicy, twin_forward

CRITIC = -3
"""The axis of the critics, in their outputs `[..., critic, sample, quantile]`."""


@settings
class CriticsConfig(OffPolicyConfig):
    """The settings of the agents with an actor and twin critics."""

    least_updates: Annotated[Whole, Field(ge=0)] = 4000
    actor_every: Count = 2
    """The actor takes a step after every so many of the critics'."""
    noise_correlations: Annotated[tuple[Decay, ...], Field(min_length=1)] = (0, 0, 0.5, 0.95)
    """How much of the exploring noise carries over to the next step, for each environment in turn. Long
    swings find distant rewards, and white noise learns fine control."""


@record
class CriticsState:
    """The actor and its critics, their optimizers, and the critics' slowly moving copies."""

    policy: ActorCriticsPolicy
    actor_moments: OptimizerState
    critic_moments: OptimizerState
    target_critics: Network


S = TypeVar("S", bound=CriticsState)


def action_parts(config: CriticsConfig, spaces: Spaces) -> int:
    """How many numbers an action has. They must be continuous and bounded."""
    refuse_mixed(spaces, config.name)
    if has_image(spaces.observation):
        raise InputError(f"{config.name} has no convolutions for an image. Use 'ppo'.")
    if spaces.mask_size:
        raise InputError(
            f"{config.name} needs a Box of actions, not a {spaces.action.kind}. Use 'dqn' or 'ppo'."
        )
    if not (actions := decoder(spaces, 0)).bounded:
        raise InputError(
            f"{config.name} needs finite bounds on its actions. Give the Box some, or use 'ppo'."
        )
    return actions.low.size


def init_critics(
    config: CriticsConfig, spaces: Spaces, key: Key, head: Head, *, quantiles: int = 1, dtype: DTypeLike
) -> CriticsState:
    layers = config.layers(spaces.features, head.outputs, critic=False)
    actor = init_network(layers, derive(key, "actor"), output_gain=0.01, dtype=dtype)
    twins = derive(np.asarray(key)[..., None], "critic", np.arange(2))
    inputs = spaces.features + action_parts(config, spaces)
    critics = init_network(
        config.layers(inputs, quantiles, critic=True), twins, scheme=config.critic_init, dtype=dtype
    )
    model = Model(layout=Layout(actor=layers, head=head), parameters=actor.parameters)
    return CriticsState(
        policy=ActorCriticsPolicy(model=model, critics=critics, **config.policy_fields(spaces, key)),
        actor_moments=init_optimizer(actor.parameters),
        critic_moments=init_optimizer(critics.parameters),
        target_critics=critics,
    )


def cautious_q(critics: Network, x: Array, action: Array, pessimism: Array | float = 1) -> Array:
    """p · min(Q₁, Q₂) + (1 − p) · mean(Q₁, Q₂), for a pessimism p.

    Maximising a noisy value overestimates it, and the lower of two leans the other way.
    """
    q = twin_forward(critics, x, action)[0]
    first, second = q[..., 0, :, 0], q[..., 1, :, 0]
    gap = align(np.asarray(pessimism, q.dtype), first.ndim) * np.abs(first - second)
    return np.asarray((first + second - gap) / 2)


def critics_loss(critics: Network, batch: Batch, each: Callable[[Array], Loss]) -> Loss:
    """The mean of `each(outputs)` for each critic, summed over the critics, and its gradient.

    `each` gives the loss of every output, and its derivative.
    """
    outputs, tape = twin_forward(critics, batch.x, batch.action)
    loss, d_outputs = each(outputs)
    count = outputs.shape[-2] * outputs.shape[-1]
    total = np.add.reduce(loss.reshape((*loss.shape[:CRITIC], -1)), -1)
    return total / count, backward(critics, tape, d_outputs / count)


def value_and_slope(critics: Network, x: Array, action: Array, shares: Callable[[Array], Array]) -> Loss:
    """Each sample's Q, and its derivative by the action, which goes back through the critics' input.

    Q is the sum of the critics' outputs, each times its entry of `shares(outputs)`.
    """
    outputs, tape = twin_forward(critics, x, action)
    share = shares(outputs)
    d_inputs = input_gradient(critics, tape, share)[..., x.shape[-1] :]
    return np.add.reduce(share * outputs, (CRITIC, -1)), d_inputs[..., 0, :, :] + d_inputs[..., 1, :, :]


def the_first(outputs: Array) -> Array:
    """Shares that make Q the first critic's value."""
    return np.broadcast_to(np.array([1, 0], outputs.dtype)[:, None, None], outputs.shape)


def the_mean(outputs: Array) -> Array:
    """Shares that make Q the mean of all the critics' outputs."""
    return filled(1 / (2 * outputs.shape[-1]), outputs.shape, outputs.dtype)


def is_actors_turn(config: CriticsConfig, critics: Trainee[Network]) -> bool:
    return bool((critics.moments.count.item(0) - 1) % config.actor_every == 0)


def with_learned(
    state: S, policy: ActorCriticsPolicy, actor: Trainee[Actor], critics: Trainee[Network], targets: Network
) -> S:
    """The state with these networks. Its actions are no longer random."""
    model = replace(policy.model, parameters=actor.network.parameters)
    policy = replace(policy, model=model, critics=critics.network, epsilon=np.zeros_like(policy.epsilon))
    return replace(
        state,
        policy=policy,
        actor_moments=actor.moments,
        critic_moments=critics.moments,
        target_critics=targets,
    )
