"""What a search comes to: its records, its table, its plot and its verdict."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from purerl.analysis.compare import pair_of
from purerl.analysis.figures import figure
from purerl.analysis.statistics import FEWEST_SEEDS
from purerl.core.readings import metric_label
from purerl.core.records import as_table, settings
from purerl.experiments.as_text import as_typed
from purerl.experiments.experiment import Experiment
from purerl.runs.readouts import Tested, leader_json, leader_sentences
from purerl.system import files
from purerl.system.text import Readable, Summary, score_text

UNTUNED = "untuned"


@settings
class Trial:
    """One choice of settings, trained on one seed. `score` is its last evaluation, unless it failed."""

    number: int
    changes: Mapping[str, Any]
    state: Literal["finished", "pruned", "failed"]
    score: float | None = None
    steps: int = 0
    error: str | None = None
    excess: float = 0
    """How far its costs are over their budgets, as shares of those."""

    @property
    def merit(self) -> tuple[bool, float, float]:
        """Trials sort by this, the worst first."""
        return self.state == "finished", -self.excess, -float("inf") if self.score is None else self.score


@settings
class Finalist:
    """Settings that were trained again on fresh seeds, and each seed's return or `eval.metric`.

    A failure leaves none.
    """

    name: str
    changes: Mapping[str, Any]
    returns: tuple[float, ...]
    error: str | None = None
    over: int = 0
    """How many of its seeds do not keep the limits."""

    @property
    def mean_return(self) -> float:
        return fmean(self.returns) if self.returns else -float("inf")

    @property
    def merit(self) -> tuple[bool, int, float]:
        return bool(self.returns), -self.over, self.mean_return


@settings
class TuneResult(Readable):
    """A finished search. `best` is the leading finalist's experiment, which `best.toml` holds."""

    out: Path
    best: Experiment
    finalists: tuple[Finalist, ...]
    """The best first. One of them is the untuned experiment."""
    gain: float | None
    """The leader's mean return less the untuned one's, on the fresh seeds."""
    verdict: str
    trials: tuple[Trial, ...]
    importances: Mapping[str, float]
    command: str
    tested: tuple[Tested, ...] = ()
    """With `test` settings, for each fresh seed of the leader. Nothing else is tested."""

    def summary(self) -> Summary:
        rows = []
        for each in self.finalists:
            scores = (each.mean_return, min(each.returns), max(each.returns)) if each.returns else ()
            rows.append([each.name, str(len(each.returns)), *([*map(score_text, scores)] or ["failed"] * 3)])
            rows[-1] += [str(each.over)] * bool(self.best.env.limits)
        chosen = " ".join(f"{path}={as_typed(value)}" for path, value in self.finalists[0].changes.items())
        sentences = [self.verdict, *([f"Its settings: {chosen}"] if chosen else [])]
        sentences += [*leader_sentences(self.tested), f"Saved in {self.out}", f"Next: {self.command}"]
        header = ["settings", "fresh seeds", f"mean {metric_label(self.best.eval.metric)}", "worst", "best"]
        warnings = ["No settings kept the limits on all their fresh seeds."] * bool(self.finalists[0].over)
        return Summary(header + ["over a limit"] * bool(self.best.env.limits), rows, sentences, warnings)

    def as_json(self) -> dict[str, Any]:
        table: dict[str, Any] = as_table(self) | leader_json(self.tested)
        return table | {"out": str(self.out), "best": str(self.out / "best.toml"), "gain": self.gain}


def write_trials(trials: Sequence[Trial], base: Experiment, path: Path) -> None:
    """The best first. Text is written in quotes, as `--set` takes it, so no spreadsheet sees a formula."""
    paths, rows = list(trials[0].changes) if trials else [], []
    limited = bool(base.env.limits)
    for trial in sorted(trials, key=lambda trial: trial.merit, reverse=True):
        error = as_typed(trial.error) if trial.error else ""
        values = (as_typed(trial.changes[each]) for each in paths)
        rows.append(
            [trial.number, trial.state, trial.score, *[trial.excess] * limited, trial.steps, *values, error]
        )
    scores = [base.eval.columns[0], *["eval_excess"] * limited]
    files.write_csv(path, ["trial", "state", *scores, "steps", *paths, "error"], rows)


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
    if leader.over < untuned.over:
        return f"{leader.name} scores {mean}, and keeps the limits on more fresh seeds than the untuned do."
    sentence = f"On fresh seeds, {leader.name} scores {mean} and the untuned settings "
    sentence += score_text(untuned.mean_return)
    if seeds < FEWEST_SEEDS:
        return f"{sentence}. It takes {FEWEST_SEEDS} seeds or more (--seeds) to tell that from chance."
    pair = pair_of(leader.name, untuned.name, {each.name: each.returns for each in (leader, untuned)})
    judgement = "a clear gain" if pair.is_clear else "which could be chance"
    return f"{sentence}, {judgement} (p = {pair.p_value:.2g})."
