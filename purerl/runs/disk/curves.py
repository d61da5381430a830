"""A logged metric as one smoothed curve for each seed."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from purerl.core.errors import InputError, suggestion
from purerl.core.records import Array
from purerl.experiments.experiment import COUNTER_COLUMNS, EPISODE_COLUMNS
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.logs import Log

Against: TypeAlias = Literal["steps", "episodes"]
BINS = 100


class Curve(NamedTuple):
    x: Array
    y: Array
    """`[seeds, len(x)]`"""


NO_CURVE = Curve(np.zeros(0), np.zeros((0, 0)))


def metrics_of(folder: Folder) -> dict[str, tuple[Log, str]]:
    """Each metric's log and column. An `env.info` value is `info.NAME`, and `NAME` too if that is free."""
    info = [name for name in folder.episodes.columns() if name not in EPISODE_COLUMNS]
    metrics = {f"info.{name}": (folder.episodes, name) for name in info}
    for log in folder.logs:  # the episodes come first, so that the other logs' names win
        metrics |= {name: (log, name) for name in log.columns() if name not in COUNTER_COLUMNS}
    return metrics


def read_curve(folder: Folder, metric: str, against: Against) -> Curve:
    """Each seed's mean in up to 100 equal bins, joined by straight lines and held level past its ends."""
    if metric not in (known := metrics_of(folder)):
        hint = suggestion(metric, known) if known else "It has logged nothing yet."
        raise InputError(f"{folder.path} has no metric {metric!r}: no log has that column. {hint}")
    log, name = known[metric]
    rows = log.table("seed", against.removesuffix("s"), name)
    seeds, x, y = rows[np.isfinite(rows[:, 2])].T
    if not x.size:
        return NO_CURVE
    _, seed, counts = np.unique(seeds, return_inverse=True, return_counts=True)
    # Episodes that end together would draw a false jump if a thin bin split them.
    bins = min(BINS, max(5, counts.max() // 10)) if log is folder.episodes else BINS
    cell = seed * bins + (x * bins / (x.max() + 1)).astype(int)
    sums = [np.bincount(cell, each, len(counts) * bins) for each in (None, x, y)]
    table = np.stack(sums, axis=-1).reshape(len(counts), bins, 3)
    grid = _means(table.sum(axis=0))[0]
    return Curve(grid, np.array([np.interp(grid, *_means(cells)) for cells in table]))


def _means(cells: Array) -> Array:
    cells = cells[cells[:, 0] > 0]
    return np.asarray((cells[:, 1:] / cells[:, :1]).T)
