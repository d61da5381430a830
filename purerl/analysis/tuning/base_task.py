"""Scoring every trial on the untuned task. A searched setting of the environment may change what it pays."""

import inspect
from typing import Any

from gymnasium.envs.registration import load_env_creator

from purerl.analysis.compare import scored_task
from purerl.analysis.tuning.space import Dimensions
from purerl.core.errors import InputError
from purerl.envs.names import find_env
from purerl.envs.source import Source, source_of
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure

_OTHER_TASK = "so its trials could not be scored on one task. Try its values with purerl sweep."


def scored_alike(base: Experiment, source: Source, dimensions: Dimensions) -> Experiment:
    """The experiment with each searched argument of its environment held fixed in `eval.kwargs`."""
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
