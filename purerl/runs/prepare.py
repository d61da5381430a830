"""From what a caller gave to a run that is ready to train. No folder is made or changed here."""

from collections.abc import Collection, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, NamedTuple

from purerl.core.agent import AgentConfig, AnyAgent
from purerl.core.errors import InputError, RunError
from purerl.envs.making import EnvFactory
from purerl.envs.names import find_agent, import_allowed
from purerl.envs.source import Source
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import FIRST_WEIGHTS, Experiment, RaceConfig, UnloadedConfig
from purerl.experiments.overrides import allowing, configure, from_table, given
from purerl.experiments.settings_files import (
    experiment_from,
    from_toml,
    preset,
    presets,
    settings_file,
    to_toml,
)
from purerl.policies import Policy
from purerl.runs.disk.tensorboard import require_tensorboard
from purerl.runs.factory_ids import id_and_factory
from purerl.runs.start_from import require_adoptable, with_start
from purerl.workers.admission import admit, require_fit
from purerl.workers.job import Starts

CHANCES_TO_STOP = 20


class Prepared(NamedTuple):
    """An experiment that has passed every check, its environment, and any policies that it starts from."""

    experiment: Experiment
    source: Source
    starts: Starts

    def varied(self, experiment: Experiment) -> "Prepared":
        """Other settings, from the same policies. The environment is examined again only if it differs."""
        if experiment.env != self.experiment.env:
            return admitted(experiment, self.source.factory, self.starts)
        require_fit(experiment, self.source.spaces)
        require_adoptable(experiment, self.source, self.starts)
        return self._replace(experiment=experiment)


def prepare(
    what: Experiment | str | Path,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    start_from: str | Path | Policy | None = None,
    allow: Collection[str] = (),
    stored: bool = True,
) -> Prepared:
    """A new run. One that is not to be `stored` may have settings that no folder could hold."""
    prepared = admitted(*chosen_run(what, env, changes, start_from=start_from, allow=allow, stored=stored))
    if stored:
        require_storable(prepared)
    return prepared


def chosen_run(
    what: Experiment | str | Path,
    env: str | EnvFactory | None,
    changes: Mapping[str, Any] | None,
    *,
    start_from: str | Path | Policy | None,
    allow: Collection[str],
    stored: bool = True,
) -> tuple[Experiment, EnvFactory | None, Starts]:
    """The first half of `prepare`, which opens no environment."""
    env_id, factory = id_and_factory(env)
    changes = {**(changes or {}), **given(**{"env.id": env_id})}
    experiment = load_experiment(what, changes, allow=allow, start_from=start_from)
    experiment, starts = with_start(as_stored(experiment) if stored else experiment, start_from)
    if stored and experiment.log.tensorboard:
        require_tensorboard()
    return experiment, factory, starts


def require_storable(prepared: Prepared) -> None:
    """The checks of a new run alone. They would only keep a stored one from finishing."""
    _require_own_columns(prepared.source)
    if not prepared.experiment.env.masks and not prepared.source.spaces.mask_size:
        raise InputError("env.masks = false has no effect: these actions are a Box, which has no masks.")


def prepare_all(experiments: Mapping[str, Experiment]) -> dict[str, Prepared]:
    """An error says which of the named runs it is about."""
    prepared = {}
    for name, experiment in experiments.items():
        try:
            prepared[name] = prepare(experiment)
        except (InputError, RunError) as error:
            raise type(error)(f"{name}: {error}") from None
    return prepared


def admitted(experiment: Experiment, factory: EnvFactory | None, starts: Starts) -> Prepared:
    """The checks that every run must pass, whether it is new or goes on."""
    source = admit(experiment, factory)
    require_adoptable(experiment, source, starts)
    return Prepared(experiment, source, starts)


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
    import_allowed(allow)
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
    if not usual or not experiment.steps or isinstance(experiment.agent, RaceConfig):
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


def as_stored(experiment: Experiment) -> Experiment:
    """With the arguments that `config.toml` will give back, so that every later command builds the same."""
    stored = from_toml(to_toml(experiment), None)
    return replace(experiment, env=replace(stored.env, provenance=experiment.env.provenance))


def _require_own_columns(source: Source) -> None:
    for name in source.info:
        if f"{name}_std" in source.info:
            raise InputError(
                f"env.info: {name}_std would share the column eval_{name}_std with the deviation of {name}. "
                "Log only one of them, or rename one."
            )
