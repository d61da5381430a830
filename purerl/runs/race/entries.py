"""From the settings of `auto` to the ordinary experiment of each entrant."""

import logging
from dataclasses import replace
from typing import Any

from purerl.core.errors import InputError
from purerl.core.replay import ReplayConfig
from purerl.envs.names import FROM_PYTHON
from purerl.envs.probing import ONE_COPY, TROUBLE
from purerl.envs.source import Source, source_of
from purerl.experiments.as_text import as_settings, as_typed
from purerl.experiments.experiment import Experiment, RaceConfig
from purerl.experiments.overrides import configure
from purerl.experiments.sections import EvalConfig
from purerl.experiments.settings_files import preset
from purerl.runs.guidance import Given, with_guidance
from purerl.runs.prepare import Prepared, admitted, without_a_race
from purerl.runs.race.recipes import USUAL_SPEED, VERY_SLOW, line_up, settled
from purerl.runs.race.referee import Entrant, Race, Rules, allowance, filled
from purerl.runs.seats import with_fixed_players
from purerl.runs.start_from import require_adoptable, shaped_for
from purerl.system.commands import command
from purerl.workers.admission import admit_to, examined, require_copies, require_fit
from purerl.workers.evaluation import acting_seconds
from purerl.workers.job import Guidance
from purerl.workers.scorable import learners, require_scorable

EVALUATION_SHARE = 0.17
"""Of the time. With the final score it stays under a fifth."""
SPARE_SECONDS = 0.4
"""Of evaluation beyond that share, so that a task that is learned in a second shows it."""
EVALUATED_EVERY = 1000
EPISODES_IF_SLOW = 5


def admit_race(experiment: Experiment, objects: Given, cores: int) -> Prepared:
    """A race with its settings complete. Whatever is wrong for every entrant shows here."""
    source = examined(source_of(experiment.env, objects.factory))
    is_new = _config(experiment).lanes is None
    if is_new and source.habits.copies in TROUBLE.keys() - {"different"}:
        logging.getLogger("purerl").info(f"{TROUBLE[source.habits.copies]} So auto sets {ONE_COPY}.")
        return admit_race(configure(experiment, {"env.copies": 1}), objects, cores)
    competes = source.habits.competes and learners(source) > 1 and "game.compete" not in objects.changes
    if source.spaces.game and (competes or (experiment.game and experiment.game.compete)):
        return admitted(
            without_a_race(experiment, "self-play", "Since the players compete", objects.changes), objects
        )
    env, source = with_fixed_players(experiment.env, source)
    _require_raceable(experiment := replace(experiment, env=env), source)
    require_scorable(experiment, source)
    experiment = settled(experiment, source, cores)
    is_slow = (_config(experiment).speed or USUAL_SPEED) <= VERY_SLOW
    if is_new and is_slow and experiment.eval.episodes == EvalConfig.episodes:
        experiment = configure(experiment, {"eval.episodes": EPISODES_IF_SLOW})
    experiment, source, guidance = with_guidance(experiment, source, objects)
    prepared, rules = (
        Prepared(experiment, source, dict(objects.starts), guidance),
        rules_of(experiment, source),
    )
    errors = []
    for recipe in rules.recipes:
        alone = replace(rules, recipes=(recipe,), lanes=1)
        try:
            entry(prepared, filled(Race(seed=experiment.seed), alone), alone, 0)
        except InputError as error:
            errors.append(error)
        else:
            return prepared
    raise errors[0]


def _config(experiment: Experiment) -> RaceConfig:
    assert isinstance(experiment.agent, RaceConfig)
    return experiment.agent


def _require_raceable(experiment: Experiment, source: Source) -> None:
    config, usual, log = _config(experiment), EvalConfig(), experiment.log
    require_copies(source.habits, 1)
    for name, reason in config.without_effect(source.spaces).items():
        if getattr(config, name) != getattr(RaceConfig, name):
            raise InputError(f"agent.{name} would have no effect, since {reason}.")
    if not experiment.eval.episodes or not experiment.eval.every:
        raise InputError("auto chooses by evaluations, so eval.episodes and eval.every cannot be 0.")
    if log.keep_every or log.keep_every_episodes or experiment.eval.every_episodes != usual.every_episodes:
        raise InputError("auto keeps and evaluates policies by its own rules. For yours, name a preset.")
    if experiment.env.copies == 1 and (config.lanes or 1) > 1:
        raise InputError(f"agent.lanes would open several environments, which {ONE_COPY} forbids.")
    if source.habits.overwrites:
        raise InputError(
            f"Each method of auto opens the environment anew, and would overwrite "
            f"{source.habits.overwrites[0]}. Name a preset, or have the environment append to that file."
        )


def is_open_ended(experiment: Experiment) -> bool:
    return experiment.stop_at is None and experiment.steps is None and experiment.time is None


def rules_of(experiment: Experiment, source: Source) -> Rules:
    config = _config(experiment)
    return Rules(
        recipes=tuple(line_up(source.spaces, config, experiment.steps, has_log=bool(experiment.data))),
        lanes=config.lanes or 1,
        step_seconds=1 / (config.speed or USUAL_SPEED),
        steps=experiment.steps,
        rounds=config.rounds if is_open_ended(experiment) else None,
    )


def _evaluation_pace(rules: Rules, source: Source) -> float:
    return rules.step_seconds + acting_seconds(source)


def spare_steps(rules: Rules, source: Source) -> int:
    return int(SPARE_SECONDS / _evaluation_pace(rules, source))


def _changes(entrant: Entrant) -> dict[str, Any]:
    """What sets an entrant's training apart from its preset's."""
    changes = {f"agent.{name}": value for name, value in entrant.recipe.changes.items() if name != "name"}
    return changes | {"cycle": entrant.recipe.cycle}


def _takes_a_log(entrant: Entrant) -> bool:
    return isinstance(preset(entrant.recipe.preset).agent, ReplayConfig)


def entry(prepared: Prepared, race: Race, rules: Rules, number: int) -> Prepared:
    """An entrant's own run. It raises `InputError` if its recipe does not fit the task."""
    (whole, source, starts, guidance), entrant = prepared, race.entrants[number]
    own = preset(entrant.recipe.preset)
    share = EVALUATION_SHARE / (1 - EVALUATION_SHARE)
    ratio = whole.eval.ratio or share * entrant.pace / _evaluation_pace(rules, source)
    every = EVALUATED_EVERY if whole.eval.every == EvalConfig.every else whole.eval.every
    experiment = replace(
        configure(own, _changes(entrant) | {"seed": entrant.seed, "steps": allowance(race, rules, number)}),
        env=whole.env,
        game=whole.game,
        stop_at=whole.stop_at,
        start_from=whole.start_from,
        data=whole.data if _takes_a_log(entrant) else None,
        eval=replace(whole.eval, ratio=float(f"{ratio:.3g}"), every=every),
        log=replace(whole.log, every=max(own.log.every, whole.log.every)),
        changed=(),
    )
    experiment = shaped_for(experiment, starts)
    require_fit(experiment, source.spaces)
    require_adoptable(experiment, source, starts)
    return Prepared(
        experiment, admit_to(experiment, source), starts, guidance if experiment.data else Guidance()
    )


def _as_changes(table: str, config: Any) -> dict[str, Any]:
    usual = as_settings(type(config)())
    own = {name: value for name, value in as_settings(config).items() if value != usual.get(name)}
    return {f"{table}.{name}": value for name, value in own.items() if name not in ("id", "file", "sha256")}


def command_for(whole: Experiment, entrant: Entrant, steps: int) -> str:
    """The ordinary command whose last policy is the one that an entrant had after so many steps."""
    changes = _as_changes("env", whole.env) | _changes(entrant)
    changes |= _as_changes("game", whole.game) if whole.game else {}
    if whole.env.limits:  # with no evaluation before the last, such a run chooses its last policy
        changes |= {"eval.every": 0} | ({"eval.sample": True} if whole.eval.sample else {})
    origin = ["--from", whole.start_from] if whole.start_from else []
    if whole.data and _takes_a_log(entrant):
        changes, origin = (
            changes | _as_changes("data", whole.data),
            [*origin, "--data", whole.data.file],
        )
    assignments = [word for path, value in changes.items() for word in ("--set", f"{path}={as_typed(value)}")]
    env = "my_module:MyEnv" if whole.env.id.startswith(FROM_PYTHON) else whole.env.id
    given = ["--env", env, "--seed", entrant.seed, "--steps", steps, *origin, *assignments]
    return command("run", entrant.recipe.preset, *given)
