"""Columns as they were stored, and their cells as numbers, flags, texts or times."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple
from unicodedata import normalize

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.core.spaces import Spaces, plain

TEXT = np.dtypes.StringDType()
MISSING = ("", "nan", "na", "n/a", "#n/a", "<na>", "nat", "null")
_TRUTH = {"true": 1.0, "false": 0.0}
_FLAGS = _TRUTH | {"yes": 1.0, "no": 0.0, "y": 1.0, "n": 0.0, "t": 1.0, "f": 0.0}
_DAYS = ("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%Y/%m/%d", "%d-%b-%Y", "%d %b %Y")
_HOURS = ("%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
_TIMES = (*_DAYS, *_HOURS, *(f"{day} {hour}" for day in (*_DAYS, "%Y-%m-%d") for hour in _HOURS))

AS_A_CHOICE = "is not a number. If the column holds choices, list them in data.choices."


class Table(NamedTuple):
    """Columns of one length. Each holds numbers, times or text."""

    label: str
    columns: dict[str, Array]
    lines: Array | None = None
    """The line of a text file on which each row stands."""
    decimal: str = "."
    grouping: str = ""
    """The mark between thousands, if there is known to be one."""
    action_kind: str | None = None
    """What the file itself says of its actions."""
    spaces: Spaces | None = None
    """And of its spaces."""

    def place(self, row: int, name: str) -> str:
        where = f"row {row} (counting from 0)" if self.lines is None else f"row {self.lines[row]}"
        return f"{where}, column {name!r}"

    def fault(self, row: int, name: str, problem: str) -> InputError:
        return InputError(f"{self.label}, {self.place(row, name)}: {problem}")

    def refuse(self, bad: Array, name: str, problem: str) -> None:
        """Fail at the first row that is `bad`, and quote its cell."""
        if count := np.count_nonzero(bad):
            cell = str(self.columns[name][row := int(bad.argmax())]).strip()
            others = f" The column has {count:,} such rows." if count > 1 else ""
            raise self.fault(row, name, f"{f'{cell!r:.60}' if cell else 'an empty cell'} {problem}{others}")

    def is_text(self, name: str) -> bool:
        """Whether a column holds words. One number among them makes it a column of numbers with faults."""
        if (column := self.columns[name]).dtype != TEXT:
            return False
        cells = {plain(cell) for cell in column[:: max(1, len(column) // 1000)].tolist()} - set(MISSING)
        number = re.compile(r"\W*_?\d[\d.,_']*(e[-+]?\d+)?(_?\W+\w?|_\w{1,3})?")
        return bool(cells - set(_TRUTH)) and not any(map(number.fullmatch, cells))

    def numbers(self, name: str, *, blanks: bool = False, words: dict[str, float] = _TRUTH) -> Array:
        """Finite numbers. With `blanks`, a missing one is NaN."""
        if (values := self.columns[name]).dtype == TEXT:
            values = self._parsed(name, words)
        elif values.dtype.kind not in "biuf":
            raise self.fault(0, name, f"it holds {values.dtype}, where numbers are needed.")
        bad = np.isinf(values) if blanks else ~np.isfinite(values)
        self.refuse(
            bad, name, "stands where a finite number is needed. Fill it in, or end the episode before it."
        )
        return values

    def _parsed(self, name: str, words: dict[str, float]) -> Array:
        cells = self.columns[name]
        if self.grouping:
            grouped = re.compile(rf"\W*[1-9]\d{{0,2}}([{self.grouping}]\d{{3}})+([{self.decimal}]\d+)?\s*")
            odd = np.strings.find(cells, self.grouping) >= 0
            odd[odd] = [not grouped.fullmatch(cell) for cell in cells[odd]]
            self.refuse(odd, name, f"is no number in a table whose decimal mark is {self.decimal!r}.")
            cells = np.strings.replace(cells, self.grouping, "")
        advice = "is not a number. If its marks are the cause, set data.decimal to '.' or ','."
        if self.decimal == ",":
            self.refuse(
                np.strings.find(cells, ".") >= 0, name, "has a point, among decimal commas. Set data.decimal."
            )
            cells = np.strings.replace(cells, ",", ".")
        with suppress(ValueError):
            return cells.astype(np.float64)
        texts, codes = distinct(cells)
        known: dict[str, float] = dict.fromkeys(MISSING, np.nan) | words
        values = [known.get(plain(text), _number(text)) for text in texts]
        bad = np.array([value is None for value in values])[codes]
        self.refuse(bad, name, advice if "," in self.columns[name][bad.argmax()] else AS_A_CHOICE)
        return np.array(values, float)[codes]

    def flags(self, name: str) -> Array:
        """An empty cell is false."""
        values = np.nan_to_num(self.numbers(name, blanks=True, words=_FLAGS))
        self.refuse((values != 0) & (values != 1), name, "should be true or false, or 1 or 0.")
        return np.asarray(values == 1)

    def identities(self, name: str) -> Array:
        """Numbers that are equal where the cells are, and that sort as they do."""
        if (column := self.columns[name]).dtype != TEXT:
            self.refuse(column != column, name, "names no episode.")
            return column
        texts, codes = distinct(column)
        texts = [text.strip() for text in texts]
        self.refuse(
            np.array([text.lower() in ("", "nan") for text in texts])[codes], name, "names no episode."
        )
        keys = [(_number(text) or 0, re.sub(r"^(\d+)[.,]0+$", r"\1", text)) for text in texts]
        ranks = {key: rank for rank, key in enumerate(sorted(set(keys)))}
        return np.array([ranks[key] for key in keys])[codes]

    def moments(self, name: str, form: str | None) -> Array:
        """Steps as they are, and times in seconds."""
        if (column := self.columns[name]).dtype.kind in "mM":
            self.refuse(np.isnat(column), name, "is no time.")
            return np.asarray((column - column.min()) / np.timedelta64(1, "s"))
        first = str(column[0]).strip()
        if column.dtype != TEXT or (not form and _number(first.replace(",", ".")) is not None):
            return self.numbers(name).astype(np.float64)
        texts, codes = distinct(column)
        readers: list[Callable[[str], datetime]] = [
            partial(_time, each) for each in ([form] if form else _TIMES)
        ]
        if not form and _seconds(datetime.fromisoformat, first) is not None:
            readers = [datetime.fromisoformat]
        readers = [read for read in readers if _seconds(read, first) is not None] or readers[:1]
        readings = [np.array([_seconds(read, text) for text in texts], float) for read in readers]
        best, *others = sorted(readings, key=lambda each: np.isnan(each).sum())
        advice = "Set data.time_format, as in '%d/%m/%Y %H:%M', or set data.order='' to keep the rows' order."
        self.refuse(np.isnan(best)[codes], name, f"is no time that purerl can read. {advice}")
        for other in others:
            if not np.isnan(other).any():
                self.refuse(
                    (other - other[0] != best - best[0])[codes],
                    name,
                    f"may give the day or the month first. {advice}",
                )
        return np.asarray(best[codes])


def distinct(cells: Array) -> tuple[list[str], Array]:
    """The different texts, in order of appearance, and each cell's place among them."""
    seen: dict[str, int] = {}
    codes = np.fromiter((seen.setdefault(cell, len(seen)) for cell in cells), np.int64, len(cells))
    return list(seen), codes


def _number(text: str) -> float | None:
    try:
        return float(normalize("NFKC", re.sub("[\xa0\u202f]", "", text)).replace("−", "-"))
    except ValueError:
        return None


def _time(form: str, text: str) -> datetime:
    return datetime.strptime(text, form)


def _seconds(read: Callable[[str], datetime], text: str) -> float | None:
    try:
        moment = read(text.strip())
    except ValueError:
        return None
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
