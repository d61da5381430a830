"""A search's table, its plot and its verdict."""

import csv
import io
from collections.abc import Mapping, Sequence
from pathlib import Path

from purerl.analysis.comparison import pair_of
from purerl.analysis.figures import figure
from purerl.analysis.statistics import FEWEST_SEEDS
from purerl.analysis.tuning.results import UNTUNED, Finalist, Trial
from purerl.experiments.typed import as_typed
from purerl.system import files
from purerl.system.digits import score_text


def write_trials(trials: Sequence[Trial], path: Path) -> None:
    """The best first. Text is written in quotes, as `--set` takes it, so no spreadsheet sees a formula."""
    text, paths = io.StringIO(), list(trials[0].changes) if trials else []
    table = csv.writer(text, lineterminator="\n")
    table.writerow(["trial", "state", "eval_return", "steps", *paths, "error"])
    for trial in sorted(trials, key=lambda trial: trial.merit, reverse=True):
        error = as_typed(trial.error) if trial.error else ""
        values = (as_typed(trial.changes[each]) for each in paths)
        table.writerow([trial.number, trial.state, trial.score, trial.steps, *values, error])
    files.write(path, text.getvalue().encode())


def draw_importances(importances: Mapping[str, float], leader: Finalist, trials: int, path: Path) -> None:
    paths = sorted(importances, key=lambda each: importances[each])
    labels = [f"{each} = {as_typed(leader.changes[each])}" if leader.changes else each for each in paths]
    title = f"Which settings mattered, over {trials} trials" + " (so few are only a hint)" * (trials < 20)
    across = "share in what set the better trials apart"
    with figure(path, x=across, y="", title=title, height=1.8 + 0.35 * len(paths)) as axes:
        axes.barh(labels, [importances[each] for each in paths])
        axes.set_axisbelow(True)
        axes.grid(False, axis="y")
        if not paths:
            axes.set_yticks([])
            axes.text(0.5, 0.5, "Too few trials differ to tell.", ha="center", transform=axes.transAxes)


def verdict_of(leader: Finalist, untuned: Finalist) -> str:
    seeds, mean = len(leader.returns), score_text(leader.mean_return)
    if leader.name == UNTUNED:
        return f"No trial beat the untuned settings on fresh seeds, so best.toml holds those ({mean})."
    if not untuned.returns:
        return f"{leader.name} scores {mean} on fresh seeds, where the untuned settings failed."
    sentence = f"On fresh seeds, {leader.name} scores {mean} and the untuned settings "
    sentence += score_text(untuned.mean_return)
    if seeds < FEWEST_SEEDS:
        return f"{sentence}. It takes {FEWEST_SEEDS} seeds or more (--seeds) to tell that from chance."
    pair = pair_of(leader, untuned)
    judgement = "a clear gain" if pair.is_clear else "which could be chance"
    return f"{sentence}, {judgement} (p = {pair.p_value:.2g})."
