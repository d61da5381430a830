"""Several named runs under one folder, trained side by side. Running it again carries on."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from purerl.core.errors import InputError, RunError
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.runs.drive import Place, Watcher, drive
from purerl.runs.folder import Folder
from purerl.runs.opening import claimed, new_directory, prepare, require_fit
from purerl.runs.results import RunResult
from purerl.runs.run import finished
from purerl.runs.writer import Writer, locked

MAX_RUNS = 500
"""Each holds a lock, and so an open file."""


def prepare_all(experiments: Mapping[str, Experiment]) -> dict[str, Source]:
    sources = {}
    for name, experiment in experiments.items():
        try:
            sources[name] = prepare(experiment)
        except (InputError, RunError) as error:
            raise type(error)(f"{name}: {error}") from None
    return sources


def run_all(
    experiments: Mapping[str, Experiment],
    sources: Mapping[str, Source],
    root: Path,
    place: Place,
    watch: Watcher | None,
) -> dict[str, RunResult | Exception]:
    """Each run's result or failure. One that fails does not stop the others."""
    folders = {name: Folder(root / name) for name in experiments}
    for name, folder in folders.items():
        if folder.config.exists() and folder.experiment() != experiments[name]:
            raise InputError(f"{folder.path} holds a run with other settings. Choose another --out.")
    outcomes: dict[str, RunResult | Exception] = {}
    with ExitStack() as held:
        writers: dict[Writer, str] = {}
        for name, folder in folders.items():
            if result := finished(folder):
                outcomes[name] = result
                continue
            experiment, begun = experiments[name], folder.config.exists()
            held.enter_context(
                locked(folder.path) if begun else claimed(new_directory(folder.path, name), experiment)
            )
            require_fit(folder, experiment, sources[name], checkpoints := folder.checkpoints(experiment))
            writers[Writer(folder, experiment, sources[name], checkpoints)] = name
        if writers:
            outcomes |= {
                writers[writer]: outcome for writer, outcome in drive(list(writers), place, root, watch)
            }
    return {name: outcomes[name] for name in experiments}
