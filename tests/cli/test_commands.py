"""The commands, as real processes."""

import csv
import json
import re
import subprocess
import sys
from pathlib import Path

import gymnasium
import pytest
from typer.testing import CliRunner

import purerl
from purerl_cli.app import COMMANDS, app
from tests.support.cli import cli, cli_json
from tests.support.make import ENVS


@pytest.mark.slow
def test_the_front_door_solves_gymnasiums_cartpole():
    out, err = cli("run", "cartpole-ppo")
    [folder] = Path("runs").iterdir()
    assert f"Next: purerl eval {folder}" in out
    assert "recent return" in err
    assert "\r" not in err
    assert (
        purerl.evaluate(
            purerl.load_policy(folder), lambda: gymnasium.make("CartPole-v1"), episodes=30
        ).mean_return
        >= 475
    )


def test_each_command_prints_the_json_of_the_interface():
    Path("my run.toml").write_text(cli("presets", "cartpole-ppo")[0])
    options = [
        "--steps",
        "4e3",
        "--seed",
        3,
        "--seeds",
        2,
        "--set",
        "agent.learning_rate=3e-4",
        "--workers",
        1,
    ]
    ran = cli_json("run", "my run.toml", *options, "--out", "a")
    assert (ran["out"], [(run["seed"], run["steps"]) for run in ran["runs"]]) == ("a", [(3, 4096), (4, 4096)])
    assert ran["runs"][1]["digest"] == purerl.digest(purerl.load_policy("a", seed=4))
    assert [run["mean_return"] for run in cli_json("eval", "a")["runs"]] == [
        run["eval_return"] for run in ran["runs"]
    ]
    sampled = cli_json("eval", "a", "--episodes", 13, "--sample", "--best", "--seed", 99, "--run-seed", 4)[
        "runs"
    ]
    assert [(run["seed"], len(run["returns"])) for run in sampled] == [(4, 13)]
    assert cli_json("resume", "a", "--steps", "6_000", "--workers", 1)["runs"][0]["from_step"] == 4096
    swept = cli_json("sweep", "cartpole-ppo", *options, "--grid", "agent.gamma=0.9,0.99", "--out", "s")
    assert swept["command"] == f"purerl run s/{swept['groups'][0]['name']}/config.toml"
    compared = cli_json("compare", "a", "s/gamma=0.9")
    assert all(group["low"] <= group["iqm"] <= group["high"] for group in compared["groups"])
    assert compared["verdict"].startswith("Too few seeds")
    assert Path(cli_json("plot", "a", "--out", "pictures/a.png")["out"]).is_file()


@pytest.mark.slow
@pytest.mark.parametrize("workers", [1, 2])
def test_what_an_environment_prints_stays_out_of_the_json_and_chosen_info_is_logged(workers):
    options = ["--steps", 1, "--set", "env.info=[hits,won,absent]", "--workers", workers, "--out", "run"]
    out, err = cli("run", "ppo", "--env", f"{ENVS}:Chatty", *options, "--json")
    assert json.loads(out)["runs"][0]["steps"] == purerl.preset("ppo").agent.rollout_size
    assert "from Python" in err
    for row in csv.DictReader(Path("run/episodes.csv").read_text().splitlines()):
        assert (row["hits"], float(row["won"]), row["absent"]) == (
            row["return"],
            float(row["return"]) > 5,
            "",
        )
    out, err = cli("eval", "run", "--json", "--max-steps", 4)
    assert json.loads(out)["runs"][0]["cut"] == 10
    assert f"Importing the module {ENVS}" in err
    assert "cut at 4 steps" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run cartpole-pop", "Did you mean 'cartpole-ppo'?"),
        ("run cartpole-ppo --set agent.gama=0.9 --json", "Did you mean 'gamma'?"),
        ("run cartpole-ppo --set agent.gamma", "KEY=VALUE"),
        ("run cartpole-ppo --seeds 1000000000", "1000"),
        ("run cartpole-ppo --steps many", "whole number"),
        ("run cartpole-ppo --workers 0", "workers"),
        ("run missing.toml", "missing.toml"),
        ("eval nowhere", "no run folder"),
        ("reproduce optimisers", "'optimizers'"),
    ],
)
def test_wrong_input_exits_with_2_and_no_traceback(arguments, message):
    out, err = cli(*arguments.split(), code=2)
    assert message in err
    assert "Traceback" not in err
    assert not out
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("module", "heavy"),
    [("purerl", {"matplotlib", "pybullet", "torch", "onnx", "distributed"}), ("purerl_cli.app", {"numpy"})],
)
def test_an_import_loads_nothing_heavy(module, heavy):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {module}; print(*sys.modules)"], text=True
    )
    assert not heavy & set(loaded.split())


@pytest.mark.parametrize("command", ["", *COMMANDS])
def test_help_shows_no_python_type(command):
    text = CliRunner().invoke(app, [*command.split(), "--help"]).output
    assert "Show this message" in text
    assert not re.search(r"<[\w\[\]|]+>", text)
