"""A run in progress: it takes reports, and keeps the folder resumable at every moment.

Logs reach the disk before the checkpoint that counts them, so resuming only ever has rows to drop.
"""

import json
import logging
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from purerl.core.errors import InputError
from purerl.envs.source import Source
from purerl.experiments.experiment import COUNTER_COLUMNS, EPISODE_COLUMNS, Experiment
from purerl.policies import Policy
from purerl.runs.checkpoints import save_checkpoint, save_policy
from purerl.runs.folder import Folder
from purerl.runs.logs import Log
from purerl.runs.results import RunResult, is_complete, seed_results
from purerl.runs.sketch import draw_curve
from purerl.runs.tensorboard import Events
from purerl.system import files
from purerl.workers.job import Checkpoint, Report, Row

LOCK = ".lock"


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system holds the lock, so it goes when its process does, however that ends."""
    from filelock import FileLock, Timeout

    try:
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path} is in use by another purerl process.") from None
    except OSError as error:
        raise InputError(f"Cannot write to {path}: {error.strerror}.") from None
    with lock:
        yield


class Writer:
    """The caller holds the folder's lock."""

    def __init__(
        self, folder: Folder, experiment: Experiment, source: Source, first: dict[int, Checkpoint]
    ) -> None:
        self.folder, self.experiment, self.source = folder, experiment, source
        self.first, self.latest, self._saved = first, dict(first), dict(first)
        self.recent: deque[float] = deque(maxlen=20 * experiment.seeds)
        self._best: dict[int, Policy] = {}
        self._started = self._last_save = time.monotonic()
        self._doubts: set[str] = set()
        self._events: Events | None = None

    def begin(self) -> None:
        folder, states = self.folder, {seed: each.state for seed, each in self.first.items()}
        folder.result.unlink(missing_ok=True)
        folder.episodes.cut_back("episode", {seed: int(state.episodes) for seed, state in states.items()})
        for log in (folder.metrics, folder.evaluations):
            log.cut_back("update", {seed: int(state.updates) for seed, state in states.items()})
        folder.episodes.append(EPISODE_COLUMNS + self.source.info, [])
        if self.experiment.log.tensorboard:
            self._events = Events(folder)

    def add(self, report: Report) -> None:
        for notice in report.notices:
            logging.getLogger("purerl").warning(notice)
        rows = [(*episode[:-1], *episode.info) for episode in report.episodes]
        self._append(self.folder.episodes, EPISODE_COLUMNS + self.source.info, rows)
        self._append_rows(self.folder.metrics, report.metrics)
        self._append_rows(self.folder.evaluations, report.evaluations)
        self.recent.extend(episode.total for episode in sorted(report.episodes, key=lambda each: each.step))
        self._doubt(report)
        self._best |= report.best
        self.latest |= report.checkpoints
        # Early checkpoints come often, so that a crash costs at most about a quarter of the work so far.
        wait = min(self.experiment.log.checkpoint_seconds, (self._last_save - self._started) / 4)
        if time.monotonic() - self._last_save >= wait:
            self.save()

    def _doubt(self, report: Report) -> None:
        """Say early what would otherwise only show in the end, or never."""
        doubts = {
            f"env.info names {name!r}, but no evaluation episode ended with it in its info."
            for row in report.evaluations
            for name in self.source.info
            if row.values[f"eval_{name}"] is None
        }
        patience = self.experiment.eval.max_steps
        if self.experiment.episodes and any(
            each.state.position.age.min() > patience for each in report.checkpoints.values()
        ):
            doubts.add(
                f"No episode has ended in {patience:,} steps, so the budget may never be used up. "
                "Give --steps, or set env.kwargs.max_episode_steps."
            )
        for doubt in sorted(doubts - self._doubts):
            logging.getLogger("purerl").warning(doubt)
        self._doubts |= doubts

    def _append_rows(self, log: Log, rows: list[Row]) -> None:
        if rows:
            columns = (*COUNTER_COLUMNS, *rows[0].values)
            self._append(log, columns, [(*row[:-1], *row.values.values()) for row in rows])

    def _append(self, log: Log, columns: Sequence[str], rows: Sequence[Sequence[float | None]]) -> None:
        log.append(columns, rows)
        if self._events:
            self._events.add(log, columns, rows)

    def save(self) -> None:
        if not (changed := [seed for seed, each in self.latest.items() if each is not self._saved.get(seed)]):
            return
        for log in self.folder.logs:
            log.sync()
        for seed in changed:
            if seed in self._best:
                save_policy(self._best[seed], self.folder.checkpoint(seed, best=True))
                del self._best[seed]
            save_checkpoint(self.latest[seed], self.experiment.agent.name, self.folder.checkpoint(seed))
            self._saved[seed] = self.latest[seed]
        self._last_save = time.monotonic()

    @property
    def complete(self) -> bool:
        return is_complete(self.experiment, self.latest)

    def finish(self) -> RunResult:
        """`result.json` comes last, so its presence says that all else is in place."""
        self.save()
        if self.experiment.seeds > 1:
            for log in self.folder.logs:
                log.sort_by_seed()
        draw_curve(self.folder, f"{self.experiment.agent.name} on {self.experiment.env.id}")
        seconds, runs = time.monotonic() - self._started, seed_results(self.latest, self.first)
        result = RunResult(out=self.folder.path, seconds=seconds, experiment=self.experiment, runs=runs)
        files.write(self.folder.result, json.dumps(result.as_json(), indent=1).encode())
        return result
