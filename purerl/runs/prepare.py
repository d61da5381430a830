"""From what a caller gave to a run that is ready to train. No folder is made or changed here."""

import logging
from collections.abc import Collection, Mapping, Sequence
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
from purerl.learning.per_player import GameConfig
from purerl.policies import Policy
from purerl.runs.disk.tensorboard import require_tensorboard
from purerl.runs.factory_ids import id_and_factory
from purerl.runs.guidance import (
    Data,
    Given,
    Teacher,
    as_given,
    read_log,
    require_guidance_fits,
    require_learnable,
    with_guidance,
)
from purerl.runs.seats import with_fixed_players
from purerl.runs.start_from import require_adoptable, with_start
from purerl.workers.admission import admit, admit_to, require_fit
from purerl.workers.job import Guidance, Job, Starts

FEWEST_CHANCES = 20


class Prepared(NamedTuple):
    """An experiment that has passed every check, its environment, and whatever else it learns from."""

    experiment: Experiment
    source: Source
    starts: Starts
    guidance: Guidance = Guidance()

    def varied(self, experiment: Experiment) -> "Prepared":
        """Other settings, from the same policies. Only another environment or log is read anew."""
        if (experiment.env, experiment.data) != (self.experiment.env, self.experiment.data):
            return admitted(experiment, Given(self.source.factory, self.starts))
        require_fit(experiment, self.source.spaces)
        require_adoptable(experiment, self.source, self.starts)
        return self._replace(experiment=experiment)

    def job(self, seeds: Sequence[int]) -> Job:
        """That of some seeds, from their start."""
        return Job(self.experiment, self.source, seeds, starts=self.starts, guidance=self.guidance)


def prepare(
    what: Experiment | str | Path,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    stored: bool = True,
    **options: Any,
) -> Prepared:
    """A new run. One that is not to be `stored` may have settings that no folder could hold."""
    prepared = admitted(*chosen_run(what, env, changes, stored=stored, **options))
    if stored:
        require_storable(prepared)
    return prepared


def chosen_run(
    what: Experiment | str | Path,
    env: str | EnvFactory | None,
    changes: Mapping[str, Any] | None,
    *,
    start_from: str | Path | Policy | None = None,
    data: Data = None,
    teacher: Teacher | None = None,
    allow: Collection[str] = (),
    stored: bool = True,
) -> tuple[Experiment, Given]:
    """The first half of `prepare`, which opens no environment and no log."""
    (env_id, factory), (named, objects) = id_and_factory(env), as_given(data, teacher)
    changes = {**(changes or {}), **given(**{"env.id": env_id}), **named}
    experiment = load_experiment(what, changes, allow=allow, start_from=start_from)
    if isinstance(experiment.agent, RaceConfig) and experiment.data and not experiment.env.id:
        experiment = without_a_race(experiment, "offline", "Without an environment", changes)
    require_guidance_fits(experiment)
    if experiment.env.limits and (experiment.data or experiment.teacher):
        raise InputError(
            "A limit cannot be learned from a log or a teacher, which have no costs. Learn from those first, "
            "and then start a run with --limit --from that one."
        )
    experiment, starts = with_start(as_stored(experiment) if stored else experiment, start_from)
    if stored and experiment.log.tensorboard:
        require_tensorboard()
    return experiment, objects._replace(factory=factory, starts=starts, changes=changes)


def without_a_race(race: Experiment, name: str, why: str, changes: Mapping[str, Any]) -> Experiment:
    """`auto` as one preset, where no evaluation could tell which entrant leads."""
    only = preset(name)
    fixed = {f"agent.{key}": value for key, value in as_settings(race.agent).items() if key in race.changed}
    logging.getLogger("purerl").info(f"{why}, auto is the preset {name}.")
    own = replace(race, agent=only.agent, steps=race.steps or only.steps, changed=())
    if only.game:
        usual, typed = as_settings(Experiment(agent=race.agent, game=GameConfig())), as_settings(race)
        own = replace(
            own,
            game=only.game,
            eval=only.eval,
            log=only.log,
            time=race.time or (None if race.steps else only.time),
        )
        for table in typed.keys() & {"game", "eval", "log"}:
            fixed |= {
                f"{table}.{key}": value
                for key, value in typed[table].items()
                if value != usual[table].get(key)
            }
        # What was typed counts even where it is a default.
        fixed |= {
            path: value for path, value in changes.items() if path.startswith(("game.", "eval.", "log."))
        }
    return configure(own, fixed)


def require_storable(prepared: Prepared) -> None:
    """The checks of a new run alone. They would only keep a stored one from finishing."""
    _require_own_columns(prepared.source, prepared.experiment)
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


def admitted(experiment: Experiment, objects: Given) -> Prepared:
    """The checks that every run must pass, whether it is new or goes on."""
    starts = dict(objects.starts)
    if experiment.data and not experiment.env.id:
        if experiment.stop_at is not None or experiment.eval.kwargs:
            raise InputError("stop_at and eval.kwargs need evaluations, and so an environment. Add --env ID.")
        if experiment.test or experiment.eval.metric or experiment.env.vary:
            raise InputError("test, eval.metric and env.vary need an environment. Add --env ID.")
        experiment, logged = read_log(
            experiment, objects.table, starts[min(starts)].spaces if starts else None
        )
        experiment = replace(experiment, eval=replace(experiment.eval, episodes=0))
        require_learnable(experiment, logged)
        require_fit(experiment, logged.spaces)
        source, guidance = admit_to(experiment, Source(experiment.env, None, logged.spaces)), Guidance(logged)
    else:
        experiment, source, guidance = with_guidance(experiment, admit(experiment, objects.factory), objects)
        env, source = with_fixed_players(experiment.env, source)
        experiment = replace(experiment, env=env)
    require_adoptable(experiment, source, starts)
    return Prepared(experiment, source, starts, guidance)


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
        if {"steps", "episodes"} & changes.keys() and "time" not in changes and what in list(presets()):
            experiment = replace(experiment, time=None)  # it stands in for a budget
        chooses = "stop_at" in changes or experiment.env.limits
        if chooses and "eval.every" not in changes and what in list(presets()):
            experiment = _evaluated_often(experiment)
    experiment = allowing(experiment, allow)
    if agent and experiment.algorithm not in (None, agent):
        raise InputError(f"This run's agent is {experiment.agent.name}, and not the one that was given.")
    if not trains or not isinstance(experiment.agent, UnloadedConfig):
        return experiment
    loaded = from_table(as_settings(experiment), agent or find_agent(experiment.agent))
    return replace(loaded, env=experiment.env, teacher=experiment.teacher, changed=experiment.changed)


def _evaluated_often(experiment: Experiment) -> Experiment:
    """A run can stop or choose only at an evaluation, and a preset's are too far apart for a short one."""
    usual = experiment.eval.every
    if not usual or not experiment.steps or isinstance(experiment.agent, RaceConfig):
        return experiment
    return configure(experiment, {"eval.every": min(usual, max(1, experiment.steps // FEWEST_CHANCES))})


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


def _require_own_columns(source: Source, experiment: Experiment) -> None:
    taken = ["metric", "metric_std"] * bool(experiment.eval.metric) + ["excess"] * bool(source.config.limits)
    for name in source.info:
        if name in taken:
            raise InputError(f"env.info: this run has a column eval_{name} of its own. Rename the value.")
        if f"{name}_std" in source.info:
            raise InputError(
                f"env.info: {name}_std would share the column eval_{name}_std with the deviation of {name}. "
                "Log only one of them, or rename one."
            )
