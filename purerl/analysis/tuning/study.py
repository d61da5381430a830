"""The trials of a search, kept by Optuna in a SQLite file, which a kill leaves whole."""

import sqlite3
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import optuna
from optuna.exceptions import OptunaError
from optuna.trial import FrozenTrial, TrialState
from sqlalchemy.exc import DatabaseError

from purerl.analysis.tuning.outcome import Trial
from purerl.analysis.tuning.space import Dimensions
from purerl.core.errors import InputError
from purerl.core.keys import derive

NAME = "purerl"
RANDOM_TRIALS = 8
"""So many are drawn at random, before their results guide the search."""
UNPRUNED_TRIALS, FIRST_PRUNING = 3, 2
"""Nothing is pruned until so many trials have finished, or before that evaluation of its own."""
BELOW_ANY_SCORE = -1e100
"""The sampler reads only the order of the trials, in which one that breaks a limit comes after the others."""
_UNREADABLE = (DatabaseError, OptunaError, ValueError, LookupError, TypeError, AttributeError, RuntimeError)
_DISK_FAILURES = ("SQLITE_FULL", "SQLITE_IOERR", "SQLITE_CANTOPEN", "SQLITE_READONLY")


class Study:
    def __init__(self, study: optuna.Study, dimensions: Dimensions, seed: int) -> None:
        self._study, self._dimensions, self._seed = study, dimensions, seed
        self._open: dict[int, optuna.Trial] = {}
        for trial in study.get_trials(deepcopy=False):
            self._require_inside(trial)
        self.trials()  # which checks how each ended
        for cut_off in study.get_trials(states=[TrialState.RUNNING]):
            study.tell(cut_off.number, state=TrialState.FAIL)
            study.enqueue_trial(cut_off.params)

    def _require_inside(self, trial: FrozenTrial) -> None:
        """A trial's settings count as the user's, so a stored one must lie in the user's own space."""
        changes = trial.user_attrs.get("changes", {})
        if changes and changes.keys() != self._dimensions.keys():
            raise ValueError(f"trial {trial.number} has other settings than the search space")
        for path, value in changes.items():
            if self._dimensions[path].stored(value) is None:
                raise ValueError(f"trial {trial.number} has a value of {path} outside the search space")
        for path, held in [*trial.params.items(), *trial.system_attrs.get("fixed_params", {}).items()]:
            if not self._dimensions[path].holds(held):
                raise ValueError(f"trial {trial.number} has a value of {path} outside the search space")

    def begin_at(self, point: dict[str, Any]) -> None:
        """Make this the first trial, so that the others have a known good one to learn from and to beat."""
        if not self._study.get_trials(deepcopy=False):
            self._study.enqueue_trial(point)

    def ask(self) -> tuple[int, dict[str, Any]]:
        """A new trial's number and settings."""
        # Seeded by the count, so that a resumed search does not draw its first trials again.
        key = int(derive(self._seed, "tune", len(self._study.get_trials(deepcopy=False)))) % 2**32
        self._study.sampler = optuna.samplers.TPESampler(
            seed=key, n_startup_trials=RANDOM_TRIALS, constant_liar=True
        )
        trial = self._study.ask()
        self._open[trial.number] = trial
        changes = {path: dimension.draw(trial, path) for path, dimension in self._dimensions.items()}
        trial.set_user_attr("changes", changes)
        return trial.number, changes

    def is_poor(self, number: int, stage: int, score: float) -> bool:
        """Note a trial's evaluation, and say whether it is below the median of the finished ones there."""
        self._open[number].report(score, stage)
        return self._open[number].should_prune()

    def tell(self, ended: Trial) -> None:
        """A failed trial counts as pruned before its first score, which the sampler ranks below all."""
        trial = self._open.pop(ended.number)
        notes = {"state": ended.state, "score": ended.score, "steps": ended.steps, "error": ended.error}
        trial.set_user_attr("ending", notes | {"excess": ended.excess})
        if ended.state == "finished":
            self._study.tell(trial, BELOW_ANY_SCORE * (1 + ended.excess) if ended.excess else ended.score)
        else:
            self._study.tell(trial, state=TrialState.PRUNED)

    def trials(self) -> list[Trial]:
        """Those that have ended."""
        return [
            Trial(number=each.number, changes=each.user_attrs["changes"], **each.user_attrs["ending"])
            for each in self._ended()
        ]

    def importances(self) -> Mapping[str, float]:
        """Each setting's share in what set the better trials apart, by PED-ANOVA (Watanabe et al., 2023).

        Pruned and failed trials count too, below the finished ones, since they show what does not work.
        """
        ended = sorted(zip(self.trials(), self._ended(), strict=True), key=lambda pair: pair[0].merit)
        if len({trial.merit for trial, _ in ended}) < RANDOM_TRIALS // 2:
            return {}
        ranked = optuna.create_study(direction="maximize")
        for rank, (_, each) in enumerate(ended):
            ranked.add_trial(
                optuna.create_trial(params=each.params, distributions=each.distributions, value=rank)
            )
        evaluator = optuna.importance.PedAnovaImportanceEvaluator(target_quantile=0.3)
        return optuna.importance.get_param_importances(ranked, evaluator=evaluator)

    def _ended(self) -> list[FrozenTrial]:
        return self._study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED])


@contextmanager
def open_study(path: Path, dimensions: Dimensions, seed: int) -> Iterator[Study]:
    """The caller holds the folder's lock, so a trial that is still running was cut off. It goes again."""
    pruner = optuna.pruners.MedianPruner(n_startup_trials=UNPRUNED_TRIALS, n_warmup_steps=FIRST_PRUNING)
    with _quiet(), ExitStack() as stack:
        try:
            # Opened by its path, since a URL would read a ? or a % in a folder's name.
            storage = optuna.storages.RDBStorage(
                "sqlite:///tune.db", engine_kwargs={"creator": lambda: sqlite3.connect(path)}
            )
            stack.callback(storage.engine.dispose)
            stack.callback(storage.remove_session)
            stored = optuna.create_study(
                storage=storage, study_name=NAME, direction="maximize", pruner=pruner, load_if_exists=True
            )
            study = Study(stored, dimensions, seed)
        except _UNREADABLE as error:
            _raise_if_the_disk_failed(error)
            cause = getattr(error, "orig", error)
            raise InputError(f"{path} is damaged or was edited: {cause}. Choose another --out.") from None
        try:
            yield study
        except (DatabaseError, OptunaError) as error:
            _raise_if_the_disk_failed(error)
            raise


def _raise_if_the_disk_failed(error: BaseException | None) -> None:
    """SQLite's own error lies under those of SQLAlchemy and Optuna."""
    while error is not None:
        if getattr(error, "sqlite_errorname", "").startswith(_DISK_FAILURES):
            raise OSError(str(error)) from None
        error = error.__cause__ or error.__context__


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)
