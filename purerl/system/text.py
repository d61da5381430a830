"""Results as text for `print`, and as a table for a notebook."""

import re
from collections.abc import Sequence
from math import floor, isfinite, log10
from typing import NamedTuple
from unicodedata import combining, east_asian_width

DIGITS = 5
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""What a terminal would obey, or cannot show."""


def harmless(text: str) -> str:
    """All that a command prints passes here, since any of it may quote a stranger's file."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def score_text(score: float) -> str:
    """Five significant digits, and never fewer than one decimal: 0.965, 36.333, 500.0, 123456.7."""
    if not isfinite(score) or not 1e-4 <= abs(score) < 1e12:
        return f"{float(score):.{DIGITS}}"
    decimals = max(1, DIGITS - 1 - floor(log10(abs(score))))
    return str(round(float(score), decimals))


def _width(text: str) -> int:
    """In a terminal's columns, of which a Chinese character takes two."""
    return sum(1 + (east_asian_width(each) in "WF") - bool(combining(each)) for each in text)


class Summary(NamedTuple):
    """A result for people: a table, sentences under it, and any warnings, which come first."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    sentences: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def as_text(self) -> str:
        gap = [""] if self.rows and self.sentences else []
        return "\n".join([*self.warnings, *[""] * bool(self.warnings), *self._table(), *gap, *self.sentences])

    def _table(self) -> list[str]:
        """A single row is one plain line. Otherwise names stand to the left, and numbers to the right."""
        if len(self.rows) <= 1:
            named = (zip(self.header, row, strict=True) for row in self.rows)
            return [", ".join(f"{name} {cell}".strip() for name, cell in row) for row in named]
        columns = []
        for place, cells in enumerate(zip(self.header, *self.rows, strict=True)):
            has_numbers = place > 0 and any(cell.lstrip("-")[:1].isdigit() for cell in cells[1:])
            widest = max(map(_width, cells))
            padded = ((cell, " " * (widest - _width(cell))) for cell in cells)
            columns.append([space + cell if has_numbers else cell + space for cell, space in padded])
        return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]

    def as_html(self) -> str:
        from html import escape

        def row(cells: Sequence[str], tag: str) -> str:
            return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

        body = "".join(row(cells, "td") for cells in self.rows)
        table = f"<table><thead>{row(self.header, 'th')}</thead><tbody>{body}</tbody></table>" if body else ""
        above, below = (
            "".join(f"<p>{escape(x)}</p>" for x in each) for each in (self.warnings, self.sentences)
        )
        return f'<div class="tex2jax_ignore mathjax_ignore">{above}{table}{below}</div>'  # a $ is text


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
