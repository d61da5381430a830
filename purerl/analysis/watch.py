"""Seeing a policy play: in a window, or as a film."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import gymnasium
import numpy as np

from purerl.core.errors import InputError, RunError
from purerl.core.records import Array, settings
from purerl.envs.adapters.checked import Checked
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.making import EnvFactory
from purerl.policies.lineup import is_sampled
from purerl.runs.players import arrange
from purerl.runs.scores import as_behaviour, playing_changes
from purerl.system import files
from purerl.system.commands import missing, require
from purerl.system.display import NO_OPENGL, drawing_without_a_display, has_display, in_notebook, show_picture
from purerl.training.evaluate import play

FILM_FPS = 25
"""Faster simulations skip frames to come near this: drawing is slow, and GIF players cap their rate."""
_CANNOT_RENDER = (
    "This environment does not render: with render_mode='rgb_array', render() must return an image."
)


@settings
class Showing:
    """The episode that `watch` played."""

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
    at: int | None = None,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> Showing:
    """Play one episode of a run's policy, or a shipped one's, in a window or into a .gif or .mp4 file.

    A notebook shows the film in its cell. The other arguments are as for `evaluate_run`.
    """
    path = None if video is None else _film_file(video)
    asked = playing_changes(changes, seed=seed, sample=sample, max_steps=max_steps)
    with drawing_without_a_display(), borrowed_generators, ExitStack() as held:
        if path is None and in_notebook():
            path = Path(held.enter_context(TemporaryDirectory()), "film.gif")
        match = arrange(
            run_dir, env, asked, best=best, at=at, run_seed=run_seed, allow=allow, first_only=True
        )
        [(own_seed, player)] = match.players.items()
        source, behaviour = as_behaviour(player, match.source)
        try:
            shown = held.enter_context(source.checked(1, render=True))
        except RunError as error:  # a moment ago it could be made, without a render_mode
            raise InputError(f"{_CANNOT_RENDER} Making it so raised {error.__cause__!r}.") from error
        moments = play(
            shown,
            behaviour,
            np.array([match.seed_of(own_seed)]),
            np.arange(1),
            max_steps=max_steps,
            sample=match.config.sample or is_sampled(behaviour),
        )
        now, playing = first = next(moments)
        fps = getattr(shown.envs[0], "metadata", {}).get("render_fps") or FILM_FPS
        skip = max(1, round(fps / FILM_FPS))
        frames = (_frame(shown) for _ in chain([first], moments) if now.age[0] % skip == 0 or not playing[0])
        if path is None:
            show(frames, fps / skip, f"purerl: {match.source.config.id}")
        else:
            (write_gif if path.suffix.lower() == ".gif" else write_mp4)(frames, fps / skip, path)
            if in_notebook():
                show_picture(path)
    return Showing(steps=int(now.age[0]), total_return=float(now.total[0]), cut=bool(playing[0]))


def _film_file(video: str | Path) -> Path:
    path = files.output_file(video, ".gif", ".mp4")
    if path.suffix.lower() == ".mp4":
        require("video", "An .mp4 film", "imageio_ffmpeg")
    return path


def _frame(simulator: Checked) -> Array:
    try:
        frame = simulator.render()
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
    if np.ndim(frame) != 3:
        raise InputError(_CANNOT_RENDER)
    return np.array(np.asarray(frame)[..., :3], np.uint8, order="C")


def show(frames: Iterator[Array], fps: float, title: str) -> None:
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


def write_gif(frames: Iterator[Array], fps: float, path: Path) -> None:
    from PIL import Image

    first, *rest = (Image.fromarray(frame).quantize(64, Image.Quantize.FASTOCTREE) for frame in frames)
    with files.replacing(path) as file:
        first.save(file, "gif", save_all=True, append_images=rest, duration=round(100 / fps) * 10, loop=0)


def write_mp4(frames: Iterator[Array], fps: float, path: Path) -> None:
    from imageio_ffmpeg import write_frames

    first = next(frames)
    with TemporaryDirectory() as scratch:
        film = Path(scratch, "film.mp4")
        with closing(write_frames(str(film), first.shape[1::-1], fps=fps, macro_block_size=2)) as encoder:
            encoder.send(None)
            for frame in chain([first], frames):
                encoder.send(frame)
        files.write(path, film.read_bytes())
