"""What a search comes to."""

from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from purerl.core.records import as_table, settings
from purerl.experiments.experiment import Experiment
from purerl.experiments.typed import as_typed
from purerl.system.digits import score_text
from purerl.system.summary import Readable, Summary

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

    @property
    def merit(self) -> tuple[bool, float]:
        """Trials sort by this, the worst first."""
        return self.state == "finished", -float("inf") if self.score is None else self.score


@settings
class Finalist:
    """Settings that were trained again on fresh seeds, and each seed's return. A failure leaves none."""

    name: str
    changes: Mapping[str, Any]
    returns: tuple[float, ...]
    error: str | None = None

    @property
    def mean_return(self) -> float:
        return fmean(self.returns) if self.returns else -float("inf")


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

    def summary(self) -> Summary:
        rows = []
        for each in self.finalists:
            scores = (each.mean_return, min(each.returns), max(each.returns)) if each.returns else ()
            rows.append([each.name, str(len(each.returns)), *([*map(score_text, scores)] or ["failed"] * 3)])
        chosen = " ".join(f"{path}={as_typed(value)}" for path, value in self.finalists[0].changes.items())
        sentences = [self.verdict, *([f"Its settings: {chosen}"] if chosen else [])]
        sentences += [f"Saved in {self.out}", f"Next: {self.command}"]
        return Summary(["settings", "fresh seeds", "mean return", "worst", "best"], rows, sentences)

    def as_json(self) -> dict[str, Any]:
        table: dict[str, Any] = as_table(self)
        return table | {"out": str(self.out), "best": str(self.out / "best.toml"), "gain": self.gain}
