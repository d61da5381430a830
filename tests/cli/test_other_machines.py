"""Terminals, notebooks, containers, Windows, and machines with no display."""

import ctypes
import errno
import os
import pickle
import pty
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

import pytest

import purerl
from purerl import InputError
from purerl.system import machine
from purerl.system.machine import memory_limit
from purerl.workers import process
from tests.support.cli import cli
from tests.support.envs import Coin
from tests.support.make import ENVS, experiment


def trained(env=None, out="run", **changes):
    small = {"steps": 1, "agent__envs": 2, "agent__batch_size": 32, "eval__episodes": 1}
    return purerl.run(experiment("cartpole-ppo", env, **small | changes), out=out, workers=1)


def test_plot_ignores_a_notebooks_backend_and_never_overwrites_by_default(monkeypatch):
    trained()
    Path("plot.png").write_text("mine")
    monkeypatch.setenv("MPLBACKEND", "a_notebooks_backend")
    assert cli("plot", "run")[0] == "Wrote plot-2.png\n"
    assert Path("plot.png").read_text() == "mine"


@pytest.mark.slow
def test_a_table_shows_names_as_they_are_and_scores_with_their_digits():
    scaled = {"name": "gymnasium.wrappers:ClipReward", "kwargs": {"min_reward": 0.0965, "max_reward": 0.0965}}
    names = ["[bold]:smile:", "東京" + "x" * 100]
    for name in names:
        trained("Coin", name, env__wrappers=[scaled])
    assert "greedy return 0.965," in cli("eval", names[0])[0]
    rows = [line.split()[:3] for line in cli("compare", *names)[0].splitlines()[1:3]]
    assert rows == [[name, "1", "0.965"] for name in names]


def test_a_terminal_gets_a_bar_and_a_short_run_does_not_wait_for_rich():
    script = """
import sys
from pathlib import Path
from types import SimpleNamespace
from purerl import Status
from purerl_cli.terminal import ProgressDisplay
display = ProgressDisplay()
for left in (0.5, 60):
    display.show(Status(Path(), 0.5, 1000, 10, left, 0.05))
    print("rich" in sys.modules)
display.close()
"""
    ours, theirs = pty.openpty()
    env = os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"}
    loaded = subprocess.check_output([sys.executable, "-c", script], stderr=theirs, env=env)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, suppress(OSError):
        while chunk := screen.read(4096):
            shown += chunk
    assert loaded.split() == [b"False", b"True"]
    assert "━" in shown.decode()
    assert "0:01:00 left  recent return 0.05" in shown.decode()


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "workers", "advised"), [("nan", 1, False), ("die", 2, True)])
def test_resume_is_advised_only_where_it_can_help(fault, workers, advised):
    options = [
        "--set",
        f"env.kwargs.fault={fault}",
        "--set",
        "env.kwargs.after=60",
        "--workers",
        workers,
        "--seeds",
        2,
    ]
    assert ("purerl resume" in cli("run", "ppo", "--env", f"{ENVS}:Faulty", *options, code=1)[1]) == advised


@pytest.mark.parametrize(
    "arguments", ["run cartpole-ppo --seed 1 --set seed=2", "sweep cartpole-ppo --steps 9 --grid steps=1,2"]
)
def test_an_option_that_another_undoes_is_refused(arguments):
    assert "no effect" in cli(*arguments.split(), code=2)[1]


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "400000 100000"}, 4),
        ("3:cpu,cpuacct:/docker/x", {"cpu/cpu.cfs_quota_us": "50000", "cpu/cpu.cfs_period_us": "100000"}, 1),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_the_default_workers_keep_to_a_containers_quota(membership, files, cores, monkeypatch):
    in_control_groups(membership, files, monkeypatch)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    assert machine.cores() == cores


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/a/b", {"a/b/memory.max": "max", "a/memory.max": "5000"}),
        ("4:memory:/docker/x", {"memory/memory.limit_in_bytes": "5000"}),
    ],
)
def test_the_limit_of_memory_is_that_of_any_group_above_the_process(membership, files, monkeypatch):
    in_control_groups(membership, files, monkeypatch)
    assert memory_limit() == 5000


def in_control_groups(membership, files, monkeypatch):
    for name, text in (files | {"membership": membership}).items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(f"{text}\n")
    monkeypatch.setattr("purerl.system.machine.MEMBERSHIP", Path("membership"))
    monkeypatch.setattr("purerl.system.machine.GROUPS", Path())


def test_on_windows_commands_have_double_quotes(monkeypatch):
    trained(out="my run")
    Path("my run/result.json").unlink()
    monkeypatch.setattr("sys.platform", "win32")
    with pytest.raises(InputError, match='purerl resume "my run"'):
        purerl.compare(["my run"])


def test_on_windows_a_worker_has_its_own_group_and_its_dead_pipe_is_a_death(monkeypatch):
    flags, real = [], subprocess.Popen

    class DeadPipe:
        def write(self, *_):
            raise OSError(errno.EINVAL, "Invalid argument")

        close = write

    def popen(_, creationflags=0, **options):
        flags.append(creationflags)
        child = real([sys.executable, "-c", "exit(3)"], stdout=subprocess.PIPE)
        child.stdin = DeadPipe()
        return child

    monkeypatch.setattr("subprocess.Popen", popen)
    monkeypatch.setattr("sys.platform", "win32")
    child = process.Child(iter, inbox := process.Inbox())
    assert "exit code 3" in str(process.receive(inbox)[1].error)
    process.stop([child])
    assert flags == [0x200]


@pytest.mark.parametrize("libraries", [["EGL"], []])
def test_mujoco_is_told_to_draw_without_a_display(libraries, monkeypatch):
    class LikeMujoco(Coin):
        def render(self):
            if os.environ.get("MUJOCO_GL") != "egl":
                raise RuntimeError("an OpenGL platform library has not been loaded into this process")
            return [[[0, 0, 0]]]

    monkeypatch.setattr("tests.support.envs.Coin", LikeMujoco)
    trained("Coin")
    Path("mujoco.py").touch()
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr("ctypes.util.find_library", lambda name: name in libraries)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "MUJOCO_GL"):
        monkeypatch.delenv(name, raising=False)
    if libraries:
        assert purerl.watch("run", "film.gif").steps == 10
    else:
        with pytest.raises(InputError, match="apt install libosmesa6"):
            purerl.watch("run", "film.gif")
    assert "MUJOCO_GL" not in os.environ


def test_on_macos_accelerate_has_one_thread_while_purerl_works(monkeypatch):
    settings, seen, real = [0], set(), ctypes.CDLL
    accelerate = SimpleNamespace(BLASSetThreading=settings.append, BLASGetThreading=lambda: settings[-1])

    class Watching(Coin):
        def step(self, action):
            seen.add(settings[-1])
            return super().step(action)

    snapshots = purerl.train("cartpole-ppo", Watching, steps=1)
    seen.clear()
    monkeypatch.setattr("ctypes.CDLL", lambda name, *rest: accelerate if "Accelerate" in name else real(name))
    monkeypatch.setattr("sys.platform", "darwin")
    assert len(list(snapshots)) == 1
    assert (seen, settings[-1]) == ({1}, 0)


def test_on_macos_accelerate_is_limited_before_numpy_loads():
    program = """
import os, sys, lazy_loader
def report(event, arguments):
    if event == "import" and arguments[0] == "numpy":
        print(os.environ.get("VECLIB_MAXIMUM_THREADS"), flush=True)
        os._exit(0)
sys.addaudithook(report)
sys.platform = "darwin"
import purerl
"""
    assert subprocess.check_output([sys.executable, "-c", program], stderr=subprocess.STDOUT) == b"1\n"


@pytest.mark.skipif(not hasattr(signal, "SIGRTMIN"), reason="needs real-time signals")
def test_a_worker_that_dies_of_a_signal_with_no_name_is_reported():
    number = signal.SIGRTMIN + 1
    child = process.Child(lambda _: signal.raise_signal(number), inbox := process.Inbox())
    try:
        failure = pickle.loads(inbox.get(timeout=30)[1])
    finally:
        process.stop([child])
    assert str(failure.error) == f"A worker process died, with signal {number}."
