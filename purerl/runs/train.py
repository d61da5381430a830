"""Training as an iterator: logging is the loop's body, and stopping is `break`."""

import atexit
from collections.abc import Collection, Generator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from purerl.core.agent import AnyAgent
from purerl.core.errors import InputError
from purerl.core.records import Frozen, FrozenMapping, record
from purerl.core.replay import ReplayConfig
from purerl.core.stacks import digest, take
from purerl.envs.making import EnvFactory
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import given
from purerl.policies import Policy
from purerl.runs.guidance import Data, Teacher
from purerl.runs.prepare import prepare
from purerl.training.loop import Iteration
from purerl.workers.job import Job
from purerl.workers.local import with_cores, worker_count
from purerl.workers.starting import isolated, started


@record
class Snapshot:
    """One seed, after one update. It never changes, so keeping the best is keeping a reference.

    Its `policy` can act, and its `digest` is that policy's hash.
    """

    seed: int
    updates: int
    steps: int
    episodes: int
    state: Any
    """The agent's whole state."""
    metrics: Annotated[Mapping[str, float], AfterValidator(FrozenMapping)]
    returns: Frozen
    """Of the episodes that ended in this update's rollout."""

    @property
    def policy(self) -> Policy:
        policy: Policy = self.state.policy
        return policy

    @property
    def digest(self) -> str:
        return digest(self.policy)


def train(
    experiment: Experiment | str | Path,
    env: str | EnvFactory | None = None,
    *,
    agent: AnyAgent | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    start_from: str | Path | Policy | None = None,
    data: Data = None,
    teacher: Teacher | None = None,
    workers: int = 1,
    allow: Collection[str] = (),
) -> Generator[Snapshot, None, None]:
    """Train in memory, yielding a snapshot for each seed after each of its updates.

    `experiment` is a record, a preset's name or a TOML file, and the other arguments replace its settings.
    `env` is an id, or a class or function that makes an environment. `agent` is the record of an agent
    of your own, which starts from its own defaults. Wrong input fails here, at the call.
    `start_from`, `data`, `teacher` and `allow` are as for `run`.
    """
    changes = given(seed=seed, seeds=seeds, steps=steps, episodes=episodes, **{"agent.name": agent})
    sources = {"start_from": start_from, "data": data, "teacher": teacher}
    prepared = prepare(experiment, env, changes, allow=allow, stored=False, **sources)
    chosen = prepared.experiment
    for name in given(stop_at=chosen.stop_at, time=None if chosen.game else chosen.time, test=chosen.test):
        raise InputError(
            f"{name} would have no effect, since train() does not evaluate. Use run(), or break."
        )
    cores = worker_count(workers)
    # A replay agent's warm-up follows its own episodes then, so seeds cannot share their updates.
    in_turn = chosen.env.copies == 1 or (isinstance(chosen.agent, ReplayConfig) and bool(chosen.episodes))
    groups = [[seed] for seed in chosen.all_seeds] if in_turn else [list(chosen.all_seeds)]
    return _snapshots([with_cores(prepared.job(seeds), cores, insist=True) for seeds in groups])


def _iterations(jobs: list[Job]) -> Generator[Iteration, None, None]:
    for job in jobs:
        with started(job) as live:
            yield from live.iterations


def _snapshots(jobs: list[Job]) -> Generator[Snapshot, None, None]:
    with ExitStack() as stack:
        # An unfinished iterator is collected only after Python has frozen the threads that closing waits for.
        atexit.register(stack.close)
        stack.callback(atexit.unregister, stack.close)
        for iteration in stack.enter_context(closing(isolated(_iterations(jobs)))):
            state = iteration.state
            for member, seed in enumerate(state.seed.tolist()):
                yield Snapshot(
                    seed=seed,
                    updates=int(state.updates[member]),
                    steps=int(state.steps[member]),
                    episodes=int(state.episodes[member]),
                    state=take(state.agent, member),
                    metrics={name: float(values[member]) for name, values in iteration.metrics.items()},
                    returns=np.array([each.total for each in iteration.episodes if each.seed == seed]),
                )
