"""Scoring policies in environments that are opened for that."""

from typing import Any

from purerl.core.agent import Behaviour
from purerl.core.records import Array
from purerl.core.simulator import VoidStep
from purerl.envs.source import Source
from purerl.experiments.experiment import EvalConfig
from purerl.training.evaluate import Score, score

EVALUATED_AT_ONCE = 10


def evaluate_stack(
    source: Source, config: EvalConfig, policy: Behaviour, seeds: Array, *, skip: int = 0
) -> list[Score]:
    """Score a stack of policies in new environments. The first `skip` episodes are left out.

    A user's environment may carry something over a reset, so one copy plays all of a policy's episodes.
    """
    at_once = (
        min(config.episodes, EVALUATED_AT_ONCE) if source.from_a_library and source.config.copies != 1 else 1
    )
    try:
        with source.open(len(seeds) * at_once) as simulator:
            return score(simulator, policy, seeds, at_once=at_once, skip=skip, **rules_of(source, config))
    except VoidStep:
        return evaluate_stack(source.guarded(), config, policy, seeds, skip=skip)


def rules_of(source: Source, config: EvalConfig) -> dict[str, Any]:
    return {
        "episodes": config.episodes,
        "max_steps": config.max_steps,
        "sample": config.sample,
        "info": source.info,
    }
