"""What the training loop needs to know of an agent."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Generic, Protocol, TypeAlias, TypeVar, cast

import numpy as np
from pydantic import Field

from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction
from purerl.core.records import Array, Frozen, record, require_declared, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces

Metrics: TypeAlias = Mapping[str, Array]
"""What an update reports: for each name, one number per member of the stack."""
SearchSpace: TypeAlias = Mapping[str, str | Sequence[Any]]
"""What `tune` may try for each setting: a list of values, or a range such as `"1e-4..1e-2"`."""

MAX_ROLLOUT = 2**22
Envs: TypeAlias = Annotated[Count, Field(le=4096)]


@settings
class AgentConfig:
    """The settings that every agent has."""

    name: str = ""
    """The algorithm: one of purerl's, or `my_module:AGENT` for your own."""
    gamma: Fraction = 0.99
    """The discount γ."""
    envs: Envs = 1
    """Environments that run side by side, for each seed."""
    rollout_steps: Count = 1
    """Steps that each environment takes between updates."""
    whole_episodes: bool = False
    """Each environment stops when its episode ends, and `rollout_steps` is only an upper limit."""

    search_space: ClassVar[SearchSpace] = {"gamma": (0.9, 0.95, 0.98, 0.99, 0.995)}

    def __post_init__(self) -> None:
        if self.rollout_size > MAX_ROLLOUT:
            raise ValueError(f"envs × rollout_steps is {self.rollout_size:,}; the limit is {MAX_ROLLOUT:,}")

    @property
    def rollout_size(self) -> int:
        return self.envs * self.rollout_steps

    def width(self, spaces: Spaces) -> int:
        """About how many numbers an update holds for each step. It decides how many seeds share a stack."""
        return spaces.features + spaces.mask_size

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        """The settings that do nothing here, each with the reason. Changing one is refused."""
        return {}


@record
class Progress:
    """How far each member of the stack had come when a rollout began. Schedules read it."""

    fraction: Frozen
    episodes: Frozen


START = Progress(fraction=np.zeros(()), episodes=np.zeros((), np.int64))
"""The progress of a run that has just begun."""


def explorer_of(state: Any) -> "Behaviour":
    """What gathers experience. That is the state's `policy`, unless it has an `explorer` beside that."""
    return cast(Behaviour, getattr(state, "explorer", state.policy))


class Behaviour:
    """What every policy is: a `@record` with a field `spaces`, which acts on flattened observations.

    One without memory defines `noise`, `choose` and `for_env`. Its memory has a width of 0.
    """

    if TYPE_CHECKING:

        @property
        def spaces(self) -> Spaces: ...

    memory_size = 0
    sees_reward = False
    """Whether `rewarded` must be given each reward."""

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """The randomness that `step` needs for steps of that shape, whose first axis is time."""
        raise NotImplementedError

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        """Actions `[*stack, env, parts]` for observations `[*stack, env, features]`; greedy without noise.

        A row's result does not depend on the other rows, to the last bit.
        """
        raise NotImplementedError

    def step(
        self, memory: Array, observation: Array, *, noise: Array | None = None, mask: Array | None = None
    ) -> tuple[Array, Array]:
        """The one call that plays a policy: the actions, and the next memory `[*stack, env, memory_size]`.

        The caller keeps a memory for each environment, and zeroes it when an episode begins.
        """
        return self.choose(observation, noise=noise, mask=mask), memory

    def remembered(self, memory: Array, observation: Array, action: Array) -> Array:
        """The next memory, had it taken this action."""
        return self.step(memory, observation)[1] if self.memory_size else memory

    def rewarded(self, memory: Array, reward: Array) -> Array:
        """That next memory, once the step's reward is known."""
        return memory

    def for_env(self, action: Array) -> Array:
        """Chosen actions as members of the action space, `[..., *space.shape]`.

        For a Dict or Tuple they are `[..., n]`: the numbers of its parts, side by side.
        """
        raise NotImplementedError


class AgentState(Protocol):
    """An agent's state is a `@record` with a field `policy`. If it has `is_finished`, that can end a run."""

    @property
    def policy(self) -> Behaviour: ...


Config = TypeVar("Config", bound=AgentConfig)
State = TypeVar("State", bound=AgentState)
_Config = TypeVar("_Config", contravariant=True)


class Update(Protocol[_Config, State]):
    """Learning from a `Rollout`, or from `Windows`. It is pure: all its randomness comes from `key`."""

    def __call__(
        self, config: _Config, state: State, experience: Any, /, *, key: Key, progress: Progress
    ) -> tuple[State, Metrics]: ...


@dataclass(frozen=True, kw_only=True)
class Agent(Generic[Config, State]):
    """An algorithm: its two types, and pure functions.

    `init(config, spaces, key)` gives the first state, or raises `InputError` for spaces that it cannot
    handle. `update(config, state, experience, *, key, progress)` gives the next state and its metrics.
    The experience is the latest `Rollout`, or `Windows` from a buffer if the config is a `ReplayConfig`.
    """

    config: type[Config]
    state: type[State]
    init: Callable[[Config, Spaces, Key], State]
    update: Update[Config, State]
    observe: Callable[[Config, State, Rollout], State] | None = None
    """Sees each new rollout, after the update that went with it."""
    annotate: Callable[[Config, State, Rollout, Key], Mapping[str, Array]] | None = None
    """Columns `[*stack, time, env, ...]` for a buffer to keep, from the state that gathered the rollout."""
    pick: Callable[[Config, State, range, int, Key], Array] | None = None
    """Draws so many of a buffer's rows, `[*stack, count]`. By default, newer ones are likelier."""

    def __post_init__(self) -> None:
        require_declared(self.config, "settings")
        require_declared(self.state, "record")


AnyAgent: TypeAlias = Agent[Any, Any]
