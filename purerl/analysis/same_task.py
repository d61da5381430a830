"""Whether two runs were scored on the same task."""

import inspect
from collections.abc import Mapping
from dataclasses import replace

from purerl.core.errors import InputError
from purerl.core.records import as_table
from purerl.envs.ids import canonical
from purerl.envs.names import find_wrapper
from purerl.envs.tasks.registered import TASKS
from purerl.experiments.sections import EnvConfig, Wrapper
from purerl.runs.results import RunResult

_OBSERVATION_BASES = {"gymnasium.core.ObservationWrapper", "gym.core.ObservationWrapper"}
_FRAME_STACKS = {"FrameStackObservation", "FrameStack", "TimeAwareObservation"}
"""The libraries' wrappers that step by themselves, and still change only the observation."""


def describe_task(env: EnvConfig) -> str:
    """Two runs have the same environment if this is the same. Our control tasks are Gymnasium's."""
    name = canonical(env.id)
    name = name.removeprefix("purerl/") if name in TASKS else name
    parts = [f"{key}={value!r}" for key, value in sorted(env.kwargs.items())]
    parts += [f"{key} over {values}" for key, values in sorted(env.vary.items())]
    parts += [f"{name} played by {as_table(who)}" for name, who in sorted(env.fixed.items())]
    parts += [f"options.{key}={value!r}" for key, value in sorted(env.options.items())]
    parts += [f"{wrapper.name}({as_table(wrapper.kwargs) or ''})" for wrapper in env.wrappers]
    return f"{name} ({', '.join(parts)})" if parts else name


def scored_tasks(results: Mapping[str, RunResult]) -> dict[str, str]:
    """The task that each run was evaluated on. Wrappers are looked into only where they differ."""
    envs = {name: each.experiment.eval.applied_to(each.experiment.env) for name, each in results.items()}
    alike = len({repr(as_table(env.wrappers)) for env in envs.values()}) == 1
    return {name: describe_task(env) if alike else scored_task(env) for name, env in envs.items()}


def scored_task(env: EnvConfig) -> str:
    """The task without the wrappers that change only what the agent sees."""
    others = tuple(each for each in env.wrappers if not _only_observes(env, each))
    return describe_task(replace(env, wrappers=others))


def _only_observes(env: EnvConfig, wrapper: Wrapper) -> bool:
    """A class that cannot be found, or that the file may not name, counts as a part of the task."""
    try:
        kind = find_wrapper(env, Wrapper(name=wrapper.name))
    except InputError:
        return False
    if not inspect.isclass(kind):
        return False
    stepper = next((each for each in kind.__mro__ if "step" in vars(each)), kind)
    if stepper.__name__ in _FRAME_STACKS:
        return stepper.__module__.startswith(("gymnasium.", "gym."))
    return f"{stepper.__module__}.{stepper.__name__}" in _OBSERVATION_BASES
