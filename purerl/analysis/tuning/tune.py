"""Searching an experiment's settings, and checking the best on fresh seeds."""

import json
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from purerl.analysis.tuning.outcome import (
    UNTUNED,
    Finalist,
    Trial,
    TuneResult,
    draw_importances,
    verdict_of,
    write_trials,
)
from purerl.core.agent import AnyAgent, SearchSpace
from purerl.core.errors import InputError, MachineError, RunError
from purerl.envs.making import EnvFactory
from purerl.envs.names import allow_options
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure, given
from purerl.experiments.settings_files import from_toml, to_toml
from purerl.runs.disk.claiming import locked, new_directory, require_empty
from purerl.runs.disk.folder import Folder
from purerl.runs.drive import Place, Watcher, default_watcher, place_for
from purerl.runs.final_test import tests_of_the_leader
from purerl.runs.prepare import Prepared, as_stored, prepare
from purerl.runs.readouts import Tested
from purerl.runs.results import RunResult
from purerl.runs.run import run_all, run_name
from purerl.runs.start_from import kept_starts
from purerl.system import files
from purerl.system.commands import command, require

FINAL_SEEDS, MOST_TRIALS = 5, 10_000
FIRST_FINAL_SEED = 1000
"""Counted from the experiment's own seed, which stays fresh for a run of `best.toml`."""


def tune(
    experiment: Experiment | str | Path,
    env: str | EnvFactory | None = None,
    *,
    trials: int = 24,
    space: SearchSpace | None = None,
    finalists: int = 3,
    agent: AnyAgent | None = None,
    seed: int | None = None,
    seeds: int | None = None,
    steps: int | None = None,
    episodes: int | None = None,
    start_from: str | Path | None = None,
    changes: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    watch: Watcher | None = None,
    allow: Collection[str] = (),
) -> TuneResult:
    """Try `trials` choices of settings, then train the best `finalists` and the untuned one on fresh seeds.

    `space` replaces the agent's own search space. It maps dotted paths to a list of values, or to a range
    such as `"1e-4..1e-2"`. `changes` fixes settings for all trials. `seeds` is for the finalists, and is 5
    by default. The rest is as for `run`. Calling it again with the same `out` carries on.
    """
    require("tune", "Tuning", "optuna")
    from purerl.analysis.tuning.search import Search
    from purerl.analysis.tuning.space import default_space, dimensions_of, scored_alike, starting_point
    from purerl.analysis.tuning.study import open_study

    fixed = {**(changes or {}), **given(seed=seed, seeds=seeds, steps=steps, episodes=episodes)}
    fixed |= given(**{"agent.name": agent})
    base, source, starts, guidance = prepare(experiment, env, fixed, start_from=start_from, allow=allow)
    _require_searchable(base, trials, finalists, both=fixed.keys() & (space or {}).keys())
    space = default_space(base, source.spaces, fixed) if space is None else space
    dimensions = dimensions_of(space, base, source.spaces)
    base = scored_alike(base, source, dimensions)
    final = base if "seeds" in fixed or base.seeds > 1 else configure(base, {"seeds": FINAL_SEEDS})
    watch = watch or default_watcher()
    with place_for(workers, cluster, base) as place:
        root = new_directory(out, f"tune-{run_name(base)}")
        _require_same_search(root, final, dimensions)
        with locked(root):
            question = {"settings": to_toml(final), "space": dimensions}
            files.write_json(root / "tune.json", question)
            # The origin may train on, and a later policy would pass for a gain.
            prepared = Prepared(final, source, kept_starts(Folder(root), base) if starts else {}, guidance)
            with open_study(root / "tune.db", dimensions, base.seed) as study:
                study.begin_at(starting_point(base, dimensions))
                try:
                    Search(study, prepared, trials).run(place, root, watch)
                finally:
                    write_trials(ended := study.trials(), base, root / "trials.csv")
                importances = study.importances()
            chosen = _leaders(base, ended, finalists)
            ranked, tested = _retrain(prepared, chosen, root / "finalists", place, watch)
            return _concluded(root, replace(base, seeds=1), ranked, ended, importances, tested)


def _require_searchable(base: Experiment, trials: int, finalists: int, *, both: Collection[str]) -> None:
    if not 1 <= trials <= MOST_TRIALS:
        raise InputError(f"trials = {trials}: should be from 1 to {MOST_TRIALS:,}.")
    if not 1 <= finalists <= 100:
        raise InputError(f"finalists = {finalists}: should be from 1 to 100.")
    if both:
        raise InputError(f"{min(both)} is in the search space, so its other value would have no effect.")
    if not base.env.id:
        raise InputError("Trials are judged by their evaluations, which need an environment. Add --env ID.")
    if not base.eval.episodes:
        raise InputError("Trials are judged by their evaluations, so eval.episodes cannot be 0.")
    if base.time is not None:
        raise InputError("Trials are compared after equal steps, so time would have no effect.")
    if base.stop_at is not None:
        raise InputError("Trials are ranked by their final return, which stop_at would make all alike.")


def _require_same_search(root: Path, experiment: Experiment, space: object) -> None:
    """Stored settings are parsed first, since a later release may have more of them."""
    if not (marker := root / "tune.json").exists():
        require_empty(root)
        return
    try:
        stored = json.loads(marker.read_bytes())
        stored_experiment, stored_space = from_toml(stored["settings"], marker), stored["space"]
    except (ValueError, TypeError, LookupError, AttributeError):
        raise InputError(f"{marker} is damaged. Choose another --out.") from None
    if to_toml(stored_experiment) != to_toml(experiment):
        raise InputError(f"{root} holds a search with other settings. Choose another --out.")
    if stored_space != json.loads(json.dumps(space)):
        raise InputError(f"{root} holds a search with another search space. Choose another --out.")


def _leaders(base: Experiment, trials: Sequence[Trial], count: int) -> list[Trial]:
    """The best that finished, each choice of settings once. The untuned ones are a finalist anyway."""
    ranked = sorted(trials, key=lambda trial: trial.merit, reverse=True)
    distinct: dict[str, Trial] = {}
    for trial in ranked:
        if trial.state == "finished":
            distinct.setdefault(repr(trial.changes), trial)
    if not distinct:
        raise RunError(f"No trial finished. The first failed with: {trials[0].error}")
    return [trial for trial in distinct.values() if configure(base, trial.changes) != base][:count]


def _retrain(
    prepared: Prepared,
    trials: Sequence[Trial],
    root: Path,
    place: Place,
    watch: Watcher | None,
) -> tuple[list[Finalist], tuple[Tested, ...]]:
    """These trials and the untuned experiment, the best first, and any test of that one.

    The best of many trials was partly lucky, and new seeds are not. Each is a run folder under `root`.
    """
    base = prepared.experiment
    changes = {UNTUNED: {}, **{f"trial-{trial.number}": trial.changes for trial in trials}}
    fresh = {"seed": base.seed + FIRST_FINAL_SEED}
    experiments = {
        name: replace(as_stored(configure(base, {**own, **fresh})), changed=(), test=None)
        for name, own in changes.items()
    }
    logging.getLogger("purerl").info(f"Training {', '.join(changes)} on fresh seeds, {base.seeds} for each.")
    runs = {name: prepared.varied(experiment) for name, experiment in experiments.items()}
    finalists, results = [], {}
    for name, outcome in run_all(runs, root, place, watch).items():
        if isinstance(outcome, MachineError):
            raise outcome
        if isinstance(outcome, RunResult):
            results[name], returns = outcome, tuple(run.score.value for run in outcome.runs)
            over = sum(not run.score.is_within_limits for run in outcome.runs)
            finalists.append(Finalist(name=name, changes=changes[name], returns=returns, over=over))
        else:
            finalists.append(Finalist(name=name, changes=changes[name], returns=(), error=str(outcome)))
    if all(each.error for each in finalists):
        raise RunError(f"Every finalist failed on the fresh seeds. The first: {finalists[0].error}")
    finalists.sort(key=lambda each: each.merit, reverse=True)
    first = finalists[0].name
    return finalists, tests_of_the_leader(results[first], runs[first]._replace(experiment=base))


def _concluded(
    root: Path,
    base: Experiment,
    ranked: list[Finalist],
    trials: list[Trial],
    importances: Mapping[str, float],
    tested: tuple[Tested, ...],
) -> TuneResult:
    leader, untuned = ranked[0], next(each for each in ranked if each.name == UNTUNED)
    best, file = replace(configure(base, leader.changes), changed=()), root / "best.toml"
    result = TuneResult(
        out=root,
        best=best,
        finalists=tuple(ranked),
        gain=leader.mean_return - untuned.mean_return if untuned.returns else None,
        verdict=verdict_of(leader, untuned),
        trials=tuple(trials),
        importances=importances,
        command=command("run", file, *allow_options(best, file)),
        tested=tested,
    )
    files.write(file, f"# {result.verdict}\n{to_toml(best)}".encode())
    draw_importances(importances, leader, len(trials), root / "importance.png")
    files.write_json(root / "result.json", result.as_json())
    return result
