"""The settings of a replay buffer, and the experience that is drawn from one."""

from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from purerl.core.agent import AgentConfig
from purerl.core.numbers import Count, Fraction, NonNegative, Positive, Whole
from purerl.core.records import ByName, Frozen, record, settings
from purerl.core.spaces import Spaces


@settings
class ReplayConfig(AgentConfig):
    """The settings of the buffer, and of the batches that are drawn from it."""

    whole_episodes: Literal[False] = False
    buffer_size: Count = 1_000_000
    """How many of the latest steps are kept."""
    batch_size: Count = 128
    """Steps in a batch."""
    updates_per_step: Annotated[Positive, Field(le=100)] | None = None
    """Gradient steps for each step of the environment. Unless it is set, 0.25, or more by `least_updates`."""
    least_updates: Annotated[Whole, Field(ge=0)] = 0
    """A short run takes more gradient steps for each step, up to one, to come near this many in all."""
    random_steps: Annotated[Whole, Field(ge=0)] | None = None
    """Steps of random actions before learning begins. Unless it is set, 5,000 (for `dqn`, 1,000), or an
    eighth of the budget if that is less."""
    recency: NonNegative = 1.0
    """A step is drawn in proportion to its place in the buffer, to this power. 0 draws all alike."""
    n_steps: Annotated[Count, Field(le=1000)] = 3
    """How many rewards a target adds up before it bootstraps. With relabelling it is always one."""
    relabel: Fraction = 0.8
    """On a goal task, the share of a batch whose goal is replaced by one that its episode later reached."""

    usual_rate: ClassVar[float] = 0.25
    usual_random_steps: ClassVar[int] = 5000
    learns_from: ClassVar[Literal["rewards", "a teacher", "a log's rewards", "a log's actions"]] = "rewards"
    """With a log, the last two take no step in an environment, even if they are given one."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.buffer_size < self.rollout_size:
            raise ValueError(
                f"buffer_size ({self.buffer_size}) is smaller than one rollout (envs × rollout_steps = "
                f"{self.rollout_size}). Raise agent.buffer_size"
            )

    @property
    def highest_rate(self) -> float:
        """The most gradient steps that it may take for each step."""
        return self.updates_per_step or max(self.usual_rate, bool(self.least_updates))

    @property
    def sequence(self) -> int:
        """How many consecutive steps of one environment are drawn together."""
        return 1

    def relabels(self, spaces: Spaces) -> bool:
        """A run whose task cannot be relabelled rightly has `relabel` set to 0."""
        return bool(self.relabel and spaces.goals)

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        unused = dict(super().without_effect(spaces))
        if self.updates_per_step and self.least_updates:
            unused["least_updates"] = "agent.updates_per_step is set"
        if not spaces.goals:
            unused["relabel"] = "the observation has no achieved_goal and desired_goal"
        if self.relabels(spaces):
            unused["n_steps"] = "goals are relabelled"
        return unused


@record
class _Drawn:
    observation: Frozen
    """Where it begins, flattened but not normalised."""
    next_observation: Frozen
    """Where its steps led."""
    mask: Frozen | None = None
    next_mask: Frozen | None = None
    memory: Frozen | None = None
    """What a policy with memory brought to `observation`, when it acted there."""
    next_memory: Frozen | None = None
    row: Frozen | None = None
    """The first step's number in the buffer, which counts from the start of the run."""
    length: Frozen | None = None
    """How many steps it has: `n_steps`, or fewer at the end of an episode or of the buffer."""


@record
class Windows(_Drawn):
    """Consecutive steps of one episode, for each sample. Every array starts with `[*stack, batch, sample]`.

    `action`, `reward` and the `extras` then have an axis for time, and are 0 past the window's `length`.
    """

    length: Frozen
    action: Frozen
    reward: Frozen
    terminated: Frozen
    """Whether the last step ended the episode, so that nothing follows."""
    extras: ByName[Frozen] = field(default_factory=dict)
    """The columns that the agent's `annotate` gave."""


@record
class Examples(Windows):
    """Windows of a log, for an agent that learns from its actions."""

    held_back: Windows
    """One large batch from episodes that are never learned from. It is the same each time."""


@record
class Transitions(_Drawn):
    """Windows that `n_step` has summed up. Every array starts with the axes `[*stack, batch, sample]`."""

    action: Frozen
    reward: Frozen
    """r + γr′ + ..., over the n steps that begin with this one."""
    discount: Frozen
    """What the value of `next_observation` counts for: γⁿ, or 0 if the episode ended."""
