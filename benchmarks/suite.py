"""The time to a good policy: `purerl run --env ID`, beside the best preset and beside other libraries.

Usage: python benchmarks/suite.py [TASK ...] [--seeds 1000 1001 1002] [--only SIDE ...] [--out DIR]

The rule is that of `purerl run --stop-at`, for all. Now and then the policy plays 10 greedy episodes.
If their mean reaches the mark, 20 fresh ones must do so too, and the process ends. Outside the clock, that
policy then plays 50 more. Each result is kept in DIR. `--only` measures some sides, and reads the rest there.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from itertools import product
from math import inf
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from measure import HERE, cpu, measure, peer, purerl, run, say, table
from purerl.core.keys import episode_seeds

CUT_OFF, PATIENCE, CHECKED = 600, 240, 50
"""The seconds that a tuned peer gets, those that an untuned library gets, and the episodes of the check."""
RLTOOLS = "SAC", "TD3"


class Task(NamedTuple):
    env: str
    mark: float
    every: int = 0
    """The steps between evaluations, for every side but `auto`."""
    best: str = ""
    """The best single preset, with its budget and settings."""
    threads: int = 0
    """Stable-Baselines3's threads, where it has a tuned recipe."""


FAR = "gamma=0.9999", "gae_lambda=0.98", "rollout_steps=512"
SUITE = {
    "CartPole": Task("CartPole-v1", 475, 4000, "ppo --steps 100000", 1),
    "Acrobot": Task("Acrobot-v1", -90, 8000, "ppo --steps 300000", 1),
    "MountainCar": Task("MountainCar-v0", -110, 8000, "dqn --steps 100000", 2),
    "Pendulum": Task("Pendulum-v1", -200, 1000, "sac-small --steps 8000", 2),
    "LunarLander": Task("LunarLander-v3", 200, 16_000, "ppo --steps 500000", 1),
    "LunarLanderContinuous": Task("LunarLanderContinuous-v3", 200, 16_000, "sac --steps 100000", 1),
    "BipedalWalker": Task("BipedalWalker-v3", 280, 16_000, "sac --steps 250000", 1),
    "Hopper": Task("Hopper-v5", 2500, 16_000, "ppo --steps 600000", 1),
    "MountainCarContinuous": Task("MountainCarContinuous-v0", 90, 4000, "sac --steps 50000"),
    "FrozenLake8x8": Task("FrozenLake8x8-v1", 0.8, 8000, "q-learning --steps 200000"),
    "Taxi": Task("Taxi-v4", 7, 16_000, "q-learning --steps 200000"),
    "Swimmer": Task(
        "Swimmer-v5", 300, 16_000, "ppo --steps 600000 " + " ".join(f"--set agent.{each}" for each in FAR)
    ),
    "InvertedDoublePendulum": Task("InvertedDoublePendulum-v5", 9100, 4000, "ppo --steps 300000"),
    "Reacher": Task("Reacher-v5", -5, 4000, "ppo --steps 300000 --set agent.gamma=0.9"),
    "RepeatPreviousEasy": Task(
        "popgym:popgym-RepeatPreviousEasy-v0", 0.9, 16_000, "ppo-memory --steps 500000"
    ),
    "HalfCheetah": Task("HalfCheetah-v5", 5000, 16_000, "sac --steps 200000"),
}
HELD_BACK = {
    "InvertedPendulum": Task("InvertedPendulum-v5", 950),
    "Walker2d": Task("Walker2d-v5", 2500),
    "FrozenLake": Task("FrozenLake-v1", 0.7),
    "RepeatFirstEasy": Task("popgym:popgym-RepeatFirstEasy-v0", 0.9),
    "Pendulum without velocity": Task("kinds_tasks:pendulum_without_velocity", -300),
}
"""Nothing in `auto` was tuned on these. They take no part in the means."""
TASKS = SUITE | HELD_BACK
FRUGAL = {
    "CartPole-v1": "dqn --steps 50000",
    "Acrobot-v1": "dqn --steps 50000",
    "MountainCar-v0": "dqn --steps 50000",
    "Pendulum-v1": "sac-small --steps 8000",
}
"""The preset that needs the fewest steps."""


class Result(NamedTuple):
    seconds: float
    core_seconds: float
    reached: bool
    steps: int
    checked: float


Side = Callable[[Task, int], Result]
Results = dict[str, dict[str, list[Result]]]


def ours(given: list[str], task: Task, seed: int) -> Result:
    """It runs in this folder, where `kinds_tasks` is."""
    with TemporaryDirectory() as out:
        common = "--env", task.env, "--seed", seed, "--stop-at", task.mark, "--out", out
        sample = measure(run(*given, *common), HERE)
        check = measure(
            purerl("eval", out, "--env", task.env, "--episodes", CHECKED, "--seed", 7, "--json"), HERE
        )
    [own] = sample.output["runs"]
    return Result(sample.seconds, sample.core_seconds, bool(own["reached"]), own["steps"], check.score)


def theirs(script: list[object], cut_off: int, task: Task, seed: int) -> Result:
    first = episode_seeds(seed, np.array([-10])).item()
    sample = measure(peer(*script, task.env, task.mark, task.every, seed, first, cut_off, CHECKED))
    found = sample.output
    spent = sample.seconds - found["check_seconds"], found["core_seconds"]
    return Result(*spent, found["reached"], found["steps"], sample.score)


def sides(task: Task) -> dict[str, Side]:
    each: dict[str, Side] = {"auto": partial(ours, ["--time", f"{PATIENCE}s"])}
    if task.best:
        each["best"] = partial(ours, [*task.best.split(), "--set", f"eval.every={task.every}"])
        each["sb3-defaults"] = partial(theirs, ["sb3_defaults"], PATIENCE)
    if task.threads:
        each["sb3-zoo"] = partial(theirs, ["sb3_suite", task.threads], CUT_OFF)
    if frugal := FRUGAL.get(task.env):  # the same race as at 100 steps a second, without the waiting
        each["slow"] = partial(ours, ["--set", "agent.speed=100", "--time", f"{PATIENCE}s"])
        each["frugal"] = partial(ours, [*frugal.split(), "--set", "eval.every=1000"])
    if task is SUITE["Pendulum"]:
        each |= {f"rltools-{kind}": partial(theirs, ["rltools_suite", kind, 2], CUT_OFF) for kind in RLTOOLS}
    return each


def measured(names: list[str], seeds: list[int], only: list[str], folder: Path) -> Results:
    """The sides take turns, seed by seed. An untuned peer gets one seed, and so does one that is cut off."""
    if "Pendulum" in names and any(who.startswith("rltools") for who in only or ["rltools"]):
        for kind in RLTOOLS:
            measure(peer("rltools_pendulum", kind, 2))  # compiles their C++
    measure(run("cartpole-ppo"))  # and our bytecode
    results: Results = {name: {} for name in names}
    for name, seed in product(names, seeds):
        for who, side in sides(TASKS[name]).items():
            earlier, path = results[name].get(who), folder / f"{name} {who} {seed}.json"
            if earlier and (who == "sb3-defaults" or earlier[0].seconds >= CUT_OFF):
                continue
            if who in (only or [who]):
                path.write_text(json.dumps(side(TASKS[name], seed)))
                say(f"{path.stem}: {path.read_text()}")
            if path.exists():
                results[name].setdefault(who, []).append(Result(*json.loads(path.read_text())))
    return results


def seconds(found: list[Result], *, ours: bool) -> float:
    """The median. A peer's miss counts as the time that it took, and one of purerl's as for ever."""
    return median(inf if ours and not each.reached else each.seconds for each in found)


def ratio(found: dict[str, list[Result]], above: str, below: str) -> float:
    a, b = (seconds(found[who], ours=who in ("auto", "best")) for who in (above, below))
    return a / b


def times(found: list[Result]) -> str:
    return ", ".join(f"{'' if each.reached else '> '}{each.seconds:.1f}" for each in found)


def row(name: str, who: str, found: list[Result]) -> list[str]:
    middle = (
        median(getattr(each, field) for each in found) for field in ("core_seconds", "steps", "checked")
    )
    return [name, who, times(found), *map(str.format, ("{:.1f}", "{:,.0f}", "{:.4g}"), middle)]


def conclusions(results: Results) -> list[str]:
    suite = {name: found for name, found in results.items() if name in SUITE}
    lines = []
    for who in ("auto", "best", "sb3-defaults"):
        if runs := [each for found in suite.values() for each in found.get(who, [])]:
            reached, spent = sum(each.reached for each in runs), sum(each.core_seconds for each in runs)
            lines.append(
                f"{who}: {reached} of {len(runs)} runs reach the mark, in {spent:,.0f} core-seconds."
            )
    pairs = [("sb3-zoo", "auto"), ("sb3-zoo", "best"), ("auto", "best")]
    for above, below in pairs + [(f"rltools-{kind}", "best") for kind in RLTOOLS]:
        each = {
            name: ratio(found, above, below)
            for name, found in suite.items()
            if {above, below} <= found.keys()
        }
        if finite := [value for value in each.values() if 0 < value < inf]:
            listed = ", ".join(f"{name} {value:.2f}" for name, value in each.items())
            lines.append(
                f"{above} ÷ {below}: {geometric_mean(finite):.2f} over {len(finite)} tasks ({listed})."
            )
    return lines


def chart(results: Results, path: Path) -> None:
    from purerl.analysis.figures import figure

    labels = {"auto": "purerl run --env ID", "sb3-zoo": "Stable-Baselines3, with RL Zoo's recipes"}
    if not (shown := {name: found for name, found in results.items() if labels.keys() <= found.keys()}):
        return
    with figure(path, x="seconds to a good policy", y="", height=4) as axes:
        for (who, label), shift in zip(labels.items(), (-0.2, 0.2), strict=True):
            middle = [seconds(found[who], ours=False) for found in shown.values()]
            bars = axes.barh(np.arange(len(shown)) + shift, middle, 0.4, label=label)
            axes.bar_label(bars, [f"> {CUT_OFF}" if x >= CUT_OFF else f"{x:.1f}" for x in middle], padding=3)
        axes.set(xscale="log", xlim=(0.3, 4 * CUT_OFF), axisbelow=True)
        axes.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
        axes.set_yticks(range(len(shown)), list(shown))
        axes.invert_yaxis()
        axes.legend()


def main(names: list[str], seeds: list[int], only: list[str], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    results = measured(names, seeds, only, out)
    header = ["Task", "Side", "Seconds, by seed", "Core-seconds", "Steps", "Check"]
    rows = [row(name, who, found) for name in names for who, found in results[name].items()]
    text = "\n".join([cpu(), "", table(header, rows), *conclusions(results), ""])
    chart(results, out / "suite.png")
    (out / "suite.md").write_text(text, "utf-8")
    print(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1000, 1001, 1002])
    parser.add_argument(
        "--only", nargs="+", default=[], metavar="SIDE", help=", ".join(sides(SUITE["Pendulum"]))
    )
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/suite"))
    asked = parser.parse_args()
    if unknown := set(asked.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()}. Choose from: {', '.join(TASKS)}")
    main(asked.tasks or list(TASKS), asked.seeds, asked.only, asked.out)
