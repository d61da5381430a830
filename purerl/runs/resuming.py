"""Whether a stored run can go on, which settings may change midway, and the record of those that did."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from purerl.core.errors import InputError
from purerl.core.records import as_table
from purerl.core.stacks import named_arrays
from purerl.envs.source import Source
from purerl.experiments.as_text import as_settings, as_typed
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure
from purerl.experiments.provenance import leaves
from purerl.experiments.sections import EPISODE_COLUMNS
from purerl.experiments.settings_files import from_toml, to_toml
from purerl.policies import NetworkPolicy, TablePolicy
from purerl.runs.disk.checkpoints import Notes, read_notes, read_policy, write_policy
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.log_checks import require_logs_fit
from purerl.runs.disk.logs import Log
from purerl.runs.disk.writer import Writer
from purerl.runs.prepare import Prepared
from purerl.runs.start_from import keep_starts
from purerl.system import files
from purerl.workers.job import Checkpoint, steps_of

_FREE = (
    "seed",
    "seeds",
    "steps",
    "episodes",
    "time",
    "stop_at",
    "data.file",
    "eval.every",
    "eval.every_episodes",
)
"""Beside rates and `log`. The seeds and the budget have checks of their own."""
_EXTENSION_COLUMNS = ("seed", "at_step", "old_steps", "old_episodes", "new_steps", "new_episodes")
_EDIT_COLUMNS = ("seed", "at_step", "setting", "old", "new")


class Past(NamedTuple):
    """The last checkpoint of each seed that has one, and its notes."""

    checkpoints: dict[int, Checkpoint]
    notes: dict[int, Notes]

    def trained_under(self) -> dict[int, Experiment]:
        """The settings of each seed whose checkpoint records them."""
        texts = {seed: each.settings for seed, each in self.notes.items() if each.settings}
        experiments = {text: from_toml(text, None) for text in set(texts.values())}
        return {seed: experiments[text] for seed, text in texts.items()}


def read_past(folder: Folder, experiment: Experiment) -> Past:
    """The folder's checkpoints, which must be those of this experiment."""
    _require_seeds(folder, experiment, set(folder.stored_seeds("*")))
    paths = {seed: folder.checkpoint(seed) for seed in folder.stored_seeds()}
    once_saved = set(folder.stored_seeds("best"))
    if folder.result.exists() and len(paths) < experiment.seeds:
        once_saved |= folder.evaluations.seeds()
    if lost := once_saved - paths.keys():
        raise InputError(
            f"{folder.checkpoint(min(lost))} is missing, and training that seed again would overwrite its "
            "logs and its best policy. Put the file back, or start a new run."
        )
    past = Past(folder.checkpoints(experiment), {seed: read_notes(path) for seed, path in paths.items()})
    for seed, each in past.checkpoints.items():
        if int(each.state.seed) != seed:
            raise InputError(f"{paths[seed]} is the checkpoint of seed {int(each.state.seed)}.")
    _require_true_record(folder, experiment, past)
    return past


def require_resumable(folder: Folder, experiment: Experiment, source: Source, past: Past) -> None:
    """The environment, the agent and the logs must all be those that the checkpoints continue."""
    _require_seeds(folder, experiment, {seed for log in folder.logs for seed in log.seeds()})
    if past.checkpoints:
        _require_same_agent(folder, experiment, source, past)
    for seed, buffer in folder.buffers(experiment, past.checkpoints).items():
        if seed in past.checkpoints:
            buffer.require_whole(past.checkpoints[seed], past.notes[seed].buffer)
    require_logs_fit(folder, EPISODE_COLUMNS + source.info, past.checkpoints, past.notes)


def _require_seeds(folder: Folder, experiment: Experiment, stored: set[int]) -> None:
    if dropped := sorted(stored - set(experiment.all_seeds)):
        raise InputError(
            f"{folder.config} has seed = {experiment.seed} and seeds = {experiment.seeds}, which leaves out "
            f"the folder's seed {dropped[0]}. Undo that edit: seeds can be added, but not dropped."
        )


def _require_same_agent(folder: Folder, experiment: Experiment, source: Source, past: Past) -> None:
    """What the states themselves show, since code can change, and older checkpoints record no settings."""
    config = experiment.agent
    fresh = experiment.working_agent(source.spaces).init(config, source.spaces, 0)
    misfit = f"{folder.config} no longer fits the checkpoints:"
    for each in past.checkpoints.values():
        state = each.state
        source.as_seen_by(state.agent.policy.spaces)
        if (envs := len(state.position.age)) != config.envs:
            raise InputError(f"{misfit} agent.envs was {envs} and is now {config.envs}.")
        if _shapes(state.agent) != _shapes(fresh):
            raise InputError(f"{misfit} the agent or its sizes changed.")
        old, new = _words(state.agent), _words(fresh)
        for setting, value in leaves(as_table(config), "agent"):
            if was := [old[path] for path in old if old[path] != new.get(path) == value]:
                raise InputError(f"{misfit} {setting} was {was[0]!r} and is now {value!r}.")


def _shapes(state: Any) -> object:
    return type(state), {name: array.shape for name, array in named_arrays(state)}


def _words(state: Any) -> dict[str, str]:
    """The choices that a state holds by name, such as its activation."""
    return {path: value for path, value in leaves(as_table(state)) if isinstance(value, str)}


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


def _require_true_record(folder: Folder, experiment: Experiment, past: Past) -> None:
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


def record_changes(folder: Folder, new: Experiment, past: Past) -> None:
    """Log each new budget and rate, whether an option or an edit brought it, and store the settings."""
    stored, trained = folder.experiment(), past.trained_under()
    extensions: list[Sequence[object]] = []
    edits: list[Sequence[object]] = []
    for seed in new.all_seeds:
        old, step = trained.get(seed, stored), steps_of(past.checkpoints, seed)
        if old.budget != new.budget:
            extensions.append((seed, step, old.steps, old.episodes, new.steps, new.episodes))
        changed = _differences(as_settings(old), as_settings(new))
        edits += [(seed, step, path, *pair) for path, pair in changed.items() if _is_rate(path)]
    _add_once(folder.extensions, _EXTENSION_COLUMNS, extensions)
    _add_once(folder.edits, _EDIT_COLUMNS, edits)
    if as_settings(new) != as_settings(stored):
        folder.result.unlink(missing_ok=True)
        files.write(folder.config, to_toml(new).encode())


def _add_once(log: Log, columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """A resume that stopped before its first checkpoint has logged the same change already."""
    logged = [[row.get(name) for name in columns] for row in log.rows()]
    if new := [row for row in rows if ["" if x is None else str(x) for x in row] not in logged]:
        log.rewrite(log.columns(), log.rows())
        log.append(columns, new)


def opened(folder: Folder, prepared: Prepared) -> Writer:
    """Begin a run in an empty folder, or go on with the one that it holds. The caller has the lock."""
    experiment, source, starts, guidance = prepared
    if not folder.config.exists():
        files.write(folder.config, to_toml(experiment).encode())
        if starts:
            keep_starts(folder, experiment, starts)
        if isinstance(guidance.teacher, NetworkPolicy | TablePolicy):  # its own run may train on, or go
            write_policy(guidance.teacher, folder.teacher)
        return Writer(folder, prepared, {})
    past = read_past(folder, experiment)
    require_resumable(folder, experiment, source, past)
    record_changes(folder, experiment, past)
    if folder.teacher.exists():
        prepared = prepared._replace(guidance=guidance._replace(teacher=read_policy(folder.teacher)))
    return Writer(folder, prepared, past.checkpoints)
