"""What a run comes to."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from purerl.core.records import settings
from purerl.core.stacks import digest
from purerl.experiments.experiment import Experiment
from purerl.training.evaluate import Score
from purerl.workers.job import Checkpoint


@settings
class SeedResult:
    seed: int
    steps: int
    episodes: int
    score: Score
    """The final evaluation."""
    digest: str
    from_step: int
    sampled: Score | None = None
    """The same with sampled actions, if the greedy ones fell far below what training scored."""


@settings
class RunResult:
    """A finished run: its folder, and the steps, score and digest of each seed."""

    out: Path
    seconds: float
    experiment: Experiment
    runs: tuple[SeedResult, ...]

    def as_json(self, *, resumed: bool = False) -> dict[str, Any]:
        runs = [
            {
                "seed": run.seed,
                "steps": run.steps,
                "episodes": run.episodes,
                "eval_return": run.score.mean_return,
            }
            | {"digest": run.digest, "eval_cut": run.score.cut}
            | {f"eval_{name}": mean for name, mean, _ in run.score.info}
            | ({"sampled_return": run.sampled.mean_return} if run.sampled else {})
            | ({"from_step": run.from_step} if resumed else {})
            for run in self.runs
        ]
        return {"out": str(self.out), "seconds": round(self.seconds, 3), "runs": runs}


def is_complete(experiment: Experiment, checkpoints: Mapping[int, Checkpoint]) -> bool:
    budget = experiment.budget
    return sum(budget.is_spent(each.state) for each in checkpoints.values()) == experiment.seeds


def seed_results(last: Mapping[int, Checkpoint], first: Mapping[int, Checkpoint]) -> tuple[SeedResult, ...]:
    return tuple(
        SeedResult(
            seed=seed,
            steps=int(each.state.steps),
            episodes=int(each.state.episodes),
            score=each.score,
            sampled=each.sampled,
            digest=digest(each.state.agent.policy),
            from_step=int(first[seed].state.steps) if seed in first else 0,
        )
        for seed, each in sorted(last.items())
        if each.score
    )
