"""How a policy scores under each combination of some of its environment's arguments."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod
from numbers import Real
from pathlib import Path
from statistics import fmean
from typing import Any

from purerl.analysis.figures import FORMATS, figure
from purerl.analysis.versus import versus
from purerl.core.errors import InputError
from purerl.core.readings import metric_label
from purerl.core.records import settings
from purerl.experiments.as_text import as_typed
from purerl.experiments.variation import ends_of
from purerl.runs.readouts import info_cells, info_columns, judgement_json
from purerl.runs.scores import evaluate_run
from purerl.runs.seats import Player
from purerl.system import files
from purerl.system.text import Readable, Summary, score_text
from purerl.training.evaluate import Score

MOST_CELLS = 200


@settings
class Cell:
    """One combination, and each seed's score. With a baseline, their lead lies from `low` to `high`."""

    changes: Mapping[str, Any]
    scores: Mapping[int, Score]
    baseline: Score | None = None
    low: float | None = None
    high: float | None = None

    @property
    def value(self) -> float:
        """The seeds' mean return, or their mean `eval.metric`."""
        return fmean(score.value for score in self.scores.values())

    @property
    def costliest(self) -> Score:
        return max(self.scores.values(), key=lambda score: score.excess(0))

    @property
    def words(self) -> str:
        return _words(self.changes)


@settings
class GridScores(Readable):
    """What `evaluate_grid` found."""

    cells: tuple[Cell, ...]

    @property
    def worst(self) -> Cell:
        return min(self.cells, key=lambda cell: cell.value)

    def summary(self) -> Summary:
        first, worst = self.cells[0], self.worst
        costs = dict(list(info_columns([first.costliest]).items())[: len(first.costliest.costs)])
        header = [*map(_short, first.changes), metric_label(first.costliest.metric), *costs.values()]
        header += ["baseline", "lead", "95% interval"] if first.baseline else []
        rows = []
        for cell in self.cells:
            rows.append(
                [
                    *map(_text, cell.changes.values()),
                    score_text(cell.value),
                    *info_cells(cell.costliest, costs),
                ]
            )
            if cell.baseline:
                interval = " to ".join(score_text(end) for end in (cell.low, cell.high) if end is not None)
                rows[-1] += [
                    *map(score_text, (cell.baseline.value, cell.value - cell.baseline.value)),
                    interval or "none",
                ]
        sentences = [f"The worst case is {score_text(worst.value)}, with {worst.words}."]
        if len(first.scores) > 1:
            sentences.append(
                f"Each score is the mean of {len(first.scores)} seeds."
                + " Each cost is the worst seed's." * bool(costs)
            )
        if first.baseline:
            behind = [cell.words for cell in self.cells if cell.high is not None and cell.high < 0]
            sentences.append(
                f"The baseline is clearly ahead {'with ' + '; '.join(behind) if behind else 'nowhere'}."
            )
        over = "; ".join(cell.words for cell in self.cells if not cell.costliest.is_within_limits)
        return Summary(header, rows, sentences, [f"The policy breaks a limit with {over}."] if over else [])

    def as_json(self) -> dict[str, Any]:
        cells = [
            {"changes": dict(cell.changes), "score": cell.value}
            | {"mean_return": fmean(score.mean_return for score in cell.scores.values())}
            | {
                "runs": [
                    {"seed": seed, "mean_return": x.mean_return} | judgement_json(x)
                    for seed, x in cell.scores.items()
                ]
            }
            | ({"baseline": cell.baseline.value, "low": cell.low, "high": cell.high} if cell.baseline else {})
            for cell in self.cells
        ]
        return {"grid": cells, "worst": cells[self.cells.index(self.worst)]}


def evaluate_grid(
    run_dir: str | Path,
    grid: Mapping[str, Sequence[Any]],
    *,
    against: Player | str | Path | None = None,
    plot: str | Path | None = None,
    changes: Mapping[str, Any] | None = None,
    **options: Any,
) -> GridScores:
    """Score a run's policies under each combination of `grid`, such as `{"env.kwargs.g": [6, 10, 14]}`.

    Every combination has the same episode seeds. `against` is a baseline, as for `versus`. `plot` is a file
    to draw the scores in. `changes` and the other options are those of `evaluate_run`.
    """
    _require_grid(grid, changes or {})
    if plot is not None:
        files.output_file(plot, *FORMATS)
    cells = []
    for values in product(*grid.values()):
        own = dict(zip(grid, values, strict=True))
        options["changes"] = {**(changes or {}), **own}
        try:
            if against is None:
                cells.append(Cell(changes=own, scores=evaluate_run(run_dir, **options)))
                continue
            found = versus(run_dir, against, **options)
        except InputError as error:
            raise InputError(f"With {_words(own)}: {error}") from None
        scores = {lead.seed: lead.score for lead in found.leads}
        cells.append(
            Cell(changes=own, scores=scores, baseline=found.baseline, low=found.low, high=found.high)
        )
    result = GridScores(cells=tuple(cells))
    if plot is not None:
        _draw(result, grid, plot)
    return result


def _require_grid(grid: Mapping[str, Sequence[Any]], fixed: Mapping[str, Any]) -> None:
    for path, values in grid.items():
        if not path.startswith(("env.kwargs.", "env.options.")):
            example = f"env.kwargs.{path.rpartition('.')[2]}"
            raise InputError(
                f"A grid is over the environment's arguments or options, such as {example}, not {path}."
            )
        if isinstance(values, str) or any(isinstance(x, str) and ends_of(x) for x in values):
            raise InputError(f"{path} in a grid takes a list of values, such as 6,10,14, and no range.")
        if path in fixed:
            raise InputError(f"{path} is in the grid, so its other value would have no effect.")
    if not 0 < (count := prod(map(len, grid.values())) if grid else 0) <= MOST_CELLS:
        raise InputError(f"The grid has {count:,} combinations; it needs 1 to {MOST_CELLS}.")


def _draw(result: GridScores, grid: Mapping[str, Sequence[Any]], path: str | Path) -> None:
    """The first argument runs across, and each combination of the others is a line."""
    across, values = next(iter(grid.items()))
    count, are_numbers = (
        len(result.cells) // len(values),
        all(isinstance(x, Real) and not isinstance(x, bool) for x in values),
    )
    order = sorted(range(len(values)), key=lambda place: values[place] if are_numbers else place)
    x = [values[place] if are_numbers else _text(values[place]) for place in order]
    label = metric_label(result.cells[0].costliest.metric)
    with figure(path, x=_short(across), y=label, height=4.8, full=True) as axes:
        for line in range(count):
            cells = [result.cells[place * count + line] for place in order]
            rest = _words({key: value for key, value in cells[0].changes.items() if key != across})
            [drawn] = axes.plot(x, [cell.value for cell in cells], "o-", label=f"policy, {rest}".strip(", "))
            if theirs := [cell.baseline.value for cell in cells if cell.baseline]:
                axes.plot(
                    x,
                    theirs,
                    "s--",
                    color=drawn.get_color(),
                    alpha=0.6,
                    label=f"baseline, {rest}".strip(", "),
                )
        over = [
            (x[order.index(n // count)], c.value)
            for n, c in enumerate(result.cells)
            if not c.costliest.is_within_limits
        ]
        if over:
            axes.plot(*zip(*over, strict=True), "kx", markersize=12, label="over a limit")


def _short(path: str) -> str:
    return path.split(".", 2)[2]


def _text(value: Any) -> str:
    return value if isinstance(value, str) else as_typed(value)


def _words(changes: Mapping[str, Any]) -> str:
    return ", ".join(f"{_short(path)} = {_text(value)}" for path, value in changes.items())
