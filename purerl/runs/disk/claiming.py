"""Claiming a folder for a new run, and holding it. Neither ever overwrites a run."""

import errno
import os
import re
import time
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

from purerl.core.errors import InputError, MachineError
from purerl.envs.names import allow_options
from purerl.experiments.experiment import Experiment
from purerl.runs.disk.folder import Folder
from purerl.system import files

LOCK = ".lock"
NAME_BYTES = 100
_OWN_FOLDERS = (
    "checkpoints",
    "kept",
    "start",
    "buffers",
    "tensorboard",
    "before-restart",
    "finalists",
    "runs",
    "race",
)
_DATABASE = ("tune.db", "tune.db-journal", "tune.db-wal", "tune.db-shm")


def file_name(text: str) -> str:
    """`text` as a name that any system takes. Letters of every script stay."""
    printable = "".join(filter(str.isprintable, unicodedata.normalize("NFC", text)))
    name = re.sub(r"[^\w.=,+\x80-\U0010ffff-]+", "_", printable).strip("._-")
    return name.encode()[:NAME_BYTES].decode(errors="ignore") or "run"


def new_directory(out: str | Path | None, name: str) -> Path:
    """`out`, or a new folder under `runs/`. Making it is the claim, so runs that start together differ."""
    try:
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
            return Path(out)
        Path("runs").mkdir(exist_ok=True)
        stem = f"{file_name(name).replace('.', '-')}-{time.strftime('%Y%m%d-%H%M%S')}"
        for path in files.numbered(Path("runs", stem)):
            with suppress(FileExistsError):
                path.mkdir()
                break
    except OSError as error:
        raise _blamed(error)(f"Cannot make the folder {out or 'runs'}: {error.strerror}.") from None
    return path


def _blamed(error: OSError) -> type[Exception]:
    """A folder that cannot be had is a wrong choice, unless the disk is full."""
    return MachineError if error.errno in (errno.ENOSPC, errno.EDQUOT) else InputError


def require_empty(path: Path, experiment: Experiment | None = None) -> None:
    """`experiment` is what was to be run there. Advice allows only what it names."""
    if all(each.name == LOCK or each.suffix == files.PARTIAL for each in path.iterdir()):
        return
    if not (folder := Folder(path)).config.exists():
        raise InputError(f"{path} already exists and is not empty. Choose another --out.")
    options = allow_options(experiment, folder.config) if experiment else []
    advice = "" if folder.result.exists() else f" {folder.how_to_finish(*options)}"
    raise InputError(f"{path} already holds a run, so choose another --out, or out= in Python.{advice}")


@contextmanager
def claimed(path: Path, experiment: Experiment) -> Iterator[None]:
    require_empty(path, experiment)
    with locked(path):
        require_empty(path, experiment)  # another run may have come and gone
        yield


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """The operating system holds the lock, so it goes when its process does, however that ends.

    Nothing writes in a run, a sweep or a search without it.
    """
    from filelock import FileLock, Timeout

    try:
        _part_from_links(path)
        lock = FileLock(path / LOCK).acquire(blocking=False)
    except Timeout:
        raise InputError(f"{path} is in use by another purerl process.") from None
    except OSError as error:
        raise _blamed(error)(f"Cannot write to {path}: {error.strerror}.") from None
    try:
        with lock:
            yield
    except OSError as error:
        raise MachineError(
            f"Cannot write to {path}: {error.strerror or error}. Earlier checkpoints are safe."
        ) from error


def _part_from_links(root: Path) -> None:
    """A folder may come from a stranger, so that a link in it may lead anywhere.

    A link to a file is harmless wherever the file is replaced, as a log is before it grows. Only the lock
    and the database are opened where they lie.
    """
    is_sweep = (root / "sweep.json").exists()
    for top in root.iterdir() if is_sweep else (root / name for name in _OWN_FOLDERS):
        inside = (Path(parent, name) for parent, folders, _ in os.walk(top) for name in folders)
        for folder in chain([top], inside):
            if folder.is_dir() and _is_link(folder):
                raise InputError(
                    f"{folder} is a link, and purerl never writes through one inside {root}. "
                    "Put the folder itself in its place."
                )
    if _is_link(root / LOCK):
        (root / LOCK).unlink()
    for file in filter(_is_link, (root / name for name in _DATABASE)):
        if file.is_file():
            files.write(file, file.read_bytes())
        else:
            file.unlink()


def _is_link(path: Path) -> bool:
    """A symbolic link, a junction, or one of several names of a file."""
    if path.is_symlink() or path.resolve().parent != path.parent.resolve():
        return True
    return path.is_file() and path.stat().st_nlink > 1
