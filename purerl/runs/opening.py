"""Claiming a new run folder, or reopening one. Neither ever overwrites a run."""

import re
import shlex
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from purerl.core.errors import InputError
from purerl.core.stacks import named_arrays
from purerl.envs.source import Source
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure, given
from purerl.experiments.settings_files import to_toml
from purerl.runs.folder import Folder
from purerl.runs.logs import Log
from purerl.runs.tensorboard import require_tensorboard
from purerl.runs.writer import LOCK, locked
from purerl.system import files
from purerl.workers.admission import admit as check
from purerl.workers.job import Checkpoint


def prepare(experiment: Experiment) -> Source:
    """All the checks that come before a folder is made."""
    to_toml(experiment)
    if experiment.log.tensorboard:
        require_tensorboard()
    return check(experiment)


def file_name(text: str) -> str:
    """`text` as a name that needs no quoting, on any system."""
    return re.sub(r"[^A-Za-z0-9_.=,+-]+", "_", text).strip("._-")[:100] or "run"


def new_directory(out: str | Path | None, name: str) -> Path:
    """`out`, or a new folder under `runs/`. Making it is the claim, so runs that start together differ."""
    try:
        if out is not None:
            Path(out).mkdir(parents=True, exist_ok=True)
            return Path(out)
        Path("runs").mkdir(exist_ok=True)
        stem = f"{file_name(name).replace('.', '-')}-{time.strftime('%Y%m%d-%H%M%S')}"
        for path in files.numbered(Path("runs", stem)):
            with suppress(FileExistsError):
                path.mkdir()
                break
    except OSError as error:
        raise InputError(f"Cannot make the folder {out or 'runs'}: {error.strerror}.") from None
    return path


def require_empty(path: Path) -> None:
    if any(each.name != LOCK and each.suffix != files.PARTIAL for each in path.iterdir()):
        if Folder(path).config.exists():
            hint = f"carry it on with: purerl resume {shlex.quote(str(path))}"
            raise InputError(f"{path} already holds a run. Choose another --out, or {hint}")
        raise InputError(f"{path} already exists and is not empty. Choose another --out.")


@contextmanager
def claimed(path: Path, experiment: Experiment) -> Iterator[Folder]:
    require_empty(path)
    with locked(path):
        require_empty(path)  # another run may have come and gone
        files.write((folder := Folder(path)).config, to_toml(experiment).encode())
        yield folder


def extended(
    experiment: Experiment, checkpoints: Mapping[int, Checkpoint], steps: int | None, episodes: int | None
) -> Experiment:
    """The experiment with a higher total, if one is given."""
    longer = configure(experiment, given(steps=steps, episodes=episodes))
    old, new = experiment.budget, longer.budget
    used = max((int(new.used(each.state)) for each in checkpoints.values()), default=0)
    if new != old and new.total < (least := old.total if new.unit == old.unit else used + 1):
        raise InputError(f"--{new.unit} is the new total and can only rise: give at least {least:,}.")
    return longer


def record_extension(
    folder: Folder, old: Experiment, new: Experiment, checkpoints: Mapping[int, Checkpoint]
) -> None:
    reached = {seed: int(each.state.steps) for seed, each in checkpoints.items()}
    Log(folder.path / "extensions.csv").append(
        ("seed", "at_step", "old_steps", "old_episodes", "new_steps", "new_episodes"),
        [
            (seed, reached.get(seed, 0), old.steps, old.episodes, new.steps, new.episodes)
            for seed in new.all_seeds
        ],
    )
    folder.result.unlink(missing_ok=True)
    files.write(folder.config, to_toml(new).encode())


def require_fit(
    folder: Folder, experiment: Experiment, source: Source, checkpoints: Mapping[int, Checkpoint]
) -> None:
    """`config.toml` may have been edited since. A new rate is fine; a new shape is not."""
    if not checkpoints:
        return
    fresh = experiment.working_agent().init(experiment.agent, source.spaces, 0)

    def shapes(state: object) -> object:
        return type(state), {name: array.shape for name, array in named_arrays(state)}

    for each in checkpoints.values():
        source.as_seen_by(each.state.agent.policy.spaces)
        if shapes(each.state.agent) != shapes(fresh) or len(each.state.position.age) != experiment.agent.envs:
            raise InputError(
                f"{folder.config} no longer fits the checkpoints: the agent or its sizes changed."
            )
