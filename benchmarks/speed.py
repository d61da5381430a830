"""The same work in purerl and in its peers, on Linux. Usage: python benchmarks/speed.py [OUT [ROUNDS]]"""

import sys
from operator import attrgetter
from pathlib import Path
from statistics import median

from measure import HERE, Sample, cpu, measure, peer, rounds, run, table

Samples = dict[str, list[Sample]]


def threaded(script: str, *arguments: object) -> list[list[str]]:
    return [peer(script, *arguments, threads) for threads in (1, 2)]


def pinned(script: str, *arguments: object) -> list[list[str]]:
    """JAX uses every core that it is allowed."""
    return [[*cores, *peer(script, *arguments)] for cores in ([], ["taskset", "-c", "0"])]


def all_jobs() -> dict[str, dict[str, list[list[str]]]]:
    """For each job, each library's set-ups, of which the fastest counts."""
    return {
        "PPO on CartPole": {
            "purerl": [run("cartpole-ppo-zoo")],
            "purerl in Gymnasium's CartPole": [run("cartpole-ppo-zoo", "--env", "CartPole-v1")],
            "Stable-Baselines3": threaded("sb3_ppo", "cartpole"),
            "Rejax": pinned("rejax_ppo", 1),
        },
        "PPO on Pendulum": {
            "purerl": [run(HERE / "pendulum.toml")],
            "RLtools": threaded("rltools_pendulum", "PPO"),
        },
        "SAC on Pendulum": {
            "purerl": [run(HERE / "pendulum-sac.toml")],
            "Stable-Baselines3": [peer("sb3_sac", 1)],  # a second thread only slows layers this small
            "SBX": pinned("sbx_sac"),
            "RLtools": threaded("rltools_pendulum", "SAC"),
        },
    }


def cost(found: list[Sample], name: str = "seconds") -> float:
    return median(map(attrgetter(name), found))


def ratio(samples: Samples, name: str) -> float:
    return cost(samples[name]) / cost(samples[f"{name.partition(': ')[0]}: purerl"])


def row(samples: Samples, name: str) -> list[str]:
    found = samples[name]
    compiling = median(sample.output.get("compile_seconds", 0) for sample in found)
    return [
        *name.split(": "),
        f"{cost(found):.1f}" + f", with {compiling:.1f} to compile" * bool(compiling),
        f"{ratio(samples, name):.2f}",
        f"{cost(found, 'core_seconds'):.1f}",
        f"{cost(found, 'megabytes'):.0f}",
        f"{min(sample.score for sample in found):.0f}",
    ]


def main(out: str = "runs/benchmarks", count: str = "3") -> None:
    Path(out).mkdir(parents=True, exist_ok=True)
    jobs = {f"{job}: {who}": setups for job, each in all_jobs().items() for who, setups in each.items()}
    for command in (*(peer("rltools_pendulum", name, 1) for name in ("PPO", "SAC")), run("cartpole-ppo")):
        measure(command)  # compiles their C++, and our bytecode
    samples = rounds(jobs, int(count))
    header = ["Job", "Library", "Seconds", "÷ purerl's", "Core-seconds", "Peak MB", "Score"]
    text = f"{cpu()}\n\n{table(header, [row(samples, name) for name in samples])}"
    Path(out, "speed.md").write_text(text, "utf-8")
    print(text)


if __name__ == "__main__":
    main(*sys.argv[1:])
