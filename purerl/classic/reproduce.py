"""Running the report's experiments again, and writing up what they show."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from purerl.analysis.statistics import bootstrap, mean
from purerl.classic.figures import DRAW
from purerl.classic.studies import ARMS, BITS, CLAIMS, LATE, STUDIES, Results, Runs, Verdict, judge
from purerl.core.errors import InputError, suggestion
from purerl.core.records import field_names, fields_of, settings
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure, given
from purerl.experiments.settings_files import preset
from purerl.runs.disk.claiming import locked, new_directory, require_empty
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.log_checks import require_whole
from purerl.runs.drive import Watcher, place_for
from purerl.runs.prepare import prepare_all
from purerl.runs.run import run_all
from purerl.system import files
from purerl.system.text import score_text

CARTPOLE_STUDIES = ("q-learning", "optimizers", "reinforce-vs-ppo")


@settings
class Reproduction:
    """What `reproduce` found and drew."""

    out: Path
    verdicts: tuple[Verdict, ...]
    figures: tuple[Path, ...]


def reproduce(
    name: str | None = None,
    *,
    seeds: int | None = None,
    episodes: int | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    watch: Watcher | None = None,
) -> Reproduction:
    """Run one study, or the three on CartPole, and write `report.md`, its figures and CSV files to `out`.

    Calling it again with the same `out` carries on.
    """
    if name is not None and name not in STUDIES:
        raise InputError(f"There is no study {name!r}. {suggestion(name, STUDIES)}")
    studies = CARTPOLE_STUDIES if name is None else (name,)
    experiments = {arm: _experiment(arm, seeds, episodes) for study in studies for arm in STUDIES[study]}
    prepared = prepare_all(experiments)
    with place_for(workers, None) as place:
        root = new_directory(out, f"reproduce-{name or 'cartpole'}")
        if not any(Folder(root / "runs" / arm).path.is_dir() for arm in ARMS):
            require_empty(root)
        with locked(root):
            watch_all = watch and (lambda now: watch(now._replace(out=root)))
            outcomes = run_all(prepared, root / "runs", place, watch_all)
    for outcome in outcomes.values():
        if isinstance(outcome, Exception):
            raise outcome
    folders = {arm: Folder(root / "runs" / arm) for arm in experiments}
    runs = {arm: _results(folder) for arm, folder in folders.items()}
    figures = [path for study in studies for path in DRAW[study](root, runs, folders)]
    verdicts = [judge(claim, runs) for claim in CLAIMS if claim.study in studies]
    result = Reproduction(out=root, verdicts=tuple(verdicts), figures=tuple(figures))
    _write_report(result, runs, folders)
    return result


def _experiment(arm: str, seeds: int | None, episodes: int | None) -> Experiment:
    changes = {**ARMS[arm].changes, "seeds": ARMS[arm].seeds} | given(seeds=seeds, episodes=episodes)
    experiment = configure(preset(ARMS[arm].preset), changes)
    total, usual = experiment.budget.total, experiment.eval
    # A short run still gets several checkpoints, and does not spend longer on them than on training.
    every = min(usual.every_episodes, max(1, total // 4))
    return configure(
        experiment, {"eval.every_episodes": every, "eval.episodes": min(usual.episodes, max(2, every))}
    )


def _results(folder: Folder) -> Results:
    require_whole(folder)
    lengths = folder.episodes.by_seed("length")
    scores = folder.evaluations.table("seed", "eval_return")
    best = np.array([scores[scores[:, 0] == seed, 1].max() for seed in np.unique(scores[:, 0])])
    logged = "entropy" in folder.metrics.columns()
    return Results(
        lengths, BITS * folder.metrics.by_seed("entropy") if logged else np.zeros((len(best), 0)), best
    )


def _write_report(result: Reproduction, runs: Runs, folders: Mapping[str, Folder]) -> None:
    lines = ["# The report's experiments, run again", "", "Intervals are 95%, across seeds.", ""]
    if result.verdicts:
        claims = (fields_of(each).values() for each in result.verdicts)
        files.write_csv(result.out / "claims.csv", field_names(Verdict), claims)
        meanings = f"Late means the last {LATE} episodes. PPO is judged as its author ran it, with ReLU."
        lines += ["## Claims", "", meanings, ""]
        rows = [
            (v.claim, f"**{v.verdict}**", v.measure, _interval(v.value, v.low, v.high))
            for v in result.verdicts
        ]
        lines += _table(("Claim", "Verdict", "Measure", "Value"), rows)
    if "ant" in runs:
        columns = ("seed", "episode", "eval_distance", "eval_distance_std", "eval_return")
        numbers = list(folders["ant"].evaluations.read(*columns))
        files.write_csv(result.out / "distance.csv", columns, numbers)
        rows = [
            (f"{seed:.0f}", f"{at:,.0f}", f"{score_text(far)} ± {score_text(sd)}", score_text(total))
            for seed, at, far, sd, total in numbers
        ]
        lines += [
            "## Sampled episodes at each checkpoint",
            "",
            *_table(("Seed", "Episode", "Metres", "Return"), rows),
        ]
    else:
        windows = list(_windows(runs))
        header = ("run", "seeds", "measure", "first", "last", "mean", "low", "high")
        files.write_csv(result.out / "results.csv", header, windows)
        means = [
            (ARMS[arm].label, str(n), what, f"{a:,} to {b:,}", _interval(*x))
            for arm, n, what, a, b, *x in windows
        ]
        lines += ["## Means", "", *_table(("Run", "Seeds", "Measure", "Episodes", "Mean"), means)]
    lines += ["## Figures", "", *(f"![{path.stem}]({path.name})" for path in result.figures), ""]
    lines += ["The settings and the author's figures come from github.com/frandelgado/mytorch.", ""]
    files.write(result.out / "report.md", "\n".join(lines).encode())


def _windows(runs: Runs) -> Iterator[tuple[Any, ...]]:
    for arm, (lengths, entropy, _) in runs.items():
        seeds, total = lengths.shape
        late = max(0, total - LATE) if total > LATE else total * 3 // 4
        marks = [(200, 230)] if arm == "q-learning" else [(end - 50, end) for end in (500, 1000, 1500)]
        for first, last in [*(mark for mark in marks if mark[1] < total), (late, total)]:
            yield arm, seeds, "length", first + 1, last, *bootstrap(mean, mean(lengths[:, first:last]))
        if entropy.size:
            yield arm, seeds, "entropy in bits", late + 1, total, *bootstrap(mean, mean(entropy[:, late:]))


def _interval(value: float | None, low: float | None, high: float | None) -> str:
    if value is None:
        return ""
    if low is None or high is None or low == high:
        return score_text(value)
    return f"{score_text(value)} ({score_text(low)} to {score_text(high)})"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[str]:
    return [f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows)] + [""]
