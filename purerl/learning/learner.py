"""The settings and state that the policy-gradient agents share, and how that state begins."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, ClassVar, Literal, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import AgentConfig, SearchSpace
from purerl.core.errors import InputError
from purerl.core.keys import Key, derive
from purerl.core.numbers import Count, Decay, NonNegative, Positive, Real, Whole
from purerl.core.records import Frozen, record, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.encoders import Encoder, first_moments
from purerl.learning.layouts import encoding_front, recurrent_front
from purerl.learning.schedules import Constant, Linear, Schedule
from purerl.nn.categorical import CategoricalHead
from purerl.nn.gaussian import GaussianHead
from purerl.nn.mixed import MixedHead
from purerl.nn.modules import Constants, Initialisation, Layers, Module
from purerl.nn.moments import merge, moments_of, no_moments
from purerl.nn.network import init_network
from purerl.nn.optimizers import Adam, Optimizer, OptimizerState, init_optimizer
from purerl.policies.actions import Levels, decoder
from purerl.policies.network_policy import Layout, Model, NetworkPolicy
from purerl.policies.recurrent_policy import RecurrentPolicy

MAX_PARAMETERS = 50_000_000
Hidden: TypeAlias = Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(max_length=16)]


@settings
class NetworkConfig(AgentConfig):
    """The settings of every agent that learns a network."""

    hidden: Hidden = (64, 64)
    """The widths of the hidden layers, of the actor and of the critic."""
    activation: Literal["tanh", "relu", "sigmoid"] = "tanh"
    """The hidden layers' activation."""
    init: Initialisation = "orthogonal"
    """How weights start."""
    initial_log_std: Annotated[Real, Field(ge=-10, le=10)] = -0.5
    """The first ln σ of a Gaussian policy, where a bounded action runs from −1 to 1."""
    min_std: NonNegative = 0.0
    """After each update, σ is raised to at least this, so that exploration cannot die early."""
    min_std_schedule: Schedule = Constant()
    """How `min_std` changes."""
    noise_correlation: Decay = 0.0
    """How much of a Gaussian policy's noise carries over to the next step. It explores with larger
    movements, at the price of a biased gradient, since the loss treats steps as independent."""
    levels: Levels = 0
    """Split each number of a Box action into this many values, and choose among them. 0 does not."""
    separate_heads: bool = False
    """Give each part of the action an actor and a critic of its own."""
    encoder: Encoder = "auto"
    """`auto` puts images through convolutions, `conv` also any grid, and `dense` nothing."""
    memory: Annotated[Whole, Field(ge=0, le=1024)] = 0
    """The size of a recurrent layer before the hidden ones, in the actor and in the critic. 0 has none."""
    memory_steps: Count = 16
    """How many steps a gradient flows back through the memory. The memory itself lasts a whole episode."""
    memory_sees_action: bool = True
    """The last action is an input."""
    memory_sees_reward: bool = False
    """The last reward is an input. Whoever uses the policy must then supply it."""
    optimizer: Optimizer = Adam()
    """`adam`, `rmsprop`, `momentum` or `sgd`."""
    learning_rate: Positive = 1e-3
    """The step size α at the start."""
    critic_learning_rate: Positive | None = None
    """The critic's learning rate, if it is not `learning_rate`."""
    schedule: Schedule = Linear()
    """How the learning rates change: `linear`, `constant` or `logarithmic`."""
    max_grad_norm: NonNegative = 0.5
    """Each network's gradient is shortened to this length. 0 leaves it alone."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's squared error in the loss."""
    entropy_bonus: NonNegative = 0.0
    """The weight of the policy's entropy, which is subtracted from the loss."""
    normalize_observations: bool = True
    """Centre and scale each feature by its running mean and deviation."""
    normalize_rewards: bool = True
    """Scale rewards by the running spread of the discounted return."""

    search_space: ClassVar[SearchSpace] = {
        **AgentConfig.search_space,
        "learning_rate": "3e-4..1e-2",
        "entropy_bonus": "1e-4..0.05",
        "initial_log_std": "-1.5..0.5",
        "noise_correlation": (0, 0.5, 0.9),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.memory and self.whole_episodes:
            raise ValueError("memory needs rollouts of a fixed length, not whole episodes. Use 'ppo-memory'")
        if self.memory and self.separate_heads:
            raise ValueError("memory does not go with separate heads. Set agent.separate_heads=false")
        self._require_whole_sequences("rollout_steps", self.rollout_steps)

    def _require_whole_sequences(self, name: str, steps: int) -> None:
        if self.memory and steps % self.memory_steps:
            raise ValueError(
                f"{name} ({steps}) must be a multiple of memory_steps ({self.memory_steps}). "
                f"Set agent.{name}={steps + -steps % self.memory_steps}"
            )

    def width(self, spaces: Spaces) -> int:
        return super().width(spaces) + sum(self.hidden) + 6 * self.memory

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        unused = {} if self.hidden else {"activation": "there are no hidden layers"}
        if not self.memory:
            recurrent = "memory_steps", "memory_sees_action", "memory_sees_reward"
            unused |= dict.fromkeys(recurrent, "agent.memory is 0")
        if not spaces.action_numbers or self.levels:
            gaussian = "initial_log_std", "min_std", "min_std_schedule", "noise_correlation"
            return unused | dict.fromkeys(gaussian, "the actions are discrete")
        return unused if self.min_std else unused | {"min_std_schedule": "agent.min_std is 0"}


@settings
class BatchedConfig(NetworkConfig):
    """The settings of an agent that passes over a rollout in mini-batches."""

    batch_size: Count = 256
    """Steps in a mini-batch. A short last one is still divided by this."""
    normalize_advantages: bool = True
    """Give advantages mean 0 and deviation 1: over the rollout for GAE, else over each mini-batch."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.batch_size > self.rollout_size:
            raise ValueError(
                f"batch_size ({self.batch_size}) is larger than the rollout (envs × rollout_steps = "
                f"{self.rollout_size}). Lower agent.batch_size or raise agent.rollout_steps"
            )
        self._require_whole_sequences("batch_size", self.batch_size)


@record
class Learner:
    """The state of an agent that learns a network."""

    policy: NetworkPolicy
    optimizer: OptimizerState
    running_return: Frozen
    """`[*stack, env]`: each episode's discounted sum of past rewards, whose spread scales the rewards."""
    frozen: Literal["actor", "critic"] | None = None
    """A network that updates leave as it is."""


L = TypeVar("L", bound=Learner)


def init_learner(
    config: NetworkConfig, spaces: Spaces, key: Key, *, critic: bool = True, dtype: DTypeLike = np.float32
) -> Learner:
    """A fresh learner; an array of keys gives a stack of them."""
    stack, layout = np.shape(key), _layout(config, spaces, critic or config.memory > 0)
    require_size(layout.actor.count)
    # A small last layer starts the policy close to uniform, whatever the observations.
    networks = [
        init_network(layout.actor, derive(key, "actor"), scheme=config.init, output_gain=0.01, dtype=dtype)
    ]
    if layout.critic is not None:
        networks.append(init_network(layout.critic, derive(key, "critic"), scheme=config.init, dtype=dtype))
    parameters = np.concatenate([network.parameters for network in networks], axis=-1)
    kind: Callable[..., NetworkPolicy] = NetworkPolicy
    if config.memory:
        kind = partial(
            RecurrentPolicy, sees_action=config.memory_sees_action, sees_reward=config.memory_sees_reward
        )
    policy = kind(
        spaces=spaces,
        levels=config.levels,
        model=Model(layout=layout, parameters=parameters),
        observations=first_moments(stack, spaces, config.encoder) if config.normalize_observations else None,
        returns=no_moments(stack, 1) if config.normalize_rewards else None,
    )
    return Learner(
        policy=policy, optimizer=init_optimizer(parameters), running_return=np.zeros((*stack, config.envs))
    )


def _layout(config: NetworkConfig, spaces: Spaces, critic: bool) -> Layout:
    actions = decoder(spaces, config.levels)
    extras = config.memory_sees_reward + config.memory_sees_action * actions.coded_size

    def network(outputs: int, *last: Module, is_critic: bool = False) -> Module:
        if config.memory:
            cell = {"extras": extras, "size": config.memory, "steps": config.memory_steps}
            front = recurrent_front(spaces, config.encoder, **cell, is_critic=is_critic)
        else:
            front = encoding_front(spaces, config.encoder)
        layers = Layers(sizes=(front.outputs, *config.hidden, outputs), hidden=config.activation)
        return front.then(layers, *last)

    value = network(1, is_critic=True) if critic else None
    choices = CategoricalHead(counts=actions.counts)
    if not actions.numbers:
        return Layout(actor=network(choices.outputs), head=choices, critic=value)
    numbers = GaussianHead(parts=actions.numbers, correlation=config.noise_correlation)
    log_std = Constants(size=numbers.parts, start=config.initial_log_std)
    actor = network(choices.outputs + numbers.parts, log_std)
    head = MixedHead(choices=choices, numbers=numbers) if actions.counts else numbers
    return Layout(actor=actor, head=head, critic=value)


def require_size(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(f"agent.hidden gives {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}.")


def update_normalisers(config: NetworkConfig, state: L, rollout: Rollout) -> L:
    """Merge a rollout into the running statistics of observations and returns. Acting never changes them."""
    policy, running = state.policy, state.running_return
    observations, returns = policy.observations, policy.returns
    if (width := rollout.reward.shape[-1]) != running.shape[-1]:
        raise InputError(
            f"The rollout has {width} environments, but the config has envs={running.shape[-1]}."
        )
    real = rollout.real.reshape((*running.shape[:-1], -1))
    if observations is not None:
        observations = merge(observations, moments_of(rollout.observation.reshape((*real.shape, -1)), real))
    if returns is not None:
        seen, carry = np.empty(rollout.reward.shape), config.gamma * ~rollout.done
        for t in range(rollout.reward.shape[-2]):
            seen[..., t, :] = running + rollout.reward[..., t, :]
            running = carry[..., t, :] * seen[..., t, :]
        returns = merge(returns, moments_of(seen.reshape((*real.shape, 1)), real))
    policy = replace(
        policy, spaces=rollout.noted_in(policy.spaces), observations=observations, returns=returns
    )
    return replace(state, policy=policy, running_return=running)
