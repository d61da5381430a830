"""Experiments as TOML: presets, users' files and a run's `config.toml`."""

import dataclasses
import tomllib
from enum import Enum
from pathlib import Path
from typing import Any

import tomli_w

from purerl.core.errors import InputError, suggestion
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import from_table, with_provenance
from purerl.experiments.provenance import Provenance, leaves

_PRESETS = Path(__file__).parent / "presets"
_IN_FORMAT_2 = {"whole_episodes", "buffer_size", "recency", "relabel", "layer_norm", "critic_init"}


def presets() -> dict[str, str]:
    """Each preset's name and description, which is the first line of its file."""
    files = sorted(_PRESETS.glob("*.toml"), key=lambda file: file.stem)
    return {file.stem: file.read_text("utf-8").splitlines()[0].removeprefix("# ") for file in files}


def preset(name: str) -> Experiment:
    """The experiment that `purerl run NAME` trains."""
    if name not in (known := presets()):
        raise InputError(f"There is no preset {name!r}. {suggestion(name, known)}")
    return from_toml((_PRESETS / f"{name}.toml").read_text("utf-8"), None)


def read_experiment(path: Path) -> Experiment:
    try:
        return from_toml(path.read_text("utf-8-sig"), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def from_toml(text: str, file: Path | None) -> Experiment:
    """All settings that are stored as text are read here. `file` held it, unless the text is purerl's own."""
    try:
        experiment = from_table(_migrated(tomllib.loads(text)))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file} is not valid TOML: {error}.") from None
    except InputError as error:
        raise InputError(f"In {file}: {error}" if file else error) from None
    provenance = Provenance.of(as_settings(experiment), file) if file else None
    return with_provenance(experiment, lambda _: provenance)


def _migrated(table: dict[str, Any]) -> dict[str, Any]:
    """Runs of format 2 stored a replay agent's usual pace as numbers, which now would count as chosen.

    Their temperature was the actor's weight on its entropy, which is now three times the temperature.
    """
    agent = table.get("agent")
    if isinstance(agent, dict) and agent.keys() >= _IN_FORMAT_2 and "memory" not in agent:
        usual = {"updates_per_step": 0.25, "random_steps": 1000 if "longest_hold" in agent else 5000}
        if isinstance(agent.get("temperature"), float):
            agent["temperature"] /= 3
        table["agent"] = {name: value for name, value in agent.items() if (name, value) not in usual.items()}
    return table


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
