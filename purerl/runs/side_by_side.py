"""Several named runs under one folder, trained side by side. Running it again carries on."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from purerl.core.errors import InputError, RunError
from purerl.envs.source import Source
from purerl.experiments.as_text import as_settings
from purerl.experiments.experiment import Experiment
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.new_folders import claimed, locked, new_directory
from purerl.runs.disk.writer import Writer
from purerl.runs.drive import Place, Watcher, drive
from purerl.runs.opening import prepare, require_start_fits, with_origin
from purerl.runs.results import RunResult
from purerl.runs.resuming.checks import read_past, require_fit
from purerl.runs.run import finished

MAX_RUNS = 500
"""Each holds a lock, and so an open file."""


def prepare_all(experiments: Mapping[str, Experiment]) -> dict[str, Source]:
    sources = {}
    for name, experiment in experiments.items():
        try:
            sources[name] = prepare(experiment)
            require_start_fits(experiment, sources[name], with_origin(experiment)[1])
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
        if folder.config.exists() and as_settings(folder.experiment()) != as_settings(experiments[name]):
            raise InputError(f"{folder.path} holds a run with other settings. Choose another --out.")
    outcomes: dict[str, RunResult | Exception] = {}
    with ExitStack() as held:
        writers: dict[Writer, str] = {}
        # Those that have begun come first, so that all are checked before any new folder is made.
        for name, folder in sorted(folders.items(), key=lambda item: not item[1].config.exists()):
            experiment, source = experiments[name], sources[name]
            if result := finished(folder, experiment):
                outcomes[name] = result
            elif folder.config.exists():
                held.enter_context(locked(folder.path))
                past = read_past(folder, experiment)
                require_fit(folder, experiment, source, past)
                writers[Writer(folder, experiment, source, past.checkpoints)] = name
            else:
                held.enter_context(claimed(new_directory(folder.path, name), experiment))
                writers[Writer(folder, experiment, source, {})] = name
        if writers:
            outcomes |= {
                writers[writer]: outcome for writer, outcome in drive(list(writers), place, root, watch)
            }
    return {name: outcomes[name] for name in experiments}
