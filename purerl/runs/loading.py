"""An experiment that is about to be built, with a check of the code that its settings file names."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

from purerl.core.errors import InputError
from purerl.envs.trust import Role, objection
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import as_settings, configure
from purerl.experiments.settings_files import experiment_from, leaves, settings_file
from purerl.system.shell import quoted


def load_experiment(
    what: Experiment | str | Path, changes: Mapping[str, Any] | None = None, *, allow: Collection[str] = ()
) -> Experiment:
    """`what` with `changes`. Names that the caller gives, in `changes` or in `allow`, are trusted."""
    experiment = experiment_from(what)
    if changes:
        experiment = configure(experiment, changes)
    if file := settings_file(what):
        trusted = {value for _, value in leaves(as_settings(changes)) if isinstance(value, str)}
        trusted |= {allow} if isinstance(allow, str) else set(allow)
        for name, role in _named_code(experiment):
            if name not in trusted and (reason := objection(name, role, file)):
                raise InputError(
                    f"{file} names {name} as its {role}, which a settings file may not call: {reason}. "
                    f"Only if you trust that code and its arguments, add {quoted('--allow', name)} "
                    f"(in Python, allow=[{name!r}])."
                )
    return experiment


def allow_options(experiment: Experiment, file: Path) -> list[str]:
    """The options that a command needs to read this trusted experiment back from `file`."""
    names = [name for name, role in _named_code(experiment) if objection(name, role, file)]
    return [word for name in dict.fromkeys(names) for word in ("--allow", name)]


def _named_code(experiment: Experiment) -> Iterator[tuple[str, Role]]:
    yield experiment.env.id, "environment"
    for wrapper in experiment.env.wrappers:
        yield wrapper.name, "wrapper"
