"""The race of one seed while it runs: its entrants' jobs, their news, and its folder.

Each entrant has an ordinary run folder. `race.json` holds the referee's decisions. It is written after the
entrants' checkpoints and before a new entrant begins, so a race can go on from wherever it was stopped.
"""

import logging
import shutil
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from purerl.agents import NAMES
from purerl.core.errors import Diverged, InputError
from purerl.core.records import as_table
from purerl.experiments.experiment import adapter
from purerl.policies import Policy
from purerl.runs.disk.checkpoints import read_policy, write_policy
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.writer import Writer
from purerl.runs.drive import Place, jobs_of
from purerl.runs.prepare import Prepared
from purerl.runs.race.entries import entry, rules_of, spare_steps
from purerl.runs.race.referee import Mark, News, Race, choice, filled, judged
from purerl.runs.resuming import opened, read_past, require_resumable
from purerl.system import files
from purerl.system.text import score_text
from purerl.workers.deadline import Deadline
from purerl.workers.job import Job, Report
from purerl.workers.process import Failure

FIRST_SAVE_SECONDS = 1.0


def record_file(root: Folder, seed: int) -> Path:
    return root.race / f"seed-{seed}" / "race.json"


def read_race(root: Folder, seed: int) -> Race:
    if not (path := record_file(root, seed)).exists():
        return Race(seed=seed)
    try:
        race: Race = adapter(Race).validate_json(path.read_bytes())
    except ValidationError as error:
        raise InputError(f"{path} is damaged: {error.errors()[0]['msg']}.") from None
    return race


def folder_of(root: Folder, race: Race, number: int) -> Folder:
    return Folder(record_file(root, race.seed).with_name(f"{number + 1}-{race.entrants[number].recipe.name}"))


def _as_begun(folder: Folder, prepared: Prepared) -> Prepared:
    """Another release may have begun an entrant, under a preset that has changed since."""
    if folder.config.exists() and (agent := folder.experiment().agent).name in NAMES:
        return prepared._replace(experiment=replace(prepared.experiment, agent=agent))
    return prepared


def require_resumable_race(root: Folder, prepared: Prepared, seed: int) -> None:
    race, rules = read_race(root, seed), rules_of(prepared.experiment, prepared.source)
    for number in race.running:
        if (folder := folder_of(root, race, number)).config.exists():
            experiment, source, *_ = _as_begun(folder, entry(prepared, race, rules, number))
            require_resumable(folder, experiment, source, read_past(folder, experiment))


class Track:
    """The caller holds the lock of `root`."""

    def __init__(self, root: Folder, prepared: Prepared, seed: int, deadline: Deadline | None) -> None:
        self._root, self._prepared, self._deadline = root, prepared, deadline
        self.rules = rules_of(prepared.experiment, prepared.source)
        self.race = filled(replace(read_race(root, seed), reached_by=None), self.rules)
        whole = prepared.experiment
        self._columns = *whole.eval.columns, "eval_length", *["eval_excess"] * bool(whole.env.limits)
        self.news: dict[int, News] = {}
        self.timed_out, self.from_step = False, self.steps
        self.writers: dict[int, Writer] = {}
        self._numbers: list[int] = []
        """The entrant of each job."""
        self._dropped: set[int] = set()
        self._waiting: list[tuple[int, Job]] = []
        self._failures: list[Exception] = []
        self._began = self._saved = time.monotonic()
        self._handed: tuple[int, Mark] | None = None

    def run(self, place: Place, after_news: Callable[[], None]) -> None:
        """Until the race is decided or the time is up. However this ends, all is saved as far as it came."""
        try:
            self._judge()
            with closing(place.race(self, self._dropped, self.rules.lanes)) as news:
                for index, item in news:
                    if index not in self._dropped:
                        self._take(self._numbers[index], item)
                        self._judge()
                        after_news()
                    if self.timed_out or self.race.reached_by is not None:
                        break
        except BaseException:
            with suppress(OSError):  # what was saved before is still whole
                self._save()
            raise
        self._save()
        if self._failures and not self.race.running and choice(self.race) is None:
            raise self._failures[0]

    def steps_of(self, number: int, race: Race) -> int:
        """Those of an entrant that count. It may have run on a little, before the news of its end."""
        entrant, taken = race.entrants[number], self.news.get(number, News(0)).steps
        if entrant.ending or number == race.reached_by:
            return entrant.steps
        if race.reached_by is not None:
            taken = min(taken, int((race.clock - entrant.start) / entrant.pace))
        return max(entrant.steps, taken)

    @property
    def steps(self) -> int:
        return sum(self.steps_of(number, self.race) for number in range(len(self.race.entrants)))

    def __iter__(self) -> "Track":
        return self

    def __next__(self) -> Job:
        """The job of a new entrant, if there is one for now."""
        if not self._waiting or self.race.reached_by is not None:
            raise StopIteration
        number, job = self._waiting.pop(0)
        self._numbers.append(number)
        seconds = max(0, self._deadline.left) if self._deadline else None
        return job._replace(races=True, seconds=seconds, spare_steps=spare_steps(self.rules, job.source))

    def _judge(self) -> None:
        """Entering one entrant may bring news, and any news may end one and enter another."""
        while True:
            self.race = judged(self.race, self.rules, self.news)
            for number in self.writers.keys() - set(self.race.running):
                self._drop(number)
            new = [number for number in self.race.running if number not in self.news]
            if not new or self.race.reached_by is not None:
                break
            self._save()
            for number in new:
                self._enter(number)
        waited = max(FIRST_SAVE_SECONDS, (self._saved - self._began) / 4)
        if time.monotonic() - self._saved > min(waited, self._prepared.experiment.log.checkpoint_seconds):
            self._save()

    def _enter(self, number: int) -> None:
        folder, entrant = folder_of(self._root, self.race, number), self.race.entrants[number]
        try:
            prepared = entry(self._prepared, self.race, self.rules, number)
        except InputError as error:
            self._failures.append(error)
            self.news[number] = News(0, ending="did not fit")
            return
        self.writers[number] = writer = opened(folder, _as_begun(folder, prepared))
        writer.begin()
        self.news[number] = News(0)
        self._note(number, folder.evaluations.read("step", *self._columns))
        self._waiting += [(number, job) for job in jobs_of(writer, 1)]
        logging.getLogger("purerl").info(f"Trying {entrant.recipe.words}.")

    def _take(self, number: int, item: Report | Failure) -> None:
        if not isinstance(item, Failure):
            self.writers[number].add(item)
            rows = [(row.step, *(row.values[name] for name in self._columns)) for row in item.evaluations]
            self._note(number, rows)
        elif isinstance(item.error, Diverged):
            self._failures.append(item.error)
            self.news[number] = self.news[number]._replace(ending="diverged")
        else:
            raise item.error

    def _note(self, number: int, evaluations: Iterable[Sequence[Any]]) -> None:
        """Bring an entrant's news up to its latest checkpoint."""
        writer = self.writers[number]
        if (last := writer.latest.get(writer.experiment.seed)) is None:
            return
        root = writer.experiment.eval.episodes**0.5
        marks = [
            Mark(step=step, score=mean, error=spread / root, length=length, excess=sum(excess))
            for step, mean, spread, length, *excess in evaluations
        ]
        news = News(int(last.state.steps), [*self.news[number].marks, *marks])
        if last.has_reached(writer.experiment.stop_at):
            news = news._replace(ending="reached")
        elif last.timed_out:
            self.timed_out = True
        elif last.is_done(writer.experiment):
            news = news._replace(ending="spent")
        self.news[number] = news

    def _drop(self, number: int) -> None:
        entrant, writer = self.race.entrants[number], self.writers[number]
        self._dropped |= {index for index, each in enumerate(self._numbers) if each == number}
        self._waiting = [each for each in self._waiting if each[0] != number]
        self._save()
        del self.writers[number]
        shutil.rmtree(writer.folder.path / "buffers", ignore_errors=True)
        best = f", at best {score_text(entrant.best.score)}" if entrant.marks else ""
        words = f"{entrant.recipe.words} {entrant.ending} after {entrant.steps:,} steps{best}."
        logging.getLogger("purerl").info(words)

    def _save(self) -> None:
        for writer in self.writers.values():
            writer.save()
        files.write_json(record_file(self._root, self.race.seed), as_table(self.race))
        if (chosen := choice(self.race)) and chosen != self._handed:
            self.hand_over(self.race)
        for number, writer in self.writers.items():
            self._tidy(number, writer.folder)
        self._saved = time.monotonic()

    def _tidy(self, number: int, folder: Folder) -> None:
        """Of the policies that have been judged, only the best and the latest can still be chosen."""
        entrant = self.race.entrants[number]
        for mark in entrant.marks[:-1]:
            if mark is not entrant.best:
                folder.kept_file(entrant.seed, mark.step).unlink(missing_ok=True)

    def hand_over(self, race: Race) -> Policy:
        """Put the policy that `race` has chosen in its place. Without one, the first entrant's last."""
        self._handed = choice(race)
        if self._handed:
            number, mark = self._handed
            path = folder_of(self._root, race, number).kept_file(race.entrants[number].seed, mark.step)
        else:
            number = min(number for number, writer in self.writers.items() if writer.latest)
            path = self.writers[number].folder.checkpoint(race.entrants[number].seed)
        write_policy(policy := read_policy(path), self._root.chosen(race.seed))
        return policy
