"""Run folders, checkpoints and resuming."""

import csv
import pickle
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image
from safetensors import safe_open

import purerl
from purerl import InputError
from purerl.runs.disk.claiming import locked, new_directory
from purerl.runs.disk.folder import Folder
from tests.support.cli import contents
from tests.support.make import experiment

SMALL = {
    "steps": 1000,
    "agent__envs": 4,
    "agent__rollout_steps": 16,
    "agent__batch_size": 32,
    "agent__epochs": 2,
}
LAST = Path("run/checkpoints/seed-0/last.safetensors")


def small(env=None, **changes):
    return experiment("cartpole-ppo", env, **SMALL | changes)


def rows(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


def digests(result):
    return [run.digest for run in result.runs]


@pytest.fixture
def broken(monkeypatch):
    """Runs an experiment into "run", and interrupts it past halfway."""
    monkeypatch.setattr("purerl.workers.journal.REPORT_SECONDS", 0)

    def interrupt(status):
        if status.fraction > 0.5:
            raise KeyboardInterrupt

    def run(chosen):
        with pytest.raises(KeyboardInterrupt):
            purerl.run(chosen, out="run", workers=1, watch=interrupt)

    return run


def test_a_folder_describes_its_run_and_its_config_repeats_it():
    result = purerl.run(small(seeds=2), workers=1)
    episodes = [row for row in rows(result.out / "episodes.csv") if row["seed"] == "1"]
    assert result.out.parent == Path("runs")
    assert [run.steps for run in result.runs] == [1024, 1024]
    assert [int(row["episode"]) for row in episodes] == list(range(1, result.runs[1].episodes + 1))
    assert all(float(row["return"]) == int(row["length"]) <= int(row["step"]) for row in episodes)
    assert len(rows(result.out / "metrics.csv")) == 2 * 16
    assert Image.open(result.out / "curve.png").size == (800, 450)
    assert digests(purerl.run(result.out / "config.toml", workers=2, out="again")) == digests(result)
    assert Path("again/episodes.csv").read_text() == (result.out / "episodes.csv").read_text()


def test_the_digest_does_not_depend_on_how_often_it_evaluates_or_saves(monkeypatch):
    rarely = purerl.run(small(eval__every=0))
    monkeypatch.setattr("purerl.workers.journal.REPORT_SECONDS", 0)
    assert digests(purerl.run(small(eval__every=1, log__checkpoint_seconds=0))) == digests(rarely)


def test_best_and_last_each_score_what_was_logged_with_their_own_normaliser():
    purerl.run(small(eval__every=64), out="run")
    config = Path("run/config.toml")  # a wild rate from here on ruins what was learned
    config.write_text(config.read_text().replace("learning_rate = 0.01", "learning_rate = 100"))
    purerl.resume("run", steps=1500)
    logged = [float(row["eval_return"]) for row in rows("run/evaluations.csv")]
    assert max(logged) > logged[-1]
    assert purerl.evaluate_run("run")[0].mean_return == logged[-1]
    assert purerl.evaluate(purerl.load_policy("run", best=True), "CartPole-v1").mean_return == max(logged)
    assert purerl.load_policy("run", best=True).observations != purerl.load_policy("run").observations


def test_a_run_with_no_finished_episode_still_ends_well():
    [run] = purerl.run(small("Forever", env__kwargs__limit=0, eval__max_steps=50)).runs
    assert (run.episodes, run.score.cut, run.score.mean_return) == (0, 10, 50)


def test_resuming_drops_rows_past_the_checkpoint_and_half_a_line(broken):
    broken(small())
    with Path("run/episodes.csv").open("a") as log:
        log.write("0,9999,9999,9.0,9\n0,100")
    assert digests(purerl.resume("run")) == digests(purerl.run(small(), out="unbroken"))
    assert Path("run/episodes.csv").read_text() == Path("unbroken/episodes.csv").read_text()


def test_a_run_that_died_before_any_checkpoint_resumes_from_the_start(broken):
    broken(small(seeds=2))
    shutil.rmtree("run/checkpoints/seed-1")
    resumed = purerl.resume("run", workers=1)
    assert [run.from_step > 0 for run in resumed.runs] == [True, False]
    assert digests(resumed) == digests(purerl.run(small(seeds=2), workers=1))


def test_an_environment_that_does_not_replay_starts_afresh_and_says_so(broken, caplog):
    broken(small("Unrepeatable"))
    assert purerl.resume("run").runs[0].steps == 1024
    assert "did not replay the same" in caplog.text
    assert {row["length"] for row in rows("run/episodes.csv")} == {"10"}


def test_resuming_a_finished_run_changes_nothing():
    result, before = purerl.run(small(), out="run"), contents("run")
    assert digests(purerl.resume("run")) == digests(result)
    assert contents("run") == before


def test_a_run_can_be_made_longer_but_not_shorter():
    constant = {"agent__schedule": "constant"}
    purerl.run(small(**constant), out="run")
    longer = purerl.resume("run", steps=2000)
    assert (longer.runs[0].from_step, Folder("run").experiment().steps) == (1024, 2000)
    assert [(row["at_step"], row["new_steps"]) for row in rows("run/extensions.csv")] == [("1024", "2000")]
    assert digests(longer) == digests(purerl.run(small(steps=2000, **constant)))
    with pytest.raises(InputError, match="can only rise"):
        purerl.resume("run", steps=1500)


def test_a_schedule_follows_the_new_total():
    purerl.run(small(), out="run")
    purerl.resume("run", steps=2000)
    kl = [float(row["kl"]) for row in rows("run/metrics.csv")]
    assert np.mean(kl[16:19]) > 5 * kl[15]  # the rate is back from 1/25 of its start to a half


def test_settings_that_no_longer_fit_the_checkpoint_are_refused(broken):
    broken(small())
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace("envs = 4", "envs = 5"))
    with pytest.raises(InputError, match="no longer fits"):
        purerl.resume("run")


def test_a_folder_in_use_is_refused(broken):
    broken(small())
    with locked(Path("run")), pytest.raises(InputError, match="in use"):
        purerl.resume("run")


def test_out_never_overwrites():
    purerl.run(small(), out="run")
    before = contents(".")
    for out, cause in (
        ("run", "already holds a run"),
        (".", "not empty"),
        ("run/config.toml", "Cannot make"),
    ):
        with pytest.raises(InputError, match=cause):
            purerl.run(small(), out=out)
    assert contents(".") == before


def test_runs_started_at_the_same_moment_get_different_folders():
    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(lambda _: new_directory(None, "same"), range(24)))) == 24


def test_loading_a_policy_imports_nothing_that_the_folder_names():
    purerl.run(small(), out="run")
    Path("stranger.py").write_text("raise SystemExit('it ran')\n")
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace("purerl/CartPole-v1", "stranger:Env"))
    assert purerl.act(purerl.load_policy("run"), np.zeros(4)) in (0, 1)
    assert "stranger" not in sys.modules


def with_metadata(**changes):
    with safe_open(LAST, "numpy") as file:
        metadata = file.metadata()
    return safetensors.numpy.save(safetensors.numpy.load_file(LAST), metadata | changes)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: b"", "cut short"),
        (lambda data: pickle.dumps(print), "damaged"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "altered"),
        (lambda data: data.replace(b"tanh", b"relu"), "altered"),
        (lambda data: with_metadata(format_version="4"), "format version 4.*Upgrade"),
        (lambda data: safetensors.numpy.save({"x": np.ones(1)}), "not a purerl checkpoint"),
    ],
)
def test_a_damaged_or_later_checkpoint_gets_a_clear_error(damage, cause):
    purerl.run(small(steps=64), out="run")
    LAST.write_bytes(damage(LAST.read_bytes()))
    for opens in (purerl.load_policy, purerl.resume):
        with pytest.raises(InputError, match=cause):
            opens("run")


def test_running_out_of_memory_is_said_plainly(monkeypatch):
    monkeypatch.setattr("purerl.workers.local.work", lambda job: np.empty(2**60, np.uint8))
    with pytest.raises(
        purerl.RunError, match=r"^The memory ran out. Unable to allocate 1.00 EiB.*batch_size"
    ):
        purerl.run("cartpole-ppo", workers=1)
