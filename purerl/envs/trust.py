"""What a settings file may call, and with what. It can come from a stranger.

Each rule gives its objection, or None. `names.py` asks them wherever a name becomes code.
"""

import inspect
import os
import re
import sys
import sysconfig
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Literal, TypeAlias

Role: TypeAlias = Literal["environment", "wrapper", "agent", "teacher", "player"]
_BASES: dict[Role, set[str]] = {
    "environment": {
        "gymnasium.core.Env",
        "gym.core.Env",
        "pettingzoo.utils.env.AECEnv",
        "pettingzoo.utils.env.ParallelEnv",
    },
    "wrapper": {
        "gymnasium.core.Wrapper",
        "gym.core.Wrapper",
        "pettingzoo.utils.wrappers.base.BaseWrapper",
        "pettingzoo.utils.wrappers.base_parallel.BaseParallelWrapper",
    },
}
_PURERL = Path(__file__).resolve().parents[1]
_OUTPUT = (
    "log|logging|out|output|save|video|movie|record|recording|monitor|dump|export|write|cache|result|dest"
    "|destination|checkpoint|tensorboard|prefix|filename|fname"
)
_PLACE_TO_WRITE = re.compile(rf"\b(\w*(dir|directory|folder)|({_OUTPUT})(file|path|name)?|file name)s?\b")
_PATH = re.compile(r"(file|path)s?\b")
_CHOICE = re.compile(r"\b(level|mode|format|type)$")
"""The last word of a parameter such as `log_level`, which names no place."""


def objection_to_importing(module: str, settings_file: Path) -> str | None:
    """The packages above the module must have passed, since finding it imports them."""
    file = _file_of(module)
    if module.endswith(".__main__"):
        return "importing that module would run a program"
    if file and _is_in_a_run(file, settings_file):
        return "its code lies inside a run's folder"
    if file and _came_with(file, settings_file):
        return "its code lies in a folder that holds the settings file, and may have come with it"
    if module in sys.stdlib_module_names and not _is_users(file):
        return "it is in Python's standard library"
    return None


def objection_to_calling(found: Any, role: Role, name: str) -> str | None:
    # An agent is a record, which is not callable. Whatever is no such record is refused uncalled.
    if role == "agent" or not callable(found) or _is_users(_defining_file(found)):
        return None
    if role in ("teacher", "player"):
        return "it is not defined in your code under the current folder"
    is_a_zoos = str(getattr(found, "__module__", "")).partition(".")[0] in ("pettingzoo", "mpe2")
    if _plays(found, role) or (
        role == "environment" and is_a_zoos and name in ("env", "parallel_env", "raw_env")
    ):
        return None
    return f"it is no {role} class, and is not defined in your code under the current folder"


def objection_to_argument(taker: Any, role: Role, parameter: str, text: str) -> str | None:
    """`taker` is a class, a function or a registry's entry. Only its parameter's words show what it does."""
    words = " ".join(re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", parameter)).lower()
    is_place = _PLACE_TO_WRITE.search(words) and not _CHOICE.search(words)
    is_path = _PATH.search(words) or re.search(r"[/\\]", text)
    if not (is_place or (is_path and role == "wrapper")):
        return None
    if (file := _defining_file(taker)) and not _is_users(file):
        return f"{parameter} = {text!r} may choose where it writes"
    place = os.path.expanduser(os.path.expandvars(text))
    if "\0" in place or not Path(os.path.realpath(place)).is_relative_to(Path.cwd().resolve()):
        return f"{parameter} = {text!r} may have it write outside the current folder"
    return None


def _file_of(module: str) -> Path | None:
    """Where a module is, without importing it. A built-in or missing one, or a bare folder, has no file."""
    if module in sys.modules:
        file = getattr(sys.modules[module], "__file__", None)
        return Path(file).absolute() if file else None
    try:
        spec = find_spec(module)
    except ModuleNotFoundError:
        return None
    return Path(spec.origin).absolute() if spec and spec.origin and spec.has_location else None


def _defining_file(found: Any) -> Path | None:
    found = found if callable(found) else found.entry_point
    while isinstance(found, partial):
        found = found.func
    module = found.partition(":")[0] if isinstance(found, str) else getattr(found, "__module__", None)
    return _file_of(module) if module else None


def _plays(found: Any, role: Role) -> bool:
    """Classes are known by name, since old Gym may not be installed."""
    lineage = found.__mro__ if inspect.isclass(found) else ()
    return any(f"{kind.__module__}.{kind.__name__}" in _BASES[role] for kind in lineage)


def _folders_above(file: Path) -> set[Path]:
    """Both those that its path names and those that its links lead to, but none that the user is in."""
    folders = {folder.resolve() for folder in file.parents} | set(file.resolve().parents)
    return {folder for folder in folders if not Path.cwd().is_relative_to(folder)}


def _is_in_a_run(file: Path, settings_file: Path) -> bool:
    run = settings_file.parent.resolve() if settings_file.name == "config.toml" else None
    return any(folder == run or _holds_runs(folder) for folder in _folders_above(file))


def _came_with(file: Path, settings_file: Path) -> bool:
    """Whether both lie in one folder below the current one, as the contents of an archive do."""
    here, above = Path.cwd(), _folders_above(file)
    below = (each for each in (*file.parents, *above) if each.is_relative_to(here))
    shared = {each.resolve() for each in below} & _folders_above(settings_file)
    return bool(shared) and not any(map(_is_this_python, above))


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
    return (
        folder.name in ("site-packages", "dist-packages", "purerl_cli")
        or _is_this_python(folder)
        or any((folder / mark).exists() for mark in ("pyvenv.cfg", "conda-meta"))
    )


def _is_this_python(folder: Path) -> bool:
    ours = (_PURERL, sys.prefix, sys.base_prefix, sysconfig.get_path("stdlib"))
    return folder.resolve() in (Path(each).resolve() for each in ours)
