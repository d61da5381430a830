"""A CSV log whose first column is the seed. It is streamed, so no run is too long for memory."""

import csv
import os
from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.system import files


class Log:
    def __init__(self, path: Path) -> None:
        self.path = path

    def append(self, columns: Sequence[str], rows: Iterable[Sequence[float | None]]) -> None:
        with self.path.open("a", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            if not file.tell():
                writer.writerow(columns)
            writer.writerows(rows)

    def sync(self) -> None:
        if self.path.exists():
            with self.path.open("ab") as file:
                os.fsync(file.fileno())

    def columns(self) -> list[str]:
        return next(self._records(), [])

    def read(self, *names: str) -> Iterator[tuple[float, ...]]:
        """These columns of each row that has a value in all of them."""
        records = self._records()
        header = next(records, names)
        try:
            places = [header.index(name) for name in names]
            for cells in records:
                if all(values := [cells[place] for place in places]):
                    yield tuple(map(float, values))
        except (ValueError, IndexError) as error:
            raise InputError(f"{self.path} is damaged: {error}.") from None

    def by_seed(self, name: str) -> Array:
        """A finished log's column as `[seeds, rows]`. Every seed must have equally many."""
        seeds, values = np.array(list(self.read("seed", name))).T
        return np.asarray(values.reshape(len(np.unique(seeds)), -1))

    def cut_back(self, column: str, limits: Mapping[int, int]) -> None:
        """Drop each seed's rows past its limit in `column`: resuming will write them again."""
        if not self.path.exists():
            return
        lines = self._lines()
        with files.replacing(self.path) as kept:
            kept.write(next(lines, "").encode())
            for line, (seed, value) in zip(lines, self.read("seed", column), strict=True):
                if value <= limits.get(int(seed), 0):
                    kept.write(line.encode())

    def sort_by_seed(self) -> None:
        """Seeds log side by side, in whatever order they report. A finished log has one order."""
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

    def _lines(self) -> Iterator[str]:
        """The complete lines. A crash can leave half of one at the end."""
        if self.path.exists():
            with self.path.open(encoding="utf-8-sig", errors="replace") as file:
                yield from (line for line in file if line.endswith("\n") and line.strip())

    def _records(self) -> Iterator[list[str]]:
        return csv.reader(self._lines())
