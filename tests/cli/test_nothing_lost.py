"""Signals, dying workers and full disks. `finish` also fails on a process left behind."""

import os
import resource
import shlex
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import purerl
from tests.support.cli import cli, finish, start, wait_for
from tests.support.make import ENVS, experiment

RUN = [
    "run",
    "ppo",
    "--env",
    f"{ENVS}:Gated",
    "--steps",
    12_000,
    "--set",
    "agent.epochs=2",
    "--out",
    "my run",
]


def assert_resumes_exactly(seeds=1):
    Path("gate").unlink(missing_ok=True)
    resumed = purerl.resume("my run", workers=1)
    unbroken = purerl.run(experiment("ppo", "Gated", steps=12_000, seeds=seeds, agent__epochs=2), workers=1)
    assert [run.digest for run in resumed.runs] == [run.digest for run in unbroken.runs]
    assert Path("my run/episodes.csv").read_text() == (unbroken.out / "episodes.csv").read_text()
    return resumed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "send", "seeds", "workers"),
    [
        (signal.SIGINT, os.kill, 1, 1),
        (signal.SIGINT, os.killpg, 2, 2),
        (signal.SIGTERM, os.killpg, 1, 2),
        (signal.SIGKILL, os.kill, 1, 2),
    ],
)
def test_a_signal_leaves_a_run_that_resumes_exactly(number, send, seeds, workers):
    Path("gate").touch()
    process = start(*RUN, "--seeds", seeds, "--workers", workers)
    wait_for(Path("my run/checkpoints/seed-0/last.safetensors").exists)
    send(process.pid, number)
    _, err = finish(process, -number if number == signal.SIGKILL else 130)
    if number != signal.SIGKILL:
        assert shlex.split(err.splitlines()[-1])[-3:] == ["purerl", "resume", "my run"]
        assert "Traceback" not in err
    assert 0 < assert_resumes_exactly(seeds).runs[0].from_step < 12_000


@pytest.mark.slow
@pytest.mark.parametrize("limit", [3_000, 100_000], ids=["amid a log", "amid a checkpoint"])
def test_a_full_disk_leaves_a_run_that_resumes_exactly(limit):
    def no_room():
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))

    assert "Cannot write to my run" in cli(*RUN, "--workers", 1, code=1, preexec_fn=no_room)[1]
    assert_resumes_exactly()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "seeds", "message"),
    [
        ("raise", 1, "the gearbox fell off"),
        ("raise", 2, "the gearbox fell off"),
        ("die", 1, "SIGKILL"),
        ("die", 2, "SIGKILL"),
    ],
)
def test_a_failure_in_a_worker_ends_the_run_with_its_cause(fault, seeds, message):
    options = [
        "--set",
        f"env.kwargs.fault={fault}",
        "--set",
        "env.kwargs.after=60",
        "--workers",
        2,
        "--seeds",
        seeds,
        "--json",
    ]
    out, err = cli("run", "ppo", "--env", f"{ENVS}:Faulty", *options, code=1)
    assert message in err
    assert ("envs.py" in err) == (fault == "raise")
    assert not out


@pytest.mark.slow
def test_ctrl_c_ends_a_run_whose_workers_hang():
    process = start(
        "run",
        "ppo",
        "--env",
        f"{ENVS}:Faulty",
        "--set",
        "env.kwargs.fault=hang",
        "--set",
        "env.kwargs.after=60",
        "--workers",
        2,
    )
    wait_for(Path("hanging").exists)
    process.send_signal(signal.SIGINT)
    assert "purerl resume" in finish(process, 130)[1]


@pytest.mark.slow
def test_workers_serve_a_class_from_a_script_with_no_main_guard_and_stop_on_break():
    Path("script.py").write_text(
        f"import purerl\nfrom {ENVS} import Coin\nclass Mine(Coin): pass\n"
        "import gymnasium\ngymnasium.register('Mine-v0', '__main__:Mine')\n"
        "for env, workers in ((Mine, 1), (Mine, 2), ('Mine-v0', 2)):\n"
        "    for snapshot in purerl.train('ppo', env, workers=workers):\n"
        "        print(snapshot.digest)\n        break\n"
    )
    one, two, by_id = subprocess.run(
        [sys.executable, "script.py"], capture_output=True, check=True, timeout=120
    ).stdout.split()
    assert one == two == by_id
