"""What a race comes to: its policy's score on new episodes, what that shows, its logs and its curve."""

from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from purerl.core.readings import metric_label
from purerl.core.stacks import digest
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.experiments.sections import EvalConfig
from purerl.runs.disk.curves import PALETTE, Line, Panel, cost_panels, draw_panels
from purerl.runs.disk.folder import Folder
from purerl.runs.prepare import Prepared
from purerl.runs.race.entries import command_for
from purerl.runs.race.referee import Race, choice, gain_of, judged
from purerl.runs.race.track import Track, folder_of
from purerl.runs.results import Ending, RaceResult, SeedResult, Tried
from purerl.runs.scores import score_of
from purerl.training.evaluate import Score, beats
from purerl.workers.deadline import Deadline
from purerl.workers.evaluation import final_look


def concluded(
    root: Folder, prepared: Prepared, track: Track, deadline: Deadline | None, seconds: float
) -> tuple[Race, SeedResult]:
    """The race with all its news judged, and its result."""
    (whole, source, *_), race = prepared, judged(track.race, track.rules, track.news, is_closing=True)
    policy, chosen = track.hand_over(race), choice(race)
    number = chosen[0] if chosen else min(race.running)
    steps = chosen[1].step if chosen else track.steps_of(number, race)
    folders = [folder_of(root, race, each) for each in range(len(race.entrants))]
    evaluated, played = (
        folders[number].evaluations.table("eval_length"),
        folders[number].episodes.table("length"),
    )
    length = float(
        evaluated[-1, 0] if evaluated.size else played.mean() if played.size else whole.eval.max_steps
    )
    config, skip = final_look(whole, length, deadline)
    scored = source._replace(config=whole.eval.applied_to(source.config))
    score = score_of(policy, scored, config, race.seed, skip=skip, replay=False)
    reached = None
    if race.reached_by is not None:
        [last] = track.writers[number].latest.values()
        reached = last.reached and replace(last.reached, seconds=seconds)
    is_gaining = any(0 < gain_of(race, each) < inf for each in race.running)
    failure = None
    if not (reached or whole.env.limits) and (
        not deadline or deadline.allows(config.episodes * length - 1 / deadline.step_seconds)
    ):
        failure = _failure(
            folders, scored, config, race.seed, whole.eval.episodes, score, is_gaining=is_gaining
        )
    counted = [track.steps_of(each, race) for each in range(len(race.entrants))]
    tried = tuple(
        Tried(
            words=entrant.recipe.words,
            steps=taken,
            best=entrant.best.score if entrant.marks else None,
            is_within_limits=not (entrant.marks and entrant.best.excess),
            ending=entrant.ending,
        )
        for entrant, taken in zip(race.entrants, counted, strict=True)
    )
    return race, SeedResult(
        seed=race.seed,
        steps=sum(counted),
        episodes=sum(
            step <= taken
            for folder, taken in zip(folders, counted, strict=True)
            for (step,) in folder.episodes.read("step")
        ),
        score=score,
        digest=digest(policy),
        from_step=track.from_step,
        reached=reached,
        ended=_ending(race, track),
        race=RaceResult(
            tried=tried,
            winner=number,
            winner_steps=steps,
            command=command_for(whole, race.entrants[number], steps) if steps else None,
            is_gaining=number in race.running and 0 < gain_of(race, number) < inf,
            failure=failure,
        ),
    )


def _ending(race: Race, track: Track) -> Ending:
    if race.reached_by is not None:
        return "target"
    return "time" if track.timed_out else "budget" if race.running else "stalled"


def _failure(
    folders: Sequence[Folder],
    source: Source,
    config: EvalConfig,
    seed: int,
    skip: int,
    score: Score,
    *,
    is_gaining: bool,
) -> str | None:
    """If the chosen policy does no better than random play on the same episodes, the likeliest cause."""
    random = score_of("random", source, config, seed, skip=skip, replay=False)
    if beats(score, random, errors=1):
        return None
    returns = {total for folder in folders for (total,) in folder.episodes.read("return")}
    ours, theirs = score.mean_return, random.mean_return
    found = f"Nothing was learned: the policy scores {ours:.5g}, and random actions {theirs:.5g}."
    if len(returns) <= 1 and len({*returns, *score.returns, *random.returns}) == 1:
        seen = "No reward ever came" if not score.mean_return else "Every episode had the same return"
        return f"{found} {seen}, so there was nothing to learn from. Reward progress towards the goal."
    if score.checksums == random.checksums:
        return f"{found} The actions had no effect on any observation or reward. Check that step() uses them."
    if score.returns == random.returns and np.ptp(score.returns):
        return f"{found} The actions changed what was observed, but had no effect on any reward."
    if is_gaining:
        return f"{found} Its progress had not ended, so give it longer."
    return f"{found} Check that the observations show what the rewards depend on."


def copy_logs(root: Folder, races: Sequence[Race]) -> None:
    """The run's own logs are those of each seed's winner."""
    winners = {race.seed: folder_of(root, race, (choice(race) or race.running)[0]) for race in races}
    for place, log in enumerate(root.logs):
        own = {seed: folder.logs[place] for seed, folder in winners.items()}
        columns = list(dict.fromkeys(name for each in own.values() for name in each.columns()))
        log.rewrite(columns, (row | {"seed": str(seed)} for seed, each in own.items() for row in each.rows()))


def draw_races(root: Folder, races: Sequence[Race], experiment: Experiment) -> None:
    """Every entrant's evaluations, where they fell on the race's clock. A dot marks each chosen policy."""
    entrants = [each for race in races for each in race.entrants if each.marks]
    names = list(dict.fromkeys(each.recipe.name for each in entrants))
    colours = {name: PALETTE[place % len(PALETTE)] for place, name in enumerate(names)}
    lines = [
        Line(
            np.array([(each.time_at(mark.step), mark.score) for mark in each.marks]),
            colours[each.recipe.name],
            4,
        )
        for each in entrants
    ]
    chosen = [(race.entrants[found[0]], found[1]) for race in races if (found := choice(race))]
    dots = Line(
        np.array([(each.time_at(mark.step), mark.score) for each, mark in chosen]).reshape(-1, 2), "black", 0
    )
    scores = [mark.score for each in entrants for mark in each.marks] or [0]
    lowest = min(np.quantile(scores, 0.1), *(each.best.score for each in entrants), np.inf)
    legend = colours | {"chosen": "black"}
    first = Panel([*lines, dots], "estimated seconds", metric_label(experiment.eval.metric), legend, lowest)
    draw_panels(
        root, [first, *cost_panels(root, experiment, "steps of the winner")], f"auto on {experiment.env.id}"
    )
