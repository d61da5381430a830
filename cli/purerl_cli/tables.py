"""Results as text in columns."""

import io
from collections.abc import Sequence

UNWRAPPED = 10_000
"""A width at which no name is cut or folded, so each can be copied."""


def table(header: Sequence[str], rows: Sequence[Sequence[str]], *, left: int = 1) -> str:
    """The first `left` columns are set to the left, and the rest to the right.

    A single row is one plain line. Importing Rich for it would make the shortest runs 3% slower.
    """
    if len(rows) == 1:
        return ", ".join(f"{name} {cell}".strip() for name, cell in zip(header, rows[0], strict=True))
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    grid = Table(box=None, pad_edge=False)
    for place, name in enumerate(header):
        grid.add_column(Text(name), justify="left" if place < left else "right")
    for row in rows:
        grid.add_row(*map(Text, row))
    Console(file=(text := io.StringIO()), width=UNWRAPPED, color_system=None).print(grid)
    return "\n".join(map(str.rstrip, text.getvalue().splitlines()))
