"""The settings that a search may change, and the values that each may take."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

from gymnasium.envs.registration import load_env_creator
from optuna import Trial

from purerl.analysis.same_task import scored_task
from purerl.core.agent import SearchSpace
from purerl.core.errors import InputError
from purerl.core.spaces import Spaces
from purerl.envs.names import find_env
from purerl.envs.source import Source, source_of
from purerl.experiments.as_text import as_settings, as_typed, parse_value
from purerl.experiments.experiment import FIRST_WEIGHTS, Experiment
from purerl.experiments.overrides import configure

_SHAPE_OF_THE_TASK = ("env.id", "env.limits", "agent.name")
_OTHER_TASK = "so its trials could not be scored on one task. Try its values with purerl sweep."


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
        if path.startswith(_SHAPE_OF_THE_TASK) or not path.startswith(("agent.", "env.")):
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


def scored_alike(base: Experiment, source: Source, dimensions: Dimensions) -> Experiment:
    """The experiment with each searched argument of its environment held fixed in `eval.kwargs`.

    Such an argument may change what the environment pays, so every trial is scored on the untuned task.
    """
    held = {}
    for path, dimension in dimensions.items():
        variants = [configure(base, {path: value}).env for value in dimension.examples()]
        if path.startswith("env.kwargs."):
            name = path.split(".")[2]
            held[name] = _untuned_value(base, source, name)
            spaces = [source_of(each, source.factory).spaces for each in (base.env, *variants)]
            if any(each != spaces[0] for each in spaces):
                raise InputError(f"{path} changes the environment's spaces, {_OTHER_TASK}")
        elif path.startswith("env.") and {*map(scored_task, variants)} != {scored_task(base.env)}:
            raise InputError(f"{path} may change the reward, {_OTHER_TASK}")
    if held and base.env.copies == 1:
        raise InputError(f"With env.copies=1, evaluations have the searched {min(held)} too, {_OTHER_TASK}")
    return configure(base, {"eval.kwargs": {**base.eval.kwargs, **held}}) if held else base


def _untuned_value(base: Experiment, source: Source, name: str) -> Any:
    """From the settings, or else from the registry's entry, or else the parameter's default."""
    found, values = find_env(source.config, source.factory), dict(base.eval.applied_to(base.env).kwargs)
    if name in values:
        return values[name]
    if not callable(found):
        values = {"max_episode_steps": found.max_episode_steps, **getattr(found, "kwargs", {})}
        found = found.entry_point if callable(found.entry_point) else load_env_creator(found.entry_point)
    parameter = inspect.signature(found).parameters.get(name)
    value = values.get(name, parameter.default if parameter else None)
    if type(value) not in (bool, int, float, str):
        raise InputError(
            f"env.kwargs.{name} may change the reward, so every trial is scored with one value of it. "
            f"Give that value: --set eval.kwargs.{name}=VALUE"
        )
    return value
