"""Experience, in the one form that every agent learns from."""

from dataclasses import replace

import numpy as np

from purerl.core.records import Array, Frozen, record
from purerl.core.spaces import Spaces


@record
class Rollout:
    """Steps from several environments. Every array starts with the axes `[*stack, time, env]`."""

    observation: Frozen
    """Flattened but not normalised, `[..., features]`."""
    action: Frozen
    """As the policy drew it, `[..., parts]`. Only the environment sees it scaled and clipped."""
    reward: Frozen
    next_observation: Frozen
    """What the step really led to, never the start of the next episode."""
    terminated: Frozen
    """The episode ended: nothing follows, so nothing is bootstrapped."""
    truncated: Frozen
    """The episode was cut short: its future still counts."""
    age: Frozen | None = None
    """Each step's index t in its episode. By default every environment starts at 0."""
    valid: Frozen | None = None
    """False on the padding after a whole episode. By default there is none."""
    idle: Frozen | None = None
    """True where a vector environment spent the step on its own reset. That is no transition."""
    mask: Frozen | None = None
    """The actions allowed at `observation`, `[..., choices]`. By default, all."""
    next_mask: Frozen | None = None
    memory: Frozen | None = None
    """What a policy with memory brought to `observation`, `[..., memory_size]`."""
    next_memory: Frozen | None = None
    """What it would bring to `next_observation`, before any reset clears it."""
    info: Frozen | None = None
    """Numbers from each step's `info`, `[..., n]`, where a goal task's `compute_reward` reads some."""
    cost: Frozen | None = None
    """In a run with limits, each step's costs, `[..., limits]`."""
    rehearsal: Frozen | None = None
    """True in the episodes that a run with limits plays greedily, to see what its policy will really cost."""

    def __post_init__(self) -> None:
        steps = self.reward.shape
        if len(steps) < 2:
            raise ValueError(f"reward needs the axes [*stack, time, env], not {steps}")
        for name in ("terminated", "truncated", "age", "valid", "idle", "rehearsal"):
            if (array := getattr(self, name)) is not None and array.shape != steps:
                raise ValueError(f"{name} has shape {array.shape}, but reward has {steps}")
        for name in (
            "observation",
            "action",
            "next_observation",
            "mask",
            "next_mask",
            "memory",
            "next_memory",
            "info",
            "cost",
        ):
            if (array := getattr(self, name)) is not None and array.shape[:-1] != steps:
                raise ValueError(f"{name} has shape {array.shape}, but needs one axis after {steps}")

    def noted_in(self, spaces: Spaces) -> Spaces:
        """A policy's spaces after it learns from this rollout: once given masks, it always needs them."""
        return replace(spaces, masks="given") if self.mask is not None and spaces.masks == "none" else spaces

    @property
    def done(self) -> Array:
        return np.logical_or(self.terminated, self.truncated)

    @property
    def real(self) -> Array:
        """Which steps happened."""
        real = np.ones(self.reward.shape, bool) if self.valid is None else self.valid
        return real if self.idle is None else real & ~self.idle

    @property
    def t(self) -> Array:
        """Each step's index in its episode."""
        if self.age is not None:
            return self.age
        time = np.arange(self.reward.shape[-2])[:, None]
        starts = np.where(np.roll(self.done, 1, axis=-2), time, 0)
        return np.asarray(time - np.maximum.accumulate(starts, axis=-2))
