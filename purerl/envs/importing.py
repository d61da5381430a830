"""Importing a user's module from the current folder first, and saying why that fails."""

import importlib
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import PurePath
from types import ModuleType

from purerl.core.errors import InputError

OLD_SETUPTOOLS = '"setuptools<81"'


def require_module_name(name: str) -> None:
    if name.endswith(".py") or not all(part.replace("-", "_").isidentifier() for part in name.split(".")):
        stem = PurePath(name).name.removesuffix(".py")
        raise InputError(f"{name!r} is not a module's name. From the file's folder, write {stem}:YourName.")


def import_module(name: str) -> ModuleType:
    """Import a module, looking in the current folder first."""
    require_module_name(name)
    if name in sys.modules:
        return sys.modules[name]
    try:
        with looking_here():
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise InputError(
                f"There is no module {name!r}. Install it, or put {name}.py in this folder."
            ) from None
        raise InputError(not_installed(f"The module {name!r}", error)) from None


def not_installed(importer: str, error: ModuleNotFoundError) -> str:
    if error.name is None:  # the importer's own words
        return f"{importer} cannot be imported: {error}"
    fix = f" Later setuptools dropped it: pip install {OLD_SETUPTOOLS}" * (error.name == "pkg_resources")
    return f"{importer} imports {error.name!r}, which is not installed.{fix}"


def is_importable(package: str) -> bool:
    with looking_here():
        return find_spec(package) is not None


@contextmanager
def looking_here() -> Iterator[None]:
    """Imports look in the current folder first."""
    here = os.getcwd()
    sys.path.insert(0, here)
    try:
        importlib.invalidate_caches()
        yield
    finally:
        sys.path.remove(here)
        if here not in sys.path:  # for the module's own later imports, where it can shadow nothing
            sys.path.append(here)
