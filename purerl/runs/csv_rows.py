"""The rows of a log, as purerl wrote them or as a spreadsheet or pandas saved them again."""

import csv
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from purerl.core.errors import InputError
from purerl.experiments.experiment import COUNTER_COLUMNS

_INDEX = re.compile(r"(Unnamed: \d+(\.\d+)?)?")
"""What pandas calls its index, or a column with no name."""
_WHOLE = re.compile(r"(\d+)(?:\.00?)?")


def read_rows(path: Path) -> Iterator[list[str]]:
    """The header and then each row, with no index column, empty row or decimal comma."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            yield from _rows(path, file)
    except FileNotFoundError:
        return
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as CSV in UTF-8.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file: {error}.") from None


def _rows(path: Path, file: Iterable[str]) -> Iterator[list[str]]:
    lines = ((number, line) for number, line in enumerate(file, start=1) if line.strip(',;" \t\n'))
    _, first = next(lines, (0, ""))
    if not first.endswith("\n"):  # nothing, or the half of a header that a crash left
        return
    separator, header = _header(path, first)
    kept = [place for place, name in enumerate(header) if not _INDEX.fullmatch(name)]
    counters = [place for place in kept if header[place] in COUNTER_COLUMNS]
    yield [header[place] for place in kept]
    own = ",".join(r"\d+" if name in COUNTER_COLUMNS else r"[-+.\w]*" for name in header)
    is_own = re.compile(own + "\n" if separator == "," and len(kept) == len(header) else "(?!)").fullmatch
    for number, line in lines:
        if is_own(line):  # as purerl wrote it, which needs none of what follows
            yield line[:-1].split(",")
            continue
        cells = _cells(line, separator)
        if separator == ";":
            cells = [cell.replace(",", ".") for cell in cells]
        if not line.endswith("\n") and _is_half(cells, header):
            return
        if len(cells) <= kept[-1] or any(cells[kept[-1] + 1 :]):
            raise InputError(f"{path}, line {number}: it has {len(cells)} cells for {kept[-1] + 1} columns.")
        for place in counters:
            if not cells[place].isdecimal():
                cells[place] = _whole(cells[place], f"{path}, line {number}: {header[place]}")
        yield [cells[place] for place in kept]


def _header(path: Path, line: str) -> tuple[str, list[str]]:
    for separator in ",;\t":
        if "seed" in (names := _cells(line, separator)):
            if twice := [name for name in names if name and names.count(name) > 1]:
                raise InputError(f"{path} has the column {twice[0]!r} twice.")
            return separator, names
    raise InputError(
        f"{path} has no column 'seed' in its first row, {line.strip()[:60]!r}. "
        "That row must name the columns, with commas, semicolons or tabs between them."
    )


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True))]


def _is_half(cells: list[str], header: list[str]) -> bool:
    """Whether a last line without a newline is one that a crash broke off."""
    return len(cells) < len(header) or cells[-1].endswith(("-", "+", "e", "\0"))


def _whole(cell: str, where: str) -> str:
    if not (found := _WHOLE.fullmatch(cell)):
        raise InputError(f"{where} is {cell!r}, and should be a whole number in plain digits.")
    return found[1]
