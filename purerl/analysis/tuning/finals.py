"""Training the best trials again. The best of many trials was partly lucky, and new seeds are not."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from purerl.analysis.tuning.outcome import UNTUNED, Finalist, Trial
from purerl.core.errors import MachineError, RunError
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure
from purerl.runs.drive import Place, Watcher
from purerl.runs.prepare import Prepared, as_stored
from purerl.runs.results import RunResult
from purerl.runs.run import run_all

FIRST_FINAL_SEED = 1000
"""Counted from the experiment's own seed, which stays fresh for a run of `best.toml`."""


def leaders(base: Experiment, trials: Sequence[Trial], count: int) -> list[Trial]:
    """The best that finished, each choice of settings once. The untuned ones are a finalist anyway."""
    ranked = sorted(trials, key=lambda trial: trial.merit, reverse=True)
    distinct: dict[str, Trial] = {}
    for trial in ranked:
        if trial.state == "finished":
            distinct.setdefault(repr(trial.changes), trial)
    if not distinct:
        raise RunError(f"No trial finished. The first failed with: {trials[0].error}")
    return [trial for trial in distinct.values() if configure(base, trial.changes) != base][:count]


def retrain(
    prepared: Prepared,
    trials: Sequence[Trial],
    root: Path,
    place: Place,
    watch: Watcher | None,
) -> list[Finalist]:
    """These trials and the untuned experiment, the best first. Each is a run folder under `root`."""
    base = prepared.experiment
    changes = {UNTUNED: {}, **{f"trial-{trial.number}": trial.changes for trial in trials}}
    fresh = {"seed": base.seed + FIRST_FINAL_SEED}
    experiments = {
        name: replace(as_stored(configure(base, {**own, **fresh})), changed=())
        for name, own in changes.items()
    }
    logging.getLogger("purerl").info(f"Training {', '.join(changes)} on fresh seeds, {base.seeds} for each.")
    runs = {name: prepared.varied(experiment) for name, experiment in experiments.items()}
    finalists = []
    for name, outcome in run_all(runs, root, place, watch).items():
        if isinstance(outcome, MachineError):
            raise outcome
        if isinstance(outcome, RunResult):
            returns = tuple(run.score.mean_return for run in outcome.runs)
            finalists.append(Finalist(name=name, changes=changes[name], returns=returns))
        else:
            finalists.append(Finalist(name=name, changes=changes[name], returns=(), error=str(outcome)))
    if all(each.error for each in finalists):
        raise RunError(f"Every finalist failed on the fresh seeds. The first: {finalists[0].error}")
    return sorted(finalists, key=lambda each: -each.mean_return)
