"""The scores of docs/games.md.

Usage: python benchmarks/games.py [TASK ...] [--seeds ...] [--workers N] [--out DIR]
"""

import argparse
import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import purerl
import referee
from measure import cpu, measure, peer, run
from purerl.runs.disk.folder import Folder

SPREAD, MARK, EPISODES = "mpe2.simple_spread_v4:parallel_env", -16.4, 300


def mean_return(out: Path, players: int = 1) -> str:
    [score] = purerl.evaluate_run(out, episodes=EPISODES, seed=7).values()
    [random] = purerl.evaluate_run(
        "random", env=Folder(out).experiment().env.id, episodes=100, seed=7
    ).values()
    return f"{score.mean_return / players:.3f}, and random play {random.mean_return / players:.3f}"


def connect_four(out: Path) -> str:
    last = purerl.load_policy(out)
    half = purerl.load_policy(out, at=json.loads((out / "result.json").read_text())["runs"][0]["steps"] // 2)
    purerl.save_policy(half, out / "half.safetensors")
    met = purerl.match(out, out / "half.safetensors", sample=True, episodes=1000).overall
    shares = [referee.against_mcts(*each) for each in ((last, 100, 400), (half, 100, 400), (last, 1000, 100))]
    return "wins and draws: {} at 100 rollouts, {} at half time, {} at 1,000. ".format(*shares) + (
        f"By sampling, against itself at half time: {met.wins} to {met.losses}"
    )


class Task(NamedTuple):
    options: tuple
    judge: Callable[[Path], object]


def poker(name: str, time: str) -> Task:
    options = "self-play", "--env", f"openspiel:{name}", "--time", time
    return Task(options, lambda out: referee.exploitability(purerl.load_policy(out), name))


TASKS = {
    "tic-tac-toe": Task(
        ("self-play", "--env", "pettingzoo.classic.tictactoe_v3:env", "--time", "1m"),
        lambda out: referee.tic_tac_toe_losses(purerl.load_policy(out)),
    ),
    "kuhn": poker("kuhn_poker", "30s"),
    "leduc": poker("leduc_poker", "5m"),
    "connect-four": Task(
        ("self-play", "--env", "purerl/ConnectFour-v0", "--set", "log.keep_every=250000"), connect_four
    ),
    "spread": Task(("team", "--env", SPREAD), lambda out: mean_return(out, players=3)),
    "listener": Task(("team", "--env", "mpe2.simple_speaker_listener_v4:parallel_env"), mean_return),
    "foraging": Task(("team", "--env", "lbforaging:Foraging-8x8-2p-2f-coop-v3"), mean_return),
    "multiwalker": Task(("team", "--env", "sisl/multiwalker-v10", "--time", "6m"), mean_return),
    "to-the-mark": Task(
        ("team", "--env", SPREAD, "--stop-at", 3 * MARK),
        lambda out: purerl.resume(out).runs[0].reached is not None,
    ),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("tasks", nargs="*", default=[*TASKS, "supersuit"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[1000, 1001, 1002])
    parser.add_argument("--workers", default=2)
    parser.add_argument("--out", type=Path, default=Path("runs/games"))
    asked = parser.parse_args()
    print(cpu())
    for name in asked.tasks:
        for seed in asked.seeds:
            out = asked.out.resolve() / f"{name}-{seed}"
            if name == "supersuit":
                took = measure(peer("sb3_supersuit", MARK, 49_152, seed, 600))
                found = took.output
            else:
                took = measure(
                    run(*TASKS[name].options, "--seed", seed, "--workers", asked.workers, "--out", out)
                )
                found = f"{took.output['runs'][0]['steps']:,} steps: {TASKS[name].judge(out)}"
            print(
                f"{name}, seed {seed}, {took.seconds:.0f} s, {took.core_seconds:.0f} core-s: {found}",
                flush=True,
            )
