"""Frames into a window, a GIF or an MP4."""

from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.system import files
from purerl.system.extras import require
from purerl.system.screen import has_display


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
