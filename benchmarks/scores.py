"""What the presets score, on seeds that they were not tuned on.

Usage: python benchmarks/scores.py [WORDS]

With words, it runs only the rows that contain one of them. `fresh`, `replay` and `kinds` name the tables.
The last two need other simulators, which `uv sync --all-extras --all-groups` installs.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

import kinds
import purerl
from measure import table
from purerl.runs.disk.folder import Folder

sys.path.append(str(Path(__file__).parent.parent / "examples"))  # for goal_tasks

FIRST_SEED = 1000  # tuning used 100 to 199
CUT_AT_200 = purerl.EnvConfig(id="CartPole-v1", kwargs={"max_episode_steps": 200})


class Case(NamedTuple):
    preset: str
    env: str | None
    """What it trains in, if not in the preset's own."""
    mark: float
    seeds: int = 3
    steps: int | None = None
    judge: purerl.EnvConfig | None = None
    """What scores it, if not what it trained in."""

    @property
    def place(self) -> str:
        return "CartPole-v1, cut at 200" if self.judge is CUT_AT_200 else self.env or self.judge.id


SHORTENED = {"trpo": 100_000, "actor-critic": 100_000}
FRESH = [
    Case("cartpole-ppo", None, 475, 30, judge=purerl.EnvConfig(id="CartPole-v1")),
    *(
        Case(f"cartpole-{name}", None, 195, 10, judge=CUT_AT_200)
        for name in ("reinforce-baseline", "actor-critic", "ppo-kl", "trpo")
    ),
    Case("q-learning", "Taxi-v4", 7, 5),
    *(
        Case(name, env, mark, 5, SHORTENED.get(name))
        for env, mark in (("Acrobot-v1", -100), ("Pendulum-v1", -250))
        for name in ("ppo", "trpo", "reinforce", "actor-critic")
    ),
]
REPLAY = [
    Case("dqn", "CartPole-v1", 475, steps=50_000),
    Case("dqn", "Acrobot-v1", -85, steps=100_000),
    Case("dqn", "MountainCar-v0", -105, steps=100_000),
    Case("dqn", "LunarLander-v3", 242, steps=150_000),
    *(Case(name, "Pendulum-v1", -200, steps=8000) for name in ("sac", "sac-small", "td3", "tqc")),
    Case("sac", "MountainCarContinuous-v0", 90, steps=50_000),
    Case("sac", "LunarLanderContinuous-v3", 250, steps=100_000),
    Case("sac", "BipedalWalker-v3", 290, steps=250_000),
    Case("sac", "Hopper-v5", 3000, steps=200_000),
    Case("sac", "HalfCheetah-v5", 5000, steps=200_000),
    Case("ant-sac", None, 2062, steps=300_000, judge=purerl.EnvConfig(id="AntBulletEnv-v0")),
    Case("dqn", "goal_tasks:BitFlip", 90, steps=200_000),
    Case("sac", "goal_tasks:Point", 90, steps=50_000),
]


def trained(case: Case, out: str, workers: int | None = None) -> list[purerl.Policy]:
    changes = {"seed": FIRST_SEED, "seeds": case.seeds, "eval.every": 0, "eval.episodes": 1}
    changes |= {name: value for name, value in (("env.id", case.env), ("steps", case.steps)) if value}
    result = purerl.run(purerl.configure(purerl.preset(case.preset), changes), out=out, workers=workers)
    return [purerl.load_policy(out, run.seed) for run in result.runs]


def score(case: Case, policy: purerl.Policy, episodes: int) -> float:
    """The mean return, or on a goal task the percentage of episodes that reached the goal."""
    if not policy.spaces.goals:
        return purerl.evaluate(policy, case.judge or case.env, episodes=episodes).mean_return
    [(_, share, _)] = purerl.evaluate(
        policy, purerl.EnvConfig(id=case.env, info="solved"), episodes=episodes
    ).info
    return 100 * share


def summary(scores: np.ndarray, mark: float) -> list[str]:
    return [
        f"{np.median(scores):.1f}",
        f"{scores.min():.1f}",
        f"{(scores >= mark).sum()} of {len(scores)} reach {mark}",
    ]


def fresh_row(case: Case) -> list[str]:
    with TemporaryDirectory() as out:
        policies = trained(case, out)
        if case.preset == "cartpole-q":
            late = Folder(out).episodes.by_seed("length")[:, 200:230].mean(1)
            return ["`cartpole-q`", "training episodes 201 to 230", *summary(late, case.mark)]
    return [
        f"`{case.preset}`",
        case.place,
        *summary(np.array([score(case, each, 100) for each in policies]), case.mark),
    ]


def replay_row(case: Case) -> list[str]:
    with TemporaryDirectory() as out:
        began = time.process_time()
        policies = trained(case, out, workers=1)
        seconds = (time.process_time() - began) / case.seeds
    scores = np.array([score(case, each, 50) for each in policies])
    return [f"`{case.preset}`", case.place, f"{case.steps:,}", *summary(scores, case.mark), f"{seconds:.0f}"]


TABLES = {
    "fresh": (
        [*FRESH, Case("cartpole-q", "purerl/CartPole-v0", 190, 10)],
        fresh_row,
        ["Median", "Worst seed", "Seeds"],
    ),
    "replay": (REPLAY, replay_row, ["Steps", "Median", "Worst seed", "Seeds", "Core-seconds"]),
}

if __name__ == "__main__":
    words = sys.argv[1:] or [""]
    for name, (cases, row_of, columns) in TABLES.items():
        rows = []
        for case in cases:
            if any(word in f"{name}/{case.preset}/{case.place}" for word in words):
                rows.append(row_of(case))
                print(*rows[-1], sep="  ", file=sys.stderr, flush=True)
        if rows:
            print(table(["Preset", "Scored in", *columns], rows), end="\n\n")
    if tasks := [name for name in kinds.CASES if any(word in f"kinds/{name}" for word in words)]:
        print(table(kinds.HEADER, kinds.rows(tasks)))
