"""A real Dask scheduler and two workers on loopback, each in a folder of its own."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import purerl
from purerl import InputError
from tests.support.cli import cli_json, finish, start, wait_for
from tests.support.make import experiment

pytestmark = pytest.mark.slow
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self):
        self.processes = []
        self.dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", "address.json")
        file = Path("scheduler/address.json")
        wait_for(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        self.address = json.loads(file.read_text())["address"]

    def dask(self, folder, *arguments, **env):
        Path(folder).mkdir(exist_ok=True)
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        with Path(folder, "log").open("w") as log:
            self.processes.append(
                subprocess.Popen(command, cwd=folder, stdout=log, stderr=log, env=os.environ | env)
            )
        return self.processes[-1]

    def worker(self, folder, *options):
        process = self.dask(folder, "worker", self.address, "--nthreads", "1", "--no-nanny", *options)
        wait_for(lambda: "Registered to" in Path(folder, "log").read_text())
        return process


@pytest.fixture
def cluster():
    yield (cluster := Cluster())
    for process in cluster.processes:
        process.kill()
        process.wait()


def test_a_run_loses_a_worker_and_still_matches_a_local_one(cluster):
    victim, _ = cluster.worker("one"), cluster.worker("two")
    options = ["ppo", "--env", "Acrobot-v1", "--steps", 40_000, "--seeds", 4]
    process = start("run", *options, "--cluster", cluster.address, "--out", "remote", "--json")
    wait_for(lambda: Path("remote/metrics.csv").exists() or process.poll() is not None)
    victim.kill()
    assert not Path("remote/result.json").exists()
    remote = json.loads(finish(process)[0])
    assert remote["runs"] == cli_json("run", *options, "--out", "local")["runs"]
    for log in ("episodes.csv", "metrics.csv", "evaluations.csv"):
        assert Path("remote", log).read_text() == Path("local", log).read_text()
    assert not list(Path("two").rglob("*.safetensors"))


def test_a_sweep_on_a_cluster_matches_a_local_one_and_reports_a_failure(cluster):
    cluster.worker("one")
    base = experiment("cartpole-ppo", steps=6000, seeds=2, agent__optimizer="sgd", agent__max_grad_norm=0)
    remote, local = (
        purerl.sweep(base, {"agent.learning_rate": [0.1, 1e30]}, cluster=at) for at in (cluster.address, None)
    )
    assert remote.comparison == local.comparison
    assert "diverged" in remote.failed[0][1]


def test_a_worker_with_another_version_is_refused(cluster):
    Path("other.py").write_text("import purerl\npurerl.__version__ = '0.0.7'\n")
    cluster.worker("one", "--preload", str(Path("other.py").resolve()))
    with pytest.raises(InputError, match=r"purerl version 0\.0\.7"):
        purerl.run("cartpole-ppo", cluster=cluster.address)
    assert not Path("runs").exists()


def test_an_unreachable_scheduler_is_named(monkeypatch):
    monkeypatch.setattr("purerl.workers.cluster.CONNECT_SECONDS", 1)
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))  # held, but not listening
        with pytest.raises(InputError, match="Cannot reach a Dask scheduler"):
            purerl.run("cartpole-ppo", cluster=f"127.0.0.1:{ours.getsockname()[1]}")
    assert not Path("runs").exists()


def test_a_replay_buffer_travels_with_its_legs_and_comes_back_whole(cluster, monkeypatch):
    monkeypatch.setattr("purerl.workers.cluster.FIRST_LEG", 0.01)
    cluster.worker("one")
    chosen = experiment("sac", "Pendulum-v1", steps=5000, agent__buffer_size=1500, agent__least_updates=0)
    purerl.run(chosen, cluster=cluster.address, out="remote"), purerl.run(chosen, workers=1, out="local")
    remote = purerl.resume("remote", steps=6000, cluster=cluster.address)
    assert remote.runs == purerl.resume("local", steps=6000, workers=1).runs
    with pytest.raises(InputError, match=r"env\.copies=1 forbids"):
        purerl.run(purerl.configure(chosen, {"env.copies": 1}), cluster=cluster.address)


def test_a_race_and_a_run_from_a_log_match_local_ones(cluster):
    cluster.worker("one"), cluster.worker("two")
    purerl.record_table("random", "log.csv", env="CartPole-v1", episodes=20)
    race = ["--env", "Acrobot-v1", "--stop-at", -110, "--set", "agent.lanes=2"]
    for options in (race, ["bc", "--env", "CartPole-v1", "--data", "log.csv", "--steps", 4000]):
        remote, local = (
            cli_json("run", *options, *more)["runs"][0] for more in (["--cluster", cluster.address], [])
        )
        assert (remote["digest"], remote["steps"]) == (local["digest"], local["steps"])
