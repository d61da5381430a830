"""Showing things in a Jupyter notebook. Elsewhere, nothing here imports IPython."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple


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


class Summary(NamedTuple):
    """A result for people: a table, and sentences under it."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    sentences: Sequence[str]

    def as_text(self) -> str:
        lines = [self.header, *self.rows] if self.rows else []
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        table = ["  ".join(map(str.ljust, line, widths)).rstrip() for line in lines]
        return "\n".join([*table, *self.sentences])

    def as_html(self) -> str:
        from html import escape

        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>" if body else ""
        sentences = "".join(f"<p>{escape(each)}</p>" for each in self.sentences)
        return f'<div class="tex2jax_ignore mathjax_ignore">{table}{sentences}</div>'  # a $ is text


class Readable:
    """A result that `print` and a notebook show as its summary."""

    def summary(self) -> Summary:
        raise NotImplementedError

    def __str__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        return {"text/plain": str(self), "text/html": self._repr_html_()}
