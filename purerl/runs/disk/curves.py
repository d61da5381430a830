"""A logged metric as one smoothed curve for each seed, and the picture of a run's returns."""

from collections.abc import Mapping, Sequence
from math import ceil, floor, log10
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

import numpy as np

from purerl.core.errors import InputError, suggestion
from purerl.core.readings import reading, sum_of
from purerl.core.records import Array
from purerl.experiments.experiment import Experiment
from purerl.experiments.sections import COUNTER_COLUMNS, EPISODE_COLUMNS
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.logs import Log
from purerl.system import files

if TYPE_CHECKING:
    from PIL.Image import Image

Against: TypeAlias = Literal["steps", "episodes"]
BINS = 100
WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 1600, 900, 170, 1520, 120, 770  # drawn large, then halved
BLUE, PALE, ORANGE, RED = "#1f77b4", "#cfe2f1", "#e8710a", "#d62728"
PALETTE = BLUE, ORANGE, "#2ca02c", RED, "#9467bd", "#8c564b", "#e377c2"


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


class Line(NamedTuple):
    points: Array
    """Rows of x and y."""
    colour: str
    width: int
    """With 0, the points are dots."""


class Panel(NamedTuple):
    lines: Sequence[Line]
    across: str
    up: str
    legend: Mapping[str, str]
    lowest: float = -np.inf
    highest: float = np.inf


def draw_curve(folder: Folder, experiment: Experiment, title: str, *, is_rating: bool) -> None:
    """A run's returns in training and in evaluation, and below them any metric and costs."""
    # A rated policy's returns against itself say nothing.
    in_training, up = (None, "rating") if is_rating else ("return", "return")
    panels = [_panel(folder, in_training, "return", up, "steps")]
    losses = [name for name in ("held_back_error", "policy_loss") if name in folder.metrics.columns()]
    if losses and not panels[0].lines:  # a run from a log alone has no returns
        curve = read_curve(folder, losses[0], "steps")
        lines = [Line(np.c_[curve.x, one_seed], BLUE, 4) for one_seed in curve.y]
        panels = [Panel(lines, "gradient steps", "nats", {losses[0]: BLUE})]
    if name := (experiment.eval.metric or "").removeprefix("-"):
        panels.append(_panel(folder, f"info.{name}", name, reading(name).label, "steps"))
    draw_panels(folder, [*panels, *cost_panels(folder, experiment, "steps")], title)


def cost_panels(folder: Folder, experiment: Experiment, across: str) -> list[Panel]:
    """Each cost, with its budget as a level line."""
    panels = []
    for cost, budget in experiment.env.limits.items():
        own = _panel(folder, f"info.{(name := sum_of(cost))}", name, reading(name).label, across)
        end = max((line.points[:, 0].max() for line in own.lines), default=1)
        level = Line(np.array([(0, budget), (end, budget)]), RED, 4)
        usual = np.quantile(np.concatenate([line.points[:, 1] for line in (level, *own.lines)]), 0.8)
        highest = (
            2 * max(budget, usual) if max(budget, usual) > 0 else np.inf
        )  # or an early peak would hide all
        legend = {**own.legend, f"budget {budget:g}": RED}
        panels.append(own._replace(lines=[level, *own.lines], legend=legend, highest=highest))
    return panels


def _panel(folder: Folder, in_training: str | None, name: str, up: str, across: str) -> Panel:
    training, scored = (
        read_curve(folder, metric, "steps") if metric and metric in metrics_of(folder) else NO_CURVE
        for metric in (in_training, f"eval_{name}")
    )
    lines = [Line(np.c_[training.x, one_seed], PALE, 3) for one_seed in training.y]
    for curve, colour, width in ((training, BLUE, 5), (scored, ORANGE, 0)):
        lines += [Line(np.c_[curve.x, curve.y.mean(axis=0)], colour, width)] if curve.x.size else []
    several = f" (mean of {len(scored.y)} seeds)" if len(scored.y) > 1 else ""
    legend = ({f"training{several}": BLUE} if training.x.size else {}) | {"evaluation": ORANGE}
    return Panel(lines, across, up, legend)


def draw_panels(folder: Folder, panels: Sequence[Panel], title: str) -> None:
    """A run's `curve.png`. Pillow draws it, since importing Matplotlib would slow a short run."""
    from PIL import Image

    page = Image.new("RGB", (WIDTH // 2, HEIGHT // 2 * len(panels)))
    for place, panel in enumerate(panels):
        page.paste(_drawn(panel, "" if place else title), (0, HEIGHT // 2 * place))
    with files.replacing(folder.path / "curve.png") as file:
        page.save(file, "png", compress_level=1)


def _drawn(panel: Panel, title: str) -> "Image":
    from PIL import Image, ImageDraw, ImageFont

    lines, across, up, legend, lowest, highest = panel
    every = np.concatenate([np.zeros((0, 2)), *(line.points for line in lines)])
    xs = _ticks(0, every[:, 0].max(initial=0))
    ys = (
        _ticks(max(lowest, every[:, 1].min()), min(highest, every[:, 1].max()))
        if every.size
        else _ticks(0, 1)
    )

    def at(x: Array | float, y: Array | float) -> list[tuple[float, float]]:
        right, up = np.interp(x, xs[[0, -1]], (LEFT, RIGHT)), np.interp(y, ys[[0, -1]], (BOTTOM, TOP))
        return list(zip(np.ravel(right).tolist(), np.ravel(up).tolist(), strict=True))

    pen = ImageDraw.Draw(image := Image.new("RGB", (WIDTH, HEIGHT), "white"))
    pen.font = ImageFont.load_default(28)
    for x in xs:
        pen.line(at(x, ys[0]) + at(x, ys[-1]), "#e4e4e4", 2)
        pen.text((at(x, 0)[0][0], BOTTOM + 16), f"{x:,.10g}", "black", anchor="mt")
    for y in ys:
        pen.line(at(xs[0], y) + at(xs[-1], y), "#e4e4e4", 2)
        pen.text((LEFT - 16, at(0, y)[0][1]), f"{y + 0.0:,.10g}", "black", anchor="rm")
    for points, colour, width in lines:
        if width and len(points) > 1:
            pen.line(at(*points.T), colour, width, joint="curve")
        else:
            for point in at(*points.T):
                pen.circle(point, 9, colour)
    pen.text((WIDTH / 2, 36), title, "black", anchor="mm")
    pen.text(((LEFT + RIGHT) / 2, HEIGHT - 40), across, "black", anchor="mm")
    pen.text((max(16, LEFT - 16 - pen.textlength(up)), TOP - 44), up, "black", anchor="lm")
    end: float = RIGHT
    for name, colour in reversed(list(legend.items())):
        pen.text((end, TOP - 36), name, colour, anchor="rm")
        end -= pen.textlength(name) + 36
    return image.reduce(2)


def _ticks(low: float, high: float) -> Array:
    """Round numbers that span the range."""
    if high - low <= 1e-9 * abs(high):
        low, high = low - max(1, abs(low) / 10), high + max(1, abs(high) / 10)
    power = 10.0 ** floor(log10((high - low) / 8))
    step = next(m * power for m in (1, 2, 5, 10) if (high - low) / (m * power) <= 8)
    return np.arange(floor(low / step), ceil(high / step) + 1) * step
