"""A CSV log whose first column is the seed, as purerl wrote it or as a spreadsheet saved it again.

Its text is streamed, and never held in memory.
"""

import csv
import io
import logging
import os
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.experiments.sections import COUNTER_COLUMNS
from purerl.system import files


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Each value goes under its own column. The file must be as `rewrite` leaves it."""
        header = self.columns()
        if added := [name for name in columns if name not in header]:
            if header:
                logging.getLogger("purerl").warning(
                    f"{self.path} had no column {', '.join(added)}, which stays empty in its earlier rows."
                )
            self.rewrite(header := header + added, self.rows())
        if header != list(columns):
            named = (dict(zip(columns, row, strict=True)) for row in rows)
            rows = ([row.get(name) for name in header] for row in named)
        with self.path.open("a", encoding="utf-8", newline="") as file:
            csv.writer(file, lineterminator="\n").writerows(rows)

    def rewrite(self, columns: Sequence[str], rows: Iterable[Mapping[str, str]]) -> None:
        """Replace the log, in purerl's own form: commas between the cells, and the seed first."""
        if not columns:
            self.path.unlink(missing_ok=True)
            return
        with files.replacing(self.path) as file:
            text = io.TextIOWrapper(file, "utf-8", newline="")
            writer = csv.DictWriter(
                text, sorted(columns, key=lambda name: name != "seed"), lineterminator="\n"
            )
            writer.writeheader()
            writer.writerows(rows)
            text.detach()

    def sync(self) -> None:
        if self.path.exists():
            with self.path.open("ab") as file:
                os.fsync(file.fileno())

    def columns(self) -> list[str]:
        return next(read_rows(self.path), [])

    def rows(self) -> Iterator[dict[str, str]]:
        rows = read_rows(self.path)
        header = next(rows, [])
        return (dict(zip(header, cells, strict=True)) for cells in rows)

    def seeds(self) -> set[int]:
        return {int(row["seed"]) for row in self.rows()}

    def read(self, *names: str) -> Iterator[tuple[float, ...]]:
        """These columns of each row that has a value in all of them."""
        rows = read_rows(self.path)
        header = next(rows, list(names))
        if missing := [name for name in names if name not in header]:
            raise InputError(f"{self.path} has no column {missing[0]!r}.")
        places = [header.index(name) for name in names]
        for cells in rows:
            if all(values := [cells[place] for place in places]):
                try:
                    yield tuple(map(float, values))
                except ValueError:  # this names the cell
                    yield tuple(map(self._number, names, values))

    def table(self, *names: str) -> Array:
        """The same as one array, `[rows, len(names)]`."""
        return np.fromiter(chain.from_iterable(self.read(*names)), float).reshape(-1, len(names))

    def require_numbers(self, names: Sequence[str]) -> None:
        for row in self.rows():
            for name in names:
                self._number(name, row[name] or "0")

    def _number(self, name: str, cell: str) -> float:
        try:
            return float(cell)
        except ValueError:
            raise InputError(
                f"{self.path} has {cell!r} in the column {name!r}, which takes numbers such as 1234.5."
            ) from None

    def by_seed(self, name: str) -> Array:
        """A finished log's column as `[seeds, rows]`. Every seed must have equally many."""
        seeds, *_, values = np.array(sorted(self.read("seed", "episode", "step", name))).T
        return np.asarray(values.reshape(len(np.unique(seeds)), -1))

    def cut_back(self, column: str, limits: Mapping[int, int]) -> Counter[int]:
        """Drop each seed's rows past its limit in `column`, which resuming writes again. Counts the rest."""
        kept = (row for row in self.rows() if int(row[column]) <= limits.get(int(row["seed"]), -1))
        self.rewrite(self.columns() if limits else [], kept)
        return Counter(int(row["seed"]) for row in self.rows())

    def sort_by_seed(self) -> None:
        """Seeds log side by side, in whatever order they report. A finished log has one order."""
        if not self.path.exists():
            return
        starts: dict[int, array[int]] = defaultdict(lambda: array("q"))
        with files.replacing(self.path) as ordered, self.path.open("rb") as file:
            place = ordered.write(file.readline())
            for line in file:
                starts[int(line[: line.index(b",")])].append(place)
                place += len(line)
            for seed in sorted(starts):
                for place in starts[seed]:
                    file.seek(place)
                    ordered.write(file.readline())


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
