"""The steps to a fixed mark on Pendulum at g = 12, from nothing and from a policy for g = 10.

Usage: python benchmarks/fine_tuning.py [ppo] [sac]
"""

import sys
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import purerl
from measure import table

MARK, SEEDS, FIRST_SEED = -250, 5, 1000
# The budget, and the steps between evaluations
CASES = {"ppo": (100_000, 2048), "sac": (20_000, 512)}


def trained(name: str, gravity: float, out: Path, start_from: Path | None = None) -> purerl.RunResult:
    """Each run ends at the mark, so the policies for g = 10 are no better than they need to be."""
    steps, every = CASES[name]
    changes = {"env.id": "Pendulum-v1", "env.kwargs.g": gravity, "steps": steps, "eval.every": every}
    experiment = purerl.configure(purerl.preset(name), changes | {"seed": FIRST_SEED, "seeds": SEEDS})
    return purerl.run(experiment, start_from=start_from, stop_at=MARK, out=out, workers=1)


def row(name: str, start: str, result: purerl.RunResult) -> list[str]:
    steps = [run.steps if run.reached else float("inf") for run in result.runs]
    return [name, start, f"{median(steps):,}", ", ".join(f"{each:,}" for each in steps)]


def main() -> None:
    rows = []
    for name in sys.argv[1:] or CASES:
        with TemporaryDirectory() as scratch:
            origin = trained(name, 10.0, Path(scratch, "origin")).out
            rows.append(row(name, "nothing", trained(name, 12.0, Path(scratch, "fresh"))))
            rows.append(row(name, "g = 10", trained(name, 12.0, Path(scratch, "tuned"), origin)))
    print(table(["Agent", "Starts from", f"Median steps to {MARK}", "Each seed"], rows))


if __name__ == "__main__":
    main()
