"""What the general presets score on each kind of task, on seeds that they were not tuned on.

Usage: python benchmarks/kinds.py [TASK ...] [--seeds 1000 1001 1002] [--steps N]
It needs popgym, minatar and minigrid, from the dependency group `slow`.
"""

import argparse
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import median
from typing import NamedTuple

import kinds_tasks as tasks
import purerl
from measure import say, table

SEEDS = 1000, 1001, 1002  # tuning used 100 to 109
EPISODES = 100
HEADER = ["Preset", "Task", "Steps", "Mark", "Median", "Each seed", "Core-seconds a seed"]


class Case(NamedTuple):
    preset: str
    env: Callable[[], object]
    steps: int
    mark: float
    changes: Mapping[str, object] = {}


CASES = {
    "thermostat": Case("ppo", tasks.Thermostat, 30_000, 9),
    "vector-native": Case("ppo", partial(tasks.cartpoles, "vector_entry_point"), 100_000, 475),
    "vector-sync": Case("ppo", partial(tasks.cartpoles, "sync"), 100_000, 475),
    "vector-async": Case("ppo", partial(tasks.cartpoles, "async"), 100_000, 475),
    "hidden-cartpole": Case("ppo-memory", tasks.cartpole_without_velocities, 200_000, 475),
    "hidden-pendulum": Case("ppo-memory", tasks.pendulum_without_velocity, 200_000, -250),
    "repeat-previous": Case("ppo-memory", tasks.repeat_previous, 1_000_000, 0.9),
    "repeat-first": Case("ppo-memory", tasks.repeat_first, 1_000_000, 0.9),
    "breakout": Case("ppo", tasks.breakout, 2_000_000, 15),
    "door-key": Case("ppo", tasks.door_key, 300_000, 0.9),
    "sac-thermostat": Case("sac", tasks.Thermostat, 10_000, 9),
    "sac-hidden-pendulum": Case("sac", tasks.pendulum_without_velocity, 50_000, -250, {"agent.memory": 32}),
    "dqn-repeat-first": Case("dqn", tasks.repeat_first, 100_000, 0.9, {"agent.memory": 32}),
    "sac-beacon": Case("sac", tasks.Beacon, 100_000, 1.4),
}


def measured(name: str, seed: int, steps: int) -> tuple[float, float]:
    """The last policy's mean greedy return, and this process's CPU time for training it."""
    case, began = CASES[name], time.process_time()
    chosen = purerl.configure(purerl.preset(case.preset), case.changes)
    [last] = deque(purerl.train(chosen, case.env, seed=seed, steps=steps), 1)
    seconds = time.process_time() - began
    judge = "CartPole-v1" if name.startswith("vector") else case.env
    score = purerl.evaluate(last.policy, judge, episodes=EPISODES).mean_return
    say(f"{name}, seed {seed}: {score:.4g} after {seconds:.0f} core-seconds, digest {last.digest}")
    return score, seconds


def rows(
    names: Sequence[str] = tuple(CASES), seeds: Sequence[int] = SEEDS, steps: int | None = None
) -> list[list[str]]:
    """A row under `HEADER` for each task. `steps` replaces the tasks' own budgets."""
    found = []
    for name in names:
        budget = steps or CASES[name].steps
        scores, seconds = zip(*(measured(name, seed, budget) for seed in seeds), strict=True)
        case, each = CASES[name], ", ".join(f"{score:.3g}" for score in scores)
        figures = [
            f"{budget:,}",
            f"{case.mark:g}",
            f"{median(scores):.3g}",
            each,
            f"{median(seconds):.0f}",
        ]
        found.append([f"`{case.preset}`", name, *figures])
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", metavar="TASK", help=", ".join(CASES))
    parser.add_argument("--seeds", nargs="+", type=int, default=SEEDS)
    parser.add_argument("--steps", type=int)
    asked = parser.parse_args()
    if unknown := set(asked.tasks) - set(CASES):
        parser.error(f"there is no task {unknown.pop()}. Choose from: {', '.join(CASES)}")
    print(table(HEADER, rows(asked.tasks or tuple(CASES), asked.seeds, asked.steps)))
