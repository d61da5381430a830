"""The one place where all that an environment returns is checked, whatever kind of environment it is."""

import traceback
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from purerl.core.records import Array
from purerl.core.simulator import Outcome, SlotError, VoidStep
from purerl.core.spaces import Spaces
from purerl.envs.adapters.generators import Turns
from purerl.envs.adapters.values import NO_ACTION, allows_an_action, flattener, not_finite, not_flags
from purerl.envs.attributes import Bookmarks

Given: TypeAlias = list[tuple[int | slice, Array]]
"""The action masks that came beside a batch: which of its rows each is for, and the flags."""


class Checked:
    """A `Simulator` over live environments. Call it with `borrowed_generators` held.

    A subclass steps them, and hands over flat copies of what they return.
    """

    def __init__(self, envs: Sequence[Any], spaces: Spaces, turns: Turns, *, masks: bool) -> None:
        self.envs = envs
        """What the environment's function made, with its wrappers: one object for each instance."""
        self.spaces, self.turns = spaces, turns
        self.latest: Any = None
        """The last observation, or batch of them, as the environment gave it."""
        self.bookmarks = Bookmarks(envs[0], ())
        """What lets an evaluation borrow an only copy."""
        self._flatten = flattener(spaces.observation)
        self._reads_masks = masks and spaces.mask_size > 0
        self._observes_masks = spaces.masks == "observed"

    def _reset(self, slots: Array, seeds: Array, given: Given) -> Array:
        """The flat observations. Any masks are added to `given`."""
        raise NotImplementedError

    def _step(self, slots: Array, actions: Array, given: Given) -> tuple[Array, Array, Array, Array]:
        """The same, with the rewards, terminated and truncated."""
        raise NotImplementedError

    def info(self, slot: int) -> Mapping[str, Any]:
        raise NotImplementedError

    def render(self) -> Any:
        """A picture of slot 0, or None."""
        return self.envs[0].render() if hasattr(self.envs[0], "render") else None

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        given: Given = []
        self.bookmarks.note_a_reset()
        try:
            observations = self._reset(slots, seeds, given)
        finally:  # even an error may come of a number that was not the environment's to draw
            if not self.turns.end(resetting=True):
                raise VoidStep
        self._require_finite(slots, observations, resetting=True)
        return observations, self._masks(slots, observations, given, None)

    def step(self, slots: Array, actions: Array) -> Outcome:
        given: Given = []
        try:
            observations, rewards, terminated, truncated = self._step(slots, actions, given)
        finally:
            if not self.turns.end(resetting=False):
                raise VoidStep
        if np.count_nonzero(finite := np.isfinite(rewards)) < rewards.size:
            row = finite.argmin()
            raise SlotError(slots[row], f"the reward is {'NaN' if np.isnan(rewards[row]) else 'infinite'}")
        self._require_finite(slots, observations, resetting=False)
        masks = None
        if given or self._observes_masks:
            masks = self._masks(slots, observations, given, terminated | truncated)
        return Outcome(observations, rewards, terminated, truncated, masks)

    def _require_finite(self, slots: Array, observations: Array, *, resetting: bool) -> None:
        if np.count_nonzero(finite := np.isfinite(observations)) < observations.size:
            row = finite.all(axis=1).argmin()
            problem = not_finite(self.spaces.observation, observations[row])
            raise SlotError(slots[row], problem, resetting=resetting)

    def _masks(self, slots: Array, observations: Array, given: Given, ended: Array | None) -> Array | None:
        """A given mask comes before an observed one. A slot whose episode has `ended` need allow nothing."""

        def require(fine: Array, problem: Callable[[int], str]) -> None:
            if np.count_nonzero(fine) < fine.size:
                row = int(fine.argmin())
                raise SlotError(slots[row], problem(row), resetting=ended is None)

        if not (given or self._observes_masks):
            return None
        masks = np.ones((len(slots), self.spaces.mask_size), bool)
        if self._observes_masks:
            masks[:] = observed = observations[:, self.spaces.mask_features]
            require((masks == observed).all(axis=1), lambda row: not_flags(observed[row]))
        for rows, flags in given:
            masks[rows] = flags
        allows = allows_an_action(self.spaces, masks)
        require(allows if ended is None else allows | ended, lambda row: NO_ACTION)
        masks[~allows] = True
        return masks


def raised(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}\n\n{''.join(traceback.format_exception(error)).rstrip()}"
