"""The counterparts of the report's figures, under its numbers, and a film of the Ant's gaits."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from pathlib import Path
from typing import TypeAlias

import numpy as np

from purerl.analysis.figures import band, figure, seeds_band
from purerl.analysis.statistics import sliding
from purerl.analysis.watch import write_gif
from purerl.classic.studies import ARMS, AUTHORS_ANT, BITS, PERFECT, STUDIES, Runs
from purerl.core.records import Array
from purerl.core.stacks import stack
from purerl.envs.tasks.ant import Ants
from purerl.nn.categorical import Categorical
from purerl.runs.disk.folder import Folder
from purerl.training.evaluate import play

Folders: TypeAlias = Mapping[str, Folder]
STAGES = (3000, 5000, 10_000, 30_000)
"""The episodes after which the report's section 7.3.6 describes the Ant's gait."""
STEPS, EVERY, FPS = 300, 3, 20
"""Five seconds, at the Ant's own speed."""
WIDTH, HEIGHT = 240, 200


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


def film_gaits(folder: Folder, path: Path) -> Path:
    """The first seed's policy at each stage that the run has passed, and at its end, side by side."""
    seed = folder.seeds()[0]
    logged = folder.episodes.table("seed", "episode", "step").astype(int).tolist()
    step_of = {episode: step for own, episode, step in logged if own == seed}
    stages = sorted({*(stage for stage in STAGES if stage in step_of), max(step_of)})
    films = [list(_walk(folder, seed, stage, step_of[stage])) for stage in stages]
    # One that has fallen stays in its last picture.
    frames = (np.hstack([film[min(t, len(film) - 1)] for film in films]) for t in range(max(map(len, films))))
    write_gif(frames, FPS, path)
    return path


def _walk(folder: Folder, seed: int, episodes: int, step: int) -> Iterator[Array]:
    """With sampled actions, as the report measures it."""
    from PIL import Image, ImageDraw

    policy = stack([folder.policy(seed, at=step)])
    with closing(Ants(1)) as ants:
        moments = play(ants, policy, np.array([seed]), np.arange(1), max_steps=STEPS, sample=True)
        for now, playing in moments:
            if now.age[0] % EVERY and playing[0]:
                continue
            image = Image.fromarray(ants.engines[0].picture(WIDTH, HEIGHT))
            pen, caption = ImageDraw.Draw(image), f"{episodes:,} episodes: {ants.info(0)['distance']:z.1f} m"
            pen.rectangle((0, 0, WIDTH, 24), "white")
            pen.line((WIDTH - 1, 0, WIDTH - 1, HEIGHT), "white", 3)
            pen.text((WIDTH / 2, 12), caption, "black", anchor="mm", font_size=15)
            yield np.array(image)


DRAW = {
    "q-learning": _q_learning,
    "optimizers": _optimizers,
    "reinforce-vs-ppo": _reinforce_vs_ppo,
    "ant": _ant,
}
