"""Kill runs at random moments, resume them, and compare each with an unbroken run. Needs the bullet extra.

Usage: python tools/kill_runs.py [KILLS]
"""

import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

EXAMPLES = Path(__file__).parent.parent / "examples"
RUNS = [
    "cartpole-ppo --seeds 2 --workers 2 --steps 2e5",
    "cartpole-q --episodes 110",
    "cartpole-reinforce --episodes 300 --seeds 3 --workers 1",
    "cartpole-actor-critic --steps 25000",
    "cartpole-ppo-kl --steps 1e5",
    "dqn --env Taxi-v4 --steps 4000 --workers 2 --set agent.buffer_size=1500 --set agent.hidden=[16]",
    "sac --env Pendulum-v1 --steps 3000 --workers 1 --set agent.buffer_size=1000 --set agent.least_updates=0",
    "td3 --env Pendulum-v1 --steps 2000 --seeds 2 --workers 2 --set agent.least_updates=0",
    "tqc --env goal_tasks:Point --steps 3000 --workers 2 --set agent.least_updates=0",
    "sac-small --env Pendulum-v1 --steps 1500 --workers 2 --set agent.memory=4 --set agent.least_updates=0",
    "trpo --env Pendulum-v1 --steps 40000 --workers 2",
    "q-learning --env Taxi-v4 --steps 30000",
    "ppo --env Acrobot-v1 --steps 20000 --workers 1",
    "ant-ppo --steps 7000 --workers 2 --set agent.envs=4 --set agent.rollout_steps=128 --set eval.episodes=1",
    "ant-ppo-classic --episodes 5 --set eval.episodes=1",
]


def start(*arguments: object) -> subprocess.Popen[bytes]:
    command = [sys.executable, "-m", "purerl_cli", *map(str, arguments), "--json"]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True, cwd=EXAMPLES
    )


def begun(run: str, out: Path) -> subprocess.Popen[bytes]:
    """A run whose folder exists. Before that there is nothing to lose."""
    process = start("run", *run.split(), "--set", "log.checkpoint_seconds=0", "--out", out)
    while not (out / "config.toml").exists():
        if process.poll() is not None:
            sys.exit(f"This does not start: purerl run {run}")
        time.sleep(0.002)
    return process


def outcome(process: subprocess.Popen[bytes], out: Path) -> tuple[object, int]:
    """All that must match, and the step that it resumed from."""
    text, _ = process.communicate()
    if process.returncode:
        return None, 0
    runs = json.loads(text)["runs"]
    logs = [(out / name).read_bytes() for name in ("episodes.csv", "metrics.csv", "evaluations.csv")]
    return ([run["digest"] for run in runs], logs), max(run.get("from_step", 0) for run in runs)


def main() -> None:
    kills, exact, midway = int(sys.argv[1]) if sys.argv[1:] else 100, 0, 0
    with TemporaryDirectory() as scratch:
        for index, run in enumerate(RUNS):
            process, started = begun(run, out := Path(scratch, f"{index}")), time.monotonic()
            (expected, _), seconds = outcome(process, out), time.monotonic() - started
            left, attempt = len(range(index, kills, len(RUNS))), 0
            while left:
                process = begun(run, out := Path(scratch, f"{index}-{(attempt := attempt + 1)}"))
                time.sleep(delay := random.uniform(0, seconds))
                random.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
                process.communicate()
                if (out / "result.json").exists():
                    continue  # it had finished, so this kill does not count
                resumed, step = outcome(start("resume", out), out)
                same = resumed is not None and resumed == expected
                left, exact, midway = left - 1, exact + same, midway + (step > 0)
                print(
                    f"{'exact' if same else 'DIFFERS'}  killed at {delay:.2f} s, from step {step}: {run}",
                    flush=True,
                )
    print(f"{exact} of {kills} resumed to the unbroken digest and logs ({midway} from a checkpoint)")
    sys.exit(exact < kills)


if __name__ == "__main__":
    main()
