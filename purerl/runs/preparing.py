"""The checks that come before a folder is made or changed."""

import tomllib

from purerl.core.errors import InputError
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure
from purerl.experiments.settings_files import to_toml
from purerl.runs.tensorboard import require_tensorboard
from purerl.workers.admission import admit


def as_stored(experiment: Experiment) -> Experiment:
    """With the arguments that `config.toml` will give back, so that every later command builds the same."""
    return configure(experiment, {"env": tomllib.loads(to_toml(experiment))["env"]})


def prepare(experiment: Experiment, *, new: bool = True) -> Source:
    """A stored run, which is not `new`, is spared the checks that would only keep it from finishing."""
    if experiment.log.tensorboard:
        require_tensorboard()
    source = admit(experiment)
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
