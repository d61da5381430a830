"""What the training loop needs to know of an agent."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any, Protocol, TypeAlias

import numpy as np
from pydantic import Field

from purerl.core.numbers import Count, Fraction
from purerl.core.records import Array, Frozen, record, settings
from purerl.core.spaces import Spaces

Metrics: TypeAlias = Mapping[str, Array]
"""What an update reports: for each name, one number per member of the stack."""

Aside: TypeAlias = Callable[..., Callable[[], Any]]
"""`aside(function, setting, *arrays)` sets a pure call aside, and returns what fetches its arrays.

The plain one is `functools.partial`. Another may do the work meanwhile, on a second core.
"""

MAX_ROLLOUT = 2**22
Envs: TypeAlias = Annotated[Count, Field(le=4096)]


@settings
class AgentConfig:
    """The settings that every agent has."""

    name: str
    """The algorithm."""
    gamma: Fraction = 0.99
    """The discount γ."""
    envs: Envs = 1
    """Environments that run side by side, for each seed."""
    rollout_steps: Count = 1
    """Steps that each environment takes between updates."""
    whole_episodes: bool = False
    """Each environment stops when its episode ends, and `rollout_steps` is only an upper limit."""

    def __post_init__(self) -> None:
        if self.rollout_size > MAX_ROLLOUT:
            raise ValueError(f"envs × rollout_steps is {self.rollout_size:,}; the limit is {MAX_ROLLOUT:,}")

    @property
    def rollout_size(self) -> int:
        return self.envs * self.rollout_steps

    def width(self, spaces: Spaces) -> int:
        """About how many numbers an update holds for each step. It decides how many seeds share a stack."""
        return spaces.features + spaces.mask_size


@record
class Progress:
    """How far each member of the stack had come when a rollout began. Schedules read it."""

    fraction: Frozen
    episodes: Frozen


START = Progress(fraction=np.zeros(()), episodes=np.zeros((), np.int64))


class Behaviour(Protocol):
    """A policy, as the loop sees it."""

    @property
    def spaces(self) -> Spaces: ...

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """The randomness that `choose` needs for steps of that shape, whose first axis is time."""

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        """Actions `[*stack, env, parts]` for observations `[*stack, env, features]`; greedy without noise.

        A row's result does not depend on the other rows, to the last bit.
        """

    def for_env(self, action: Array) -> Array:
        """Chosen actions as members of the action space, `[..., *space.shape]`."""


@settings
class Agent:
    """An algorithm, as a record of types and pure functions."""

    config: type[AgentConfig]
    state: type[Any]
    """A record with a field `policy`."""
    init: Callable[..., Any]
    """`init(config, spaces, key) -> state`. It raises `InputError` for spaces that it cannot handle."""
    update: Callable[..., tuple[Any, Metrics]]
    """`update(config, state, rollout, key=, progress=) -> state, metrics`."""
    sets_aside: bool = False
    """Whether `update` also takes `aside=`."""
