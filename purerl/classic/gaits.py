"""The Ant at the stages that the report's section 7.3.6 describes, filmed side by side."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import numpy as np

from purerl.analysis.watch import write_gif
from purerl.core.records import Array
from purerl.core.stacks import stack
from purerl.envs.tasks.ant import Ants
from purerl.runs.disk.folder import Folder
from purerl.training.evaluate import play

STAGES = (3000, 5000, 10_000, 30_000)
STEPS, EVERY, FPS = 300, 3, 20
"""Five seconds, at the Ant's own speed."""
WIDTH, HEIGHT = 240, 200


def film_gaits(folder: Folder, path: Path) -> Path:
    """The first seed's policy at each stage that the run has passed, and at its end."""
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
