"""Numbers from an environment's `info`, and how an episode's steps make one number of each."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from purerl.core.errors import suggestion
from purerl.core.records import Array

WORDS = {"sum": "sum", "mean": "mean", "max": "maximum", "last": "last step"}


class Reading(NamedTuple):
    """`cost.sum`, `cost.mean` and `cost.max` go over an episode. `cost` alone is its last step's value."""

    key: str
    how: str

    @property
    def label(self) -> str:
        """For people, who must be told which it is."""
        is_a_players = self.how == "last" and self.key.startswith("return_")
        return self.key if is_a_players else f"{self.key} ({WORDS[self.how]})"


def reading(name: str) -> Reading:
    key, _, how = name.rpartition(".")
    return Reading(key, how) if key and how in ("sum", "mean", "max") else Reading(name, "last")


def metric_label(metric: str | None) -> str:
    """For people, what `eval.metric` is."""
    if metric is None:
        return "return"
    return "minus " * metric.startswith("-") + reading(metric.removeprefix("-")).label


def sum_of(key: str) -> str:
    return f"{key}.sum"


def number_in(info: Mapping[str, Any], key: str) -> float:
    """NaN if `info` lacks it."""
    if isinstance(value := info.get(key), float):
        return value
    try:
        return np.nan if value is None else float(np.asarray(value).item())
    except (TypeError, ValueError):
        raise ValueError(f"info[{key!r}] should be a single number, not {value!r:.80}") from None


def cost_in(info: Mapping[str, Any], key: str) -> float:
    """A cost that is missing must not pass for none, or a misspelt limit would always be kept."""
    if info.get(key) is None:
        known = suggestion(key, list(map(str, info))) if info else "It is empty."
        raise ValueError(f"a limit needs info[{key!r}] at every step, and this step's info lacks it. {known}")
    if not np.isfinite(cost := number_in(info, key)):
        raise ValueError(f"info[{key!r}] is {cost}, but a limit needs a finite number")
    return cost


class Readings:
    """What to read from `info`. The `names` begin with the sum of each of the `costs`, which have limits.

    An episode's tally is `[2, name]`: each value so far, and how many steps gave one.
    """

    def __init__(self, names: Sequence[str] = (), costs: Sequence[str] = ()) -> None:
        self.costs = tuple(costs)
        self.each = [reading(name) for name in names]
        self.running = [each for each in self.each if each.how != "last"]
        self._is_max = np.array([each.how == "max" for each in self.running], bool)

    def of_step(self, info: Mapping[str, Any]) -> list[float]:
        """A number for each of the `running` readings."""
        return [(cost_in if key in self.costs else number_in)(info, key) for key, _ in self.running]

    def tallied(self, tallies: Array, new: Array) -> Array:
        """The tallies of several episodes, after one more step of each."""
        value, count, given = tallies[:, 0], tallies[:, 1], np.isfinite(new)
        both = np.where(self._is_max & (count > 0), np.maximum(value, new), value + new)
        return np.stack([np.where(given, both, value), count + given], axis=1)

    def of_episode(self, tally: Array | None, last: Mapping[str, Any]) -> tuple[float | None, ...]:
        """The value of each name, or None where no step gave one."""
        running = iter(() if tally is None else tally.T.tolist())

        def value(each: Reading) -> float | None:
            if each.how == "last":
                return None if last.get(each.key) is None else number_in(last, each.key)
            total, count = next(running)
            return None if not count else total / count if each.how == "mean" else total

        return tuple(map(value, self.each))


NO_READINGS = Readings()
