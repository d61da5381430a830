"""An experiment that is about to be built."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from purerl.core.agent import AgentConfig
from purerl.core.errors import InputError
from purerl.core.replay import AnyAgent
from purerl.envs.names import find_agent
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import FIRST_WEIGHTS, Experiment
from purerl.experiments.outside import UnloadedConfig
from purerl.experiments.overrides import allowing, configure, from_table
from purerl.experiments.settings_files import experiment_from, preset, presets, settings_file

CHANCES_TO_STOP = 20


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
    experiment = allowing(experiment, allow)
    if agent and experiment.algorithm not in (None, agent):
        raise InputError(f"This run's agent is {experiment.agent.name}, and not the one that was given.")
    if not trains or not isinstance(experiment.agent, UnloadedConfig):
        return experiment
    loaded = from_table(as_settings(experiment), agent or find_agent(experiment.agent))
    return replace(loaded, env=experiment.env, changed=experiment.changed)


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
