"""The settings and state that the policy-gradient agents share, and how that state begins."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, ClassVar, Literal, TypeVar

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import AgentConfig, SearchSpace
from purerl.core.errors import InputError
from purerl.core.keys import Key, derive
from purerl.core.numbers import Count, Decay, NonNegative, Positive, Real
from purerl.core.records import ByName, Frozen, fields_of, record, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.learning.networks import ModelConfig, build_layers, policy_fields
from purerl.learning.schedules import Constant, Schedule
from purerl.nn.categorical import CategoricalHead
from purerl.nn.gaussian import GaussianHead
from purerl.nn.heads import Head
from purerl.nn.mixed import MixedHead
from purerl.nn.modules import Constants, Initialisation, Layers
from purerl.nn.moments import merge, moments_of
from purerl.nn.network import Network, init_network
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.actions import Levels, decoder
from purerl.policies.network_policy import Actor, Model, NetworkPolicy


@settings
class NetworkConfig(ModelConfig):
    """The settings of the agents with an actor and a critic of states."""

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
    critic_learning_rate: Positive | None = None
    """The critic's learning rate, if it is not `learning_rate`."""
    value_weight: NonNegative = 0.5
    """The weight of the critic's squared error in the loss."""
    entropy_bonus: NonNegative = 0.0
    """The weight of the policy's entropy, which is subtracted from the loss."""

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
        self.require_whole_sequences("rollout_steps")

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        unused = dict(super().without_effect(spaces))
        if not self.hidden:
            unused["activation"] = "there are no hidden layers"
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
        self.require_whole_sequences("batch_size")


@record
class Learner:
    """The state of an agent that learns a network."""

    policy: NetworkPolicy
    optimizer: ByName[OptimizerState]
    """The state of each network's optimizer."""
    running_return: Frozen
    """`[*stack, env]`: each episode's discounted sum of past rewards, whose spread scales the rewards."""


L = TypeVar("L", bound=Learner)


def init_learner(
    config: NetworkConfig, spaces: Spaces, key: Key, *, critic: bool = True, dtype: DTypeLike = np.float32
) -> Learner:
    """A fresh learner; an array of keys gives a stack of them."""

    def dense(inputs: int, outputs: int) -> Layers:
        return Layers(sizes=(inputs, *config.hidden, outputs), hidden=config.activation)

    actor = init_actor(
        config, spaces, key, dense, scheme=config.init, log_std=config.initial_log_std, dtype=dtype
    )
    networks: dict[str, Network] = {"actor": actor}
    if critic or config.memory:
        layers = build_layers(config, spaces, lambda n: [dense(n, 1)], cell=1)
        networks["critic"] = init_network(layers, derive(key, "critic"), scheme=config.init, dtype=dtype)
    return Learner(
        policy=NetworkPolicy(model=Model(networks=networks), **policy_fields(config, spaces, key)),
        optimizer={name: init_optimizer(network.parameters) for name, network in networks.items()},
        running_return=np.zeros((*np.shape(key), config.envs)),
    )


def init_actor(
    config: ModelConfig,
    spaces: Spaces,
    key: Key,
    dense: Callable[[int, int], Layers],
    *,
    scheme: Initialisation = "orthogonal",
    log_std: float = -0.5,
    dtype: DTypeLike = np.float32,
) -> Actor:
    """An actor with a softmax for each choice, and for each number a normal with a learned, constant σ."""
    actions = decoder(spaces, getattr(config, "levels", 0))
    choices = CategoricalHead(counts=actions.counts)
    numbers = GaussianHead(parts=actions.numbers, correlation=getattr(config, "noise_correlation", 0.0))
    spread = [Constants(size=numbers.parts, start=log_std)] if numbers.parts else []
    head: Head = numbers if numbers.parts else choices
    if numbers.parts and choices.counts:
        head = MixedHead(choices=choices, numbers=numbers)
    layers = build_layers(config, spaces, lambda n: [dense(n, choices.outputs + numbers.parts), *spread])
    # A small last layer starts the policy close to uniform, whatever the observations.
    network = init_network(layers, derive(key, "actor"), scheme=scheme, output_gain=0.01, dtype=dtype)
    return Actor(**fields_of(network), head=head)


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
