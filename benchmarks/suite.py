"""The time to a good policy, beside Stable-Baselines3 with RL Zoo's recipes, and SBX and RLtools on Pendulum.

Usage: python benchmarks/suite.py [TASK ...] [--seeds 1000 1001 1002] [--out DIR] [--keep] [--whole]

The rule is that of `purerl run --stop-at`, for all. Every so many steps the policy plays 10 greedy episodes,
which start alike in every library. If their mean reaches the mark, 20 fresh ones must do so too, and the
process ends. Outside the clock, that policy then plays 50 more. `--keep` uses the peers' results that are
already in DIR. `--whole` instead trains to the end of the budgets, and only then asks for the mark.
"""

import argparse
import json
from collections.abc import Callable
from functools import partial
from math import inf
from pathlib import Path
from statistics import geometric_mean, median
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from measure import HERE, cpu, measure, peer, purerl, run, say, table
from purerl.core.keys import episode_seeds

CUT_OFF, CHECKED = 600, 50
OURS, SB3, PURE = "purerl", "Stable-Baselines3", "purerl, in its own task"


class Task(NamedTuple):
    env: str
    mark: float
    every: int
    preset: str
    steps: int
    """purerl's budget, over which its schedules run."""
    threads: int
    """The number that Stable-Baselines3 is faster with."""


SUITE = {
    "CartPole": Task("CartPole-v1", 475, 4000, "ppo", 100_000, 1),
    "Acrobot": Task("Acrobot-v1", -90, 8000, "ppo", 300_000, 1),
    "MountainCar": Task("MountainCar-v0", -110, 8000, "dqn", 100_000, 2),
    "Pendulum": Task("Pendulum-v1", -200, 1000, "sac-small", 8000, 2),
    "LunarLander": Task("LunarLander-v3", 200, 16_000, "ppo", 500_000, 1),
    "LunarLanderContinuous": Task("LunarLanderContinuous-v3", 200, 16_000, "sac", 100_000, 1),
    "BipedalWalker": Task("BipedalWalker-v3", 280, 16_000, "sac", 250_000, 2),
    "Hopper": Task("Hopper-v5", 2500, 16_000, "ppo", 600_000, 2),
}
TASKS = SUITE | {
    "MountainCarContinuous": Task("MountainCarContinuous-v0", 90, 4000, "sac", 50_000, 0),
    "hidden-cartpole": Task("kinds_tasks:cartpole_without_velocities", 475, 4000, "ppo-memory", 200_000, 1),
}
"""Those beyond the suite take no part in its mean. With 0 threads, there is no peer."""
HAS_PURE = "CartPole", "Acrobot", "MountainCar", "Pendulum", "MountainCarContinuous"


class Result(NamedTuple):
    seconds: float
    reached: bool
    steps: int
    checked: float


Side = Callable[[Task, int], Result]
Results = dict[str, dict[str, list[Result]]]


def ours(task: Task, seed: int, prefix: str = "") -> Result:
    """It runs in this folder, where `kinds_tasks` is. The check is in Gymnasium's environment."""
    with TemporaryDirectory() as out:
        given = ["--env", prefix + task.env, "--seed", seed, "--steps", task.steps, "--stop-at", task.mark]
        sample = measure(run(task.preset, *given, "--set", f"eval.every={task.every}", "--out", out), HERE)
        asked = "--env", task.env, "--episodes", CHECKED, "--seed", 7, "--json"
        check = measure(purerl("eval", out, *asked), HERE)
    [own] = sample.output["runs"]
    return Result(sample.seconds, bool(own["reached"]), own["steps"], check.score)


def theirs(script: list[object], task: Task, seed: int) -> Result:
    first = episode_seeds(seed, np.array([-10])).item()
    sample = measure(peer(*script, task.env, task.mark, task.every, seed, first, CUT_OFF, CHECKED))
    found = sample.output
    return Result(sample.seconds - found["check_seconds"], found["reached"], found["steps"], sample.score)


def sides(name: str) -> dict[str, Side]:
    each: dict[str, Side] = {OURS: ours}
    if name in HAS_PURE:
        each[PURE] = partial(ours, prefix="purerl/")
    if threads := TASKS[name].threads:
        each[SB3] = partial(theirs, ["sb3_suite", threads])
    if name == "Pendulum":
        each["purerl, with `sac`"] = lambda task, seed: ours(task._replace(preset="sac"), seed)
        each |= {f"SBX's {kind}": partial(theirs, ["sbx_suite", kind]) for kind in ("SAC", "TQC")}
        each |= {f"RLtools' {kind}": partial(theirs, ["rltools_suite", kind, 2]) for kind in ("SAC", "TD3")}
    return each


def to_the_end(side: Side, task: Task, seed: int) -> Result:
    result = side(task._replace(mark=10**9, every=10**9), seed)
    return result._replace(reached=result.checked >= task.mark)


def measured(names: list[str], seeds: list[int], whole: bool, path: Path, keep: bool) -> Results:
    """The libraries take turns, seed by seed. One that hits the cut-off gets no further seed."""
    kept, results = json.loads(path.read_text()) if keep and path.exists() else {}, {}
    if "Pendulum" in names:
        for kind in ("SAC", "TD3"):
            measure(peer("rltools_pendulum", kind, 2))  # compiles their C++
    measure(run("cartpole-ppo"))  # and our bytecode
    for name in names:
        results[name] = {who: [] for who in sides(name)}
        for seed in seeds:
            for who, side in sides(name).items():
                found, key = results[name][who], f"{name}/{who}/{seed}" + "/whole" * whole
                if found and found[0].seconds >= CUT_OFF:
                    continue
                if who.startswith(OURS) or key not in kept:
                    kept[key] = (partial(to_the_end, side) if whole else side)(TASKS[name], seed)
                    path.write_text(json.dumps(kept))
                found.append(Result(*kept[key]))
                say(f"{key}: {found[-1]}")
    return results


def seconds(results: Results, name: str, who: str) -> float:
    """The median. A peer's miss counts as the time that it took, and one of purerl's as for ever."""
    return median(
        inf if who.startswith(OURS) and not each.reached else each.seconds for each in results[name][who]
    )


def ratio(results: Results, name: str, who: str) -> float:
    return seconds(results, name, who) / seconds(results, name, OURS)


def is_a_bound(results: Results, name: str, who: str) -> bool:
    """Whether the median would be higher if those that missed had gone on."""
    found = results[name][who]
    return median(each.seconds if each.reached else inf for each in found) > seconds(results, name, who)


def row(results: Results, name: str, who: str) -> list[str]:
    found = results[name][who]
    return [
        name,
        f"purerl, with `{TASKS[name].preset}`" if who == OURS else who,
        ", ".join(f"{'' if each.reached else '> '}{each.seconds:.1f}" for each in found),
        f"{median(each.steps for each in found):,.0f}",
        f"{median(each.checked for each in found):.0f}",
        f"{'> ' * is_a_bound(results, name, who)}{ratio(results, name, who):.1f}",
    ]


def chart(results: Results, names: list[str], path: Path) -> None:
    from purerl.analysis.figures import figure

    with figure(path, x="seconds to a good policy", y="", height=4) as axes:
        for who, shift, colour in ((OURS, -0.2, "C0"), (SB3, 0.2, "C1")):
            times = [seconds(results, name, who) for name in names]
            bars = axes.barh(np.arange(len(names)) + shift, times, 0.4, color=colour, label=who)
            bounds = ["> " * is_a_bound(results, name, who) for name in names]
            axes.bar_label(bars, [f"{a}{b:.1f}" for a, b in zip(bounds, times, strict=True)], padding=3)
        axes.set(xscale="log", xlim=(0.3, 4 * CUT_OFF), axisbelow=True)
        axes.set_xticks([1, 10, 100, 1000], ["1", "10", "100", "1,000"])
        axes.set_yticks(range(len(names)), names)
        axes.invert_yaxis()
        axes.legend()


def main(names: list[str], seeds: list[int], out: Path, keep: bool, whole: bool) -> None:
    out.mkdir(parents=True, exist_ok=True)
    results = measured(names, seeds, whole, out / "suite.json", keep)
    header = ["Task", "Library", "Seconds, by seed", "Steps", "Check", "÷ purerl's"]
    text = f"{cpu()}\n\n{table(header, [row(results, name, who) for name in names for who in results[name]])}"
    if counted := [name for name in names if name in SUITE]:
        ratios = [ratio(results, name, SB3) for name in counted]
        text += f"\nThe geometric mean against {SB3} is {geometric_mean(ratios) if all(ratios) else 0:.1f}.\n"
        chart(results, counted, out / "suite.png")
    (out / "suite.md").write_text(text, "utf-8")
    print(text)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(TASKS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[1000, 1001, 1002])
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks"))
    parser.add_argument("--keep", action="store_true")
    parser.add_argument("--whole", action="store_true")
    asked = parser.parse_args()
    if unknown := set(asked.tasks) - set(TASKS):
        parser.error(f"there is no task {unknown.pop()}. Choose from: {', '.join(TASKS)}")
    main(asked.tasks or list(TASKS), asked.seeds, asked.out, asked.keep, asked.whole)
