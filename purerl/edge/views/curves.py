"""A logged metric as one smoothed curve for each seed."""

from collections import defaultdict
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from purerl.core.errors import InputError, suggestion
from purerl.core.records import Array
from purerl.edge.runs.folder import Folder

Against: TypeAlias = Literal["steps", "episodes"]
BINS = 100


class Curve(NamedTuple):
    x: Array
    y: Array
    """`[seeds, len(x)]`"""


def metric_names(folder: Folder) -> list[str]:
    return [
        name
        for log in folder.logs
        for name in log.columns()
        if name not in ("seed", "update", "step", "episode")
    ]


def read_curve(folder: Folder, metric: str, against: Against) -> Curve:
    """Each seed's mean in up to 100 equal bins, joined by straight lines and held level past its ends."""
    if metric not in (known := metric_names(folder)):
        hint = suggestion(metric, known) if known else "It has logged nothing yet."
        raise InputError(f"{folder.path} has no metric {metric!r}. {hint}")
    log = next(log for log in folder.logs if metric in log.columns())
    column = against.removesuffix("s")
    end = max((x for (x,) in log.read(column)), default=0) + 1
    sums: dict[float, list[list[float]]] = defaultdict(lambda: [[0.0, 0.0, 0.0] for _ in range(BINS)])
    for seed, x, y in log.read("seed", column, metric):
        cell = sums[seed][min(int(x * BINS / end), BINS - 1)]  # a run that is still going may have grown
        cell[:] = cell[0] + 1, cell[1] + x, cell[2] + y
    if not sums:
        return Curve(np.zeros(0), np.zeros((0, 0)))
    table = np.array(list(sums.values()))
    grid = _means(table.sum(axis=0))[0]
    return Curve(grid, np.array([np.interp(grid, *_means(cells)) for cells in table]))


def _means(cells: Array) -> Array:
    cells = cells[cells[:, 0] > 0]
    return np.asarray((cells[:, 1:] / cells[:, :1]).T)
