"""Which settings may change in the middle of a run, and the record of those that did."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from purerl.core.errors import InputError
from purerl.experiments.as_text import as_settings, as_typed
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure
from purerl.experiments.settings_files import from_toml, to_toml
from purerl.runs.disk.checkpoints import Notes
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.logs import Log
from purerl.system import files
from purerl.workers.job import Checkpoint


class Past(NamedTuple):
    """The last checkpoint of each seed that has one, and its notes."""

    checkpoints: dict[int, Checkpoint]
    notes: dict[int, Notes]

    def trained_under(self) -> dict[int, Experiment]:
        """The settings of each seed whose checkpoint records them."""
        texts = {seed: each.settings for seed, each in self.notes.items() if each.settings}
        experiments = {text: from_toml(text, None) for text in set(texts.values())}
        return {seed: experiments[text] for seed, text in texts.items()}

    def step(self, seed: int) -> int:
        return int(self.checkpoints[seed].state.steps) if seed in self.checkpoints else 0


_FREE = ("seed", "seeds", "steps", "episodes", "stop_at", "eval.every", "eval.every_episodes")
"""Beside rates and `log`. The seeds and the budget have checks of their own."""
_EXTENSION_COLUMNS = ("seed", "at_step", "old_steps", "old_episodes", "new_steps", "new_episodes")
_EDIT_COLUMNS = ("seed", "at_step", "setting", "old", "new")


def _is_rate(path: str) -> bool:
    return path.startswith("agent.") and path.endswith("_rate")


def _differences(old: Any, new: Any, prefix: str = "") -> dict[str, tuple[Any, Any]]:
    """The old and the new value at each dotted path where two tables differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return {} if old == new or repr(old) == repr(new) else {prefix[:-1]: (old, new)}  # NaN is not NaN
    # With another name, as of an agent or an optimizer, the rest of the table follows.
    names = ["name"] if old.get("name") != new.get("name") else old | new
    inner = (_differences(old.get(name), new.get(name), f"{prefix}{name}.") for name in names)
    return {path: pair for each in inner for path, pair in each.items()}


def require_true_record(folder: Folder, experiment: Experiment, past: Past) -> None:
    """Refuse an edit of `config.toml` after which it would misdescribe the training so far."""
    for trained in past.trained_under().values():
        edits = [
            f"{path} was {_shown(old)} and is now {_shown(new)}"
            for path, (old, new) in _differences(as_settings(trained), as_settings(experiment)).items()
            if not (path in _FREE or path.startswith("log.") or _is_rate(path))
        ]
        if edits:
            raise InputError(
                f"{folder.config} no longer fits the checkpoints: {'; '.join(edits)}. Undo that, or start a "
                "new run. Only rates, the budget and how often it logs and evaluates may change midway."
            )
        if total := _least_total(trained, experiment, past.checkpoints):
            unit = experiment.budget.unit
            raise InputError(f"In {folder.config}, {unit} can only rise: give at least {total:,}.")


def _shown(value: Any) -> str:
    return "unset" if value is None else as_typed(value)


def _least_total(old: Experiment, new: Experiment, checkpoints: Mapping[int, Checkpoint]) -> int | None:
    """The least that the new budget may be, if it is less."""
    used = max((int(new.budget.used(each.state)) for each in checkpoints.values()), default=0)
    least = old.budget.total if new.budget.unit == old.budget.unit else used + 1
    return least if new.budget.total < least else None


def extended(
    experiment: Experiment, checkpoints: Mapping[int, Checkpoint], changes: Mapping[str, Any]
) -> Experiment:
    """The experiment with a higher total or another target, if one is given."""
    longer = configure(experiment, changes)
    if total := _least_total(experiment, longer, checkpoints):
        raise InputError(
            f"--{longer.budget.unit} is the new total and can only rise: give at least {total:,}."
        )
    return longer


def record_changes(folder: Folder, stored: Experiment, new: Experiment, past: Past) -> None:
    """Log each new budget and rate, whether an option or an edit brought it, and store the settings."""
    trained = past.trained_under()
    extensions: list[Sequence[object]] = []
    edits: list[Sequence[object]] = []
    for seed in new.all_seeds:
        old, step = trained.get(seed, stored), past.step(seed)
        if old.budget != new.budget:
            extensions.append((seed, step, old.steps, old.episodes, new.steps, new.episodes))
        changed = _differences(as_settings(old), as_settings(new))
        edits += [(seed, step, path, *pair) for path, pair in changed.items() if _is_rate(path)]
    _add_once(folder.extensions, _EXTENSION_COLUMNS, extensions)
    _add_once(folder.edits, _EDIT_COLUMNS, edits)
    if new != stored:
        folder.result.unlink(missing_ok=True)
        files.write(folder.config, to_toml(new).encode())


def _add_once(log: Log, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A resume that stopped before its first checkpoint has logged the same change already."""
    logged = [[row.get(name) for name in columns] for row in log.rows()]
    if new := [row for row in rows if ["" if x is None else str(x) for x in row] not in logged]:
        log.rewrite(log.columns(), log.rows())
        log.append(columns, new)
