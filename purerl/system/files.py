"""Writing files, so that a crash or a full disk leaves the old one whole."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO

from purerl.core.errors import InputError

PARTIAL = ".partial"


def output_file(path: str | Path, *suffixes: str) -> Path:
    """Check where a result is to go, before the work of making it."""
    path = Path(path)
    if suffixes and path.suffix.lower() not in suffixes:
        raise InputError(f"{path} should end in {' or '.join(suffixes)}.")
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file's name.")
    return path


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
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)
