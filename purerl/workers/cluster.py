"""Jobs on a Dask cluster, in legs. Each leg takes checkpoints and returns reports, so no file is shared
and a lost worker costs one leg."""

import pickle
import queue
import time
from collections.abc import Container, Iterable, Iterator
from contextlib import closing, contextmanager
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any

from purerl.core.errors import InputError, MachineError, RunError
from purerl.core.replay import ReplayConfig
from purerl.system.commands import require
from purerl.training.buffer import joined, oldest_needed
from purerl.workers.job import Job, Report
from purerl.workers.journal import work
from purerl.workers.local import News
from purerl.workers.process import Failure, as_failure, pickled

if TYPE_CHECKING:
    from distributed import Client

CONNECT_SECONDS, NO_WORKER_SECONDS = 10, 60
FIRST_LEG, LONGEST_LEG, LONGEST_IN_A_RACE = 1.0, 60.0, 5.0


def _version_probe() -> Any:
    """A local function travels by value, so it also runs where purerl is missing or different."""

    def installed() -> str:
        try:
            return str(import_module("purerl").__version__)
        except (ImportError, AttributeError):
            return "none"

    return installed


@contextmanager
def connected(address: str) -> Iterator[tuple["Client", int]]:
    """A client whose workers all have this purerl, and how many jobs they can take at once."""
    require("dask", "--cluster", "distributed")
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=2 * CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has no workers. Start one: dask worker {address}"
            ) from None
        for worker, version in client.run(probe := _version_probe(), on_error="ignore").items():
            if version != probe():
                raise InputError(_mismatch(f"The worker {worker}", version, probe()))
        yield client, max(1, sum(client.nthreads().values()))


def _mismatch(worker: str, theirs: str, ours: str) -> str:
    return (
        f"{worker} has purerl version {theirs}, but this is {ours}. Install the same version on every worker."
    )


def run_on_cluster(
    client: "Client", jobs: Iterable[Job], dropped: Container[int] = (), at_once: int | None = None
) -> News:
    """With `at_once`, a job is taken only when fewer are running. A `dropped` one gets no further leg."""
    probe = _version_probe()
    ours = probe()

    def task(job: bytes, seconds: float) -> bytes | str:
        # A worker may have joined since the check. The job is opaque, so the scheduler needs no purerl.
        if (theirs := probe()) != ours:
            return str(theirs)
        here = import_module("purerl.workers.cluster")
        return bytes(here.pickled(here.leg(pickle.loads(job), seconds)))

    running: dict[Any, tuple[int, Job, float, float]] = {}
    ended: queue.SimpleQueue[Any] = queue.SimpleQueue()

    def submit(index: int, job: Job, seconds: float) -> None:
        future = client.submit(task, pickled(job), seconds, pure=False, priority=-index)
        running[future] = index, job, seconds, time.monotonic()
        future.add_done_callback(ended.put)

    waiting, last_seen = enumerate(jobs), time.monotonic()
    while True:
        for future in [future for future, (index, *_) in running.items() if index in dropped]:
            del running[future]
        for index, job in islice(waiting, None if at_once is None else at_once - len(running)):
            stored = {seed: list(job.experience[seed]) for seed in job.experience.keys() & set(job.seeds)}
            submit(index, job._replace(experience=stored), FIRST_LEG)
        if not running:
            return
        try:
            future = ended.get(timeout=2)
        except queue.Empty:
            future = None
        if client.status != "running":
            raise MachineError("The Dask scheduler was lost.")
        if future is not None or client.nthreads():
            last_seen = time.monotonic()
        elif time.monotonic() - last_seen > NO_WORKER_SECONDS:
            raise MachineError(f"The cluster has had no workers for {NO_WORKER_SECONDS} seconds.")
        if future in running:
            index, job, seconds, sent = running.pop(future)
            items = _items(future, ours)
            yield from ((index, item) for item in items)
            if index in dropped or isinstance(items[-1], Failure):
                continue
            if (rest := _rest(job, items[-1])).seeds:
                if rest.seconds is not None:
                    rest = rest._replace(seconds=max(0, rest.seconds - (time.monotonic() - sent)))
                submit(index, rest, min(2 * seconds, LONGEST_IN_A_RACE if job.races else LONGEST_LEG))


def leg(job: Job, seconds: float) -> list[Report | Failure]:
    """Work for about so long. Returns one report, a failure, or both."""
    merged: Report | None = None
    deadline = time.monotonic() + seconds
    try:
        with closing(work(job)) as reports:
            for report in reports:
                merged = report if merged is None else merged.followed_by(report)
                if time.monotonic() > deadline:
                    break
    except Exception as error:
        return [*filter(None, [merged]), as_failure(error)]
    return [*filter(None, [merged])]


def _items(future: Any, ours: str) -> list[Report | Failure]:
    try:
        result = future.result()
    except Exception as error:  # Dask has already tried other workers
        return [Failure(MachineError(f"The cluster could not finish a job: {type(error).__name__}: {error}"))]
    if isinstance(result, str):
        return [Failure(RunError(_mismatch("A worker", result, ours)))]
    return list(pickle.loads(result))


def _rest(job: Job, report: Report) -> Job:
    left = {
        seed: each for seed, each in sorted(report.checkpoints.items()) if not each.is_done(job.experiment)
    }
    experience = {}
    if isinstance(config := job.experiment.agent, ReplayConfig) and not job.experiment.is_offline:
        for seed, checkpoint in left.items():
            new = joined([chunk for owner, chunk in report.chunks if owner == seed])
            oldest = oldest_needed(config, int(checkpoint.state.steps))
            experience[seed] = [chunk for chunk in (*job.experience.get(seed, ()), new) if chunk.end > oldest]
    best = {} if job.seconds is None else {**job.best, **report.best}
    return job._replace(
        seeds=list(left), checkpoints=list(left.values()), experience=experience, starts={}, best=best
    )
