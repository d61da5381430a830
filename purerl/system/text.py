"""Results as text for `print`, and as a table for a notebook."""

from collections.abc import Sequence
from math import floor, isfinite, log10
from typing import NamedTuple

DIGITS = 5


def score_text(score: float) -> str:
    """Five significant digits, and never fewer than one decimal: 0.965, 36.333, 500.0, 123456.7."""
    if not isfinite(score) or not 1e-4 <= abs(score) < 1e12:
        return f"{float(score):.{DIGITS}}"
    decimals = max(1, DIGITS - 1 - floor(log10(abs(score))))
    return str(round(float(score), decimals))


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
