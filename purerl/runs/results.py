"""What a run comes to."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, TypeAlias

from purerl.core.readings import metric_label
from purerl.core.records import as_table, settings
from purerl.estimating.estimate import Estimate
from purerl.experiments.experiment import Experiment
from purerl.runs.readouts import (
    WHAT_A_LIMIT_BOUNDS,
    Tested,
    info_cells,
    info_columns,
    judgement_json,
    limit_warnings,
)
from purerl.system.commands import command
from purerl.system.text import Readable, Summary, score_text
from purerl.training.evaluate import Score, standard_error
from purerl.workers.job import Reached

Ending: TypeAlias = Literal["budget", "target", "time", "stalled"]


@settings
class Tried:
    """One entrant of a race: its steps, its best evaluation, and why it was dropped, if it was."""

    words: str
    steps: int
    best: float | None = None
    is_within_limits: bool = True
    ending: str | None = None


@settings
class RaceResult:
    """What `auto` tried for one seed, and what won."""

    tried: tuple[Tried, ...]
    winner: int
    """Its place in `tried`."""
    winner_steps: int
    """The steps that the chosen policy had trained for."""
    command: str | None = None
    """The ordinary command that trains that very policy. There is none if it is the one to start from."""
    is_gaining: bool
    """Whether the winner was still improving."""
    failure: str | None = None
    """If the policy is no better than random play, the likeliest cause."""


@settings
class SeedResult:
    """How one seed of a run ended."""

    seed: int
    steps: int
    episodes: int
    score: Score
    """The final evaluation. With `eval.episodes=0` it holds no episodes."""
    digest: str
    from_step: int
    sampled: Score | None = None
    """The same with sampled actions, if the greedy ones fell far below what training scored."""
    reached: Reached | None = None
    """If it ended by reaching `stop_at` or a higher target: the seconds, and the confirming score."""
    met_untested: bool = False
    """Whether an evaluation met `stop_at` before that was set. When it reached the target is then unknown."""
    training_return: float | None = None
    """That of its last training episodes, if it scores far below that with `eval.kwargs`."""
    ended: Ending = "budget"
    """What ended it. After `time`, or with limits, the score and the digest are those of its best policy."""
    estimate: Estimate | None = None
    """For a run from a log with no environment: what it would earn, by the episodes that it held back."""
    race: RaceResult | None = None
    """For `auto`, whose `steps` and `episodes` count every entrant."""
    is_rating: bool = False
    """Where players compete, the score is a rating against random play and earlier selves."""
    tested: Tested | None = None
    """With `test` settings, the scores of its best policy, or of the one that reached the target."""


@settings
class RunResult(Readable):
    """A finished run: its folder, and the steps, score and digest of each seed."""

    out: Path
    seconds: float
    experiment: Experiment
    runs: tuple[SeedResult, ...]
    diagnosis: str | None = None
    """What the logs show to have gone wrong, if anything, and what to try."""

    def __fspath__(self) -> str:
        """A result stands for its folder, wherever one is asked for."""
        return str(self.out)

    def summary(self) -> Summary:
        columns = info_columns(run.score for run in self.runs)
        title = "sampled return" if self.experiment.eval.sample else "greedy return"
        title = "return" if self.experiment.game and self.experiment.game.compete else title
        if self.runs[0].is_rating:
            title, columns = "rating", {}
        sentences = [
            f"Seed {run.seed} scores {score_text(run.score.mean_return)} with greedy actions, far below its "
            f"training, and {score_text(run.sampled.mean_return)} with sampled ones (purerl eval --sample)."
            for run in self.runs
            if run.sampled
        ]
        sentences += [
            f"Seed {run.seed} scores {score_text((run.sampled or run.score).mean_return)} on the held-out "
            f"data of eval.kwargs, far below the {score_text(run.training_return)} of its training. What it "
            "learned may not carry over, or that data may pay less."
            for run in self.runs
            if run.training_return is not None
        ]
        sentences += [each for run in self.runs for each in _test_sentences(run, len(self.runs))]
        sentences += _limit_sentences(self)
        sentences += _game_sentences(self) or _distinct_sentences(self.runs)
        if (target := self.experiment.stop_at) is not None:
            sentences += [_target_sentence(run, target) for run in self.runs]
        sentences += [each for run in self.runs for each in _ending_sentences(self, run)]
        sentences += [
            f"Seed {run.seed}, by the part of the log that it held back: {run.estimate.sentence()}"
            for run in self.runs
            if run.estimate
        ]
        if sum(name.startswith("return_") and name not in self.experiment.env.info for name in columns) > 1:
            sentences.append(
                "The return is the sum over the players"
                + " who learn" * bool(self.experiment.env.fixed)
                + "."
            )
        sentences += [self.diagnosis] if self.diagnosis else []
        where = f"The run is in {self.out} ({self.seconds:.1f} s)."
        if not self.experiment.env.id:  # a log alone gives no episodes and no return
            rows = [[str(run.seed), f"{run.steps:,}", run.digest] for run in self.runs]
            return Summary(["seed", "gradient steps", "digest"], rows, [*sentences, where])
        return Summary(
            ["seed", "steps", "episodes", title, *columns.values(), "digest"],
            [_row(run, columns) for run in self.runs],
            [*sentences, where],
            limit_warnings({run.seed: run.score for run in self.runs}),
        )

    def as_json(self, *, resumed: bool = False) -> dict[str, Any]:
        runs = [
            {
                "seed": run.seed,
                "steps": run.steps,
                "episodes": run.episodes,
                "eval_return": run.score.mean_return if run.score.returns else None,
            }
            | {"digest": run.digest, "eval_cut": run.score.cut, "distinct": run.score.distinct}
            | {f"eval_{name}": mean for name, mean, _ in run.score.info}
            | judgement_json(run.score)
            | (run.tested.as_json() if run.tested else {})
            | ({"sampled_return": run.sampled.mean_return} if run.sampled else {})
            | ({} if run.training_return is None else {"training_return": run.training_return})
            | ({} if self.experiment.stop_at is None else _target_entries(run))
            | {"ended": run.ended}
            | (run.estimate.as_json() if run.estimate else {})
            | ({"race": as_table(run.race)} if run.race else {})
            | ({"from_step": run.from_step} if resumed else {})
            for run in self.runs
        ]
        whole = {"out": str(self.out), "seconds": round(self.seconds, 3), "runs": runs}
        return whole | ({"diagnosis": self.diagnosis} if self.diagnosis else {})


def _row(run: SeedResult, info: Iterable[str]) -> list[str]:
    score = score_text(run.score.mean_return) if run.score.returns else "not evaluated"
    counts = [str(run.seed), f"{run.steps:,}", f"{run.episodes:,}"]
    return [*counts, score, *info_cells(run.score, info), run.digest]


def _test_sentences(run: SeedResult, seeds: int) -> list[str]:
    if run.tested is None:
        return []
    which = "policy" if run.tested.digest == run.digest else "best policy (--best)"
    return run.tested.sentences(f"The {which}" + f" of seed {run.seed}" * (seeds > 1))


def _limit_sentences(result: RunResult) -> list[str]:
    if not result.experiment.env.limits:
        return []
    if all(run.score.is_within_limits for run in result.runs):
        sampled = "It holds for sampled actions alone: give act a key. An export is greedy, and may break it."
        return [
            "It gives the best policy that kept the limits, which need not be its last.",
            WHAT_A_LIMIT_BOUNDS,
            *[sampled] * result.experiment.eval.sample,
        ]
    return ["Give it longer, or check that the budget can be met at all.", WHAT_A_LIMIT_BOUNDS]


def _game_sentences(result: RunResult) -> list[str]:
    if not result.runs[0].is_rating:
        return []
    agent, error = result.experiment.agent, max(standard_error(run.score.returns) for run in result.runs)
    enough = getattr(agent, "settling", 0) * agent.rollout_size
    return [
        "The rating is its lead over random play in a game's return, measured through its earlier selves. "
        f"Its standard error is at least {error:.2g}.",
        *[f"Self-play gives a mean of its policies, which lags behind until about {enough:,} steps."]
        * (result.runs[0].steps < enough),
        f"For wins and losses: {command('eval', result.out, '--opponent', 'random')}",
        f"To play against it: {command('play', result.out)}",
    ]


def _ending_sentences(result: RunResult, run: SeedResult) -> list[str]:
    who = f"Seed {run.seed}" if len(result.runs) > 1 else "It"
    go_on = f"To go on: {command('resume', result.out)}"
    if (race := run.race) is None:
        early = {
            "time": f"{who} ran out of time, and gives its best policy so far. {go_on}",
            "stalled": f"{who} stopped by itself, since it was getting no better.",
        }
        return [early[run.ended]] if run.ended in early else []
    gaining = ", while it was still improving" * race.is_gaining
    ended = {
        "target": "the target was reached.",
        "budget": f"its steps were used up{gaining}.",
        "time": f"its time was up{gaining}. {go_on}",
        "stalled": f"progress had stopped. {go_on}",
    }
    tried = [
        f"  {each.words}: {each.steps:,} steps"
        + ("" if each.best is None else f", at best {score_text(each.best)}")
        + " but over a limit" * (not each.is_within_limits)
        + (f", {each.ending}" if each.ending else "")
        for each in race.tried
        if each.steps or each.ending
    ]
    return [
        f"{who} ended because {ended[run.ended]}",
        *(["It tried:", *tried] if len(tried) > 1 else []),
        *_winner_sentences(race),
    ]


def _winner_sentences(race: RaceResult) -> list[str]:
    winner, steps = race.tried[race.winner], f"{race.winner_steps:,} steps"
    if race.command is None:
        return ["Nothing beat the policy that it started from, so it gives that one."]
    if winner.best is None:
        unjudged = (
            f"No evaluation fitted in, so nothing won. It gives the policy of {winner.words}, after {steps}. "
            "Give it longer, or if episodes never end, set env.kwargs.max_episode_steps."
        )
        return [unjudged]
    return [f"{winner.words} won, after {steps}. To train it alone:", f"  {race.command}"]


def _distinct_sentences(runs: tuple[SeedResult, ...]) -> list[str]:
    if not (repeating := [run for run in runs if run.score.has_repeats]):
        return []
    run = min(repeating, key=lambda run: run.score.distinct or 0)
    others = f", and {len(repeating) - 1} more seeds repeat episodes too" * (len(repeating) > 1)
    return [f"Seed {run.seed} was scored on {_episodes(run.score)}{others}."]


def _episodes(score: Score) -> str:
    return f"{len(score.returns)} episodes" + f", only {score.distinct} of them distinct" * score.has_repeats


def _target_sentence(run: SeedResult, target: float) -> str:
    untested = f"An evaluation met {target:g} before that was the target, so its steps to that are not known."
    if run.reached is None and run.met_untested:
        return f"Seed {run.seed} ended after {run.steps:,} steps without a confirmed target. {untested}"
    if run.reached is None:
        measure = f" of {metric_label(run.score.metric)}" * bool(run.score.metric)
        return f"Seed {run.seed} did not reach {target:g}{measure} in {run.steps:,} steps."
    reached, fresh = run.reached, run.reached.confirmation
    seconds = "" if reached.seconds is None else f" and {reached.seconds:.1f} s"
    episodes = _episodes(fresh) if fresh.has_repeats else f"{len(fresh.returns)} fresh episodes"
    return (
        f"Seed {run.seed} {'reached' if reached.is_first else 'was at'} {reached.target:g} after "
        f"{run.steps:,} steps{seconds}, and confirmed it with {score_text(fresh.value)} on {episodes}."
    ) + f" {untested}" * run.met_untested


def _target_entries(run: SeedResult) -> dict[str, Any]:
    timed = None if run.met_untested else run.reached
    return {
        "reached": None if run.met_untested and run.reached is None else run.reached is not None,
        "steps_to_target": timed and run.steps,
        "seconds_to_target": timed and timed.seconds and round(timed.seconds, 3),
        "confirmed_return": run.reached and run.reached.confirmation.mean_return,
        **({"confirmed_metric": run.reached.confirmation.value} if run.reached and run.score.metric else {}),
        "confirmed_distinct": run.reached and run.reached.confirmation.distinct,
    }
