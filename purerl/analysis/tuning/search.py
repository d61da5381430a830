"""Training trials as places come free, and dropping those that fall behind."""

import logging
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from purerl.analysis.tuning.outcome import Trial
from purerl.analysis.tuning.study import Study
from purerl.core.errors import InputError, MachineError, RunError
from purerl.core.readings import metric_label
from purerl.experiments.experiment import Experiment
from purerl.experiments.overrides import configure
from purerl.runs.drive import Meter, Place, Watcher
from purerl.runs.prepare import Prepared
from purerl.system.text import score_text
from purerl.workers.job import Job, Report
from purerl.workers.process import Failure

STAGES = 6
"""A trial is evaluated so many times."""
FIRST_TRIAL_SEED = 2000
"""Counted from the experiment's own seed. Each trial has another, so none is tuned to one seed's luck."""


class Search:
    def __init__(self, study: Study, prepared: Prepared, count: int) -> None:
        self._study, self._prepared, self._base, self._count = study, prepared, prepared.experiment, count
        self._ended = len(study.trials())
        self._begun: list[Trial] = []
        """By the index of each one's job."""
        self._shares: dict[int, float] = {}
        """How far each running trial has come."""
        self._dropped: set[int] = set()
        self._steps = 0

    def run(self, place: Place, out: Path, watch: Watcher | None) -> None:
        meter = Meter(out, *self._totals())
        if watch:
            watch(meter.status(*self._totals()))
        with closing(place.stream(self._jobs(), self._dropped)) as news:
            for index, item in news:
                if index not in self._shares:
                    continue
                if isinstance(item, Failure):
                    self._fail(index, item.error)
                else:
                    self._take(index, item)
                if watch:
                    watch(meter.status(*self._totals()))

    def _jobs(self) -> Iterator[Job]:
        """Each is drawn only when there is a place for it, so that it knows of all results so far."""
        while self._ended + len(self._shares) < self._count:
            number, changes = self._study.ask()
            trial = Trial(number=number, changes=changes, state="failed")
            try:
                varied = self._prepared.varied(self._experiment(number, changes))
            except (InputError, RunError) as error:  # values that are fine alone may not go together
                self._end(replace(trial, error=str(error)))
                continue
            self._shares[len(self._begun)] = 0
            self._begun.append(trial)
            yield varied.job([varied.experiment.seed])

    def _experiment(self, number: int, changes: Mapping[str, Any]) -> Experiment:
        unit, total, _ = self._base.budget
        every = {"eval.every": 0, "eval.every_episodes": 0}
        every["eval.every" if unit == "steps" else "eval.every_episodes"] = -(-total // STAGES)
        own = {"seed": self._base.seed + FIRST_TRIAL_SEED + number, "seeds": 1}
        unkept = {"log.keep_every": 0, "log.keep_every_episodes": 0}
        return replace(configure(self._base, {**changes, **every, **own, **unkept}), changed=())

    def _take(self, index: int, report: Report) -> None:
        [checkpoint], budget, trial = report.checkpoints.values(), self._base.budget, self._begun[index]
        steps = int(checkpoint.state.steps)
        self._steps += steps - trial.steps
        self._shares[index] = checkpoint.share_done(self._base)
        score, excess = (
            (checkpoint.score.value, checkpoint.score.excess(0)) if checkpoint.score else (None, 0)
        )
        trial = self._begun[index] = replace(trial, steps=steps, score=score, excess=excess)
        is_poor = False
        # Under limits, a high score early on may only mean that they are not yet kept. So none is pruned.
        for row in () if self._base.env.limits else report.evaluations:
            used = row.step if budget.unit == "steps" else row.episode
            stage = STAGES if used >= budget.total else used // -(-budget.total // STAGES)
            is_poor = self._study.is_poor(trial.number, stage, row.values[self._base.eval.columns[0]] or 0.0)
        if budget.is_spent(checkpoint.state):
            del self._shares[index]
            self._end(replace(trial, state="finished"))
        elif is_poor:
            del self._shares[index]
            self._dropped.add(index)
            self._end(replace(trial, state="pruned"))

    def _fail(self, index: int, error: Exception) -> None:
        if isinstance(error, MachineError):  # no fault of these settings
            raise error
        del self._shares[index]
        self._end(replace(self._begun[index], score=None, error=str(error)))

    def _end(self, trial: Trial) -> None:
        self._study.tell(trial)
        self._ended += 1
        cause = (trial.error or "").partition("\n")[0]
        label, over = metric_label(self._base.eval.metric), ", over a limit" * bool(trial.excess)
        outcome = cause if trial.score is None else f"{label} {score_text(trial.score)}{over}"
        event = f"Trial {trial.number} {trial.state} at step {trial.steps:,}"
        logging.getLogger("purerl").info(f"[{self._ended}/{self._count}] {event}: {outcome}")

    def _totals(self) -> tuple[float, int]:
        """The fraction of the search that is done, and the steps of this call."""
        return (self._ended + sum(self._shares.values())) / self._count, self._steps
