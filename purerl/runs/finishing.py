"""From a run's last checkpoints to its result."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean

from purerl.core.stacks import digest
from purerl.experiments.experiment import Experiment
from purerl.runs.results import Ending, SeedResult
from purerl.training.evaluate import Score, falls_far_below
from purerl.workers.job import Checkpoint, steps_of
from purerl.workers.rating import is_rated


def task_name(experiment: Experiment) -> str:
    """The environment's id, or else the name of the log's file."""
    return experiment.env.id or (Path(experiment.data.file).stem.strip("<>") if experiment.data else "")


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
            met_untested=_met_untested(each, experiment.stop_at),
            sampled=each.sampled,
            training_return=_training_return(each)
            if experiment.eval.kwargs and not experiment.test
            else None,
            digest=each.timed_out or each.chosen or digest(each.state.agent.policy),
            ended=_ending(each, experiment),
            from_step=steps_of(first, seed),
            is_rating=is_rated(each.state.agent.policy),
        )
        for seed, each in sorted(last.items())
    )


def _ending(checkpoint: Checkpoint, experiment: Experiment) -> Ending:
    if checkpoint.has_reached(experiment.stop_at):
        return "target"
    if checkpoint.timed_out:
        return "time"
    return "budget" if experiment.budget.used(checkpoint.state) >= experiment.budget.total else "stalled"


def _met_untested(checkpoint: Checkpoint, target: float | None) -> bool:
    if target is None:
        return False
    if (reached := checkpoint.reached) and reached.target == target:
        return not reached.is_first
    return not checkpoint.has_watched(target)


def _training_return(checkpoint: Checkpoint) -> float | None:
    score = checkpoint.sampled or checkpoint.score
    return fmean(checkpoint.recent) if score and falls_far_below(score.returns, checkpoint.recent) else None
