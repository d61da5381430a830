"""The Ant's physics, and `ant-ppo`'s time. Usage: python benchmarks/ant.py physics|time [OUT]"""

import sys
import time
from pathlib import Path
from statistics import median

import numpy as np
import pybullet

import purerl
from measure import measure, peer, run, table
from purerl.core.stacks import stack
from purerl.envs.making import make_env
from purerl.system.machine import one_thread
from purerl.workers.admission import admit
from purerl.workers.collectors import SharedCollector
from purerl.workers.pool import open_pool

REPEATS = 3


def single(name: str, actions: np.ndarray) -> float:
    """Steps a second of one Gymnasium environment. Both Ants follow the same path."""
    env = make_env(purerl.EnvConfig(id=name))
    env.reset(seed=0)
    start = time.perf_counter()
    for action in actions:
        if any(env.step(action)[2:4]):
            env.reset(seed=0)
    seconds = time.perf_counter() - start
    env.close()
    return len(actions) / seconds


def collection(workers: int) -> float:
    """Steps a second of `ant-ppo`'s collection, with the shipped policy acting."""
    experiment, policy = purerl.preset("ant-ppo"), stack([purerl.load_policy("ant-ppo")])
    seeds = np.zeros(1, int)
    with one_thread(), open_pool(workers - 1) as pool:
        collector = SharedCollector(pool.everyone, admit(experiment), experiment.agent, [0])
        position, _ = collector.start(policy, seeds, None, None, False)
        start = time.perf_counter()
        for key in range(3):
            position = collector.begin(policy, position, seeds, seeds, seeds + key)().position
        return 3 * experiment.agent.rollout_size / (time.perf_counter() - start)


def engine_alone() -> float:
    """Steps a second of the `stepSimulation` calls in that same collection, and of nothing else."""
    real, seconds = pybullet.stepSimulation, []

    def timed(client: int) -> None:
        start = time.perf_counter()
        real(client)
        seconds.append(time.perf_counter() - start)

    pybullet.stepSimulation = timed
    collection(1)
    pybullet.stepSimulation = real
    return len(seconds) / sum(seconds)


def physics() -> None:
    actions = np.random.default_rng(0).uniform(-1, 1, (3000, 8)).astype(np.float32)
    rounds = [
        (
            single("AntBulletEnv-v0", actions),
            single("purerl/Ant-v0", actions),
            engine_alone(),
            collection(1),
            collection(2),
        )
        for _ in range(REPEATS)
    ]
    stock, ours, engine, one, two = map(median, zip(*rounds, strict=True))
    rows = [
        ["The stock Ant", f"{stock:,.0f}", ""],
        ["One `purerl/Ant-v0`", f"{ours:,.0f}", f"{ours / stock:.2f}× the stock Ant"],
        ["`stepSimulation` alone", f"{engine:,.0f}", ""],
        ["Collection, one worker", f"{one:,.0f}", f"{one / engine:.0%} of `stepSimulation` alone"],
        ["Collection, two workers", f"{two:,.0f}", f"{two / one:.2f}× one worker"],
    ]
    print(table(["", "Steps a second", "Ratio"], rows))


def whole_command(out: Path) -> None:
    setups = [peer("sb3_ppo", "ant", *each) for each in ((1, "dummy"), (1, "subproc"), (2, "subproc"))]
    theirs = min(measure(command).output["scaled_seconds"] for command in setups)
    ours = measure(run("ant-ppo", "--out", out.resolve()))
    print(f"purerl: {ours.seconds:.0f} s, {ours.core_seconds:.0f} core-s, {ours.megabytes:.0f} MB")
    print(f"Its greedy score: {ours.score:.0f}")
    print(f"Stable-Baselines3, scaled: {theirs:.0f} s. purerl takes {ours.seconds / theirs:.0%} of that.")


if __name__ == "__main__":
    physics() if sys.argv[1] == "physics" else whole_command(
        Path(sys.argv[2] if sys.argv[2:] else "runs/ant")
    )
