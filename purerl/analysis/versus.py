"""Whether a run's policy beats a baseline, judged on episodes that both play."""

from collections.abc import Collection, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from purerl.analysis.statistics import Estimate, mean_with_interval
from purerl.core.errors import InputError
from purerl.core.records import settings
from purerl.envs.making import EnvFactory
from purerl.experiments.as_text import env_text
from purerl.runs.disk.folder import load_policy
from purerl.runs.playing.players import Player, arrange, is_baseline
from purerl.runs.playing.scores import as_player, playing_changes, score_of
from purerl.system.text import Readable, Summary, score_text
from purerl.training.evaluate import Score

EPISODES, FEWEST_EPISODES = 100, 5


@settings
class Lead:
    """How much more one seed's policy earns than the baseline in an episode, with its 95% interval."""

    seed: int
    score: Score
    difference: float
    low: float
    high: float


@settings
class Versus(Readable):
    """A baseline's score, and the lead of each seed's policy. `difference` is that of their mean."""

    baseline: Score
    leads: tuple[Lead, ...]
    difference: float
    low: float
    high: float
    verdict: str
    env: str
    """Where both played, with its arguments."""

    def summary(self) -> Summary:
        rows = [["baseline", score_text(self.baseline.mean_return), "", ""]]
        for lead in self.leads:
            numbers = map(score_text, (lead.score.mean_return, lead.difference))
            rows.append([f"seed {lead.seed}", *numbers, _interval(lead.low, lead.high)])
        return Summary(
            ["", "return", "lead", "95% interval"], rows, [f"Both played in {self.env}.", self.verdict]
        )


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
    rival = load_policy(baseline) if is_stored else as_player(baseline)  # type: ignore[arg-type]
    asked = {"eval.episodes": EPISODES} | asked
    match = arrange(run_dir, env, asked, best=best, at=at, run_seed=run_seed, allow=allow)
    if match.config.episodes < FEWEST_EPISODES:
        raise InputError(f"An interval needs {FEWEST_EPISODES} episodes or more.")
    conditions = match.source, match.config, match.seed_of(min(match.players)), match.skip
    theirs = score_of(rival, *conditions)
    scores = {each: score_of(player, *conditions) for each, player in match.players.items()}
    gaps = {each: np.subtract(score.returns, theirs.returns) for each, score in scores.items()}
    leads = []
    for each, score in scores.items():
        difference, low, high = mean_with_interval(gaps[each])
        leads.append(Lead(seed=each, score=score, difference=difference, low=low, high=high))
    overall = mean_with_interval(np.mean(list(gaps.values()), axis=0))
    return Versus(
        baseline=theirs,
        leads=tuple(leads),
        difference=overall.value,
        low=overall.low,
        high=overall.high,
        verdict=_verdict(overall, leads, match.config.episodes),
        env=env_text(match.source.config),
    )


def _verdict(overall: Estimate, leads: list[Lead], episodes: int) -> str:
    who = "the policy" if len(leads) == 1 else f"the mean of these {len(leads)} policies"
    ends = (-overall.high, -overall.low) if overall.high < 0 else (overall.low, overall.high)  # the winner's
    evidence = f"(95% interval of the lead: {_interval(*ends)}, {episodes} paired episodes)"
    size = score_text(abs(overall.value))
    if overall.low > 0:
        sentence = f"{who.capitalize()} beats the baseline by {size} an episode {evidence}."
    elif overall.high < 0:
        sentence = f"The baseline beats {who} by {size} an episode {evidence}."
    else:
        sentence = f"Too close to call between {who} and the baseline {evidence}."
    winners = sum(lead.low > 0 for lead in leads)
    return sentence + f" {winners} of {len(leads)} seeds beat it on their own." * (len(leads) > 1)


def _interval(low: float, high: float) -> str:
    return f"{score_text(low)} to {score_text(high)}"
