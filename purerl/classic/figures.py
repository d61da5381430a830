"""The counterparts of the report's figures, under its numbers."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np

from purerl.analysis.figures import band, figure, seeds_band
from purerl.analysis.statistics import sliding
from purerl.classic.gaits import film_gaits
from purerl.classic.studies import ARMS, AUTHORS_ANT, BITS, PERFECT, STUDIES, Runs
from purerl.core.records import Array
from purerl.nn.categorical import Categorical
from purerl.runs.disk.folder import Folder

Folders: TypeAlias = Mapping[str, Folder]


def _smoothed(per_episode: Array, window: int) -> tuple[Array, Array, Array, str]:
    """Episode numbers, the sliding mean and deviation, and an axis label. A short run gets a short window."""
    total = per_episode.shape[-1]
    window = min(window, max(1, total // 4))
    return (
        np.arange(window, total + 1),
        *sliding(per_episode, window),
        f"episode (sliding window of {window})",
    )


def _curves(
    path: Path, title: str, y: str, top: float | None, curves: Mapping[str, Array], window: int = 50
) -> Path:
    smoothed = {arm: _smoothed(values, window) for arm, values in curves.items()}
    with figure(path, x=next(iter(smoothed.values()))[3], y=y, title=title, full=len(curves) > 2) as axes:
        for arm, (x, means, _, _) in smoothed.items():
            seeds_band(axes, x, means, ARMS[arm].label)
        if top:
            axes.set_ylim(0, 1.1 * top)
    return path


def _q_learning(root: Path, runs: Runs, folders: Folders) -> Iterator[Path]:
    x, means, deviations, label = _smoothed(runs["q-learning"].lengths, 30)
    with figure(
        path := root / "figure-03.png", x=label, y="episode length", title="3. One Q-learning run"
    ) as axes:
        band(axes, x, means[0], deviations[0], "mean ± s.d. in the window")
    yield path
    with figure(
        path := root / "figure-04.png", x=label, y="episode length", title="4. Q-learning, seed by seed"
    ) as axes:
        for seed, curve in enumerate(means):
            axes.plot(x, curve, label=f"seed {seed}" if len(means) <= 10 else "")
    yield path


def _optimizers(root: Path, runs: Runs, folders: Folders) -> Iterator[Path]:
    for number, arm in enumerate(STUDIES["optimizers"], start=8):
        title = f"{number}. {ARMS[arm].label}"
        yield _curves(
            root / f"figure-{number:02}.png", title, "episode length", PERFECT, {arm: runs[arm].lengths}
        )


def _reinforce_vs_ppo(root: Path, runs: Runs, folders: Folders) -> Iterator[Path]:
    lengths = {arm: runs[arm].lengths for arm in STUDIES["reinforce-vs-ppo"]}
    yield _curves(root / "figure-11.png", "11. PPO against REINFORCE", "episode length", PERFECT, lengths)
    p, title = np.linspace(1e-9, 1 - 1e-9, 201), "12. The entropy of a choice between two"
    with figure(
        path := root / "figure-12.png", x="probability of one of them", y="entropy (bits)", title=title
    ) as axes:
        axes.plot(p, BITS * Categorical(outputs=np.log([p, 1 - p]).T).entropy())
    yield path
    for number, arms, whose in ((13, ["adam"], "REINFORCE"), (14, ["ppo-relu", "ppo"], "PPO")):
        title, entropy = f"{number}. {whose}'s entropy", {arm: runs[arm].entropy for arm in arms}
        yield _curves(root / f"figure-{number}.png", title, "entropy (bits)", 1, entropy)


def _ant(root: Path, runs: Runs, folders: Folders) -> Iterator[Path]:
    metrics, evaluations = folders["ant"].metrics, folders["ant"].evaluations
    x, means, deviations, label = _smoothed(metrics.by_seed("discounted_return"), 100)
    with figure(
        path := root / "figure-16.png", x=label, y="return, discounted at 0.99", title="16. The Ant's return"
    ) as axes:
        band(axes, x, means.mean(axis=0), deviations.mean(axis=0), "mean ± s.d. in the window")
    yield path
    entropy = {"ant": BITS * metrics.by_seed("first_head_entropy")}
    yield _curves(
        root / "figure-17.png", "17. One head's entropy", "entropy (bits)", np.log2(5), entropy, 100
    )
    at, far, spread = (
        evaluations.by_seed(name).mean(axis=0) for name in ("episode", "eval_distance", "eval_distance_std")
    )
    with figure(
        path := root / "figure-18.png", x="episode", y="distance (m)", title="18. How far the Ant walks"
    ) as axes:
        band(axes, at, far, spread, "purerl (mean ± s.d. of sampled episodes)")
        if published := {episode: metres for episode, metres in AUTHORS_ANT.items() if episode <= at[-1]}:
            axes.plot(list(published), list(published.values()), "s--", label="the author's run")
    yield path
    yield film_gaits(folders["ant"], root / "gaits.gif")


DRAW = {
    "q-learning": _q_learning,
    "optimizers": _optimizers,
    "reinforce-vs-ppo": _reinforce_vs_ppo,
    "ant": _ant,
}
