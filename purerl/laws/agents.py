"""The table of laws. Each trains an agent on a probe, and fails with an `AssertionError`."""

import pickle
from collections import deque
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from purerl.core.agent import AnyAgent
from purerl.core.errors import InputError, RunError
from purerl.core.stacks import named_arrays, take
from purerl.deploy.acting import value
from purerl.experiments.experiment import Experiment, name_of
from purerl.experiments.overrides import from_table
from purerl.laws import probes
from purerl.runs.run import resume, run
from purerl.runs.scores import evaluate
from purerl.runs.train import Snapshot, train


class NotApplicable(Exception):
    """The agent refuses what a law is about, as it may."""


class Subject(NamedTuple):
    """An agent, its settings, and the steps in which it can learn a probe."""

    agent: AnyAgent
    settings: Mapping[str, Any]
    steps: int

    def on(
        self, probe: str, continuous: bool | None = None, *, short: bool = False, **settings: Any
    ) -> Experiment:
        """With discrete actions if it takes them, unless `continuous` says which."""
        for kind in (False, True) if continuous is None else (continuous,):
            env = {"id": f"{probes.__name__}:{probe}", "kwargs": {"continuous": kind}}
            table = {"env": env, "agent": {**self.settings, **settings, "name": name_of(self.agent)}}
            experiment = from_table({"steps": self.steps // 4 if short else self.steps, **table}, self.agent)
            with suppress(InputError):
                train(experiment)
                return experiment
        raise NotApplicable

    def spied(self, spy: Callable[..., Any]) -> "Subject":
        agent: Any = self.agent
        return self._replace(agent=replace(agent, update=partial(spy, agent.update)))


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise AssertionError(problem)


def _last(experiment: Experiment, **options: Any) -> Snapshot:
    return deque(train(experiment, **options), 1)[0]


def an_update_is_pure(subject: Subject) -> None:
    def twice(update: Any, config: Any, state: Any, experience: Any, **options: Any) -> Any:
        before = deepcopy((state, experience))
        new, metrics = update(config, state, experience, **options)
        _require((state, experience) == before, "it changed its arguments")
        _require(update(config, state, experience, **options)[0] == new, "a second call gave another state")
        _require(pickle.loads(pickle.dumps(new.policy)) == new.policy, "its policy is not a value")
        dtypes = [{name: array.dtype for name, array in named_arrays(each)} for each in (state, new)]
        changed = [name for name, _ in dtypes[0].items() - dtypes[1].items()]
        _require(not changed, f"it changed the dtype of {', '.join(sorted(changed))}")
        for name, array in [*metrics.items(), *named_arrays(new)]:
            _require(np.shape(array)[:1] == (2,), f"{name} has no first axis with an entry for each seed")
        for member in range(2):
            own = {name: take(each, member) for name, each in options.items()}
            alone, told = update(config, take(state, member), take(experience, member), **own)
            _require(alone == take(new, member), "a seed learned differently alone than in a stack")
            _require(told == take(dict(metrics), member), "a seed's metrics differ from those in a stack")
        return new, metrics

    _last(subject.spied(twice).on("Coin", short=True), seeds=2)


def a_seed_trains_the_same_alone_as_among_others(subject: Subject) -> None:
    experiment = subject.on("Coin", short=True)
    together = {snapshot.seed: snapshot for snapshot in train(experiment, seed=4, seeds=2)}
    _require(together[5] == _last(experiment, seed=5), "its companions changed it")
    _require(together[4].digest != together[5].digest, "two seeds gave the same policy")


def it_learns_a_choice_and_obeys_masks(subject: Subject, continuous: bool = False) -> None:
    experiment = subject.on("Coin", continuous, gamma=0.5)
    scores: list[float] = []
    while max(scores.count(10), len(scores) - scores.count(10)) < 2:  # the best of three seeds
        scores.append(evaluate(_last(experiment, seed=len(scores)).policy, experiment.env).mean_return)
    _require(scores.count(10) == 2, f"its seeds named {scores} of 10 coins that they were shown")


def it_learns_a_continuous_action(subject: Subject) -> None:
    it_learns_a_choice_and_obeys_masks(subject, continuous=True)


def _require_values(experiment: Experiment, expected: list[float], tolerance: float) -> None:
    policy = _last(experiment).policy
    try:
        found = [value(policy, state) for state in range(len(expected))]
    except InputError:
        raise NotApplicable from None
    _require(np.allclose(found, expected, 0, tolerance), f"its values are {found}, and should be {expected}")


def its_values_are_discounted_and_in_the_units_of_the_reward(subject: Subject) -> None:
    _require_values(subject.on("TwoSteps", gamma=0.5), [1.5, 3], 0.05)


def a_time_limit_is_not_an_ending(subject: Subject) -> None:
    experiment = subject.on("Forever", gamma=0.9)
    if experiment.agent.whole_episodes and not getattr(experiment.agent, "bootstrap", False):
        raise NotApplicable  # plain returns do not bootstrap
    _require_values(experiment, [10], 0.2)


def it_is_stored_whole_and_resumes_exactly(subject: Subject) -> None:
    def failing(update: Any, *arguments: Any, key: Any, progress: Any) -> Any:
        if progress.fraction.max() > 0.5:
            raise RunError("on purpose")
        return update(*arguments, key=key, progress=progress)

    with TemporaryDirectory() as scratch:
        unbroken, broken = Path(scratch, "unbroken"), Path(scratch, "broken")
        expected = run(subject.on("Coin", short=True), out=unbroken, seeds=2, workers=1)
        with suppress(RunError):
            run(subject.spied(failing).on("Coin", short=True), out=broken, seeds=2, workers=1)
        resumed = resume(broken, agent=subject.agent, workers=1)
        _require(any(each.from_step for each in resumed.runs), "it did not go on from a checkpoint")
        _require(
            [replace(each, from_step=0) for each in resumed.runs] == list(expected.runs),
            "it ended differently",
        )
        for log in ("episodes.csv", "metrics.csv", "evaluations.csv"):
            _require((broken / log).read_bytes() == (unbroken / log).read_bytes(), f"its {log} differs")


LAWS: dict[str, Callable[[Subject], None]] = {
    law.__name__.replace("_", " "): law
    for law in (
        an_update_is_pure,
        a_seed_trains_the_same_alone_as_among_others,
        it_learns_a_choice_and_obeys_masks,
        it_learns_a_continuous_action,
        its_values_are_discounted_and_in_the_units_of_the_reward,
        a_time_limit_is_not_an_ending,
        it_is_stored_whole_and_resumes_exactly,
    )
}


def check_agent(agent: AnyAgent, settings: Mapping[str, Any] = {}, *, steps: int = 20_000) -> list[str]:
    """Hold an agent to the laws of purerl's own. It returns those that apply, or raises AssertionError.

    `settings` replace its config's defaults. `steps` must be enough to learn a task of two states.
    """
    kept, broken = [], []
    for name, law in LAWS.items():
        try:
            law(Subject(agent, settings, steps))
            kept.append(name)
        except NotApplicable:
            continue
        except (AssertionError, RunError) as error:
            broken.append(f"Broken: {name}: {error}")
    _require(not broken, "\n".join(broken))
    _require(kept, "The agent takes neither discrete nor continuous actions with these settings.")
    return kept
