"""Timing whole processes, and the peers' environments."""

import json
import os
import re
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory, TemporaryFile
from typing import NamedTuple

import psutil

HERE = Path(__file__).resolve().parent
ENVIRONMENT = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
"""pip compiles the peers' Python when it installs them. uv leaves purerl's to its first run."""


class Sample(NamedTuple):
    seconds: float
    core_seconds: float
    megabytes: float
    """The peak resident memory of each process of the tree, added up."""
    score: float | None
    output: dict


def measure(command: list[str], keep: Path | None = None) -> Sample:
    """Run a command in an empty folder, or in `keep`."""
    peaks: dict[int, int] = {}
    with TemporaryDirectory() as folder, TemporaryFile("w+") as out, TemporaryFile("w+") as err:
        start, over = time.perf_counter(), threading.Event()
        process = subprocess.Popen(command, cwd=keep or folder, stdout=out, stderr=err, env=ENVIRONMENT)
        threading.Thread(target=_watch_memory, args=(process.pid, peaks, over)).start()
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - start, status
        over.set()
        out.seek(0), err.seek(0)
        if status:
            sys.exit(f"{command} failed:\n{err.read()}")
        output = json.loads(next((line for line in reversed(out.readlines()) if line.startswith("{")), "{}"))
    scores = [run.get("eval_return", run.get("mean_return")) for run in output.get("runs", ())]
    score = mean(scores) if scores and None not in scores else output.get("score")
    kilobytes = max(sum(peaks.values()), usage.ru_maxrss if len(peaks) <= 1 else 0)
    return Sample(seconds, usage.ru_utime + usage.ru_stime, kilobytes / 1024, score, output)


def _watch_memory(pid: int, peaks: dict[int, int], over: threading.Event) -> None:
    while not over.wait(0.2):
        with suppress(psutil.Error, OSError, IndexError):
            for each in [pid, *(child.pid for child in psutil.Process(pid).children(recursive=True))]:
                peaks[each] = int(Path(f"/proc/{each}/status").read_text().split("VmHWM:")[1].split()[0])


def rounds(jobs: dict[str, list[list[str]]], count: int) -> dict[str, list[Sample]]:
    """Each job's samples. The first round tries all its set-ups, and the later ones only the fastest.

    The commands take turns, so that a slow spell of the machine falls on all of them.
    """
    jobs, samples = dict(jobs), {name: [] for name in jobs}
    for number in range(1, count + 1):
        for name, setups in jobs.items():
            sample, best = min(((measure(each), each) for each in setups), key=lambda pair: pair[0].seconds)
            jobs[name] = [best]
            samples[name].append(sample)
            say(f"Round {number}, {name}: {sample.seconds:.2f} s, score {sample.score}")
    return samples


def cpu() -> str:
    """The cores, and the kernels that NumPy's BLAS chose for them."""
    import numpy  # noqa: F401  # late, since a child's peak memory starts at its parent's
    from threadpoolctl import threadpool_info

    facts = dict(re.findall(r"(.+?)\s*: (.*)", Path("/proc/cpuinfo").read_text()))
    kernels = ", ".join(pool.get("architecture", pool["internal_api"]) for pool in threadpool_info())
    cores = len(os.sched_getaffinity(0))
    return (
        f"Cores: {cores} of {facts.get('model name')}, family {facts.get('cpu family')}. Kernels: {kernels}."
    )


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def purerl(*arguments: object) -> list[str]:
    return [str(Path(sys.executable).with_name("purerl")), *map(str, arguments)]


def run(*arguments: object) -> list[str]:
    return purerl("run", *arguments, "--json")


def peer(script: str, *arguments: object) -> list[str]:
    """The command for a peer's script, after installing its pinned versions in an environment of its own."""
    name = script.partition("_")[0]
    home, pins = HERE / ".peers" / name, HERE / "peers" / f"{name}.txt"
    python, stamp = home / "bin" / "python", home / "installed.txt"
    if not stamp.exists() or stamp.read_text() != pins.read_text():
        say(f"Installing {name} in {home}")
        subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", pins], check=True)
        stamp.write_text(pins.read_text())
    return [str(python), str(HERE / "peers" / f"{script}.py"), *map(str, arguments)]


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in (header, ["---"] * len(header), *rows))
