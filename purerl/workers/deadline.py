"""Ending by a given time, with enough of it left to score the result."""

import time
from dataclasses import replace

from purerl.envs.source import Source
from purerl.experiments.sections import EvalConfig
from purerl.workers.evaluation import acting_seconds

MOST_RESERVED = 0.2
CLOSING_SECONDS = 0.3


class Deadline:
    """So many `seconds` from now, for work in this environment."""

    def __init__(self, seconds: float, source: Source) -> None:
        self._seconds, self._asked = seconds, time.monotonic()
        self._end = self._asked + seconds - min(CLOSING_SECONDS, seconds / 10)
        self.step_seconds = source.habits.step_seconds + acting_seconds(source)
        """Those of a step of an evaluation. Whoever has timed one corrects this."""
        self.reset_steps = source.habits.reset_seconds / self.step_seconds
        """A reset takes as long as so many steps."""

    @property
    def left(self) -> float:
        return self._end - time.monotonic()

    def allows(self, steps: float, *, reserved: float = 0) -> bool:
        """Whether so many steps of evaluation fit, beside those `reserved` for the final score."""
        kept = min(1.5 * reserved * self.step_seconds, MOST_RESERVED * self._seconds)
        return steps * self.step_seconds + kept < self.left

    def allows_a_turn(self, *, reserved: float) -> bool:
        """Whether as much work fits once more as was done since the last call."""
        turn, self._asked = time.monotonic() - self._asked, time.monotonic()
        return self.allows(turn / self.step_seconds, reserved=reserved)

    def shortened(self, config: EvalConfig, length: float, players: int = 1) -> EvalConfig:
        """An evaluation that fits, where episodes take about `length` steps. It may overrun by a second."""
        steps = (max(0, self.left) + 1) / self.step_seconds / players
        if steps < (length := length + self.reset_steps):
            return replace(config, episodes=1, max_steps=min(config.max_steps, max(1, int(steps))))
        return replace(config, episodes=min(config.episodes, int(steps / length)))
