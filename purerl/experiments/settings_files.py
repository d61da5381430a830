"""Experiments as TOML: presets, users' files and a run's `config.toml`."""

import dataclasses
import tomllib
from collections.abc import Iterator, Mapping
from enum import Enum
from pathlib import Path
from typing import Any

import tomli_w

from purerl.core.errors import InputError, suggestion
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import from_table

_PRESETS = Path(__file__).parent / "presets"


def presets() -> dict[str, str]:
    """Each preset's name and description, which is the first line of its file."""
    files = sorted(_PRESETS.glob("*.toml"), key=lambda file: file.stem)
    return {file.stem: file.read_text("utf-8").splitlines()[0].removeprefix("# ") for file in files}


def preset(name: str) -> Experiment:
    """The experiment that `purerl run NAME` trains."""
    if name not in (known := presets()):
        raise InputError(f"There is no preset {name!r}. {suggestion(name, known)}")
    return read_experiment(_PRESETS / f"{name}.toml")


def read_experiment(path: Path) -> Experiment:
    try:
        return from_table(tomllib.loads(path.read_text("utf-8-sig")))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    except InputError as error:
        raise InputError(f"In {path}: {error}") from None


def settings_file(what: Experiment | str | Path) -> Path | None:
    """The file that `what` names, unless it is an experiment or a preset's name."""
    if isinstance(what, Experiment):
        return None
    if isinstance(what, str) and (what in presets() or not (Path(what).suffix or Path(what).is_file())):
        return None
    return Path(what)


def experiment_from(what: Experiment | str | Path) -> Experiment:
    """An experiment from itself, a preset's name or a TOML file."""
    if isinstance(what, Experiment):
        return what
    return read_experiment(file) if (file := settings_file(what)) else preset(str(what))


def to_toml(experiment: Experiment) -> str:
    """Every setting, in a form that reads back as the same experiment, but with lists for tuples."""
    table = as_settings(experiment)
    for path, value in leaves(table):
        if dataclasses.is_dataclass(value) or isinstance(value, Enum | tuple):
            raise InputError(
                f"{path} cannot be saved, as TOML has no {type(value).__name__}. Give plain values, and "
                "build it in your environment. `purerl.train` saves nothing, and takes any value."
            )
    try:
        return tomli_w.dumps(table)
    except TypeError as error:
        raise InputError(f"A setting cannot be saved, as TOML has no such value: {error}.") from None


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each single value in nested tables and lists, with its dotted path."""
    if not isinstance(value, Mapping) and type(value) not in (list, tuple):
        yield path, value
        return
    for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from leaves(item, f"{path}.{name}" if path else str(name))
