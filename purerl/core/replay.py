"""What the training loop needs to know of an agent that learns from a replay buffer."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, TypeAlias, TypeVar

from pydantic import Field

from purerl.core.agent import Agent, AgentConfig, State, Update
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, NonNegative, Positive, Whole
from purerl.core.records import Frozen, record, require_declared, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces


@settings
class ReplayConfig(AgentConfig):
    """The settings of the buffer, and of the batches that are drawn from it."""

    whole_episodes: Literal[False] = False
    buffer_size: Count = 1_000_000
    """How many of the latest steps are kept."""
    batch_size: Count = 128
    """Steps in a batch."""
    updates_per_step: Annotated[Positive, Field(le=100)] = 0.25
    """Gradient steps for each step of the environment."""
    least_updates: Annotated[Whole, Field(ge=0)] = 0
    """A short run takes more gradient steps for each step, up to one, to come near this many in all."""
    random_steps: Annotated[Whole, Field(ge=0)] = 5000
    """Steps of random actions before learning begins. They take at most an eighth of a budget in steps."""
    recency: NonNegative = 1.0
    """A step is drawn in proportion to its place in the buffer, to this power. 0 draws all alike."""
    n_steps: Annotated[Count, Field(le=1000)] = 3
    """How many rewards a target adds up before it bootstraps. With relabelling it is always one."""
    relabel: Fraction = 0.8
    """On a goal task, the share of a batch whose goal is replaced by one that its episode later reached."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < self.rollout_size:
            raise ValueError(
                f"buffer_size ({self.buffer_size}) is smaller than one rollout (envs × rollout_steps = "
                f"{self.rollout_size}). Raise agent.buffer_size"
            )

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        if not spaces.goals:
            return {"relabel": "the observation has no achieved_goal and desired_goal"}
        return {"n_steps": "goals are relabelled"} if self.relabel else {}


@record
class Transitions:
    """Batches drawn from the buffer. Every array starts with the axes `[*stack, batch, sample]`."""

    observation: Frozen
    """Flattened but not normalised."""
    action: Frozen
    reward: Frozen
    """r + γr′ + ..., over the n steps that begin with this one."""
    discount: Frozen
    """What the value of `next_observation` counts for: γⁿ, or 0 if the episode ended."""
    next_observation: Frozen
    """Where those n steps led."""
    next_mask: Frozen | None = None


Config = TypeVar("Config", bound=ReplayConfig)


@dataclass(frozen=True, kw_only=True)
class ReplayAgent(Generic[Config, State]):
    """An algorithm that learns from a replay buffer, which the training loop keeps for it.

    `init` is as for an `Agent`. `observe(config, state, rollout)` lets its normalisers see each new rollout.
    `update(config, state, batches, *, key, progress)` takes a gradient step for each batch.
    """

    config: type[Config]
    state: type[State]
    init: Callable[[Config, Spaces, Key], State]
    observe: Callable[[Config, State, Rollout], State]
    update: Update[Config, State, Transitions]

    def __post_init__(self) -> None:
        require_declared(self.config, "settings")
        require_declared(self.state, "record")


AnyAgent: TypeAlias = Agent[Any, Any] | ReplayAgent[Any, Any]
