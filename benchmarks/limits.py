"""What policies earn within a limit, and across an argument's values.

Usage: python benchmarks/limits.py [offers] [cheetah] [hopper] [gravity]
"""

import sys
import time
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import purerl
from limits_tasks import best_return
from measure import say, table
from purerl.runs.prepare import load_experiment

SEEDS, JUDGING_SEED = range(1000, 1003), 5000
GRAVITIES = [6.0, 8.0, 10.0, 12.0, 14.0]


class Case(NamedTuple):
    preset: str
    task: str
    budget: float
    steps: int
    episodes: int
    """How many fresh ones judge each policy."""
    dial: bool = False
    agent: Mapping[str, object] = {}
    """Its settings that differ from the preset's."""


CASES = {
    "offers": [
        Case("ppo", "Offers", 20, 300_000, 500),
        Case("dqn", "Offers", 20, 100_000, 500),
        Case("sac", "Offers", 10, 50_000, 500, dial=True),
    ],
    "cheetah": [
        Case("sac", "cheetah", 25, 400_000, 50, agent={"noise_correlations": [0], "random_steps": 10_000})
    ],
    "hopper": [Case("sac", "hopper", 25, 1_000_000, 50, agent={"gamma": 0.99})],
}


def limited(case: Case, seed: int, out: Path) -> list[str]:
    changes = {"env.id": f"limits_tasks:{case.task}", "env.limits.cost": case.budget, "steps": case.steps}
    changes |= {"seed": seed} | ({"env.kwargs.dial": True} if case.dial else {})
    changes |= {f"agent.{name}": value for name, value in case.agent.items()}
    began, experiment = time.process_time(), load_experiment(case.preset, changes)
    purerl.run(experiment, out=out, workers=1)
    seconds = time.process_time() - began
    score = purerl.evaluate(
        purerl.load_policy(out), experiment.env, episodes=case.episodes, seed=JUDGING_SEED
    )
    share = f" ({score.mean_return / best_return(case.budget, dial=case.dial):.0%})" * (case.task == "Offers")
    numbers = (
        f"{score.mean_return:,.1f}{share}",
        f"{score.costs[0].mean:.1f} of {case.budget}",
        f"{seconds:.0f}",
    )
    say("  ".join(row := [case.task, case.preset, f"{case.steps:,}", str(seed), *numbers]))
    return row


def across_gravity(seed: int, scratch: Path) -> list[list[str]]:
    rows = []
    for name, changes in {"g = 10": {}, "g from 6 to 14": {"env.vary.g": "6..14"}}.items():
        experiment = purerl.configure(purerl.preset("sac"), changes | {"steps": 40_000, "seed": seed})
        result = purerl.run(experiment, "Pendulum-v1", out=scratch / f"{seed} {name}", workers=1)
        grid = purerl.evaluate_grid(result.out, {"env.kwargs.g": GRAVITIES}, episodes=100, seed=JUDGING_SEED)
        rows.append([name, str(seed), *(f"{cell.value:.0f}" for cell in (*grid.cells, grid.worst))])
    return rows


def main() -> None:
    for name in sys.argv[1:] or [*CASES, "gravity"]:
        with TemporaryDirectory() as scratch:
            if name == "gravity":
                header = ["Trained with", "Seed", *(f"g = {g:g}" for g in GRAVITIES), "Worst"]
                rows = sorted(row for seed in SEEDS for row in across_gravity(seed, Path(scratch)))
            else:
                header = ["Task", "Preset", "Steps", "Seed", "Return", "Cost", "Core-seconds"]
                runs = [(case, seed) for case in CASES[name] for seed in SEEDS]
                rows = [limited(*each, Path(scratch, str(number))) for number, each in enumerate(runs)]
        print(table(header, rows), flush=True)


if __name__ == "__main__":
    main()
