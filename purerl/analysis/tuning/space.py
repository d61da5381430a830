"""The settings that a search may change, and the values that each may take."""

from collections.abc import Collection, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from optuna import Trial

from purerl.core.agent import SearchSpace
from purerl.core.errors import InputError
from purerl.core.spaces import Spaces
from purerl.experiments.as_text import as_settings, as_typed, parse_value
from purerl.experiments.experiment import FIRST_WEIGHTS, Experiment
from purerl.experiments.overrides import configure

_SHAPE_OF_THE_TASK = ("env.id", "agent.name")


class Range(NamedTuple):
    """Whole numbers if both ends are, and on a logarithmic scale if they are a factor of ten apart."""

    low: float
    high: float

    def examples(self) -> Sequence[Any]:
        return self

    def stored(self, value: Any) -> Any:
        """The value as Optuna holds it, or None if it lies outside."""
        kinds = (int,) if isinstance(self.low, int) and isinstance(self.high, int) else (int, float)
        return value if type(value) in kinds and self.low <= value <= self.high else None

    def holds(self, stored: Any) -> bool:
        return self.stored(stored) is not None

    def draw(self, trial: Trial, path: str) -> Any:
        is_wide = self.low > 0 and self.high >= 10 * self.low
        if isinstance(self.low, int) and isinstance(self.high, int):
            return trial.suggest_int(path, self.low, self.high, log=is_wide)
        drawn = trial.suggest_float(path, self.low, self.high, log=is_wide)
        digits = 3 if self.high - self.low > abs(self.high) / 10 else 6
        return min(max(float(f"{drawn:.{digits}g}"), self.low), self.high)


class Options(NamedTuple):
    """Each is held as the text that a person would type, since Optuna stores only plain values."""

    texts: tuple[str, ...]

    def examples(self) -> Sequence[Any]:
        return [parse_value(text) for text in self.texts]

    def stored(self, value: Any) -> Any:
        return next((text for text in self.texts if parse_value(text) == value), None)

    def holds(self, stored: Any) -> bool:
        return stored in self.texts

    def draw(self, trial: Trial, path: str) -> Any:
        return parse_value(str(trial.suggest_categorical(path, self.texts)))


Dimensions = Mapping[str, Range | Options]


def default_space(base: Experiment, spaces: Spaces, fixed: Collection[str]) -> SearchSpace:
    """The agent's own, without the settings that the user has fixed or that do nothing here."""
    idle = {*base.agent.without_effect(spaces), *(FIRST_WEIGHTS if base.start_from else ())}
    idle |= {*base.changed, *(path.removeprefix("agent.") for path in fixed)}
    space = {f"agent.{name}": values for name, values in base.agent.search_space.items() if name not in idle}
    if not space:
        raise InputError(
            f"{base.agent.name} has no settings left to search. Name some, as in "
            "--space agent.learning_rate=1e-4..1e-2"
        )
    return space


def dimensions_of(space: SearchSpace, base: Experiment, spaces: Spaces) -> Dimensions:
    """The space, once it is clear that each setting exists, takes its values and has an effect."""
    if not space:
        raise InputError("The search space is empty. Leave it out to search the agent's own.")
    dimensions = {path: _dimension(path, values) for path, values in space.items()}
    for path, dimension in dimensions.items():
        if path in _SHAPE_OF_THE_TASK or not path.startswith(("agent.", "env.")):
            raise InputError(f"{path} cannot be searched. Only an agent's or an environment's settings can.")
        for value in dimension.examples():
            configure(base, {path: value})
    # Another setting of the space may be what gives this one its effect.
    variants = [configure(base, {path: x}) for path, each in dimensions.items() for x in each.examples()]
    for path in dimensions:
        reasons = [each.agent.without_effect(spaces).get(path.removeprefix("agent.")) for each in variants]
        if all(reasons):
            raise InputError(f"{path} would have no effect, since {reasons[0]}.")
        if base.start_from and path.removeprefix("agent.") in FIRST_WEIGHTS:
            raise InputError(f"{path} would have no effect, since the trials start from a policy.")
    return dimensions


def starting_point(base: Experiment, dimensions: Dimensions) -> dict[str, Any]:
    """The experiment's own values, as far as they lie in the space, in the form that Optuna holds."""
    point = {}
    for path, dimension in dimensions.items():
        value = as_settings(base)
        for name in path.split("."):
            value = value.get(name) if isinstance(value, Mapping) else None
        point[path] = dimension.stored(value)
    return {path: value for path, value in point.items() if value is not None}


def _dimension(path: str, values: str | Sequence[Any]) -> Range | Options:
    if isinstance(values, str) and ".." in values:
        low, _, high = (parse_value(text) for text in values.partition(".."))
        are_numbers = all(type(end) in (int, float) and isfinite(end) for end in (low, high))
        if not are_numbers or low >= high:
            raise InputError(f"{path} = {values!r}: a range is LOW..HIGH, such as 1e-4..1e-2.")
        return Range(low, high)
    texts = tuple(dict.fromkeys(map(_typed, values))) if isinstance(values, list | tuple | range) else ()
    if len(texts) < 2:
        raise InputError(f"{path} = {values!r}: give two values or more, or a range such as 1e-4..1e-2.")
    return Options(texts)


def _typed(value: Any) -> str:
    return "None" if value is None else as_typed(value)
