"""Learning from logs and from a teacher, with unchanged presets, beside d3rlpy.

Usage: python benchmarks/logs.py PART ... [--seeds 1000 1001 1002] [--files DIR] [--out DIR]

The parts are `offline`, `d3rlpy`, `bc`, `dagger` and `demonstrations`. `--files` is a folder with d3rlpy's
cartpole_v1.1.0.h5 and pendulum_v1.1.0.h5, and with experts/Ant-v4.npz, which holds the two expert episodes
of Berkeley's CS 285. The other logs are recorded into `--out` when they are first needed.
"""

import argparse
from math import inf
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import purerl
from measure import cpu, measure, peer, run, say
from purerl.data.reading import read_data
from purerl.envs.source import source_of

ROWS, CHECKED, CUT_OFF = 200_000, 30, 600


class Log(NamedTuple):
    env: str
    file: str
    peers: tuple[str, ...] = ("IQL", "TD3PlusBC")
    enough: float = inf
    """A peer stops at this score, which is about the most that the task allows."""


LOGS = {
    "CartPole": Log("CartPole-v0", "cartpole_v1.1.0.h5", ("DiscreteCQL",), 200),
    "Pendulum": Log("Pendulum-v1", "pendulum_v1.1.0.h5", enough=-170),
    "Hopper": Log("Hopper-v5", "hopper.npz"),
    "HalfCheetah": Log("HalfCheetah-v5", "cheetah.npz"),
}


def trained(name: str, preset: str, env: str, **changes: object) -> Path:
    if not (OUT / name / "result.json").exists():
        settings = {path.replace("__", "."): value for path, value in changes.items()}
        purerl.run(purerl.configure(purerl.preset(preset), settings), env, out=OUT / name, workers=1)
    return OUT / name


def hopper() -> Path:
    return trained("hopper", "ppo", "Hopper-v5", seed=2, steps=500_000, stop_at=2500, log__keep_every=20_000)


def file_of(log: Log) -> Path:
    """The Hopper is the first that scores 1,200. The HalfCheetah is ten policies along one training."""
    if (path := (FILES if log.file.endswith(".h5") else OUT) / log.file).exists():
        return path
    if log.env.startswith("Hopper"):
        steps = range(20_000, 500_000, 20_000)
        half = next(at for at in steps if purerl.evaluate_run(hopper(), at=at)[2].mean_return > 1200)
        purerl.record_table(hopper(), path, steps=ROWS, at=half, sample=True)
        return path
    folder = trained("cheetah", "sac", log.env, seed=1, steps=100_000, log__keep_every=10_000, eval__every=0)
    parts = []
    with TemporaryDirectory() as scratch:
        for at in range(0, 100_000, 10_000):
            purerl.record_table(folder, f"{scratch}/{at}.npz", steps=ROWS // 10, at=at, seed=at, sample=True)
            part = dict(np.load(f"{scratch}/{at}.npz"))
            parts.append(part | {"episode": part["episode"] + at})
    np.savez(
        path,
        **{
            name: np.concatenate([part[name] for part in parts])
            for name in parts[0]
            if all(name in part for part in parts)
        },
    )
    return path


def checked(*arguments: object, env: str) -> tuple[float, float]:
    """A whole command's core-seconds, and its policy's score on fresh episodes."""
    with TemporaryDirectory() as out:
        unscored = () if "--stop-at" in arguments else ("--set", "eval.episodes=0")
        sample = measure(run(*arguments, "--env", env, *unscored, "--out", out, "--workers", 1))
        return sample.core_seconds, purerl.evaluate(
            purerl.load_policy(out), env, episodes=CHECKED, seed=7
        ).mean_return


def report(title: str, results: list[tuple[float, float]], beside: str) -> None:
    scores = ", ".join(f"{score:.5g}" for _, score in results)
    print(
        f"{title}: {scores} in {mean(seconds for seconds, _ in results):.1f} core-seconds. {beside}",
        flush=True,
    )


def offline(seeds: list[int]) -> None:
    for name, log in LOGS.items():
        logged = purerl.check_data(file_of(log)).returns
        random = purerl.evaluate("random", log.env, episodes=CHECKED).mean_return
        results = [checked("offline", "--data", file_of(log), "--seed", seed, env=log.env) for seed in seeds]
        report(f"offline, {name}", results, f"The log has {logged}, and random actions {random:.5g}.")


def d3rlpy(seeds: list[int]) -> None:
    """It gets the steps as purerl reads them, with numbers scaled to run from −1 to 1."""
    for name, log in LOGS.items():
        if log.enough < inf:
            stopped = "offline", "--data", file_of(log), "--stop-at", log.enough
            results = [checked(*stopped, "--seed", seed, env=log.env) for seed in seeds]
            report(f"offline, {name}", results, f"It stopped at {log.enough}.")
        logged = read_data(purerl.DataConfig(file=str(file_of(log))), spaces=source_of(log.env).spaces)
        ends = np.isin(np.arange(1, logged.rows + 1), logged.borders)
        terminated = ends & logged.terminated.repeat(logged.lengths)
        table = {
            "observation": np.float32(logged.observation),
            "action": logged.action,
            "reward": np.float32(logged.reward),
        }
        np.savez(
            path := OUT / f"for-d3rlpy-{name}.npz", **table, terminated=terminated, cut=ends & ~terminated
        )
        for kind in log.peers:
            found = measure(peer("d3rlpy_offline", kind, path, log.env, log.enough, CUT_OFF)).output
            curve = " ".join(f"{seconds:.0f}s:{score:.0f}" for seconds, _, score in found["curve"])
            print(
                f"{kind}, {name}: {found['score']:.5g} in {found['seconds']:.0f} core-seconds. {curve}",
                flush=True,
            )


def bc(seeds: list[int]) -> None:
    path = FILES / "experts" / "Ant-v4.npz"
    results = [checked("bc", "--data", path, "--seed", seed, env="Ant-v4") for seed in seeds]
    report("bc, Ant", results, f"The log has {purerl.check_data(path).returns}.")


def dagger(seeds: list[int]) -> None:
    teacher = purerl.evaluate(purerl.load_policy(hopper()), "Hopper-v5", episodes=CHECKED, seed=7).mean_return
    results = [checked("dagger", "--teacher", hopper(), "--seed", seed, env="Hopper-v5") for seed in seeds]
    report("dagger, Hopper", results, f"The teacher has {teacher:.5g}.")


def demonstrations(seeds: list[int]) -> None:
    """The car's only reward is at the top of the hill. The expert pushes the way that the car moves."""
    env = "MountainCarContinuous-v0"
    if not (path := OUT / "car.npz").exists():
        purerl.record_table(lambda seen: [0.8 if seen[1] >= 0 else -0.8], path, env=env, episodes=10)
    chosen = purerl.configure(purerl.preset("sac"), {"eval.every": 500, "stop_at": 90})
    for data in (None, path):
        with TemporaryDirectory() as out:
            ends = [
                purerl.run(chosen, env, data=data, seed=seed, out=f"{out}/{seed}", workers=1).runs[0]
                for seed in seeds
            ]
        steps = ", ".join(f"{'' if each.reached else '> '}{each.steps:,}" for each in ends)
        print(f"sac {'with ten episodes' if data else 'alone'}: {steps} steps to 90", flush=True)


PARTS = {part.__name__: part for part in (offline, d3rlpy, bc, dagger, demonstrations)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="+", choices=PARTS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[1000, 1001, 1002])
    parser.add_argument("--files", type=Path, default=Path("."))
    parser.add_argument("--out", type=Path, default=Path("runs/benchmarks/logs"))
    asked = parser.parse_args()
    FILES, OUT = asked.files.resolve(), asked.out.resolve()
    OUT.mkdir(parents=True, exist_ok=True)
    say(cpu())
    for part in asked.parts:
        PARTS[part](asked.seeds)
