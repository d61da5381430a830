"""What a run comes to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from purerl.core.records import settings
from purerl.core.stacks import digest
from purerl.experiments.experiment import Experiment
from purerl.system.text import Readable, Summary, score_text
from purerl.training.evaluate import Score
from purerl.workers.job import Checkpoint, Reached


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
    """If it ended by reaching `stop_at`, which then took `steps`: the seconds, and the confirming score."""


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
        names = [name for name, _, _ in self.runs[0].score.info]
        kind = "sampled" if self.experiment.eval.sample else "greedy"
        sentences = [
            f"Seed {run.seed} scores {score_text(run.score.mean_return)} with greedy actions, far below its "
            f"training, and {score_text(run.sampled.mean_return)} with sampled ones (purerl eval --sample)."
            for run in self.runs
            if run.sampled
        ]
        if (target := self.experiment.stop_at) is not None:
            sentences += [_target_sentence(run, target) for run in self.runs]
        sentences += [self.diagnosis] if self.diagnosis else []
        return Summary(
            ["seed", "steps", "episodes", f"{kind} return", *names, "digest"],
            [_row(run, names) for run in self.runs],
            [*sentences, f"The run is in {self.out} ({self.seconds:.1f} s)."],
        )

    def as_json(self, *, resumed: bool = False) -> dict[str, Any]:
        runs = [
            {
                "seed": run.seed,
                "steps": run.steps,
                "episodes": run.episodes,
                "eval_return": run.score.mean_return if run.score.returns else None,
            }
            | {"digest": run.digest, "eval_cut": run.score.cut}
            | {f"eval_{name}": mean for name, mean, _ in run.score.info}
            | ({"sampled_return": run.sampled.mean_return} if run.sampled else {})
            | ({} if self.experiment.stop_at is None else _target_entries(run))
            | ({"from_step": run.from_step} if resumed else {})
            for run in self.runs
        ]
        whole = {"out": str(self.out), "seconds": round(self.seconds, 3), "runs": runs}
        return whole | ({"diagnosis": self.diagnosis} if self.diagnosis else {})


def _row(run: SeedResult, info: list[str]) -> list[str]:
    told = {name: score_text(mean) for name, mean, _ in run.score.info}
    score = score_text(run.score.mean_return) if run.score.returns else "not evaluated"
    counts = [str(run.seed), f"{run.steps:,}", f"{run.episodes:,}"]
    return [*counts, score, *(told.get(name, "") for name in info), run.digest]


def _target_sentence(run: SeedResult, target: float) -> str:
    if run.reached is None:
        return f"Seed {run.seed} did not reach {target:g} in {run.steps:,} steps."
    fresh = run.reached.confirmation
    return (
        f"Seed {run.seed} reached {target:g} after {run.steps:,} steps and {run.reached.seconds:.1f} s, "
        f"and confirmed it with {score_text(fresh.mean_return)} on {len(fresh.returns)} fresh episodes."
    )


def _target_entries(run: SeedResult) -> dict[str, Any]:
    return {
        "reached": run.reached is not None,
        "steps_to_target": run.reached and run.steps,
        "seconds_to_target": run.reached and round(run.reached.seconds, 3),
        "confirmed_return": run.reached and run.reached.confirmation.mean_return,
    }


def is_complete(experiment: Experiment, checkpoints: Mapping[int, Checkpoint]) -> bool:
    return sum(each.is_done(experiment) for each in checkpoints.values()) == experiment.seeds


def seed_results(
    experiment: Experiment, last: Mapping[int, Checkpoint], first: Mapping[int, Checkpoint]
) -> tuple[SeedResult, ...]:
    return tuple(
        SeedResult(
            seed=seed,
            steps=int(each.state.steps),
            episodes=int(each.state.episodes),
            score=each.score or Score(returns=(), lengths=(), cut=0),
            reached=each.reached if each.has_reached(experiment.stop_at) else None,
            sampled=each.sampled,
            digest=digest(each.state.agent.policy),
            from_step=int(first[seed].state.steps) if seed in first else 0,
        )
        for seed, each in sorted(last.items())
    )
