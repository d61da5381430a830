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


def jobs() -> dict[str, tuple[float | None, list[list[str]]]]:
    """name: (the least score that counts as learning, the set-ups to choose the fastest from)"""
    return {
        "purerl, zoo": (475, [run("cartpole-ppo-zoo")]),
        "purerl, zoo through Gymnasium": (475, [run("cartpole-ppo-zoo", "--env", "CartPole-v1")]),
        "purerl, cartpole-ppo": (475, [run("cartpole-ppo")]),
        "Stable-Baselines3, zoo": (475, [peer("sb3", "cartpole", threads) for threads in (1, 2)]),
        "Rejax, zoo": (475, [[*cpus, *peer("rejax", 1)] for cpus in ([], ["taskset", "-c", "0"])]),
        "purerl, zoo, 8 seeds": (475, [run("cartpole-ppo-zoo", "--seeds", 8)]),
        "Rejax, zoo, 8 seeds": (475, [peer("rejax", 8)]),
        "purerl, Pendulum": (-300, [run(HERE / "pendulum.toml")]),
        "RLtools, Pendulum": (-300, [peer("rltools", threads) for threads in (1, 2)]),
        "purerl, Pendulum, one worker": (-300, [run(HERE / "pendulum.toml", "--workers", 1)]),
        "purerl, Pendulum, clipped norm": (
            -300,
            [run(HERE / "pendulum.toml", "--set", "agent.max_grad_norm=0.5")],
        ),
        "purerl, classic PPO": (190, [run("cartpole-ppo-classic")]),
        "purerl, classic PPO, 30 seeds": (190, [run("cartpole-ppo-classic", "--seeds", 30)]),
        "purerl --help": (None, [purerl("--help")]),
    }


class Ratio(NamedTuple):
    """One job's cost divided by another's. Larger is better, unless the aim is below the target."""

    name: str
    over: str
    under: str
    target: float | None = None
    aim: float | None = None
    cost: Callable[[Sample], float] = SECONDS

    @property
    def lower_is_better(self) -> bool:
        return bool(self.target and self.aim and self.aim < self.target)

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
    Ratio("zoo through Gymnasium against Stable-Baselines3", SB3, "purerl, zoo through Gymnasium", 5, 8),
    Ratio("cartpole-ppo against Stable-Baselines3's zoo", SB3, "purerl, cartpole-ppo", 12, 20),
    Ratio("zoo against Rejax", "Rejax, zoo", ZOO, 2, 4),
    Ratio("zoo against Rejax, less its compile time", "Rejax, zoo", ZOO, cost=without_compiling),
    Ratio("8 seeds of zoo against Rejax's vmap", *EIGHT, 1.5, 3),
    Ratio("8 seeds against Rejax's vmap, less its compile time", *EIGHT, cost=without_compiling),
    Ratio("Pendulum against RLtools", RLTOOLS, "purerl, Pendulum", 1, 1.5),
    Ratio("Pendulum with a clipped norm against RLtools", RLTOOLS, "purerl, Pendulum, clipped norm"),
    Ratio("Pendulum with one worker against RLtools", RLTOOLS, "purerl, Pendulum, one worker"),
    Ratio("Peak memory of zoo against Stable-Baselines3", SB3, ZOO, 2, 4, attrgetter("megabytes")),
    Ratio(
        "30 seeds of classic PPO, in units of one",
        "purerl, classic PPO, 30 seeds",
        "purerl, classic PPO",
        3,
        1.5,
    ),
]


def verdict(ratio: Ratio, samples: Samples, unlearned: set[str]) -> str:
    """purerl must learn for its time to count. A peer that falls short keeps its time."""
    if any(name in unlearned and name.startswith("purerl") for name in (ratio.over, ratio.under)):
        return "missed: did not learn"
    if ratio.target is None or ratio.aim is None:
        return ""
    value = ratio.of_medians(samples)
    return (
        "aim met"
        if ratio.reaches(value, ratio.aim)
        else "met"
        if ratio.reaches(value, ratio.target)
        else "missed"
    )


def ratio_row(ratio: Ratio, samples: Samples) -> list[str]:
    each, bound = ratio.by_round(samples), "at most " * ratio.lower_is_better
    marks = [f"{bound}{mark}×" if mark else "" for mark in (ratio.target, ratio.aim)]
    return [ratio.name, f"{ratio.of_medians(samples):.2f}×", f"{min(each):.2f} to {max(each):.2f}", *marks]


def process_row(name: str, found: list[Sample], learned: bool) -> list[str]:
    seconds, core_seconds, megabytes = (median(sample[field] for sample in found) for field in range(3))
    score = "" if found[0].score is None else f"{min(sample.score for sample in found):.0f}"
    mark = "" if learned else " (below the pass mark)"
    return [name, f"{seconds:.2f}", f"{core_seconds:.2f}", f"{megabytes:.0f}", score + mark]


def chart(samples: Samples, path: Path) -> None:
    from purerl.edge.views.figures import figure  # late, since a child's peak memory starts at its parent's

    shown = [ratio for ratio in reversed(RATIOS) if not ratio.lower_is_better]
    with figure(path, x="peer ÷ purerl (right of 1, purerl wins)", y="") as axes:
        for ratio in shown:
            value = ratio.of_medians(samples)
            axes.barh(ratio.name, value, color="C0" if value >= 1 else "C3")
            axes.text(max(value, 1), ratio.name, f" {value:.2f}×", va="center")
        axes.set_axisbelow(True)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.15)


def report(samples: Samples, least: dict[str, float | None], out: Path) -> bool:
    """Write the tables and the chart. Returns whether every target is met."""
    unlearned = {
        name
        for name, found in samples.items()
        if least[name] is not None and any(sample.score < least[name] for sample in found)
    }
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
    least, setups = ({name: job[part] for name, job in jobs().items()} for part in range(2))
    measure(peer("rltools", 1))  # compiles its C++
    measure(run(HERE / "pendulum.toml", "--steps", 1))  # compiles purerl's bytecode
    sys.exit(0 if report(rounds(setups, int(count)), least, Path(out)) else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
