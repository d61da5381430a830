"""What a run folder holds, and reading it."""

import logging
from collections.abc import Collection, Iterable, Mapping
from os import PathLike
from pathlib import Path

from purerl.core.errors import InputError
from purerl.core.replay import ReplayConfig
from purerl.envs.names import import_allowed
from purerl.experiments.experiment import Experiment
from purerl.experiments.settings_files import presets, read_experiment
from purerl.policies import Policy
from purerl.runs.disk.buffers import StoredBuffer
from purerl.runs.disk.checkpoints import read_checkpoint, read_policy
from purerl.runs.disk.logs import Log
from purerl.system.commands import command, quoted
from purerl.workers.job import Checkpoint, steps_of

_SHIPPED = Path(__file__).parents[2] / "shipped"


class Folder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.result = self.path / "result.json"
        self.error = self.path / "error.txt"
        self.episodes = Log(self.path / "episodes.csv")
        self.metrics = Log(self.path / "metrics.csv")
        self.evaluations = Log(self.path / "evaluations.csv")
        self.logs = self.episodes, self.evaluations, self.metrics
        self.extensions = Log(self.path / "extensions.csv")
        self.edits = Log(self.path / "edits.csv")
        self.start = self.path / "start"
        self.teacher = self.path / "teacher.safetensors"
        self.estimates = self.path / "estimates.json"
        self.test = self.path / "test.json"
        self.race = self.path / "race"

    def checkpoint(self, seed: int, *, best: bool = False) -> Path:
        return self.path / "checkpoints" / f"seed-{seed}" / f"{'best' if best else 'last'}.safetensors"

    def chosen(self, seed: int) -> Path:
        """The policy that a run hands over, if evaluations chose it: in a race, by limits or by the time."""
        return self.checkpoint(seed).with_stem("chosen")

    def kept_file(self, seed: int, step: int) -> Path:
        return self.path / "kept" / f"seed-{seed}" / f"step-{step}.safetensors"

    def kept_steps(self, seed: int) -> list[int]:
        """The steps at which a seed's policy was kept."""
        paths = self.kept_file(seed, 0).parent.glob("step-*.safetensors")
        return sorted(int(step) for path in paths if (step := path.stem.removeprefix("step-")).isdecimal())

    def experiment(self) -> Experiment:
        return read_experiment(self.config)

    def checkpoints(self, experiment: Experiment) -> dict[int, Checkpoint]:
        """The last checkpoint of each seed that has one."""
        paths = {seed: self.checkpoint(seed) for seed in experiment.all_seeds}
        return {seed: read_checkpoint(path, experiment) for seed, path in paths.items() if path.exists()}

    def buffers(
        self, experiment: Experiment, checkpoints: Mapping[int, Checkpoint]
    ) -> dict[int, StoredBuffer]:
        """Each seed's replay buffer as of its checkpoint, if the agent has one."""
        if not isinstance(config := experiment.agent, ReplayConfig) or experiment.is_offline:
            return {}
        return {
            seed: StoredBuffer(self.path / "buffers" / f"seed-{seed}", config, steps_of(checkpoints, seed))
            for seed in experiment.all_seeds
        }

    def stored_seeds(self, name: str = "last") -> list[int]:
        """The seeds that have a checkpoint of this name, which may be a pattern."""
        paths = self.path.glob(f"checkpoints/*/{name}.safetensors")
        names = {path.parent.name.removeprefix("seed-") for path in paths}
        return sorted(int(name) for name in names if name.isdecimal())

    def how_to_finish(self, *options: str) -> str:
        """Resuming, unless the run failed in a way that it would repeat."""
        if self.error.exists():
            return f"It failed, and {self.error} has the cause."
        return f"Carry it on with: {command('resume', self.path, *options)}"

    def seeds(self, only: int | None = None) -> list[int]:
        """The seeds that have a last checkpoint, or `only` that one."""
        if not (seeds := sorted({*self.stored_seeds(), *self.stored_seeds("chosen")})):
            if self.result.exists() or self.stored_seeds("best"):
                raise InputError(f"{self.path} has lost its checkpoints/seed-N/last.safetensors.")
            raise InputError(f"{self.path} has no checkpoint yet. {self.how_to_finish()}")
        if only is not None and only not in seeds:
            raise InputError(f"{self.path} has no seed {only}. It has: {', '.join(map(str, seeds))}.")
        return seeds if only is None else [only]

    def policy(self, seed: int, *, best: bool = False, at: int | None = None) -> Policy:
        if at is not None:
            if best:
                raise InputError("--best and --at each pick a policy. Give one of them.")
            return read_policy(self._nearest(seed, at))
        if self.chosen(seed).exists():
            return read_policy(self.chosen(seed))
        if best and not self.checkpoint(seed, best=True).exists():
            raise InputError(f"{self.path} has no best checkpoint for seed {seed}; only the last.")
        return read_policy(self.checkpoint(seed, best=best))

    def _nearest(self, seed: int, step: int) -> Path:
        """Of the kept policies and the last one."""
        if step < 0:
            raise InputError(f"--at {step}: should be a step, from 0 up.")
        if self.race.exists():
            raise InputError(
                f"{self.path} is a race, which keeps only the policy that it chose. Leave out --at."
            )
        if not (paths := {each: self.kept_file(seed, each) for each in self.kept_steps(seed)}):
            raise InputError(
                f"{self.path} kept no policies along the way. Train with --set log.keep_every=STEPS."
            )
        last = self.checkpoint(seed)
        paths[int(read_checkpoint(last, self.experiment()).state.steps)] = last
        nearest = min(paths, key=lambda each: abs(each - step))
        logging.getLogger("purerl").info(f"Seed {seed}: the policy of step {nearest:,}.")
        return paths[nearest]


def find_run(where: str | Path, *, shipped: bool = False) -> Folder:
    """An existing run. With `shipped`, the name of a trained policy in the package stands for that."""
    folder, name = Folder(where), str(where)
    if folder.config.is_file():
        return folder
    if shipped and name in (each.name for each in _SHIPPED.iterdir()):
        return Folder(_SHIPPED / name)
    if name in presets():
        raise InputError(f"{name} is a preset, not a run folder. Train it first: purerl run {name}")
    if not folder.path.exists():
        raise InputError(f"There is no run folder {name}.")
    inside = sorted(folder.path.glob("*/config.toml"))
    hint = f" Did you mean {quoted(inside[-1].parent)}?" if inside else ""
    raise InputError(f"{name} is not a run folder: it has no config.toml.{hint}")


def find_runs(run_dirs: Iterable[str | Path] | str | Path) -> list[Folder]:
    """One existing run, or several."""
    folders = [find_run(each) for each in ([run_dirs] if isinstance(run_dirs, str | PathLike) else run_dirs)]
    if not folders:
        raise InputError("Give at least one run folder.")
    return folders


def find_policies(where: str | Path) -> Folder:
    """A folder with checkpoints, which needs no settings."""
    return Folder(where) if (Path(where) / "checkpoints").is_dir() else find_run(where, shipped=True)


def load_policy(
    run_dir: str | Path,
    seed: int | None = None,
    *,
    best: bool = False,
    at: int | None = None,
    allow: Collection[str] = (),
) -> Policy:
    """A run's last policy, its best, or the kept one nearest to the step `at`.

    A race gives the policy that it chose, and a run with limits or whose time ran out gives its best.
    `seed` picks among several; the default is the lowest.
    It also opens a single checkpoint file, or a shipped policy by its name.
    `allow` names the `module:Class` of a policy that is not purerl's own, which is then imported.
    """
    import_allowed(allow)
    if Path(run_dir).is_file():
        if at is not None:
            raise InputError(f"--at picks among a run's policies, and {run_dir} is a single one.")
        return read_policy(Path(run_dir))
    folder = find_policies(run_dir)
    return folder.policy(folder.seeds(seed)[0], best=best, at=at)
