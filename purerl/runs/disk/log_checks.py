"""Whether a run's logs still hold all that its checkpoints count."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence

from purerl.core.errors import InputError
from purerl.experiments.sections import COUNTER_COLUMNS
from purerl.runs.disk.checkpoints import Notes, read_notes
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.logs import Log
from purerl.workers.job import Checkpoint

_WAY_OUT = "Restore the file, or move it away to carry on with a log that starts here."


def counter_of(folder: Folder, log: Log, checkpoints: Mapping[int, Checkpoint]) -> tuple[str, dict[int, int]]:
    """The column that numbers a log's rows, and how far each seed's checkpoint has come in it."""
    if log is folder.episodes:
        return "episode", {seed: int(each.state.episodes) for seed, each in checkpoints.items()}
    return "update", {seed: int(each.state.updates) for seed, each in checkpoints.items()}


def require_logs_fit(
    folder: Folder,
    episode_columns: Sequence[str],
    checkpoints: Mapping[int, Checkpoint],
    notes: Mapping[int, Notes],
) -> None:
    """Read every log to its end, so that none fails once the run has gone on."""
    for log in (folder.extensions, folder.edits):
        list(log.rows())
    if not checkpoints:
        return
    for log in folder.logs:
        if not log.path.exists():
            if _shortfall(log, {}, notes):
                logging.getLogger("purerl").warning(f"{log.path} is missing, so the new one starts here.")
            continue
        noted = dict.fromkeys(name for each in notes.values() for name in each.columns.get(log.path.name, ()))
        own = episode_columns if log is folder.episodes else [*COUNTER_COLUMNS, *(noted or log.columns())]
        _require_columns(log, own)
        column, limits = counter_of(folder, log, checkpoints)
        counts = Counter(int(seed) for seed, at in log.read("seed", column) if at <= limits.get(int(seed), 0))
        if problem := _shortfall(log, counts, notes):
            raise InputError(f"{problem} {_WAY_OUT}")
        log.require_numbers(own)  # a column that a person added may hold anything
    unnamed = [name for name in folder.episodes.columns() if name not in episode_columns]
    # Where no checkpoint records its settings, only the header shows what env.info was.
    if unnamed and not any(each.settings for each in notes.values()):
        raise InputError(f"{folder.episodes.path} has the column {unnamed[0]!r}, which env.info leaves out.")


def _require_columns(log: Log, names: Sequence[str]) -> None:
    header = log.columns()
    if header and (missing := [name for name in names if name not in header]):
        raise InputError(
            f"{log.path} has no column {missing[0]!r}: it was deleted, or env.info was edited. {_WAY_OUT}"
        )


def _shortfall(log: Log, counts: Mapping[int, int], notes: Mapping[int, Notes]) -> str | None:
    for seed, each in notes.items():
        if (found := counts.get(seed, 0)) < (written := each.rows.get(log.path.name, 0)):
            return f"{log.path} is cut short or has lost rows: seed {seed} has {found:,} of {written:,}."
    return None


def say_if_short(folder: Folder, log: Log) -> None:
    """What is left of a log can still be drawn."""
    if problem := _stored_shortfall(folder, log):
        logging.getLogger("purerl").warning(problem)


def require_whole(folder: Folder) -> None:
    for log in folder.logs:
        if problem := _stored_shortfall(folder, log):
            raise InputError(problem)


def _stored_shortfall(folder: Folder, log: Log) -> str | None:
    notes = {seed: read_notes(folder.checkpoint(seed)) for seed in folder.stored_seeds()}
    return _shortfall(log, Counter(int(seed) for (seed,) in log.read("seed")), notes)
