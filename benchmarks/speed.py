"""purerl beside its peers, on Linux. Usage: python benchmarks/speed.py [OUT]   (about 15 minutes)"""

import sys
from pathlib import Path

from measure import HERE, Sample, measure, medians, peer, purerl, run, table
from purerl.edge.views.figures import figure

OUT = Path(sys.argv[1] if sys.argv[1:] else "runs/benchmarks")
# name: (the least score that counts, the set-ups to choose the fastest from)
JOBS = {
    "purerl, zoo": (475, [run("cartpole-ppo-zoo")]),
    "purerl, zoo through Gymnasium": (475, [run("cartpole-ppo-zoo", "--env", "CartPole-v1")]),
    "Stable-Baselines3, zoo": (475, [peer("sb3", "cartpole", threads) for threads in (1, 2)]),
    "purerl, cartpole-ppo": (475, [run("cartpole-ppo")]),
    "Rejax, zoo": (475, [[*cpus, *peer("rejax", 1)] for cpus in ([], ["taskset", "-c", "0"])]),
    "purerl, zoo, 8 seeds": (475, [run("cartpole-ppo-zoo", "--seeds", 8)]),
    "Rejax, zoo, 8 seeds": (475, [peer("rejax", 8)]),
    "purerl, Pendulum": (-300, [run(HERE / "pendulum.toml")]),
    "RLtools, Pendulum": (-300, [peer("rltools", threads) for threads in (1, 2)]),
    "purerl, classic PPO": (190, [run("cartpole-ppo-classic")]),
    "purerl, classic PPO, 30 seeds": (190, [run("cartpole-ppo-classic", "--seeds", 30)]),
    "purerl --help": (None, [purerl("--help")]),
}


def fastest(setups: list[list[str]]) -> list[str]:
    return setups[0] if len(setups) == 1 else min(setups, key=lambda command: measure(command).seconds)


def ratios(s: dict[str, Sample]) -> list[tuple[str, float, float | None, float | None]]:
    """(measure, ratio, must, aim), where a larger ratio is better for purerl."""
    zoo, sb3, rejax = s["purerl, zoo"], s["Stable-Baselines3, zoo"], s["Rejax, zoo"]
    return [
        ("zoo against Stable-Baselines3", sb3.seconds / zoo.seconds, 6, 10),
        (
            "zoo through Gymnasium against Stable-Baselines3",
            sb3.seconds / s["purerl, zoo through Gymnasium"].seconds,
            5,
            8,
        ),
        (
            "cartpole-ppo against Stable-Baselines3's zoo",
            sb3.seconds / s["purerl, cartpole-ppo"].seconds,
            12,
            20,
        ),
        ("zoo against Rejax", rejax.seconds / zoo.seconds, 2, 4),
        (
            "zoo against Rejax without its compile time",
            (rejax.seconds - rejax.output["compile_seconds"]) / zoo.seconds,
            None,
            None,
        ),
        (
            "8 seeds of zoo against Rejax's vmap",
            s["Rejax, zoo, 8 seeds"].seconds / s["purerl, zoo, 8 seeds"].seconds,
            1.5,
            3,
        ),
        ("Pendulum against RLtools", s["RLtools, Pendulum"].seconds / s["purerl, Pendulum"].seconds, 1, 1.5),
        ("peak memory of zoo against Stable-Baselines3", sb3.megabytes / zoo.megabytes, 2, 4),
    ]


def main() -> None:
    measure(peer("rltools", 1))  # compiles it
    samples = medians({name: fastest(setups) for name, (_, setups) in JOBS.items()}, repeats=3)
    rows = []
    for name, each in samples.items():
        score = (
            ""
            if each.score is None
            else f"{each.score:.0f}" + " (DID NOT LEARN)" * (each.score < JOBS[name][0])
        )
        rows.append([name, f"{each.seconds:.2f}", f"{each.core_seconds:.2f}", f"{each.megabytes:.0f}", score])
    found = ratios(samples)
    thirty = samples["purerl, classic PPO, 30 seeds"].seconds / samples["purerl, classic PPO"].seconds
    targets = [
        [name, f"{ratio:.2f}×", f"{must}×" if must else "", f"{aim}×" if aim else ""]
        for name, ratio, must, aim in found
    ]
    targets.append(
        ["30 seeds of classic PPO, in units of one (lower is better)", f"{thirty:.2f}", "3", "1.5"]
    )
    text = table(["Measure", "purerl's advantage", "Must", "Aim"], targets)
    text += "\n" + table(["Process", "Seconds", "Core-seconds", "Peak MB", "Score"], rows)
    with figure(OUT / "speed.png", x="peer ÷ purerl (above 1, purerl wins)", y="") as axes:
        names, values = zip(*[(name, ratio) for name, ratio, _, _ in reversed(found)], strict=True)
        bars = axes.barh(names, values, color=["C0" if value >= 1 else "C3" for value in values])
        axes.bar_label(bars, fmt="%.2f×", padding=3)
        axes.axvline(1, color="black", linewidth=0.8)
        axes.margins(x=0.15)
    (OUT / "speed.md").write_text(text, "utf-8")
    print(text)


if __name__ == "__main__":
    main()
