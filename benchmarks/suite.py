"""The time to a good policy, beside Stable-Baselines3 with RL Zoo's recipes.

Usage: python benchmarks/suite.py [TASK ...] [--seeds 1000 1001 1002] [--keep FILE] [--whole]

The rule is that of `purerl run --stop-at`, for both. Every so many steps the policy plays 10 greedy episodes.
If their mean reaches the mark, 20 fresh ones must do so too, and the process ends. Outside the clock, that
policy then plays 50 more. `--keep` stores the peer's results in a file, and uses those that are there.
`--whole` instead trains both to the end of their budgets, and only then asks for the mark.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

from measure import HERE, cpu, measure, peer, purerl, run, say, table

CUT_OFF, CHECKED = 600, 50
HIDDEN = "kinds_tasks:cartpole_without_velocities"


class Task(NamedTuple):
    env: str
    mark: float
    every: int
    preset: str
    steps: int
    """purerl's budget, over which its schedules run."""


TASKS = {
    "CartPole": Task("CartPole-v1", 475, 4000, "ppo", 100_000),
    "Acrobot": Task("Acrobot-v1", -90, 8000, "ppo", 300_000),
    "MountainCar": Task("MountainCar-v0", -110, 8000, "dqn", 100_000),
    "Pendulum": Task("Pendulum-v1", -200, 1000, "sac", 8000),
    "LunarLander": Task("LunarLander-v3", 200, 16_000, "dqn", 150_000),
    "LunarLanderContinuous": Task("LunarLanderContinuous-v3", 200, 16_000, "sac", 100_000),
    "BipedalWalker": Task("BipedalWalker-v3", 280, 16_000, "sac", 250_000),
    "Hopper": Task("Hopper-v5", 2500, 16_000, "sac", 200_000),
    "hidden-cartpole": Task(HIDDEN, 475, 4000, "ppo-memory", 200_000),
}


class Result(NamedTuple):
    seconds: float
    reached: bool
    checked: float


def ours(task: Task, seed: int) -> Result:
    """It runs in this folder, where `HIDDEN` is."""
    with TemporaryDirectory() as out:
        budget = ["--steps", task.steps, "--stop-at", task.mark, "--set", f"eval.every={task.every}"]
        sample = measure(run(task.preset, "--env", task.env, "--seed", seed, *budget, "--out", out), HERE)
        check = measure(purerl("eval", out, "--episodes", CHECKED, "--seed", 7, "--json"), HERE)
    return Result(sample.seconds, bool(sample.output["runs"][0]["reached"]), check.score)


def theirs(task: Task, seed: int) -> Result:
    sample = measure(peer("sb3_suite", task.env, task.mark, task.every, seed, CUT_OFF, CHECKED))
    return Result(sample.seconds - sample.output["check_seconds"], sample.output["reached"], sample.score)


def to_the_end(side: Callable[[Task, int], Result], task: Task, seed: int) -> Result:
    result = side(task._replace(mark=10**9, every=10**9), seed)
    return result._replace(reached=result.checked >= task.mark)


def shown(found: list[Result]) -> list[str]:
    """A run that did not reach the mark would have needed more than its time."""
    each = ", ".join(f"{'' if result.reached else '> '}{result.seconds:.1f}" for result in found)
    return [each, f"{median(result.checked for result in found):.0f}"]


def main(names: list[str], seeds: list[int], keep: Path | None, whole: bool) -> None:
    kept = json.loads(keep.read_text()) if keep and keep.exists() else {}
    rows, ratios = [], []
    our_side, their_side = (partial(to_the_end, side) if whole else side for side in (ours, theirs))
    for name in names:
        task, own, peers = TASKS[name], [], []
        for seed in seeds:
            own.append(our_side(task, seed))
            if not peers or peers[0].seconds < CUT_OFF:
                key = f"{name}/{seed}" + "/whole" * whole
                kept[key] = kept.get(key) or their_side(task, seed)
                peers.append(Result(*kept[key]))
            if keep:
                keep.write_text(json.dumps(kept))
            say(f"{name}, seed {seed}: {own[-1]}, against {peers[-1]}")
        seconds = median(each.seconds if each.reached else float("inf") for each in own)
        ratios.append(median(each.seconds for each in peers) / seconds)
        rows.append(
            [name, f"{task.mark:g}", f"`{task.preset}`", *shown(own), *shown(peers), f"{ratios[-1]:.1f}"]
        )
    header = ["Task", "Mark", "Preset", "Seconds", "Check", "Peer's seconds", "Check", "Ratio of medians"]
    print(f"{cpu()}\n\n{table(header, rows)}")
    print(f"The geometric mean of the ratios is {geometric_mean(ratios) if all(ratios) else 0:.1f}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1000, 1001, 1002])
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--whole", action="store_true")
    asked = parser.parse_args()
    if unknown := set(asked.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()}. Choose from: {', '.join(TASKS)}")
    suite = [name for name, task in TASKS.items() if task.env != HIDDEN]
    main(asked.tasks or suite, asked.seeds, asked.keep, asked.whole)
