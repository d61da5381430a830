"""Drawing on a machine that may have no display."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

NO_OPENGL = (
    "This environment draws with OpenGL, and there is no display. Install a software renderer, and leave "
    "MUJOCO_GL unset. On Debian or Ubuntu: apt install libosmesa6"
)


def has_display() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY"))


@contextmanager
def drawing_without_a_display() -> Iterator[None]:
    """MuJoCo opens a window even to draw an array, unless it is told of another way before its import."""
    renderer = None if has_display() or "MUJOCO_GL" in os.environ else _renderer()
    if renderer is None:
        yield
        return
    os.environ["MUJOCO_GL"] = renderer
    try:
        yield
    finally:
        del os.environ["MUJOCO_GL"]


def _renderer() -> str | None:
    from ctypes.util import find_library
    from importlib.util import find_spec

    libraries = ("OSMesa", "EGL") if find_spec("mujoco") else ()
    return next((name.lower() for name in libraries if find_library(name)), None)
