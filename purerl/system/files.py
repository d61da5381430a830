"""Writing files, so that a crash or a full disk leaves the old one whole."""

import csv
import io
import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from purerl.core.errors import InputError

PARTIAL = ".partial"
C_MARK = "/* A policy exported by purerl. Exporting again replaces this file."
"""The first line of an exported header. A header without it is someone's own work."""
_BEGINNINGS = {
    ".h": re.escape(C_MARK.encode()),
    ".png": rb"\x89PNG",
    ".jpg": rb"\xff\xd8",
    ".gif": rb"GIF8",
    ".pdf": rb"%PDF",
    ".svg": rb".*<svg",
    ".mp4": rb".{4}ftyp",
    ".onnx": rb"\x08.\x12",
    ".safetensors": rb'.{8}\{"',
}
_OWN_POLICIES = (
    r"/(checkpoints/seed-\d+/(last|best|chosen)|kept/seed-\d+/step-\d+|start/seed-\d+)\.safetensors$"
)
_OWN_FILES = {
    "episodes.csv": r"config\.toml|result\.json|curve\.png|error\.txt|\.lock"
    r"|estimates\.json|teacher\.safetensors|(episodes|metrics|evaluations|extensions|edits)\.csv",
    "sweep.json": r"sweep\.json|ranking\.png",
    "tune.json": r"tune\.(json|db)|best\.toml|trials\.csv|importance\.png|result\.json",
    "report.md": r"figure-\d\d\.png|gaits\.gif",
}
"""For the file that marks a run, a sweep, a search or a reproduction: what purerl writes beside it."""


def output_file(path: str | Path, *suffixes: str, kind: str = "") -> Path:
    """Check where a result is to go, before the work of making it. It may replace only its own like.

    The name must end in one of `suffixes`, which gives its type. A file of any name has the type `kind`.
    """
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} should end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file's name.")
    if blocking := [parent for parent in path.parents if parent.is_file()]:
        raise InputError(f"{path} cannot be written, since {blocking[0]} is a file.")
    if _belongs_to_a_run(path.resolve()):
        raise InputError(f"{path} is one of a run's own files. Choose another name.")
    if path.exists() and not _may_replace(path, kind := kind or path.suffix.lower()):
        reason = "is not a header that purerl exported" if kind == ".h" else "is a file of another type"
        raise InputError(f"{path} exists, and {reason}. Choose another name.")
    return path


def _belongs_to_a_run(path: Path) -> bool:
    if re.search(_OWN_POLICIES, path.as_posix(), re.IGNORECASE):
        return True
    return any(
        re.fullmatch(names, path.name.lower()) and path.with_name(mark).exists()
        for mark, names in _OWN_FILES.items()
    )


def _may_replace(path: Path, kind: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        beginning = file.read(1024)
    return not beginning or (kind in _BEGINNINGS and bool(re.match(_BEGINNINGS[kind], beginning, re.DOTALL)))


def numbered(path: Path) -> Iterator[Path]:
    """`path`, then the same with -2, -3, ... after its stem."""
    yield path
    yield from (path.with_stem(f"{path.stem}-{number}") for number in count(2))


def unused(path: Path) -> Path:
    return next(each for each in numbered(path) if not each.exists())


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(path.name + PARTIAL)
    partial.unlink(missing_ok=True)  # what a crash left, or a link that leads elsewhere
    try:
        with partial.open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """Where to write the files of a new folder, which then appears with all of them at once."""
    place = path.with_suffix(PARTIAL)
    shutil.rmtree(place, ignore_errors=True)  # what a crash left of it
    place.unlink(missing_ok=True)  # or a link of that name
    yield place
    place.rename(path)


def write(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_json(path: Path, data: object) -> None:
    write(path, json.dumps(data, indent=1).encode())


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[object]]) -> None:
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *rows])
    write(path, text.getvalue().encode())
