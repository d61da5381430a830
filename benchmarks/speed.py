"""purerl beside its peers, on Linux. Usage: python benchmarks/speed.py [OUT [ROUNDS]]

It exits with 1 if a target is missed.
"""

import sys
from collections.abc import Callable
from operator import attrgetter
from pathlib import Path
from statistics import median
from typing import NamedTuple

from measure import HERE, Sample, measure, peer, purerl, rounds, run, table

Samples = dict[str, list[Sample]]
SECONDS = attrgetter("seconds")


class Job(NamedTuple):
    pass_mark: float | None
    """The least score that counts as learning. Several seeds are judged by their mean."""
    setups: list[list[str]]
    """Commands, of which the fastest counts."""

    def learned(self, found: list[Sample]) -> bool:
        return self.pass_mark is None or all(sample.score >= self.pass_mark for sample in found)


def rejax(seeds: int) -> list[list[str]]:
    """JAX uses every core that it is allowed."""
    return [[*cores, *peer("rejax", seeds)] for cores in ([], ["taskset", "-c", "0"])]


def all_jobs() -> dict[str, Job]:
    return {
        "purerl, zoo": Job(475, [run("cartpole-ppo-zoo")]),
        "purerl, zoo, one worker": Job(475, [run("cartpole-ppo-zoo", "--workers", 1)]),
        "purerl, zoo through Gymnasium": Job(475, [run("cartpole-ppo-zoo", "--env", "CartPole-v1")]),
        "purerl, cartpole-ppo": Job(475, [run("cartpole-ppo")]),
        "Stable-Baselines3, zoo": Job(475, [peer("sb3", "cartpole", threads) for threads in (1, 2)]),
        "Rejax, zoo": Job(475, rejax(1)),
        "purerl, zoo, 8 seeds": Job(475, [run("cartpole-ppo-zoo", "--seeds", 8)]),
        "Rejax, zoo, 8 seeds": Job(475, rejax(8)),
        "purerl, Pendulum": Job(-300, [run(HERE / "pendulum.toml")]),
        "RLtools, Pendulum": Job(-300, [peer("rltools", threads) for threads in (1, 2)]),
        "purerl, Pendulum, one worker": Job(-300, [run(HERE / "pendulum.toml", "--workers", 1)]),
        "purerl, classic PPO": Job(190, [run("cartpole-ppo-classic")]),
        "purerl, classic PPO, 30 seeds": Job(190, [run("cartpole-ppo-classic", "--seeds", 30)]),
        "purerl --help": Job(None, [purerl("--help")]),
    }


class Ratio(NamedTuple):
    """One job's cost divided by another's."""

    name: str
    over: str
    under: str
    target: float | None = None
    aim: float | None = None
    cost: Callable[[Sample], float] = SECONDS
    lower_is_better: bool = False

    def of_medians(self, samples: Samples) -> float:
        return median(map(self.cost, samples[self.over])) / median(map(self.cost, samples[self.under]))

    def by_round(self, samples: Samples) -> list[float]:
        pairs = zip(samples[self.over], samples[self.under], strict=True)
        return [self.cost(over) / self.cost(under) for over, under in pairs]

    def reaches(self, value: float, mark: float) -> bool:
        return value <= mark if self.lower_is_better else value >= mark


def without_compiling(sample: Sample) -> float:
    return sample.seconds - sample.output.get("compile_seconds", 0)


SB3, ZOO, RLTOOLS = "Stable-Baselines3, zoo", "purerl, zoo", "RLtools, Pendulum"
EIGHT = "Rejax, zoo, 8 seeds", "purerl, zoo, 8 seeds"
RATIOS = [
    Ratio("zoo against Stable-Baselines3", SB3, ZOO, 6, 10),
    Ratio("zoo with one worker against Stable-Baselines3", SB3, "purerl, zoo, one worker"),
    Ratio("zoo through Gymnasium against Stable-Baselines3", SB3, "purerl, zoo through Gymnasium", 5, 8),
    Ratio("cartpole-ppo against Stable-Baselines3's zoo", SB3, "purerl, cartpole-ppo", 12, 20),
    Ratio("zoo against Rejax", "Rejax, zoo", ZOO, 2, 4),
    Ratio("zoo against Rejax, less its compile time", "Rejax, zoo", ZOO, cost=without_compiling),
    Ratio("8 seeds of zoo against Rejax's vmap", *EIGHT, 1.5, 3),
    Ratio("8 seeds against Rejax's vmap, less its compile time", *EIGHT, cost=without_compiling),
    Ratio("Pendulum against RLtools", RLTOOLS, "purerl, Pendulum", 1, 1.5),
    Ratio("Pendulum with one worker against RLtools", RLTOOLS, "purerl, Pendulum, one worker"),
    Ratio("Peak memory of zoo against Stable-Baselines3", SB3, ZOO, 2, 4, attrgetter("megabytes")),
    Ratio(
        "30 seeds of classic PPO, in units of one",
        "purerl, classic PPO, 30 seeds",
        "purerl, classic PPO",
        3,
        1.5,
        lower_is_better=True,
    ),
]


def verdict(ratio: Ratio, samples: Samples, unlearned: set[str]) -> str:
    """purerl must learn for its time to count. A peer that falls short keeps its time."""
    if ratio.target is None or ratio.aim is None:
        return ""
    if any(name.startswith("purerl") for name in unlearned & {ratio.over, ratio.under}):
        return "missed: did not learn"
    value = ratio.of_medians(samples)
    if not ratio.reaches(value, ratio.target):
        return "missed"
    return "aim met" if ratio.reaches(value, ratio.aim) else "met"


def ratio_row(ratio: Ratio, samples: Samples) -> list[str]:
    each, bound = ratio.by_round(samples), "at most " * ratio.lower_is_better
    marks = [f"{bound}{mark}×" if mark else "" for mark in (ratio.target, ratio.aim)]
    return [ratio.name, f"{ratio.of_medians(samples):.2f}×", f"{min(each):.2f} to {max(each):.2f}", *marks]


def process_row(name: str, found: list[Sample], learned: bool) -> list[str]:
    costs = map(attrgetter("seconds", "core_seconds", "megabytes"), found)
    seconds, core_seconds, megabytes = map(median, zip(*costs, strict=True))
    score = "" if found[0].score is None else f"{min(sample.score for sample in found):.0f}"
    mark = "" if learned else " (below the pass mark)"
    return [name, f"{seconds:.2f}", f"{core_seconds:.2f}", f"{megabytes:.0f}", score + mark]


def chart(samples: Samples, path: Path) -> None:
    from purerl.analysis.figures import figure  # late, since a child's peak memory starts at its parent's

    shown = [ratio for ratio in reversed(RATIOS) if not ratio.lower_is_better]
    with figure(path, x="peer ÷ purerl (right of 1, purerl wins)", y="") as axes:
        for ratio in shown:
            value = ratio.of_medians(samples)
            axes.barh(ratio.name, value, color="C0" if value >= 1 else "C3")
            axes.text(max(value, 1), ratio.name, f" {value:.2f}×", va="center")
        axes.set_axisbelow(True)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.15)


def report(samples: Samples, jobs: dict[str, Job], out: Path) -> bool:
    """Write the tables and the chart. Returns whether every target is met."""
    unlearned = {name for name, job in jobs.items() if not job.learned(samples[name])}
    ratios = [[*ratio_row(ratio, samples), verdict(ratio, samples, unlearned)] for ratio in RATIOS]
    processes = [process_row(name, found, name not in unlearned) for name, found in samples.items()]
    text = table(["Measure", "Ratio", "By round", "Target", "Aim", "Verdict"], ratios)
    text += "\n" + table(["Process", "Seconds", "Core-seconds", "Peak MB", "Score"], processes)
    (out / "speed.md").write_text(text, "utf-8")
    print(text)
    chart(samples, out / "speed.png")
    return not any(row[-1].startswith("missed") for row in ratios)


def main(out: str = "runs/benchmarks", count: str = "5") -> None:
    Path(out).mkdir(parents=True, exist_ok=True)
    jobs = all_jobs()
    measure(peer("rltools", 1))  # compiles its C++
    measure(run(HERE / "pendulum.toml", "--steps", 1))  # compiles purerl's bytecode
    samples = rounds({name: job.setups for name, job in jobs.items()}, int(count))
    sys.exit(0 if report(samples, jobs, Path(out)) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
