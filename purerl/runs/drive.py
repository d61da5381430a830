"""Carrying runs to their end, wherever their jobs are done."""

import time
from collections.abc import Callable, Collection, Container, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import timedelta
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from purerl.core.errors import InputError
from purerl.experiments.experiment import Experiment
from purerl.runs.disk.writer import Writer
from purerl.runs.results import RunResult
from purerl.runs.start_from import kept_starts
from purerl.system.display import display, in_notebook
from purerl.system.text import score_text
from purerl.workers.cluster import connected, run_on_cluster
from purerl.workers.job import Job
from purerl.workers.local import News, plan, race_here, run_here, stream_here, worker_count
from purerl.workers.process import Failure

SHARE_FOR_THE_ESTIMATE = 0.3


class Status(NamedTuple):
    """How far the work in `out` has come. Steps count every seed."""

    out: Path
    fraction: float
    steps: int
    steps_per_second: float
    seconds_left: float | None
    recent_return: float | None
    best_return: float | None = None
    """In a race, the best evaluation so far."""

    def __str__(self) -> str:
        parts = [f"{int(100 * self.fraction):3}%", f"{self.steps:,} steps", f"{self.steps_per_second:,.0f}/s"]
        if self.seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(self.seconds_left))} left")
        if self.recent_return is not None:
            parts.append(f"recent return {score_text(self.recent_return)}")
        if self.best_return is not None:
            parts.append(f"best {score_text(self.best_return)}")
        return "  ".join(parts)


Watcher: TypeAlias = Callable[[Status], None]


def default_watcher() -> Watcher | None:
    """A notebook shows progress without being asked."""
    return InlineProgress() if in_notebook() else None


class Place(NamedTuple):
    """Where jobs run, and how many at once."""

    size: int
    run: Callable[[Sequence[Job]], News]
    stream: Callable[[Iterable[Job], Container[int]], News]
    """Takes each job only once there is room for it, and breaks off those whose index is in the container."""
    race: Callable[[Iterator[Job], Container[int], int], News]
    """The same, with so many jobs under way at once."""


@contextmanager
def place_for(workers: int | None, cluster: str | None, *experiments: Experiment) -> Iterator[Place]:
    size, one_copy = worker_count(workers), any(experiment.env.copies == 1 for experiment in experiments)
    if cluster is None:
        at_once = 1 if one_copy else size
        stream, race = partial(stream_here, count=at_once), partial(race_here, count=size)
        yield Place(size, partial(run_here, workers=workers), stream, race)
        return
    if workers is not None:
        raise InputError("--workers has no effect with --cluster, whose own workers do the work.")
    if one_copy:
        raise InputError(
            "--cluster would open the environment on several workers, which env.copies=1 forbids."
        )
    with connected(cluster) as (client, size):
        there = partial(run_on_cluster, client)
        yield Place(size, there, partial(there, at_once=size), there)


def drive(
    writers: Sequence[Writer], place: Place, out: Path, watch: Watcher | None, spent: float = 0
) -> Generator[tuple[Writer, RunResult | Exception], None, None]:
    """Yield each run as it finishes or fails. However this ends, every run is saved as far as it came.

    So many seconds of a run's `time` are `spent` already.
    """
    each = -(-place.size // len(writers))
    planned = [(writer, job) for writer in writers for job in _timed(jobs_of(writer, each), each, spent)]
    limit = writers[0].experiment.time if len(writers) == 1 else None
    meter, failed = Meter(out, *_totals(writers), limit and limit - spent), set()
    recent = writers[0].recent if len(writers) == 1 else ()
    watch = watch or default_watcher()
    try:
        if watch:
            watch(meter.status(*_totals(writers), recent))
        for writer in writers:
            writer.begin()
            if writer.complete:
                yield writer, writer.finish()
        with closing(place.run([job for _, job in planned])) as news:
            for index, item in news:
                writer = planned[index][0]
                if not isinstance(item, Failure):
                    writer.add(item)
                    if watch:
                        watch(meter.status(*_totals(writers), recent))
                    if writer.complete:
                        yield writer, writer.finish()
                elif writer not in failed:
                    failed.add(writer)
                    with suppress(OSError):
                        writer.fail(item.error)
                    yield writer, item.error
    finally:
        for writer in writers:
            with suppress(OSError):  # the checkpoint before it is still whole
                writer.save()


def _timed(jobs: list[Job], places: int, spent: float) -> list[Job]:
    """Jobs that must wait for each other share the time."""
    if not jobs or (seconds := jobs[0].experiment.time) is None:
        return jobs
    seconds *= 1 if jobs[0].source.has_env else 1 - SHARE_FOR_THE_ESTIMATE
    turns = len(jobs) if jobs[0].source.config.copies == 1 else -(-len(jobs) // places)
    return [job._replace(seconds=max(0, seconds - spent) / turns) for job in jobs]


def jobs_of(writer: Writer, places: int) -> list[Job]:
    folder, experiment = writer.folder, writer.experiment
    jobs = plan(experiment, writer.source, writer.first, places)
    if experiment.start_from and len(writer.first) < experiment.seeds:
        starts = kept_starts(folder, experiment)
        jobs = [job if job.checkpoints else job._replace(starts=starts) for job in jobs]
    hands_over = experiment.time or experiment.env.limits
    rivals = writer.first.keys() & folder.stored_seeds("best") if hands_over else ()
    best = {seed: folder.policy(seed, best=True) for seed in rivals}
    return [
        job._replace(experience=folder.buffers(experiment, writer.first), best=best, guidance=writer.guidance)
        for job in jobs
    ]


class Meter:
    """Gives the pace of work, and its time left. What was done before it began does not count for those."""

    def __init__(self, out: Path, fraction: float, steps: int, limit: float | None = None) -> None:
        """The work ends after `limit` seconds at the latest."""
        self._limit = limit
        self._out, self._started, self._fraction, self._steps = out, time.monotonic(), fraction, steps

    def status(self, fraction: float, steps: int, recent: Collection[float] = ()) -> Status:
        seconds = max(time.monotonic() - self._started, 1e-6)
        if self._limit and self._limit > 0:
            fraction = max(
                fraction, self._fraction + (1 - self._fraction) * min(0.999, seconds / self._limit)
            )
        gained = fraction - self._fraction
        return Status(
            out=self._out,
            fraction=min(fraction, 1),
            steps=steps,
            steps_per_second=(steps - self._steps) / seconds,
            seconds_left=seconds * (1 - fraction) / gained if gained > 0 else None,
            recent_return=sum(recent) / len(recent) if recent else None,
        )


def _totals(writers: Sequence[Writer]) -> tuple[float, int]:
    """The fraction of all the runs that is done, and their steps."""
    seeds = [(writer.experiment, each) for writer in writers for each in writer.latest.values()]
    done = sum(each.share_done(experiment) for experiment, each in seeds)
    steps = sum(int(each.state.steps) for _, each in seeds)
    return done / sum(writer.experiment.seeds for writer in writers), steps


REDRAW_SECONDS = 0.3


class InlineProgress:
    """A run's progress in a notebook's cell, as one line that is redrawn."""

    def __init__(self) -> None:
        self._handle: Any = None
        self._drawn = -float("inf")

    def __call__(self, status: Status) -> None:
        if status.fraction < 1 and time.monotonic() - self._drawn < REDRAW_SECONDS:
            return
        self._drawn, line = time.monotonic(), str(status)
        bar = f'<progress value="{status.fraction:.3f}" max="1"></progress>'
        forms = {"text/html": f"{bar} {escape(line)}", "text/plain": line}
        if self._handle is None:
            self._handle = display(forms, display_id=True)
        else:
            self._handle.update(forms, raw=True)
