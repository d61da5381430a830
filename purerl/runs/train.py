"""Training as an iterator: logging is the loop's body, and stopping is `break`."""

import atexit
from collections.abc import Collection, Generator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import AfterValidator

from purerl.core.records import Frozen, FrozenMapping, record
from purerl.core.stacks import digest, take
from purerl.envs.making import EnvFactory
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import given
from purerl.policies import Policy
from purerl.runs.loading import load_experiment
from purerl.system.blas import one_thread
from purerl.workers.job import Job, check, started
from purerl.workers.local import with_cores, worker_count


@record
class Snapshot:
    """One seed, after one update. It never changes, so keeping the best is keeping a reference."""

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
    seed: int | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    workers: int = 1,
    allow: Collection[str] = (),
) -> Generator[Snapshot, None, None]:
    """Train in memory, yielding a snapshot for each seed after each of its updates.

    `experiment` is a record, a preset's name or a TOML file, and the other arguments replace its settings.
    `env` is an id, or a class or function that makes an environment. Wrong input fails here, at the call.
    `allow` is as for `run`.
    """
    changes = given(seed=seed, seeds=seeds, steps=steps, episodes=episodes)
    if isinstance(env, str):
        changes["env.id"] = env
    chosen = load_experiment(experiment, changes, allow=allow)
    source = check(chosen, None if isinstance(env, str) else env)
    return _snapshots(with_cores(Job(chosen, source, chosen.all_seeds), worker_count(workers), insist=True))


def _snapshots(job: Job) -> Generator[Snapshot, None, None]:
    with ExitStack() as stack:
        # An unfinished iterator is collected only after Python has frozen the threads that closing waits for.
        atexit.register(stack.close)
        stack.callback(atexit.unregister, stack.close)
        with one_thread():
            _, iterations, _ = stack.enter_context(started(job))
        while True:
            with one_thread():  # held for our own work only, not for the body of the caller's loop
                iteration = next(iterations, None)
            if iteration is None:
                return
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
