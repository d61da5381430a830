"""How a rate changes over a run."""

from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field

from purerl.core.agent import Progress
from purerl.core.numbers import Count, Fraction, named
from purerl.core.records import Array, settings, within


@settings
class Constant:
    """The factor stays 1."""

    name: Literal["constant"] = "constant"


@settings
class Linear:
    """The factor falls in a straight line from 1 to `floor`."""

    name: Literal["linear"] = "linear"
    floor: Fraction = 0.0
    """Where the factor ends."""
    until: Annotated[Fraction, Field(gt=0)] = 1.0
    """The share of the run after which it gets there."""
    after: Fraction = 0.0
    """The share of the run for which it stays 1."""

    def __post_init__(self) -> None:
        if self.after >= self.until:
            raise ValueError(f"after ({self.after}) should be less than until ({self.until})")


@settings
class Logarithmic:
    """The factor is 1 − log₁₀((episode + 1) / hold), kept between `floor` and 1."""

    name: Literal["logarithmic"] = "logarithmic"
    floor: Fraction = 0.1
    """Where the factor ends."""
    hold: Count = 25
    """Episodes before it starts to fall."""


Schedule: TypeAlias = Annotated[
    Constant | Linear | Logarithmic, Field(discriminator="name"), BeforeValidator(named)
]


def scheduled(schedule: Schedule, start: float, progress: Progress) -> Array:
    """`start` times the schedule's factor, for each member of the stack."""
    match schedule:
        case Constant():
            return np.full(progress.fraction.shape, start)
        case Linear(floor=floor, until=until, after=after):
            factor = 1 - (1 - floor) * (progress.fraction - after) / (until - after)
        case Logarithmic(floor=floor, hold=hold):
            factor = 1 - np.log10((progress.episodes + 1) / hold)
    return np.asarray(start * within(factor, floor, 1))
