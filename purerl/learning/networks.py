"""The settings of an agent's networks, and the one builder: convolutions, a memory, and then dense layers."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, TypeAlias

import numpy as np
from pydantic import Field

from purerl.core.agent import AgentConfig
from purerl.core.errors import InputError
from purerl.core.keys import Key
from purerl.core.numbers import Count, NonNegative, Positive, Whole
from purerl.core.records import settings
from purerl.core.spaces import Spaces
from purerl.learning.encoders import Encoder, first_moments, image_branches
from purerl.learning.schedules import Linear, Schedule
from purerl.nn.modules import Chain, Module
from purerl.nn.moments import no_moments
from purerl.nn.optimizers import Adam, Optimizer
from purerl.nn.parallel import Branch, Parallel
from purerl.nn.recurrent import GRU
from purerl.policies.actions import decoder
from purerl.policies.memory import Memory

MAX_PARAMETERS = 50_000_000
Hidden: TypeAlias = Annotated[tuple[Annotated[Count, Field(le=4096)], ...], Field(max_length=16)]


@settings
class ModelConfig(AgentConfig):
    """The settings of every agent that learns a network."""

    hidden: Hidden = (64, 64)
    """The widths of each network's hidden layers."""
    encoder: Encoder = "auto"
    """`auto` puts images through convolutions, `conv` also any grid, `board` also a game's board of 5 to 19
    cells a side, and `dense` nothing."""
    memory: Annotated[Whole, Field(ge=0, le=1024)] = 0
    """The size of a recurrent layer before the hidden ones, in each network. 0 has none."""
    memory_steps: Count = 16
    """How many steps a gradient flows back through the memory. The memory itself lasts a whole episode."""
    memory_sees_action: bool = True
    """The last action is an input."""
    memory_sees_reward: bool = False
    """The last reward is an input. Whoever uses the policy must then supply it."""
    optimizer: Optimizer = Adam()
    """`adam`, `rmsprop`, `momentum` or `sgd`."""
    learning_rate: Positive = 1e-3
    """The step size at the start."""
    schedule: Schedule = Linear()
    """How the learning rates change: `linear`, `constant` or `logarithmic`."""
    max_grad_norm: NonNegative = 0.5
    """Each network's gradient is shortened to this length. 0 leaves it alone."""
    normalize_observations: bool = True
    """Centre and scale each feature by its running mean and deviation."""
    normalize_rewards: bool = True
    """Scale rewards by the running spread of the discounted return, or with replay, of single rewards."""

    cells: ClassVar[int] = 2
    """How many networks have a memory, if any does."""

    def require_whole_sequences(self, name: str) -> None:
        if self.memory and (steps := getattr(self, name)) % self.memory_steps:
            raise ValueError(
                f"{name} ({steps}) must be a multiple of memory_steps ({self.memory_steps}). "
                f"Set agent.{name}={steps + -steps % self.memory_steps}"
            )

    def width(self, spaces: Spaces) -> int:
        return super().width(spaces) + sum(self.hidden) + 6 * self.memory

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        recurrent = () if self.memory else ("memory_steps", "memory_sees_action", "memory_sees_reward")
        return {**super().without_effect(spaces), **dict.fromkeys(recurrent, "agent.memory is 0")}


def policy_fields(config: ModelConfig, spaces: Spaces, key: Key) -> dict[str, Any]:
    """What a new policy holds beside its networks."""
    stack = np.shape(key)
    return {
        "spaces": spaces,
        "levels": getattr(config, "levels", 0),
        "memory": _memory(config, spaces),
        "observations": first_moments(stack, spaces, config.encoder)
        if config.normalize_observations
        else None,
        "returns": no_moments(stack, 1) if config.normalize_rewards else None,
    }


def _memory(config: ModelConfig, spaces: Spaces) -> Memory | None:
    if not config.memory:
        return None
    action = decoder(spaces, getattr(config, "levels", 0))
    return Memory(
        size=config.memory,
        cells=1 if spaces.unseen else config.cells,
        steps=config.memory_steps,
        sees_reward=config.memory_sees_reward,
        counts=action.counts if config.memory_sees_action else (),
        numbers=action.numbers if config.memory_sees_action else 0,
    )


def build_layers(
    config: ModelConfig,
    spaces: Spaces,
    last: Callable[[int], Sequence[Module]],
    *,
    cell: int = 0,
    action: int = 0,
) -> Module:
    """A network's module: any convolutions and memory that the settings ask for, and then `last(inputs)`.

    `cell` is the network's place in its model. A critic's rows end in `action` more numbers, which go
    straight to the last modules. Only a critic takes the features that are `unseen`.
    """
    front, width, outputs = _front(config, spaces, cell)
    if front and action:
        branches = (
            Branch(start=0, stop=width, module=_chained(front)),
            Branch(start=width, stop=width + action),
        )
        front = [Parallel(inputs=width + action, branches=branches)]
    layers = _chained([*front, *last(outputs + action)])
    require_size(layers.count)
    return layers


def _front(config: ModelConfig, spaces: Spaces, cell: int) -> tuple[list[Module], int, int]:
    """The modules before the dense layers, how many numbers they take, and how many they pass on."""
    seen = spaces if cell else replace(spaces, unseen=0)
    branches, outputs = image_branches(seen, config.encoder)
    memory = _memory(config, spaces)
    if memory is None or cell >= memory.cells:  # a critic that sees the whole state needs none
        width = spaces.features + (memory.width + 1 if memory else 0)
        encoding = Parallel(inputs=width, branches=branches)
        return [encoding] if encoding.count or seen.features < width else [], width, outputs
    first, flag = spaces.features + memory.inputs, spaces.features + memory.width
    own = first + cell * memory.size
    if memory.inputs:
        branches += (Branch(start=spaces.features, stop=first),)
    branches += Branch(start=own, stop=own + memory.size), Branch(start=flag, stop=flag + 1)
    gru = GRU(inputs=outputs + memory.inputs, size=memory.size, steps=memory.steps)
    return [Parallel(inputs=flag + 1, branches=branches), gru], flag + 1, memory.size


def _chained(modules: Sequence[Module]) -> Module:
    return Chain(modules=tuple(modules)) if len(modules) > 1 else modules[0]


def require_size(parameters: int) -> None:
    if parameters > MAX_PARAMETERS:
        raise InputError(f"agent.hidden gives {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}.")
