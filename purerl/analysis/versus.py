"""Whether a run's policy beats a baseline, judged on episodes that both play."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from purerl.analysis.statistics import mean_with_interval
from purerl.core.errors import InputError
from purerl.core.readings import metric_label
from purerl.core.records import settings
from purerl.envs.making import EnvFactory
from purerl.experiments.as_text import env_text
from purerl.runs.baselines import is_baseline
from purerl.runs.disk.folder import load_policy
from purerl.runs.players import arrange
from purerl.runs.readouts import broken_text, info_cells, info_columns, limit_warnings
from purerl.runs.scores import as_player, playing_changes, say_if_repeated, score_of
from purerl.runs.seats import Player
from purerl.system.text import Readable, Summary, score_text
from purerl.training.evaluate import Score, distinct_episodes, independent_draws

EPISODES, FEWEST_EPISODES = 100, 5


@settings
class Lead:
    """How much more one seed's policy earns than the baseline in an episode, with its 95% interval.

    The interval counts an episode that is played again only once. With fewer than five,
    `low` and `high` are None.
    """

    seed: int
    score: Score
    difference: float
    low: float | None
    high: float | None


@settings
class Versus(Readable):
    """A baseline's score, and the lead of each seed's policy. `difference` is that of their mean."""

    baseline: Score
    leads: tuple[Lead, ...]
    difference: float
    low: float | None
    high: float | None
    distinct: int
    """How many of the paired episodes differ from each other."""
    verdict: str
    env: str
    """Where both played, with its arguments."""

    def summary(self) -> Summary:
        told = info_columns([self.baseline]) if self.baseline.costs else {}
        rows = [["baseline", score_text(self.baseline.value), "", "", *info_cells(self.baseline, told)]]
        for lead in self.leads:
            numbers = map(score_text, (lead.score.value, lead.difference))
            rows.append([f"seed {lead.seed}", *numbers, _interval(lead.low, lead.high)])
            rows[-1] += info_cells(lead.score, told)
        header = ["", metric_label(self.baseline.metric), "lead", "95% interval", *told.values()]
        warnings = limit_warnings({lead.seed: lead.score for lead in self.leads})
        warnings += [f"The baseline breaks a limit: {text}."] if (text := broken_text(self.baseline)) else []
        return Summary(header, rows, [f"Both played in {self.env}.", self.verdict], warnings)


def versus(
    run_dir: str | Path,
    baseline: Player | str | Path,
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    best: bool = False,
    at: int | None = None,
    max_steps: int | None = None,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> Versus:
    """Play a run's policies and a baseline on the same episodes, 100 by default, and say who is ahead.

    `baseline` is a function from observation to action, `"random"`, `"module:function"`, or another policy
    with its file or folder. The other arguments are as for `evaluate_run`.
    """
    asked = playing_changes(changes, episodes=episodes, seed=seed, sample=sample, max_steps=max_steps)
    is_stored = isinstance(baseline, str | PathLike) and not is_baseline(baseline)
    rival = load_policy(baseline, allow=allow) if is_stored else as_player(baseline)  # type: ignore[arg-type]
    asked = {"eval.episodes": EPISODES} | asked
    match = arrange(run_dir, env, asked, best=best, at=at, run_seed=run_seed, allow=allow)
    if match.config.episodes < FEWEST_EPISODES:
        raise InputError(f"An interval needs {FEWEST_EPISODES} episodes or more.")
    conditions = (
        match.source,
        match.config,
        match.seed_of(min(match.players)),
        match.skip,
        not match.is_elsewhere,
    )
    theirs = score_of(rival, *conditions)
    scores = {each: score_of(player, *conditions) for each, player in match.players.items()}
    say_if_repeated(scores)
    leads = []
    for each, score in scores.items():
        difference, low, high, _ = _gap([score], theirs)
        leads.append(Lead(seed=each, score=score, difference=difference, low=low, high=high))
    overall = _gap(list(scores.values()), theirs)
    return Versus(
        baseline=theirs,
        leads=tuple(leads),
        **overall._asdict(),
        verdict=_by_limits(leads, theirs) + _verdict(overall, leads, match.config.episodes),
        env=env_text(match.source.config),
    )


class _Gap(NamedTuple):
    difference: float
    low: float | None
    high: float | None
    distinct: int


def _gap(scores: list[Score], theirs: Score) -> _Gap:
    """Of the mean of `scores`."""
    gaps = np.mean([np.subtract(score.outcomes, theirs.outcomes) for score in scores], axis=0)
    distinct = distinct_episodes(*scores, theirs)
    if (draws := independent_draws(*scores, theirs)) < FEWEST_EPISODES:
        return _Gap(float(gaps.mean()), None, None, distinct)
    return _Gap(*mean_with_interval(gaps, draws), distinct)


def _by_limits(leads: list[Lead], theirs: Score) -> str:
    """Whoever alone keeps the limits comes first, whatever the scores."""
    if (ours := all(lead.score.is_within_limits for lead in leads)) == theirs.is_within_limits:
        return ""
    return f"Only the {'policy' if ours else 'baseline'} keeps the limits, so it comes first. Limits aside: "


def _verdict(overall: _Gap, leads: list[Lead], episodes: int) -> str:
    who = "the policy" if len(leads) == 1 else f"the mean of these {len(leads)} policies"
    (difference, low, high, distinct), size = overall, score_text(abs(overall.difference))
    if low is None or high is None:
        standing = (
            f"{size} an episode {'ahead of' if difference > 0 else 'behind'}" if difference else "level with"
        )
        return (
            f"The {episodes} paired episodes hold only {distinct} distinct episode{'s' * (distinct > 1)}, "
            f"which is too few for an interval. There, {who} is {standing} the baseline."
        )
    ends = (-high, -low) if high < 0 else (low, high)  # the winner's
    played = f"{episodes} paired episodes" + f", {distinct} of them distinct" * (distinct < episodes)
    evidence = f"(95% interval of the lead: {_interval(*ends)}, {played})"
    if low > 0:
        sentence = f"{who.capitalize()} beats the baseline by {size} an episode {evidence}."
    elif high < 0:
        sentence = f"The baseline beats {who} by {size} an episode {evidence}."
    else:
        sentence = f"Too close to call between {who} and the baseline {evidence}."
    winners = sum(lead.low is not None and lead.low > 0 for lead in leads)
    sentence += f" {winners} of {len(leads)} seeds beat it on their own." * (len(leads) > 1)
    if (own := max(lead.score.distinct or 0 for lead in leads)) < FEWEST_EPISODES:
        sentence += f" {who.capitalize()} played only {own} distinct episode{'s' * (own > 1)}."
    return sentence


def _interval(low: float | None, high: float | None) -> str:
    return "none" if low is None or high is None else f"{score_text(low)} to {score_text(high)}"
