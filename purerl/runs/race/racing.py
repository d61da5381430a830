"""Carrying a run of `auto` to its end: a race for each seed, and then the result."""

import json
import time
from collections.abc import Sequence
from dataclasses import replace

from purerl.core.errors import InputError
from purerl.core.records import as_table
from purerl.experiments.experiment import Experiment, RaceConfig, adapter
from purerl.experiments.settings_files import to_toml
from purerl.runs.disk.folder import Folder
from purerl.runs.drive import Meter, Place, Watcher, default_watcher
from purerl.runs.final_test import with_test
from purerl.runs.prepare import Prepared
from purerl.runs.race.conclusion import concluded, copy_logs, draw_races
from purerl.runs.race.referee import choice
from purerl.runs.race.track import Track, record_file, require_resumable_race
from purerl.runs.results import RunResult, SeedResult
from purerl.runs.start_from import keep_starts
from purerl.system import files
from purerl.workers.deadline import Deadline

USUAL_SECONDS = 600
"""The most that a race takes unless it has a `time` or `steps`."""


def race(root: Folder, prepared: Prepared, place: Place, watch: Watcher | None, spent: float) -> RunResult:
    """Begin in an empty folder, or go on. The seeds race in turn, and share what is left of the time."""
    (experiment, source, starts, _), began = prepared, time.monotonic() - spent
    if root.config.exists():
        for seed in experiment.all_seeds:  # nothing changes until all has been checked
            require_resumable_race(root, prepared, seed)
    earlier = stored_result(root, experiment)
    before = {run.seed: run for run in earlier.runs} if earlier else {}
    root.result.unlink(missing_ok=True)
    files.write(root.config, to_toml(experiment).encode())
    if starts and not root.start.exists():
        keep_starts(root, experiment, starts)
    limit = experiment.time or (None if experiment.steps else USUAL_SECONDS)
    progress = _Progress(root, experiment, limit, watch or default_watcher())
    runs, races = [], []
    for waiting, seed in zip(range(experiment.seeds, 0, -1), experiment.all_seeds, strict=True):
        seconds = limit and max(0, limit - (time.monotonic() - began)) / waiting
        deadline = None if seconds is None else Deadline(seconds, source)
        track = Track(root, prepared, seed, deadline)
        progress.follow(track)
        track.run(place, progress.show)
        last, result = concluded(root, prepared, track, deadline, time.monotonic() - began)
        if seed in before and (before[seed].ended, before[seed].digest) == ("target", result.digest):
            result = before[seed]  # it had nothing more to do, and keeps its seconds
        files.write_json(record_file(root, seed).with_name("result.json"), as_table(result))
        runs.append(result)
        races.append(last)
    copy_logs(root, races)
    draw_races(root, races, experiment)
    whole = _whole(root, experiment, with_test(root, experiment, runs, source), time.monotonic() - began)
    files.write_json(root.result, whole.as_json())
    return whole


def _whole(root: Folder, experiment: Experiment, runs: Sequence[SeedResult], seconds: float) -> RunResult:
    failed = [(run.seed, run.race.failure) for run in runs if run.race and run.race.failure]
    failure = " ".join(f"Seed {seed}: " * (len(runs) > 1) + text for seed, text in failed) or None
    return RunResult(
        out=root.path, seconds=seconds, experiment=experiment, runs=tuple(runs), diagnosis=failure
    )


def stored_result(root: Folder, experiment: Experiment) -> RunResult | None:
    paths = [record_file(root, seed).with_name("result.json") for seed in experiment.all_seeds]
    if not all(path.exists() for path in paths):
        return None
    try:
        runs = [adapter(SeedResult).validate_python(json.loads(path.read_bytes())) for path in paths]
    except ValueError:
        raise InputError(f"A result.json in {root.race} is damaged. Delete it, and resume the run.") from None
    return _whole(root, experiment, with_test(root, experiment, runs), 0)


def going_on(experiment: Experiment, result: RunResult | None) -> Experiment:
    """A race that ended because all had stalled goes on with another round."""
    if result and any(run.ended == "stalled" for run in result.runs):
        agent = experiment.agent
        assert isinstance(agent, RaceConfig)
        return replace(experiment, agent=replace(agent, rounds=agent.rounds + 1))
    return experiment


class _Progress:
    """Shows the steps of all entrants, and the best score of the seed that is racing."""

    def __init__(
        self, root: Folder, experiment: Experiment, limit: float | None, watch: Watcher | None
    ) -> None:
        self._budget = (experiment.steps or 0) * experiment.seeds
        self._watch, self._tracks = watch, list[Track]()
        self._meter, self._out, self._limit = Meter(root.path, 0, 0), root.path, limit

    def follow(self, track: Track) -> None:
        self._tracks.append(track)
        if len(self._tracks) == 1:
            self._meter = Meter(self._out, *self._totals(), self._limit)
            self.show()

    def show(self) -> None:
        if self._watch:
            chosen = choice(self._tracks[-1].race)
            self._watch(self._meter.status(*self._totals())._replace(best_return=chosen and chosen[1].score))

    def _totals(self) -> tuple[float, int]:
        steps = sum(track.steps for track in self._tracks)
        return steps / self._budget if self._budget else 0, steps
