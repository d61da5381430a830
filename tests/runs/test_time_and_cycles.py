"""`time`, `cycle` and `eval.ratio`, which any preset takes."""

from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import purerl
from purerl.runs.disk.folder import Folder
from purerl.training.loop import Budget
from tests.support.make import ENVS, experiment, final

SMALL = {"agent__envs": 2, "agent__rollout_steps": 16, "agent__batch_size": 16, "agent__epochs": 1}


@pytest.fixture
def clock(monkeypatch):
    """A deadline's clock, on which each step of a `Coin` takes a hundredth of a second."""
    from tests.support.envs import Coin

    now, step = [0.0], Coin.step

    def timed(self, action):
        now[0] += 0.01
        return step(self, action)

    monkeypatch.setattr(Coin, "step", timed)
    ticking = SimpleNamespace(monotonic=lambda: now[0], perf_counter=lambda: now[0])
    for module in ("workers.deadline", "workers.examiner", "envs.probing"):
        monkeypatch.setattr(f"purerl.{module}.time", ticking)
    monkeypatch.setattr("purerl.workers.admission._known", {})
    return now


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90s", 90), ("3m", 180), ("2h", 7200), ("1.5 min", 90), ("1h30m", 5400), ("45", 45), (7, 7)],
)
def test_a_time_is_read_as_people_write_it(text, seconds):
    assert experiment("ppo", time=text).time == seconds


@pytest.mark.parametrize("text", ["soon", "5ms", "-3s", "0", "3d"])
def test_any_other_time_is_refused(text):
    with pytest.raises(purerl.InputError, match="time"):
        experiment("ppo", time=text)


@pytest.mark.slow
def test_a_run_ends_in_time_with_its_best_policy_and_goes_on_as_if_it_had_not(clock):
    chosen = experiment("ppo", "Coin", steps=3200, eval__every=320, **SMALL)
    [unbroken] = purerl.run(chosen, workers=1).runs
    began = clock[0]
    result = purerl.run(chosen, time=25, out="run", workers=1)
    [run], allow = result.runs, [f"{ENVS}:Coin"]
    assert 20 < clock[0] - began <= 25
    assert run.ended == "time"
    assert "ran out of time" in str(result)
    assert (
        run.digest
        == purerl.digest(purerl.load_policy("run"))
        == purerl.digest(purerl.load_policy("run", best=True))
    )
    assert run.score.returns == purerl.evaluate_run("run", best=True, allow=allow)[0].returns
    assert purerl.compare("run").groups[0].returns == (run.score.mean_return,)

    [rest] = purerl.resume("run", time="1h", workers=1, allow=allow).runs
    assert (rest.ended, rest.digest, rest.score) == ("budget", unbroken.digest, unbroken.score)
    assert purerl.digest(purerl.load_policy("run")) == unbroken.digest


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), [("auto", {}), ("dqn", {"seeds": 2}), ("ppo", SMALL)])
def test_a_slow_simulator_still_ends_in_time(clock, name, changes):
    chosen = experiment(name, "Coin", eval__episodes=200, time=40, **changes)
    result = purerl.run(chosen, out="run", workers=1)
    assert clock[0] <= 40 + 2 * len(result.runs)
    assert all(run.ended == "time" and run.score.returns and run.steps > 500 for run in result.runs)


@pytest.mark.slow
def test_a_race_that_ran_out_of_time_goes_on_as_if_it_had_not(clock):
    chosen = experiment("auto", "Coin", steps=4000, eval__every=100)
    [unbroken] = purerl.run(chosen, workers=1).runs
    assert purerl.run(chosen, time=20, out="run", workers=1).runs[0].ended == "time"
    [rest] = purerl.resume("run", time="1h", workers=1, allow=[f"{ENVS}:Coin"]).runs
    assert (rest.digest, rest.race) == (unbroken.digest, unbroken.race)


def test_each_cycle_is_what_doubling_the_budget_would_give():
    steps = np.array([0, 50, 99, 100, 150, 200, 399, 400])
    fractions = Budget("steps", 10**6, 100).fraction(SimpleNamespace(steps=steps))
    assert fractions.tolist() == [0, 0.5, 0.99, 0.5, 0.75, 0.5, 399 / 400, 0.5]
    chosen = experiment("ppo", "Coin", steps=128, **SMALL)
    purerl.run(chosen, out="run", workers=1)
    [doubled] = purerl.resume("run", steps=256, workers=1, allow=[f"{ENVS}:Coin"]).runs
    assert final(purerl.configure(chosen, {"cycle": 128, "steps": 256})).digest == doubled.digest


@pytest.mark.slow
def test_evaluations_keep_to_their_ratio():
    chosen = experiment("ppo", "Coin", steps=6400, eval__every=32, eval__ratio=0.25, **SMALL)
    purerl.run(chosen, out="run", workers=1)
    steps, lengths = Folder(Path("run")).evaluations.table("step", "eval_length")[:-1].T
    assert 0.2 * steps[-1] < 10 * lengths.sum() < 0.27 * steps[-1]


def test_a_time_that_is_too_short_for_one_rollout_is_refused(clock):
    with pytest.raises(purerl.InputError, match="takes about 10 s"):
        purerl.run(experiment("ppo", "Coin", time=5))
