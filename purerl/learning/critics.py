"""What SAC, TD3 and TQC share: an actor that climbs the action values of twin critics."""

from collections.abc import Callable
from dataclasses import replace
from math import prod
from typing import Annotated, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.errors import InputError
from purerl.core.keys import Key, derive
from purerl.core.numbers import Count, Decay, Whole
from purerl.core.records import Array, fields_of, record, settings
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss, Trainee
from purerl.learning.losses import squared_error
from purerl.learning.networks import build_layers, policy_fields
from purerl.learning.off_policy import Batch, OffPolicyConfig
from purerl.nn.activations import filled
from purerl.nn.heads import Head
from purerl.nn.mixed import MixedHead
from purerl.nn.modules import Module
from purerl.nn.network import Network, backward, init_network, last_input_gradient
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.nn.parallel import Ensemble, Expectation
from purerl.policies.actions import decoder, refuse_mixed
from purerl.policies.network_policy import Actor, Model
from purerl.policies.replay_policies import ActorCriticsPolicy, critics_forward

MAX_COMBINATIONS = 1000


@settings
class CriticsConfig(OffPolicyConfig):
    """The settings of the agents with an actor and twin critics."""

    least_updates: Annotated[Whole, Field(ge=0)] = 4000
    critics: Annotated[Count, Field(le=20)] = 2
    """How many critics there are. They share any convolutions and memory."""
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


def _require_bounded_numbers(config: CriticsConfig, spaces: Spaces) -> None:
    who = config.name or "This agent"
    if not spaces.action_numbers:
        raise InputError(f"{who} needs a Box of actions, not a {spaces.action.kind}. Use 'dqn' or 'ppo'.")
    if not decoder(spaces, 0).bounded:
        raise InputError(f"{who} needs finite bounds on its actions. Give the Box some, or use 'ppo'.")


def init_action_values(
    config: OffPolicyConfig, spaces: Spaces, key: Key, *, copies: int, quantiles: int = 1, dtype: DTypeLike
) -> Network:
    """So many critics Q(s, a) side by side, as one network."""
    if (options := prod(spaces.action_counts) if spaces.action_counts else 0) > MAX_COMBINATIONS:
        who, other = config.name or "This agent", "ppo" if config.learns_from == "rewards" else "bc"
        raise InputError(f"{who} takes up to {MAX_COMBINATIONS:,} combinations of choices. Use '{other}'.")

    def last(inputs: int) -> list[Module]:
        critic: Module = config.dense(inputs, quantiles, critic=True)
        if options:  # it has an output for each combination of choices
            critic = Expectation(module=config.dense(inputs - options, options, critic=True), options=options)
        return [Ensemble(module=critic, copies=copies)]

    layers = build_layers(config, spaces, last, cell=1, action=spaces.action_numbers + options)
    return init_network(layers, derive(key, "critic"), scheme=config.critic_init, dtype=dtype)


def init_critics(
    config: CriticsConfig,
    spaces: Spaces,
    key: Key,
    head: Head,
    *,
    quantiles: int = 1,
    dtype: DTypeLike = np.float32,
) -> CriticsState:
    """A fresh actor with this `head`, and critics that each give one value, or so many `quantiles`."""
    _require_bounded_numbers(config, spaces)
    if not isinstance(head, MixedHead):
        refuse_mixed(spaces, config.name or "This agent", "Use 'sac'.")
    layers = build_layers(config, spaces, lambda inputs: [config.dense(inputs, head.outputs, critic=False)])
    actor = init_network(layers, derive(key, "actor"), output_gain=0.01, dtype=dtype)
    critics = init_action_values(config, spaces, key, copies=config.critics, quantiles=quantiles, dtype=dtype)
    model = Model(networks={"actor": Actor(**fields_of(actor), head=head), "critics": critics})
    return CriticsState(
        policy=ActorCriticsPolicy(
            model=model, epsilon=np.ones(np.shape(key)), **policy_fields(config, spaces, key)
        ),
        actor_moments=init_optimizer(actor.parameters),
        critic_moments=init_optimizer(critics.parameters),
        target_critics=critics,
    )


def critics_loss(config: OffPolicyConfig, critics: Network, batch: Batch, *, target: Array) -> Loss:
    """The batch's mean of (Q(s, a) − y)², summed over the critics, and its gradient. y is `[sample, 1]`."""
    q, tape = critics_forward(critics, batch.x, batch.action)
    loss, d_q = squared_error(q, target=target)
    samples = q.shape[-2]
    return np.add.reduce(loss, (-2, -1)) / samples, backward(critics, tape, d_q / samples)


def value_and_slope(critics: Network, x: Array, action: Array, shares: Callable[[Array], Array]) -> Loss:
    """Each sample's Q, and its derivative by the action, which goes back through the critics' input.

    Q is the sum of the critics' outputs, each times its entry of `shares(outputs)`.
    """
    outputs, tape = critics_forward(critics, x, action)
    share = shares(outputs)
    return np.vecdot(share, outputs), last_input_gradient(critics, tape, share)[..., -action.shape[-1] :]


def first_critic(q: Array) -> Array:
    """Shares that make Q the first critic's value."""
    return np.broadcast_to(np.eye(q.shape[-1], dtype=q.dtype)[0], q.shape)


def lowest_critic(q: Array) -> Array:
    """Shares that make Q the critics' minimum."""
    return np.asarray(np.eye(q.shape[-1], dtype=q.dtype)[q.argmin(axis=-1)])


def mean_of_critics(q: Array) -> Array:
    """Shares that make Q the mean of all the critics' outputs."""
    return filled(1 / q.shape[-1], q.shape, q.dtype)


def is_actors_turn(config: CriticsConfig, critics: Trainee[Network]) -> bool:
    """Whether the critics' latest step was their first, or a multiple of `actor_every` after it."""
    return bool((critics.moments.count.item(0) - 1) % config.actor_every == 0)


def with_actor_and_critics(
    state: S, policy: ActorCriticsPolicy, actor: Trainee[Actor], critics: Trainee[Network], targets: Network
) -> S:
    """The state with these networks. Its actions are no longer random."""
    model = Model(networks={"actor": actor.network, "critics": critics.network})
    return replace(
        state,
        policy=replace(policy, model=model, epsilon=np.zeros_like(policy.epsilon)),
        actor_moments=actor.moments,
        critic_moments=critics.moments,
        target_critics=targets,
    )
