"""What a settings file may call. It can come from a stranger, and it chooses the arguments too."""

import inspect
import sys
import sysconfig
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from typing import Any, Literal, TypeAlias

from purerl.envs.names import canonical, import_module, looking_here

Role: TypeAlias = Literal["environment", "wrapper", "agent"]
_BASES: dict[Role, set[str]] = {
    "environment": {"gymnasium.core.Env", "gym.core.Env"},
    "wrapper": {"gymnasium.core.Wrapper", "gym.core.Wrapper"},
}
_PURERL = Path(__file__).resolve().parents[1]


def objection(name: str, role: Role, settings_file: Path) -> str | None:
    """Why that file may not call `module:name` in this role, or None if it may.

    It may reach a registered id, a real class of the role, and the user's code under the current folder.
    Nothing is called, and a module is imported only once its place has passed.
    """
    module, _, attribute = (canonical(name) if role == "environment" else name).rpartition(":")
    if not module or (module, role) == ("gym", "environment"):
        return None  # only a registry is searched
    for package in accumulate(module.split("."), "{}.{}".format):
        try:
            file = _file_of(package)
        except ModuleNotFoundError:
            return None  # nothing can be called, and making the environment says what is missing
        if reason := _objection_to_importing(package, file, settings_file):
            return reason
        import_module(package)  # which may be what makes the next one findable
    found = getattr(import_module(module), attribute, None)
    # An agent is a record, which is not callable. Whatever is no such record is refused uncalled.
    if role == "agent" or not callable(found) or _plays(found, role) or _is_users(_defining_file(found)):
        return None
    return f"it is no {role} class, and is not defined in your code under the current folder"


def _objection_to_importing(module: str, file: Path | None, settings_file: Path) -> str | None:
    if module.endswith(".__main__"):
        return "importing that module would run a program"
    if file and _came_with_a_run(file, settings_file):
        return "its code lies inside a run's folder"
    if module in sys.stdlib_module_names and not _is_users(file):
        return "it is in Python's standard library"
    return None


def _file_of(module: str) -> Path | None:
    """Where a module is, without importing it. A built-in one or a bare folder has no file."""
    if module in sys.modules:
        file = getattr(sys.modules[module], "__file__", None)
        return Path(file).absolute() if file else None
    with looking_here():
        spec = find_spec(module) if module else None
    if spec is None:
        raise ModuleNotFoundError(module)
    return Path(spec.origin).absolute() if spec.origin and spec.has_location else None


def _defining_file(found: Any) -> Path | None:
    while isinstance(found, partial):
        found = found.func
    module = getattr(found, "__module__", None)
    return _file_of(module) if module in sys.modules else None


def _plays(found: Any, role: Role) -> bool:
    """Classes are known by name, since old Gym may not be installed."""
    lineage = found.__mro__ if inspect.isclass(found) else ()
    return any(f"{kind.__module__}.{kind.__name__}" in _BASES[role] for kind in lineage)


def _came_with_a_run(file: Path, settings_file: Path) -> bool:
    """Whether `file` is in a run's folder or a sweep's, other than one that the user is in."""
    run = settings_file.parent.resolve() if settings_file.name == "config.toml" else None
    folders = {folder.resolve() for folder in file.parents} | set(file.resolve().parents)
    return any(
        (folder == run or _holds_runs(folder)) and not Path.cwd().is_relative_to(folder) for folder in folders
    )


def _holds_runs(folder: Path) -> bool:
    is_run = all((folder / name).exists() for name in ("config.toml", "episodes.csv"))
    return is_run or any((folder / mark).exists() for mark in ("sweep.json", "tune.json"))


def _is_users(file: Path | None) -> bool:
    """Whether `file` is under the current folder, and in no Python installation that lies there."""
    here = Path.cwd()
    if file is None or not file.is_relative_to(here):
        return False
    return not any(_is_installed(folder) for folder in file.parents if not here.is_relative_to(folder))


def _is_installed(folder: Path) -> bool:
    ours = (_PURERL, sys.prefix, sys.base_prefix, sysconfig.get_path("stdlib"))
    return (
        folder.name in ("site-packages", "dist-packages", "purerl_cli")
        or folder.resolve() in (Path(each).resolve() for each in ours)
        or any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    )
