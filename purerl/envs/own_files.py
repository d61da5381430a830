"""The files that an environment starts anew, which a second copy of it would overwrite."""

import gc
import io
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from hashlib import file_digest
from pathlib import Path
from typing import Any

_watches: list[set[Path]] = []


@contextmanager
def truncations(*, watch: bool = True) -> Iterator[set[Path]]:
    """The paths that Python opens with truncation meanwhile. An inner watch keeps its own to itself."""
    if watch:
        _listen()
    _watches.append(paths := set[Path]())
    try:
        yield paths
    finally:
        _watches.pop()


@cache
def _listen() -> None:
    """A hook can never be taken away, so it is added once, and only when it is needed."""
    sys.addaudithook(_note)


def _note(event: str, arguments: tuple[Any, ...]) -> None:
    if _watches and event == "open" and arguments[2] & os.O_TRUNC and not isinstance(arguments[0], int):
        path = Path(os.path.abspath(os.fsdecode(arguments[0])))
        if not path.is_relative_to("/dev") or path.is_relative_to("/dev/shm"):
            _watches[-1].add(path)


def contents(paths: Iterable[Path]) -> dict[Path, bytes]:
    """A checksum of each that is an ordinary file."""
    found = {}
    for path in filter(Path.is_file, paths):
        with suppress(OSError), path.open("rb") as file:
            found[path] = file_digest(file, "sha256").digest()
    return found


def still_written(before: Mapping[Path, bytes]) -> set[Path]:
    """Those that have changed since `contents` gave `before`, or are still open for writing."""
    if not (now := contents(before)):
        return set()
    held = [os.fstat(each.fileno()) for each in gc.get_objects() if _is_open_for_writing(each)]
    return {
        path
        for path in now
        if now[path] != before[path] or any(os.path.samestat(path.stat(), each) for each in held)
    }


def _is_open_for_writing(thing: object) -> bool:
    return type(thing) is io.FileIO and not thing.closed and thing.writable()
