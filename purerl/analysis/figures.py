"""Matplotlib figures, in one style. Nothing here needs a display or touches pyplot's global state."""

import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, overload

from purerl.core.errors import InputError
from purerl.core.readings import reading
from purerl.core.records import Array
from purerl.runs.disk.curves import Against, metrics_of, read_curve
from purerl.runs.disk.folder import Folder, find_runs
from purerl.runs.disk.log_checks import say_if_short
from purerl.system import files
from purerl.system.display import in_notebook, show_picture

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = (".png", ".svg", ".pdf", ".jpg")
_STYLE = {
    "text.parse_math": False,  # a $ in a folder's name is text
    "axes.grid": True,
    "grid.alpha": 0.3,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.fontsize": "small",
}


def _import_matplotlib() -> None:
    """The import fails on a notebook's MPLBACKEND that this Python lacks, though files need no backend."""
    if "matplotlib" in sys.modules or not os.environ.get("MPLBACKEND"):
        return
    backend = os.environ.pop("MPLBACKEND")
    try:
        import matplotlib
    finally:
        os.environ["MPLBACKEND"] = backend
    with suppress(ValueError):  # for the caller's own figures, as the import would have done
        matplotlib.rcParams["backend"] = backend


@contextmanager
def figure(
    path: str | Path, *, x: str, y: str, title: str = "", height: float = 4.2, full: bool = False
) -> Iterator["Axes"]:
    """Axes to draw on. They are saved to `path` afterwards, with a legend if any line has a label.

    Where the axes are `full`, it stands below them.
    """
    _import_matplotlib()
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    path = Path(path)
    with rc_context(_STYLE):  # type: ignore[arg-type]
        axes = (page := Figure((7.5, height), dpi=110, layout="constrained")).subplots()
        axes.set(xlabel=x, ylabel=y, title=title)
        yield axes
        if labels := axes.get_legend_handles_labels()[1]:
            columns = max(1, 125 // (6 + max(map(len, labels))))
            page.legend(loc="outside lower center", ncols=columns) if full else axes.legend()
        with files.replacing(path) as file, warnings.catch_warnings(record=True) as complaints:
            page.savefig(file, format=path.suffix[1:].lower())
    lacking = f"{path} shows boxes for letters that Matplotlib's font lacks."  # it warns of each one
    for text in {lacking if "Glyph" in str(each.message) else str(each.message) for each in complaints}:
        logging.getLogger("purerl").warning(text)


def band(axes: "Axes", x: Array, mean: Array, spread: Array | None, label: str) -> None:
    """A line with ± `spread` shaded around it."""
    visible = label if not label.startswith("_") else f" {label}"  # Matplotlib hides labels with a leading _
    [line] = axes.plot(x, mean, label=visible, marker="o" if len(x) < 30 else "", markersize=4)
    if spread is not None:
        axes.fill_between(x, mean - spread, mean + spread, color=line.get_color(), alpha=0.18, linewidth=0)


def seeds_band(axes: "Axes", x: Array, y: Array, label: str) -> None:
    """The mean of `y` `[seeds, len(x)]`, and the deviation across seeds."""
    several = len(y) > 1
    note = f"mean ± s.d. of {len(y)} seeds" if several else "1 seed"
    band(axes, x, y.mean(axis=0), y.std(axis=0, ddof=1) if several else None, f"{label} ({note})")


def short_names(folders: Sequence[Folder]) -> list[str]:
    """Each folder's own name, or the whole paths if two would be alike."""
    names = [folder.path.resolve().name for folder in folders]
    return names if len(set(names)) == len(names) else [str(folder.path) for folder in folders]


@overload
def plot(
    run_dirs: Sequence[str | Path] | str | Path,
    out: str | Path,
    *,
    metric: str = ...,
    against: Against = ...,
) -> Path: ...
@overload
def plot(
    run_dirs: Sequence[str | Path] | str | Path,
    out: None = None,
    *,
    metric: str = ...,
    against: Against = ...,
) -> Path | None: ...
def plot(
    run_dirs: Sequence[str | Path] | str | Path,
    out: str | Path | None = None,
    *,
    metric: str = "return",
    against: Against = "steps",
) -> Path | None:
    """Draw any column of the runs' logs, with the spread across seeds.

    A notebook shows it, and needs no `out`. Elsewhere that defaults to a new `plot.png`.
    """
    if out is None and in_notebook():
        with TemporaryDirectory() as scratch:
            plot(run_dirs, Path(scratch, "plot.png"), metric=metric, against=against)
        return None
    out = out or files.unused(Path("plot.png"))
    folders, out = find_runs(run_dirs), files.output_file(out, *FORMATS)
    curves = [read_curve(folder, metric, against) for folder in folders]
    for folder, curve in zip(folders, curves, strict=True):
        if not curve.x.size:
            raise InputError(f"{folder.path} has logged no {metric} yet.")
        say_if_short(folder, metrics_of(folder)[metric][0])
    with figure(out, x=against, y=_label(folders[0], metric)) as axes:
        for name, curve in zip(short_names(folders), curves, strict=True):
            seeds_band(axes, *curve, name)
    if in_notebook():
        show_picture(out)
    return out


def _label(folder: Folder, metric: str) -> str:
    """That of an `info` value says which of an episode's it is."""
    log, column = metrics_of(folder)[metric]
    name = column.removeprefix("eval_") if log is folder.evaluations else column
    if log is folder.metrics or f"info.{name}" not in metrics_of(folder):
        return metric
    return reading(name).label + " in evaluation" * (log is folder.evaluations)
