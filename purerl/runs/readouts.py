"""Scores in words and in JSON, wherever they are shown: `info` values, limits and tests."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from purerl.core.readings import metric_label, reading, sum_of
from purerl.core.records import settings
from purerl.system.text import score_text
from purerl.training.evaluate import ERRORS_OF_DOUBT, Score, falls_far_below

WHAT_A_LIMIT_BOUNDS = (
    "A limit bounds the mean over episodes. A single episode may cost more, and so may the training."
)


@settings
class Tested:
    """One seed's chosen policy: where it trained, where it was chosen, and in the test."""

    seed: int
    digest: str
    training: Score
    validation: Score
    test: Score

    @property
    def overfits(self) -> bool:
        """Whether the test falls far below either of the others."""
        return any(falls_far_below(self.test.outcomes, x.outcomes) for x in (self.training, self.validation))

    def as_json(self) -> dict[str, Any]:
        parts = {"training": self.training, "validation": self.validation, "test": self.test}
        entries = {f"{name}_return": score.mean_return for name, score in parts.items()}
        entries |= {f"{name}_metric": score.value for name, score in parts.items() if score.metric}
        entries |= {f"test_{name}": mean for name, mean, _ in self.test.info}
        return entries | {"test_digest": self.digest, "overfits": self.overfits}

    def sentences(self, who: str) -> list[str]:
        training, validation, test = (
            score_text(x.value) for x in (self.training, self.validation, self.test)
        )
        label = metric_label(self.test.metric)
        found = [
            f"{who} has a {label} of {training} in training, {validation} in validation and {test} in the "
            "test."
        ]
        if falls_far_below(self.test.outcomes, self.validation.outcomes):
            found.append(
                "That looks like overfitting: the test is far below the validation that chose the policy. "
                "Unless the test's data simply pay less, expect the test's score in use."
            )
        elif self.overfits:
            found.append(
                "That looks like overfitting: the test is far below training. Unless the test's data simply "
                "pay less, train on more data, or with --vary."
            )
        return found + (
            [f"It breaks a limit in the test: {broken_text(self.test)}."] if broken_text(self.test) else []
        )


def leader_sentences(tests: Sequence[Tested]) -> list[str]:
    """For the seeds of a study's winner, as one."""
    if not tests:
        return []
    pooled: dict[str, Any] = {
        name: _pooled([getattr(each, name) for each in tests]) for name in ("training", "validation", "test")
    }
    return replace(tests[0], **pooled).sentences("With the best policies of its seeds, the leader")


def _pooled(scores: Sequence[Score]) -> Score:
    """All their episodes, and the costs of the worst."""
    returns, measured = (
        sum((getattr(each, name) for each in scores), ()) for name in ("returns", "measured")
    )
    return replace(max(scores, key=lambda each: each.excess(0)), returns=returns, measured=measured)


def leader_json(tests: Sequence[Tested]) -> dict[str, Any]:
    if not tests:
        return {}
    each = [{"seed": one.seed} | one.as_json() for one in tests]
    return {"tested": each, "test_return": fmean(one.test.mean_return for one in tests)}


def info_columns(scores: Iterable[Score]) -> dict[str, str]:
    """The heading of each `info` value that these scores have. It says which value of an episode that is."""
    return {name: reading(name).label for score in scores for name, _, _ in score.info}


def info_cells(score: Score, names: Iterable[str]) -> list[str]:
    """Each mean, with any budget beside it."""
    budgets = {sum_of(cost.name): f" of {cost.budget:g}" for cost in score.costs}
    told = {name: score_text(mean) + budgets.get(name, "") for name, mean, _ in score.info}
    return [told.get(name, "") for name in names]


def broken_text(score: Score) -> str:
    """The limits that a score breaks. It is empty if it keeps them all."""
    broken = (cost for cost in score.costs if not cost.is_kept)
    return ", and ".join(
        f"{x.name} is {score_text(x.mean)} an episode, over its budget of {x.budget:g}"
        + f" (but {len(score.returns)} episodes are too few to be sure)"
        * (x.mean - ERRORS_OF_DOUBT * x.error <= x.budget)
        for x in broken
    )


def limit_warnings(scores: Mapping[int, Score]) -> list[str]:
    """For each seed whose score breaks a limit."""
    return [
        f"{f'Seed {seed}' if len(scores) > 1 else 'The policy'} breaks a limit: {broken}."
        for seed, score in scores.items()
        if (broken := broken_text(score))
    ]


def judgement_json(score: Score) -> dict[str, Any]:
    """What a score has beside its return, by `eval.metric` and by limits."""
    entries: dict[str, Any] = {"eval_metric": score.value} if score.metric else {}
    limits = {x.name: {"mean": x.mean, "budget": x.budget, "kept": x.is_kept} for x in score.costs}
    return entries | ({"limits": limits, "within_limits": score.is_within_limits} if limits else {})
