"""The checks that come before a folder is made or changed."""

from dataclasses import replace
from pathlib import Path

from purerl.core.errors import InputError
from purerl.envs.making import EnvFactory
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.experiments.settings_files import from_toml, to_toml
from purerl.policies import Policy
from purerl.runs.disk.tensorboard import require_tensorboard
from purerl.workers.admission import admit
from purerl.workers.job import Starts


def named(env: str | EnvFactory | None) -> tuple[str | None, EnvFactory | None]:
    """An `env` argument as the id that settings hold, and the class or function if it is one."""
    if env is None or isinstance(env, str):
        return env, None
    from purerl.runs.factories import id_of

    return id_of(env), env


def with_origin(
    experiment: Experiment, start_from: str | Path | Policy | None = None
) -> tuple[Experiment, Starts]:
    """A new run's experiment, fitted to the policies that it starts from, and those."""
    if start_from is None and experiment.start_from is None:
        return experiment, {}
    from purerl.runs.starting import with_start

    return with_start(experiment, start_from)


def require_start_fits(experiment: Experiment, source: Source, starts: Starts) -> None:
    if starts:
        from purerl.runs.starting import require_adoptable

        require_adoptable(experiment, source, starts)


def as_stored(experiment: Experiment) -> Experiment:
    """With the arguments that `config.toml` will give back, so that every later command builds the same."""
    stored = from_toml(to_toml(experiment), None)
    return replace(experiment, env=replace(stored.env, provenance=experiment.env.provenance))


def prepare(experiment: Experiment, factory: EnvFactory | None = None, *, new: bool = True) -> Source:
    """A stored run, which is not `new`, is spared the checks that would only keep it from finishing."""
    if experiment.log.tensorboard:
        require_tensorboard()
    source = admit(experiment, factory)
    if new:
        _require_own_columns(source)
        if not experiment.env.masks and not source.spaces.mask_size:
            raise InputError("env.masks = false has no effect: these actions are a Box, which has no masks.")
    return source


def _require_own_columns(source: Source) -> None:
    for name in source.info:
        if f"{name}_std" in source.info:
            raise InputError(
                f"env.info: {name}_std would share the column eval_{name}_std with the deviation of {name}. "
                "Log only one of them, or rename one."
            )
