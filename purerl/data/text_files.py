"""A CSV file as people save it: with any usual separator, a title, empty rows or decimal commas."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.data.names import has_actions
from purerl.data.table import TEXT, Table
from purerl.experiments.data_config import DataConfig

TITLE_LINES, CELLS_AT_ONCE = 50, 50_000


def read_csv(path: Path, config: DataConfig, actions: Sequence[str]) -> Table:
    """`actions` are names that the header may have, beside those of the settings."""
    try:
        with path.open(encoding=config.encoding, newline="") as file:
            top = list(islice(file, TITLE_LINES))
            if any("\0" in line for line in top):
                raise UnicodeError
            start, separator = _header_place(top, config, actions)
            rows = _rows(path, chain(top[start:], file), start, separator)
            header = [cell.strip() for cell in next(rows, (0, []))[1]]
            columns, lines = _columns(path, header, rows)
    except (UnicodeError, LookupError):
        raise InputError(
            f"{path} cannot be read as {config.encoding} text. Save it as CSV UTF-8, or name its encoding, "
            "as in --set data.encoding=cp1252 or utf-16."
        ) from None
    if config.decimal:
        return Table(str(path), columns, lines, config.decimal, {".": ",", ",": "."}[config.decimal])
    return Table(str(path), columns, lines, *_marks(columns, separator))


def _header_place(top: list[str], config: DataConfig, actions: Sequence[str]) -> tuple[int, str]:
    """The header is the first line that names an action. Failing that, it is the first of the widest."""

    def merit(place: tuple[int, str]) -> tuple[bool, int, int]:
        cells = [cell.strip(' "') for cell in top[place[0]].strip().split(place[1]) if cell.strip()]
        named = len(cells) > 1 and has_actions(cells, config, actions)
        return (True, -place[0], len(cells)) if named else (False, len(cells), -place[0])

    return max(((line, mark) for line in range(len(top)) for mark in ",;\t|"), key=merit, default=(0, ","))


def _rows(path: Path, text: Iterator[str], start: int, separator: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if cells and (cells[0].strip() or "".join(cells).strip()):
                yield start + reader.line_num, cells
    except csv.Error as error:
        raise InputError(f"{path}, row {start + reader.line_num}: {error}. Is a quote left open?") from None


def _columns(
    path: Path, header: list[str], rows: Iterator[tuple[int, list[str]]]
) -> tuple[dict[str, Array], Array]:
    if twice := [name for name, count in Counter(header).items() if name and count > 1]:
        raise InputError(f"{path} has two columns called {twice[0]!r}. Rename one.")
    width, lines = len(header), [np.zeros(0, np.int64)]
    nothing: Array = np.zeros(0, TEXT)
    pieces = {place: [nothing] for place, name in enumerate(header) if name}
    while block := list(islice(rows, max(100, CELLS_AT_ONCE // max(width, 1)))):
        cells: list[str] = []
        kept = []
        for line, row in block:
            if len(row) != width:
                if "".join(row[width:]).strip():
                    raise InputError(
                        f"{path}, row {line}: it has {len(row)} cells, but the header has {width}."
                    )
                row = (row + [""] * width)[:width]
            if row != header:  # files that were joined repeat it
                cells += row
                kept.append(line)
        lines.append(np.array(kept, np.int64))
        for place, own in pieces.items():
            own.append(np.array(cells[place::width], TEXT))
    return {header[place]: np.concatenate(pieces.pop(place)) for place in list(pieces)}, np.concatenate(lines)


def _marks(columns: dict[str, Array], separator: str) -> tuple[str, str]:
    """The decimal mark, and the one between thousands if some number shows both.

    `1,234` alone shows neither, except between semicolons, which go with decimal commas.
    """
    decimal = "."
    for column in columns.values():
        for cell in map(str.strip, column[np.strings.find(column, ",") >= 0][:1000].tolist()):
            if both := re.fullmatch(r"[-+]?\d{1,3}(?:([.,])\d{3})+(?!\1)([.,])\d+", cell):
                return both[2], both[1]
            grouped = separator != ";" and re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", cell)
            if re.fullmatch(r"[-+]?[\d\xa0\u202f]*,\d+([eE][-+]?\d+)?", cell) and not grouped:
                decimal = ","
    return decimal, ""
