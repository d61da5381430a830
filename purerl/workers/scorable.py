"""Whether a run can be scored as its settings ask, which is found out before it trains."""

import logging
from contextlib import suppress

import numpy as np

from purerl.core.errors import InputError, RunError, suggestion
from purerl.core.readings import cost_in, reading
from purerl.core.simulator import VoidStep
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.making import takes_whole_numbers
from purerl.envs.names import find_env
from purerl.envs.source import Source, source_of
from purerl.experiments.experiment import Experiment
from purerl.experiments.variation import extremes
from purerl.policies.random_policy import RandomPolicy
from purerl.training.evaluate import play

TRIAL_SECONDS = 0.2


def require_scorable(experiment: Experiment, source: Source) -> None:
    config = experiment.eval
    if experiment.stop_at is not None and not (config.episodes and (config.every or config.every_episodes)):
        raise InputError(
            "stop_at would have no effect without evaluations along the way. Set eval.every and "
            "eval.episodes above 0."
        )
    for name, value in {"eval.kwargs": config.kwargs, "eval.metric": config.metric}.items():
        if value and not config.episodes:
            raise InputError(f"{name} would have no effect, since eval.episodes is 0.")
    if (
        (config.metric or experiment.test)
        and learners(source) > 1
        and experiment.game
        and experiment.game.compete
    ):
        raise InputError(
            "Players who compete are chosen by a rating, and take no eval.metric or test. Afterwards, use "
            "purerl eval DIR --opponent WHO."
        )
    if source.config.limits and not config.episodes:
        raise InputError("Evaluations choose the policy that keeps a limit, so eval.episodes cannot be 0.")
    for name, env in experiment.environments.items():
        if env == experiment.env and name != "test":
            continue
        if env.copies == 1:
            raise InputError(
                f"{name}.kwargs needs a second environment, which env.copies=1 forbids. Evaluate afterwards "
                "instead, with purerl eval DIR --set env.kwargs.NAME=VALUE"
            )
        try:
            source_of(env, source.factory).as_seen_by(source.spaces)
        except InputError as error:
            raise InputError(f"With {name}.kwargs: {error}") from None
        except RunError as error:  # it could be made without them
            raise InputError(f"With {name}.kwargs: {str(error).splitlines()[-1]}") from None
    for name, values in source.config.vary.items():
        _require_variable(source, name, values)
    if source.config.limits or config.metric:
        with suppress(RunError, VoidStep):  # training reports a failure, and says where it came
            _require_readings(experiment, source)


def learners(source: Source) -> int:
    """How many players are not fixed."""
    return len(source.spaces.game.players) - len(source.config.fixed) if source.spaces.game else 1


def _require_variable(source: Source, name: str, values: str | list[object]) -> None:
    """A bad value must not wait for the episode that draws it."""
    ends = extremes(values)
    are_whole = isinstance(values, str) and all(isinstance(end, int) for end in ends)
    if are_whole and takes_whole_numbers(find_env(source.config, source.factory), name):
        logging.getLogger("purerl").info(
            f"{name} takes whole numbers, like its default. For others, write {ends[0]:.1f}..{ends[1]}."
        )
    for value in ends:
        try:
            source_of(source.config.with_arguments({name: value}), source.factory).as_seen_by(source.spaces)
        except (InputError, RunError) as error:
            raise InputError(f"With {name} = {value!r} of env.vary: {error}") from None


def _require_readings(experiment: Experiment, source: Source) -> None:
    """One random step shows a misspelt cost, and an episode that is short enough a misspelt metric."""
    metric, seen = experiment.eval.metric, set[str]()
    steps = (
        min(experiment.eval.max_steps, TRIAL_SECONDS / max(source.habits.step_seconds, 1e-5)) if metric else 1
    )
    policy, zero = RandomPolicy(spaces=source.spaces), np.arange(1)
    with borrowed_generators, source.guarded().open(1) as simulator:
        for now, playing in play(simulator, policy, zero, zero, max_steps=max(1, int(steps)), sample=True):
            for name in source.config.limits if now.age[0] else ():
                try:
                    cost_in(simulator.info(0), name)
                except ValueError as error:
                    raise InputError(f"env.limits: {error}") from None
            seen |= set(map(str, simulator.info(0))) if now.age[0] else set()
            if metric and not playing[0] and (key := reading(metric.removeprefix("-")).key) not in seen:
                hint = suggestion(key, sorted(seen)) if seen else "It was always empty."
                raise InputError(f"eval.metric needs info[{key!r}], which a whole episode never gave. {hint}")
