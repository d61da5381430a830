"""Whether runs are on the same task. How the agent sees it is no part of the task."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from purerl.core.errors import InputError
from purerl.core.records import as_table
from purerl.envs.control import TASKS
from purerl.envs.ids import canonical, import_module
from purerl.envs.trust import objection
from purerl.experiments.experiment import EnvConfig, Wrapper
from purerl.runs.folder import Folder
from purerl.runs.results import RunResult

_OBSERVATION_BASES = {"gymnasium.core.ObservationWrapper", "gym.core.ObservationWrapper"}
_FRAME_STACKS = {"FrameStackObservation", "FrameStack", "TimeAwareObservation"}
"""The libraries' wrappers that step by themselves, and still change only the observation."""


def task_of(env: EnvConfig) -> str:
    """Two runs have the same environment if this is the same. Our control tasks are Gymnasium's."""
    name = canonical(env.id)
    name = name.removeprefix("purerl/") if name in TASKS else name
    parts = [f"{key}={value!r}" for key, value in sorted(env.kwargs.items())]
    parts += [f"options.{key}={value!r}" for key, value in sorted(env.options.items())]
    parts += [f"{wrapper.name}({as_table(wrapper.kwargs) or ''})" for wrapper in env.wrappers]
    return f"{name} ({', '.join(parts)})" if parts else name


def tasks_of(results: Mapping[str, RunResult]) -> dict[str, str]:
    """The task that each run was evaluated on. Wrappers are looked into only where they differ."""
    envs = {name: each.experiment.eval.applied_to(each.experiment.env) for name, each in results.items()}
    if len({repr(as_table(env.wrappers)) for env in envs.values()}) > 1:
        for name, env in envs.items():
            file = Folder(results[name].out).config
            others = [each for each in env.wrappers if not _only_observes(each, file)]
            envs[name] = replace(env, wrappers=tuple(others))
    return {name: task_of(env) for name, env in envs.items()}


def _only_observes(wrapper: Wrapper, settings_file: Path) -> bool:
    """A class that cannot be found, or that the file may not name, counts as a part of the task."""
    module, _, name = wrapper.name.rpartition(":")
    try:
        is_allowed = not objection(wrapper.name, "wrapper", settings_file)
        kind = getattr(import_module(module), name, None) if is_allowed else None
    except InputError:
        return False
    if not inspect.isclass(kind):
        return False
    stepper = next((each for each in kind.__mro__ if "step" in vars(each)), kind)
    if stepper.__name__ in _FRAME_STACKS:
        return stepper.__module__.startswith(("gymnasium.", "gym."))
    return f"{stepper.__module__}.{stepper.__name__}" in _OBSERVATION_BASES
