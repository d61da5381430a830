"""Seeing a policy play: in a window, or as a film."""

import re
from collections.abc import Collection, Iterator
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import gymnasium
import numpy as np

from purerl.core.errors import InputError, RunError
from purerl.core.records import Array, settings
from purerl.core.stacks import stack
from purerl.envs.generators import borrowed_generators
from purerl.envs.making import Env
from purerl.envs.source import source_of
from purerl.experiments.overrides import given
from purerl.runs.folder import find_run
from purerl.runs.loading import load_experiment
from purerl.system import files
from purerl.system.extras import missing, require
from purerl.system.screen import NO_OPENGL, drawing_without_a_display, has_display
from purerl.training.evaluate import play

FILM_FPS = 25
"""Faster simulations skip frames to come near this: drawing is slow, and GIF players cap their rate."""
_CANNOT_RENDER = (
    "This environment does not render: with render_mode='rgb_array', render() must return an image."
)


@settings
class Showing:
    steps: int
    total_return: float
    cut: bool
    """Whether the film stopped before the episode did."""


def watch(
    run_dir: str | Path,
    video: str | Path | None = None,
    *,
    max_steps: int = 1000,
    seed: int | None = None,
    sample: bool = False,
    best: bool = False,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> Showing:
    """Play one episode of a run's policy, or a shipped one's, in a window or into a .gif or .mp4 file.

    `allow` is as for `run`.
    """
    folder = find_run(run_dir, shipped=True)
    path = None if video is None else _film_file(video)
    run_seed = folder.seeds(run_seed)[0]
    policy = folder.policy(run_seed, best=best)
    changes = {"eval.max_steps": max_steps, "seed": run_seed} | given(seed=seed)
    with drawing_without_a_display(), borrowed_generators, ExitStack() as held:
        experiment = load_experiment(folder.config, changes, allow=allow, trains=False)
        source = source_of(experiment.env).as_seen_by(policy.spaces)
        try:
            shim = held.enter_context(source.shim(1, render=True))
        except RunError as error:  # a moment ago it could be made, without a render_mode
            raise InputError(f"{_CANNOT_RENDER} Making it so raised {error.__cause__!r}.") from error
        [env] = shim.envs
        moments = play(
            shim,
            stack([policy]),
            np.array([experiment.seed]),
            np.arange(1),
            max_steps=max_steps,
            sample=sample,
        )
        now, playing = first = next(moments)
        fps = env.metadata.get("render_fps") or FILM_FPS
        skip = max(1, round(fps / FILM_FPS))
        frames = (_frame(env) for _ in chain([first], moments) if now.age[0] % skip == 0 or not playing[0])
        if path is None:
            _show(frames, fps / skip, f"purerl: {experiment.env.id}")
        else:
            (_write_gif if path.suffix.lower() == ".gif" else _write_mp4)(frames, fps / skip, path)
    return Showing(steps=int(now.age[0]), total_return=float(now.total[0]), cut=bool(playing[0]))


def _film_file(video: str | Path) -> Path:
    path = files.output_file(video, ".gif", ".mp4")
    if path.suffix.lower() == ".mp4":
        require("video", "An .mp4 film", "imageio_ffmpeg")
    return path


def _frame(env: Env) -> Array:
    try:
        frame = env.render()
    except NotImplementedError:
        frame = None
    except gymnasium.error.DependencyNotInstalled as error:
        raise InputError(
            missing("video", "Drawing this environment") if "pygame" in str(error) else str(error)
        ) from None
    except Exception as error:
        if re.search("OpenGL|EGL|OSMesa", repr(error)) and not has_display():
            raise InputError(NO_OPENGL) from error
        raise InputError(f"{_CANNOT_RENDER} It raised {error!r}.") from error
    if np.ndim(frame) != 3:  # type: ignore[arg-type]
        raise InputError(_CANNOT_RENDER)
    return np.array(np.asarray(frame)[..., :3], np.uint8, order="C")


def _show(frames: Iterator[Array], fps: float, title: str) -> None:
    frames = chain([next(frames)], frames)  # a film is good advice only for an environment that draws
    if not has_display():
        raise InputError("There is no display for a window. Write a film instead: add --video film.gif")
    require("video", "A window", "pygame")
    import pygame

    clock, screen = pygame.time.Clock(), None
    try:
        for frame in frames:
            if screen is None:
                pygame.display.init()
                screen = pygame.display.set_mode(frame.shape[1::-1])
                pygame.display.set_caption(title)
            screen.blit(pygame.surfarray.make_surface(frame.swapaxes(0, 1)), (0, 0))
            pygame.display.flip()
            if pygame.event.get(pygame.QUIT):
                return
            clock.tick(fps)
    except pygame.error as error:
        raise InputError(
            f"Cannot open a window ({error}). Write a film instead: add --video film.gif"
        ) from None
    finally:
        pygame.display.quit()


def _write_gif(frames: Iterator[Array], fps: float, path: Path) -> None:
    from PIL import Image

    first, *rest = (Image.fromarray(frame).quantize(64, Image.Quantize.FASTOCTREE) for frame in frames)
    with files.replacing(path) as file:
        first.save(file, "gif", save_all=True, append_images=rest, duration=round(100 / fps) * 10, loop=0)


def _write_mp4(frames: Iterator[Array], fps: float, path: Path) -> None:
    from imageio_ffmpeg import write_frames

    first = next(frames)
    with TemporaryDirectory() as scratch:
        film = Path(scratch, "film.mp4")
        with closing(write_frames(str(film), first.shape[1::-1], fps=fps, macro_block_size=2)) as encoder:
            encoder.send(None)
            for frame in chain([first], frames):
                encoder.send(frame)
        files.write(path, film.read_bytes())
