"""The short trial before a run neither hangs nor crashes it, and finds the files that copies would share."""

import csv
import os
import threading
from pathlib import Path

import pytest

import purerl
from purerl import InputError, RunError
from tests.support.envs import Coin
from tests.support.make import experiment, final
from tests.support.work import SMALL


def small(name, **changes):
    return experiment("ppo", f"{__name__}:{name}", **{"steps": 256, **SMALL, **changes})


class Engine(Coin):
    """One engine serves the process. A copy that finds it taken over waits for ever, or crashes."""

    owner = None

    def __init__(self, crashes=False):
        super().__init__()
        self.crashes = crashes

    def reset(self, *, seed=None, options=None):
        Engine.owner = id(self)
        return super().reset(seed=seed)

    def step(self, action):
        while Engine.owner != id(self):
            if self.crashes:
                os._exit(3)
        return super().step(action)


class Fragile(Coin):
    def step(self, action):
        os._exit(3)


class Tallied(Coin):
    """It notes each process that steps it."""

    def reset(self, *, seed=None, options=None):
        Path(f"stepped-in-{os.getpid()}").touch()
        return super().reset(seed=seed)


@pytest.mark.usefixtures("probes_in_a_child")
class TestInAChild:
    @pytest.mark.parametrize(("crashes", "detail"), [(False, "did not end"), (True, "exit code 3")])
    def test_a_second_copy_that_hangs_or_crashes_is_named(self, crashes, detail):
        with pytest.raises(InputError, match=f"hangs or crashes.*{detail}.*env.copies=1"):
            purerl.train(small("Engine", env__kwargs={"crashes": crashes}))

    def test_a_first_copy_that_crashes_is_a_failure_of_the_run(self):
        with pytest.raises(RunError, match=r"crashed in a short trial.*exit code 3"):
            purerl.check(Fragile)

    def test_an_environment_is_tried_once_for_many_runs(self):
        for rate in (0.1, 0.2):
            final(small("Tallied", agent__learning_rate=rate))
        assert len(list(Path().glob("stepped-in-*"))) == 2

    def test_one_that_cannot_be_sent_is_tried_here(self):
        lock = threading.Lock()
        assert purerl.check(lambda: lock and Coin()).habits.copies == "independent"


class Logbook(Coin):
    """Writes a line after each episode of 25 steps, in one of the usual ways."""

    def __init__(self, way="held"):
        super().__init__(length=25)
        self.way, self.file = way, None
        if way in ("held", "appending", "nowhere"):
            path, mode = os.devnull if way == "nowhere" else "log.csv", "a" if way == "appending" else "w"
            self.file = open(path, mode)  # noqa: SIM115
        elif way == "a header first":
            Path("log.csv").write_text("")
        elif way == "settings only":
            Path("settings.json").write_text("{}")

    def reset(self, *, seed=None, options=None):
        if self.way == "opened late" and self.file is None:
            self.file = open("log.csv", "w")  # noqa: SIM115
        return super().reset(seed=seed)

    def step(self, action):
        result = super().step(action)
        if result[2] and self.file:
            csv.writer(self.file).writerow(["done"])
        elif result[2] and self.way == "a header first":
            with open("log.csv", "a") as file:
                print("done", file=file)
        return result

    def close(self):
        if self.file:
            self.file.close()


@pytest.mark.parametrize("way", ["held", "a header first", "opened late"])
def test_copies_that_would_overwrite_a_log_are_refused_and_one_copy_loses_no_line(way):
    with pytest.raises(InputError, match=r"overwrite.*log\.csv.*env\.copies=1"):
        purerl.run(small("Logbook", env__kwargs={"way": way}))
    alone = purerl.configure(small("Logbook", env__kwargs={"way": way}, eval__every=100), {"env.copies": 1})
    [run] = purerl.run(alone, out="run", workers=1).runs
    evaluations = len(Path("run/evaluations.csv").read_text().splitlines()) - 1
    assert len(Path("log.csv").read_text().splitlines()) >= run.episodes + 10 * evaluations
    with pytest.raises(InputError, match=r"Each seed opens.*log\.csv"):
        purerl.run(alone, seeds=2)


@pytest.mark.parametrize("way", ["appending", "nowhere", "settings only"])
def test_files_that_lose_nothing_are_no_trouble(way):
    assert purerl.check(lambda: Logbook(way)).habits.copies == "independent"
