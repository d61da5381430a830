"""A run in progress: it takes reports, and keeps the folder resumable at every moment.

Logs and buffers reach the disk before the checkpoint that counts them, so resuming only has to drop rows.
"""

import logging
import shutil
import time
from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import partial

from purerl.core.errors import MachineError
from purerl.experiments.sections import COUNTER_COLUMNS, EPISODE_COLUMNS
from purerl.experiments.settings_files import to_toml
from purerl.policies import Policy
from purerl.runs.diagnosis import diagnose
from purerl.runs.disk.checkpoints import Notes, save_checkpoint, write_policy
from purerl.runs.disk.curves import draw_curve
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.log_checks import counter_of
from purerl.runs.disk.logs import Log
from purerl.runs.disk.tensorboard import Events
from purerl.runs.final_test import with_test
from purerl.runs.finishing import is_complete, seed_results, task_name
from purerl.runs.guidance import held_back_estimate
from purerl.runs.prepare import Prepared
from purerl.runs.results import RunResult, SeedResult
from purerl.system import files
from purerl.system.machine import one_thread
from purerl.training.buffer import Chunk, is_worth_storing
from purerl.workers.job import Checkpoint, Report, Row


class Writer:
    """The caller holds the folder's lock."""

    def __init__(self, folder: Folder, prepared: Prepared, first: dict[int, Checkpoint]) -> None:
        experiment, self.source, _, self.guidance = prepared
        self.folder, self.experiment = folder, experiment
        first = {seed: replace(each, timed_out=None) for seed, each in first.items()}
        self.first, self.latest, self._saved = first, dict(first), dict(first)
        self.recent: deque[float] = deque(maxlen=20 * experiment.seeds)
        self._best: dict[int, Policy] = {}
        self._chunks: defaultdict[int, list[Chunk]] = defaultdict(list)
        self._started = self._last_save = time.monotonic()
        self._doubts: set[str] = set()
        self._events: Events | None = None
        self._settings = to_toml(experiment)
        self._rows = {log: Counter[int]() for log in folder.logs}
        self._columns: dict[str, list[str]] = {}

    def begin(self) -> None:
        folder = self.folder
        folder.result.unlink(missing_ok=True)
        folder.error.unlink(missing_ok=True)
        folder.estimates.unlink(missing_ok=True)
        for seed, each in self.first.items():
            if not (each.chosen and each.is_done(self.experiment)):
                folder.chosen(seed).unlink(missing_ok=True)
        for log in folder.logs:
            self._keep_a_copy_if_restarting(log)
            column, limits = counter_of(folder, log, self.first)
            self._rows[log] = log.cut_back(column, limits)
        self._append(folder.episodes, EPISODE_COLUMNS + self.source.info, [])
        for buffer in folder.buffers(self.experiment, self.first).values():
            buffer.tidy()
        self._drop_policies_past_the_checkpoints()
        if self.experiment.log.tensorboard:
            self._events = Events(folder)

    def _drop_policies_past_the_checkpoints(self) -> None:
        """Like the logs' last rows, they are about to be written again."""
        for seed, checkpoint in self.first.items():
            for step in self.folder.kept_steps(seed):
                if step > checkpoint.state.steps:
                    self.folder.kept_file(seed, step).unlink()

    def _keep_a_copy_if_restarting(self, log: Log) -> None:
        """A seed with no checkpoint starts again, and nothing supersedes the rows that it has."""
        if len(self.first) < self.experiment.seeds and log.seeds() - self.first.keys():
            copy = files.unused(self.folder.path / "before-restart" / log.path.name)
            with files.replacing(copy) as new, log.path.open("rb") as old:
                shutil.copyfileobj(old, new)
            logging.getLogger("purerl").warning(
                f"A seed has no checkpoint, and starts again. Its old rows are kept in {copy.parent}."
            )

    def add(self, report: Report) -> None:
        for notice in report.notices:
            logging.getLogger("purerl").warning(notice)
        rows = [(*episode[:-1], *episode.info) for episode in report.episodes]
        self._append(self.folder.episodes, EPISODE_COLUMNS + self.source.info, rows)
        self._append_rows(self.folder.metrics, report.metrics)
        self._append_rows(self.folder.evaluations, report.evaluations)
        self.recent.extend(episode.total for episode in sorted(report.episodes, key=lambda each: each.step))
        self._doubt(report)
        for seed, chunk in report.chunks:
            self._chunks[seed].append(chunk)
        for seed, step, policy in report.kept:
            write_policy(policy, self.folder.kept_file(seed, step))
        self._best |= report.best
        self.latest |= report.checkpoints
        # Counted last, so that an interruption never leaves a checkpoint that counts rows past itself.
        self._rows[self.folder.episodes].update(episode.seed for episode in report.episodes)
        self._rows[self.folder.metrics].update(row.seed for row in report.metrics)
        self._rows[self.folder.evaluations].update(row.seed for row in report.evaluations)
        # Early checkpoints come often, so that a crash costs at most about a quarter of the work so far.
        wait = min(self.experiment.log.checkpoint_seconds, (self._last_save - self._started) / 4)
        new_rows = max((each[-1].end - each[0].start for each in self._chunks.values()), default=0)
        if time.monotonic() - self._last_save >= wait or is_worth_storing(self.experiment.agent, new_rows):
            self.save()

    def _doubt(self, report: Report) -> None:
        """Say early what would otherwise only show in the end, or never."""
        doubts = {
            f"env.info names {name!r}, but no evaluation episode gave it in its info."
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
        self._columns[log.path.name] = list(columns)
        if self._events:
            self._events.add(log, columns, rows)

    def save(self) -> None:
        if not (changed := [seed for seed, each in self.latest.items() if each is not self._saved.get(seed)]):
            return
        for log in self.folder.logs:
            log.sync()
        buffers = self.folder.buffers(self.experiment, self.latest)
        for seed in changed:
            if buffers:
                buffers[seed].append(self._chunks[seed])
            self._save_seed(seed, buffers[seed].checksums() if buffers else {})
            self._saved[seed] = self.latest[seed]
            if buffers:
                del self._chunks[seed]
                buffers[seed].tidy()
        self._last_save = time.monotonic()

    def _save_seed(self, seed: int, buffer: dict[str, str]) -> None:
        """A seed's folder appears whole, so a best policy without a last checkpoint is never our doing."""
        best, last = self.folder.checkpoint(seed, best=True), self.folder.checkpoint(seed)
        rows = {log.path.name: counts[seed] for log, counts in self._rows.items()}
        notes, home = Notes(self._settings, self._columns, rows, buffer), last.parent
        with nullcontext(home) if home.exists() else files.whole_folder(home) as place:
            if seed in self._best:
                write_policy(self._best[seed], place / best.name)
            if (self.latest[seed].timed_out or self.latest[seed].chosen) and (place / best.name).exists():
                files.write(place / self.folder.chosen(seed).name, (place / best.name).read_bytes())
            save_checkpoint(self.latest[seed], self.experiment.agent.name, notes, place / last.name)
        self._best.pop(seed, None)

    def fail(self, error: Exception) -> None:
        """Note a failure that resuming would repeat, so that no later command advises it."""
        if not isinstance(error, MachineError):
            files.write(self.folder.error, f"{error}\n".encode(errors="replace"))

    @property
    def complete(self) -> bool:
        return is_complete(self.experiment, self.latest)

    def _with_estimates(self, runs: tuple[SeedResult, ...]) -> tuple[SeedResult, ...]:
        """A run from a log alone has no other score."""
        logged, data = self.guidance.logged, self.experiment.data
        if self.source.has_env or not data or not logged or logged.reward is None:
            return runs
        held_back = self.guidance.parts(self.experiment)[1]
        assert held_back
        judge = partial(held_back_estimate, sample=self.experiment.eval.sample, horizon=data.time_limit)
        with one_thread():
            found = [judge(self.latest[run.seed].state.agent.policy, logged, held_back) for run in runs]
        files.write_json(self.folder.estimates, [each.as_json() for each in found])
        return tuple(replace(run, estimate=each) for run, each in zip(runs, found, strict=True))

    def finish(self) -> RunResult:
        """`result.json` comes last, so its presence says that all else is in place."""
        self.save()
        if self.experiment.seeds > 1:
            for log in self.folder.logs:
                log.sort_by_seed()
        title = f"{self.experiment.agent.name} on {task_name(self.experiment)}"
        runs = seed_results(self.experiment, self.latest, self.first)
        draw_curve(self.folder, self.experiment, title, is_rating=runs[0].is_rating)
        runs = with_test(self.folder, self.experiment, self._with_estimates(runs), self.source)
        went_well = all(run.reached for run in runs)
        result = RunResult(
            out=self.folder.path,
            seconds=time.monotonic() - self._started,
            experiment=self.experiment,
            runs=runs,
            diagnosis=None
            if went_well or (self.source and self.source.habits.competes)
            else diagnose(self.folder, self.experiment, self.latest),
        )
        files.write_json(self.folder.result, result.as_json())
        return result
