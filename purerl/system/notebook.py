"""Showing things in a Jupyter notebook. Elsewhere, nothing here imports IPython."""

import sys
from pathlib import Path
from typing import Any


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
