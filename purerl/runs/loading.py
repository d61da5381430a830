"""An experiment that is about to be built, with a check of the code that its settings file names."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from purerl.core.agent import Agent, AgentConfig
from purerl.core.errors import InputError, suggestion
from purerl.core.replay import AnyAgent, ReplayAgent
from purerl.envs.names import import_module
from purerl.envs.trust import Role, objection
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import Experiment
from purerl.experiments.outside import UnloadedConfig
from purerl.experiments.overrides import configure, from_table
from purerl.experiments.settings_files import experiment_from, leaves, preset, presets, settings_file
from purerl.system.commands import quoted

CHANCES_TO_STOP = 20
FIRST_WEIGHTS = ("init", "initial_log_std")
"""The settings that only say how a new network begins."""


def load_experiment(
    what: Experiment | str | Path,
    changes: Mapping[str, Any] | None = None,
    *,
    allow: Collection[str] = (),
    trains: bool = True,
    agent: AnyAgent | None = None,
    start_from: object = None,
) -> Experiment:
    """`what` with `changes`. Names that the caller gives, in `changes` or in `allow`, are trusted.

    Only an experiment that `trains` needs its agent. An outside one is imported, unless given as `agent`.
    With `start_from`, a file may still say how a new network begins, since it also serves for new ones.
    """
    experiment = experiment_from(what)
    if (file := settings_file(what)) and file.name != "config.toml":  # a run's own lists unused settings too
        excused = FIRST_WEIGHTS if start_from or experiment.start_from else ()
        changed = tuple(name for name in _off_their_defaults(experiment.agent) if name not in excused)
        experiment = replace(experiment, changed=changed)
    if changes:
        experiment = configure(experiment, changes)
        if "stop_at" in changes and "eval.every" not in changes and what in list(presets()):
            experiment = _evaluated_often(experiment)
    if file:
        trusted = {value for _, value in leaves(as_settings(changes)) if isinstance(value, str)}
        trusted |= {allow} if isinstance(allow, str) else set(allow)
        for name, role in _named_code(experiment, agent=trains and not agent):
            if name not in trusted and (reason := objection(name, role, file)):
                raise InputError(
                    f"{file} names {name} as its {role}, which a settings file may not call: {reason}. "
                    f"Only if you trust that code and its arguments, add {quoted('--allow', name)} "
                    f"(in Python, allow=[{name!r}])."
                )
    if agent and experiment.algorithm not in (None, agent):
        raise InputError(f"This run's agent is {experiment.agent.name}, and not the one that was given.")
    if not trains or not isinstance(experiment.agent, UnloadedConfig):
        return experiment
    loaded = from_table(as_settings(experiment), agent or _imported_agent(experiment.agent.name))
    return replace(loaded, changed=experiment.changed)


def _evaluated_often(experiment: Experiment) -> Experiment:
    """A run can stop only at an evaluation, and a preset's own are too far apart for a short one."""
    usual = experiment.eval.every
    if not usual or not experiment.steps:
        return experiment
    return configure(experiment, {"eval.every": min(usual, max(1, experiment.steps // CHANCES_TO_STOP))})


def _off_their_defaults(config: AgentConfig) -> tuple[str, ...]:
    """Those that no preset has either, since a file often starts as a copy of one."""
    if not (changed := [each.name for each in fields(config) if getattr(config, each.name) != each.default]):
        return ()
    known = [preset(name).agent for name in presets()]
    return tuple(
        name for name in changed if all(getattr(each, name, None) != getattr(config, name) for each in known)
    )


def _imported_agent(name: str) -> AnyAgent:
    module_name, _, attribute = name.rpartition(":")
    module = import_module(module_name)
    if isinstance(found := getattr(module, attribute, None), Agent | ReplayAgent):
        return found
    if module_name == "__main__":
        raise InputError(
            f"The agent {name} was defined in a script or a notebook. Give it from Python: agent=..."
        )
    others = [each for each, value in vars(module).items() if isinstance(value, Agent | ReplayAgent)]
    hint = suggestion(attribute, others) if others else "Define one: AGENT = purerl.Agent(...)"
    raise InputError(f"agent.name: {name} is no purerl.Agent. {hint}")


def allow_options(experiment: Experiment, file: Path) -> list[str]:
    """The options that a command needs to read this trusted experiment back from `file`."""
    names = [name for name, role in _named_code(experiment) if objection(name, role, file)]
    return [word for name in dict.fromkeys(names) for word in ("--allow", name)]


def _named_code(experiment: Experiment, *, agent: bool = True) -> Iterator[tuple[str, Role]]:
    if agent:
        yield experiment.agent.name, "agent"
    yield experiment.env.id, "environment"
    for wrapper in experiment.env.wrappers:
        yield wrapper.name, "wrapper"
