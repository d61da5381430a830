"""Where pictures can be shown: on a screen, in a notebook, or nowhere. Nothing here imports IPython."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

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


def in_notebook() -> bool:
    """Whether this is a kernel, whose cells can show pictures. IPython in a terminal is none."""
    ipython = sys.modules.get("IPython")
    return ipython is not None and getattr(ipython.get_ipython(), "kernel", None) is not None


def display(forms: dict[str, Any], **options: Any) -> Any:
    """Show one thing, given by MIME type. With `display_id=True`, what comes back can update it."""
    return sys.modules["IPython.display"].display(forms, raw=True, **options)


def show_picture(path: Path) -> None:
    from base64 import b64encode

    data, kind = b64encode(path.read_bytes()).decode(), path.suffix[1:].lower()
    if kind in ("png", "jpg"):
        display({f"image/{kind.replace('jpg', 'jpeg')}": data, "text/plain": path.name})
    elif kind in ("gif", "svg"):
        source = f"data:image/{kind.replace('svg', 'svg+xml')};base64,{data}"
        display({"text/html": f'<img src="{source}">', "text/plain": path.name})
    elif kind == "mp4":
        video = f'<video controls loop src="data:video/mp4;base64,{data}"></video>'
        display({"text/html": video, "text/plain": path.name})
