"""Compare, sweep, reproduce, plot and watch."""

import csv
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import purerl
from purerl import InputError
from purerl.runs.disk.curves import read_curve
from purerl.runs.disk.folder import Folder
from tests.support.cli import contents
from tests.support.envs import Offsets
from tests.support.make import experiment

SMALL = {"steps": 1500, "seeds": 5, "agent__envs": 4, "agent__batch_size": 64}


def small(env="Coin", **changes):
    return experiment("cartpole-ppo", env, **SMALL | changes)


@pytest.mark.slow
def test_compare_finds_the_better_run_and_points_out_the_budgets():
    purerl.run(small(), out="good", workers=1)
    purerl.run(small(steps=1, agent__learning_rate=1e-9), out="_$bad$", workers=1)
    comparison = purerl.compare(["_$bad$", "good"], "compare.png")
    assert [group.name for group in comparison.groups] == ["_$bad$", "good"]
    assert comparison.groups[1].iqm == 10
    assert comparison.ranking[0].name == "good"
    assert "budgets differ" in comparison.notes[0]
    assert Image.open("compare.png").width > 500
    assert (
        "_$bad$"
        in purerl.plot(["_$bad$", "good"], "plot.svg", metric="entropy", against="episodes").read_text()
    )


@pytest.mark.parametrize("other", [{"env": "Offsets"}, {"env__kwargs__length": 5}])
def test_compare_refuses_different_tasks(other):
    purerl.run(small(steps=1, seeds=1), out="a")
    purerl.run(small(steps=1, seeds=1, **other), out="b")
    with pytest.raises(InputError, match="different tasks"):
        purerl.compare(["a", "b"])


def test_a_curve_follows_each_seeds_log():
    Folder(".").episodes.append(
        ("seed", "episode", "step", "return"), [(s, e, 10 * e, s + e) for s in (0, 7) for e in range(1, 900)]
    )
    x, y = read_curve(Folder("."), "return", "steps")
    assert np.allclose(y, [x / 10, 7 + x / 10])
    with pytest.raises(InputError, match="'return'"):
        read_curve(Folder("."), "retrun", "steps")


@pytest.mark.slow
def test_a_sweep_ranks_ordinary_runs_and_survives_a_failure():
    base = small(agent__optimizer="sgd", agent__max_grad_norm=0, seeds=2)
    result = purerl.sweep(base, {"agent.learning_rate": [1e-9, 1e30, 0.3]}, out="my sweep", workers=2)
    assert [group.name for group in result.comparison.ranking] == ["learning_rate=0.3", "learning_rate=1e-09"]
    assert [(name, "diverged" in error) for name, error in result.failed] == [("learning_rate=1e+30", True)]
    again = purerl.run(shlex.split(result.command)[-1], workers=1)
    assert again.runs[1].digest == purerl.digest(purerl.load_policy("my sweep/learning_rate=0.3", 1))


@pytest.mark.parametrize(
    "grid", [{"agent.gamma": [0.9, 2]}, {"agent.levels": [0, 3]}, {"seed": range(10**6)}, {"seed": []}]
)
def test_a_sweep_checks_every_combination_before_any_trains(grid):
    with pytest.raises(InputError):
        purerl.sweep(small(), grid, out="sweep")
    assert not Path("sweep").exists()


def test_an_interrupted_sweep_carries_on_without_repeating_finished_work():
    def interrupt(status):
        if status.fraction > 0.6:
            raise KeyboardInterrupt

    base, grid = small(seeds=1), {"agent.hidden": [[4], [4, 4], [8]]}
    with pytest.raises(KeyboardInterrupt):
        purerl.sweep(base, grid, out="sweep", workers=1, watch=interrupt)
    before, seen = contents("sweep/hidden=4"), []
    resumed = purerl.sweep(base, grid, out="sweep", workers=1, watch=seen.append)
    assert contents("sweep/hidden=4") == before
    assert seen[-1].steps - seen[0].steps <= 2 * 1536
    assert resumed.comparison == purerl.sweep(base, grid, workers=1).comparison
    with pytest.raises(InputError, match="other settings"):
        purerl.sweep(small(seeds=2), grid, out="sweep")


def test_a_sweep_does_not_carry_on_in_an_environment_whose_spaces_changed(monkeypatch):
    def interrupt(status):
        if status.steps:
            raise KeyboardInterrupt

    base, grid = small(seeds=1, steps=10**7), {"agent.gamma": [0.9]}
    with pytest.raises(KeyboardInterrupt):
        purerl.sweep(base, grid, out="sweep", workers=1, watch=interrupt)
    before = contents("sweep")
    monkeypatch.setattr("tests.support.envs.Coin", Offsets)
    with pytest.raises(InputError, match="spaces that the policy learned"):
        purerl.sweep(base, grid, out="sweep", workers=1)
    assert contents("sweep") == before


@pytest.mark.slow
def test_a_short_reproduction_draws_every_figure_and_says_what_it_cannot_judge():
    result = purerl.reproduce(seeds=2, episodes=8, out="out", workers=1)
    assert [int(path.stem[-2:]) for path in result.figures] == [3, 4, *range(8, 15)]
    assert {verdict.verdict for verdict in result.verdicts} == {"cannot judge"}
    assert all(verdict.claim in Path("out/report.md").read_text() for verdict in result.verdicts)
    means = csv.DictReader(Path("out/results.csv").read_text().splitlines())
    control = next(row for row in means if row["run"] == "control")
    assert float(control["mean"]) == Folder("out/runs/control").episodes.by_seed("length")[:, 6:].mean()
    for as_written in ("ppo", "control"):
        agents = (Folder(f"out/runs/{as_written}{end}").experiment().agent for end in ("", "-relu"))
        assert [(each.activation, each.gamma, each.hidden) for each in agents] == [
            ("sigmoid", 0.99, (20,)),
            ("relu", 0.99, (20,)),
        ]


def test_a_film_shows_the_episode_that_was_scored():
    [run] = purerl.run(experiment("cartpole-ppo", steps=1, eval__episodes=1), out="run").runs
    assert purerl.watch("run", "film.gif").total_return == run.score.mean_return
    assert Image.open("film.gif").n_frames > 2


def test_watch_says_what_to_do_without_a_display_or_a_picture(monkeypatch):
    purerl.run(small(steps=1, seeds=1), out="run")
    monkeypatch.setattr("sys.platform", "linux")
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    purerl.run(experiment("cartpole-ppo", steps=1), out="drawn")
    with pytest.raises(InputError, match="--video"):
        purerl.watch("drawn")
    for video in (None, "film.gif"):
        with pytest.raises(InputError, match="does not render"):
            purerl.watch("run", video)


@pytest.mark.parametrize(
    ("extra", "call"),
    [
        ("bullet", lambda: purerl.run("ant-ppo")),
        ("bullet", lambda: purerl.train("ppo", "HopperPyBulletEnv-v0")),
        ("video", lambda: purerl.watch("ant-ppo", "film.mp4")),
        ("onnx", lambda: purerl.export_onnx(purerl.load_policy("ant-ppo"), "ant.onnx")),
        ("tensorboard", lambda: purerl.run(small(log__tensorboard=True))),
        ("dask", lambda: purerl.run(small(), cluster="127.0.0.1:1")),
    ],
)
def test_a_missing_extra_gets_the_command_that_installs_it(extra, call, monkeypatch):
    monkeypatch.setattr("purerl.system.commands.find_spec", lambda name: None)
    with pytest.raises(InputError, match=rf"pip install .*\[{extra}\]"):
        call()
    assert not Path("runs").exists()


def test_a_sweep_that_grows_starts_from_the_same_copy_of_its_origin():
    first = purerl.load_policy(purerl.run(small(steps=1), out="origin", workers=1))
    chosen = small(steps=1, start_from="origin")
    purerl.sweep(chosen, {"agent.gamma": [0.9]}, out="sweep", workers=1)
    purerl.resume("origin", steps=200, workers=1)
    purerl.sweep(chosen, {"agent.gamma": [0.8, 0.9]}, out="sweep", workers=1)
    assert purerl.load_policy("sweep/gamma=0.8/start/seed-0.safetensors") == first
