"""Sharing out a run's seeds over this machine's cores."""

from collections.abc import Container, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from typing import Any, TypeAlias

from purerl.core.errors import InputError, RunError
from purerl.core.replay import ReplayConfig
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.system.machine import cores
from purerl.workers.job import Checkpoint, Job, Report
from purerl.workers.journal import work
from purerl.workers.process import Child, Failure, Inbox, as_failure, receive, stop
from purerl.workers.second_core import can_split

News: TypeAlias = Generator[tuple[int, Report | Failure], None, None]
"""Reports and failures as they come, each with the index of its job."""

MAX_WORKERS = 256
STACKED_NUMBERS = 200_000
"""A stack removes Python's overhead, not arithmetic, and stops paying once a batch outgrows the cache."""
STACKED_SIMULATORS = 64
WORTH_SHARING = 1024
"""A smaller rollout takes longer to send between processes than to collect."""
WORTH_SPLITTING = 8
"""With fewer epochs, too much of an update is preparation, which both processes would do."""


def worker_count(workers: int | None) -> int:
    if workers is not None and not 1 <= workers <= MAX_WORKERS:
        raise InputError(f"workers = {workers}: should be from 1 to {MAX_WORKERS}.")
    return workers or cores()


def plan(
    experiment: Experiment, source: Source, checkpoints: Mapping[int, Checkpoint], places: int
) -> list[Job]:
    """Jobs for the unfinished seeds, in stacks of a size that pays, and enough to fill `places`."""
    config = experiment.agent
    fresh = [seed for seed in experiment.all_seeds if seed not in checkpoints]
    begun = [seed for seed, each in sorted(checkpoints.items()) if not each.is_done(experiment)]
    most = STACKED_NUMBERS // (
        getattr(config, "batch_size", config.rollout_size) * config.width(source.spaces)
    )
    most = max(1, most if source.is_pure else min(most, STACKED_SIMULATORS // config.envs))
    most = 1 if source.config.copies == 1 or isinstance(config, ReplayConfig) else most
    jobs = []
    for seeds in (begun, fresh):
        rounds = -(-len(seeds) // (most * places))
        count = min(len(seeds), rounds * places)
        for share in (seeds[len(seeds) * i // count : len(seeds) * (i + 1) // count] for i in range(count)):
            jobs.append(Job(experiment, source, share, [checkpoints[s] for s in share if s in checkpoints]))
    return jobs


def run_here(jobs: Sequence[Job], workers: int | None) -> News:
    """Seeds go to separate processes first. Cores left over share each job's work."""
    count = worker_count(workers)
    in_turn = any(job.source.config.copies == 1 for job in jobs)
    spare = count if in_turn else max(1, count // max(1, len(jobs)))
    jobs = [with_cores(job, spare, insist=bool(workers)) for job in jobs]
    at_once = 1 if in_turn else min(count, len(jobs))
    yield from stream_here(jobs, (), count=at_once)


def stream_here(jobs: Iterable[Job], dropped: Container[int], count: int) -> News:
    """Each job is taken only once one of `count` cores is free. A `dropped` index is broken off."""
    return _spread(jobs, dropped, children=count) if count > 1 else _spread(jobs, dropped, here=1)


def race_here(jobs: Iterator[Job], dropped: Container[int], lanes: int, *, count: int) -> News:
    """The same with `lanes` jobs under way at once, however few the cores. This process works too."""
    children = min(lanes, count) - 1
    helped = map(partial(with_cores, count=max(1, count // lanes), insist=False), jobs)
    return _spread(helped, dropped, children=children, here=lanes - children)


def with_cores(job: Job, count: int, *, insist: bool) -> Job:
    """A job that uses `count` cores for those parts of its work where that pays, or for all."""
    config = job.experiment.agent
    if count == 1 or job.experiment.is_offline:
        return job
    if isinstance(config, ReplayConfig):  # this process learns while the others collect
        shares = job.source.config.copies != 1
        return job._replace(children=min(count - 1, config.envs) * shares, shares=shares)
    shares = config.envs > 1 and (insist or (not job.source.is_pure and config.rollout_size >= WORTH_SHARING))
    splits = can_split(job.experiment) and (insist or getattr(config, "epochs", 0) >= WORTH_SPLITTING)
    splits &= not job.source.spaces.game
    children = min(count, config.envs) - job.collects_here if shares else int(splits)
    return job._replace(children=children, shares=shares, splits=splits)


def _attempt(index: int, job: Job) -> News:
    try:
        with closing(work(job)) as reports:
            for report in reports:
                yield index, report
    except (RunError, InputError, MemoryError) as error:
        yield index, as_failure(error)


def _serve(requests: Iterator[Any]) -> Iterator[Any]:
    for index, job in requests:
        yield from _attempt(index, job)
        yield None


def _spread(jobs: Iterable[Job], dropped: Container[int], *, children: int = 0, here: int = 0) -> News:
    """So many jobs go to child processes, and so many take turns in this one, from report to report.

    `jobs` may have none to give for now, and more after further news.
    """
    waiting, inbox = enumerate(jobs), Inbox()
    own: dict[int, News] = {}
    started: list[Child] = []
    busy: dict[Child, int] = {}
    idle: list[Child] = []
    try:
        while True:
            for index in [index for index in own if index in dropped]:
                own.pop(index).close()
            for child in [child for child, index in busy.items() if index in dropped]:
                del busy[child]
                stop([child])
            own |= {index: _attempt(index, job) for index, job in islice(waiting, here - len(own))}
            taken = list(islice(waiting, children - len(busy)))
            for _ in range(len(taken) - len(idle)):
                started.append(Child(_serve, inbox))
                idle.append(started[-1])
            for index, job in taken:
                child = idle.pop()
                busy[child] = index
                child.send((index, job))
            if not busy and not own:
                return
            if own and inbox.empty():
                index = next(iter(own))
                own[index] = own.pop(index)  # to the back of the queue
                if item := next(own[index], None):
                    yield item
                else:
                    del own[index]
                continue
            child, message = receive(inbox)
            if child not in busy:
                continue
            if isinstance(message, Failure):  # the child itself is gone; another takes its place
                yield busy.pop(child), message
            elif message is None:
                del busy[child]
                idle.append(child)
            else:
                yield message
    finally:
        stop(started)
        for news in own.values():
            news.close()
