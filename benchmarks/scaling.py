"""What ten times the work costs, in time, memory and checkpoints. Usage: python benchmarks/scaling.py"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory

from measure import measure, run, table
from purerl.runs.disk.checkpoints import read_checkpoint, read_notes, save_checkpoint
from purerl.runs.disk.folder import Folder

PAIRS = {
    "CartPole, steps": ("cartpole-ppo", "cartpole-ppo --steps 1e6"),
    "CartPole, environments (and so steps)": (
        "cartpole-ppo",
        "cartpole-ppo --steps 1e6 --set agent.envs=640",
    ),
    "CartPole, seeds": ("cartpole-ppo", "cartpole-ppo --seeds 10"),
    "Ant, steps": ("ant-ppo --steps 32768", "ant-ppo --steps 327680"),
}


def costs(arguments: str) -> tuple[float, float, float, float]:
    with TemporaryDirectory() as folder:
        sample = measure(run(*arguments.split(), "--out", "run"), keep=Path(folder))
        stored, times = Folder(Path(folder, "run")), []
        path = stored.checkpoint(0)
        checkpoint, notes = read_checkpoint(path, stored.experiment()), read_notes(path)
        for _ in range(9):
            start = time.perf_counter()
            save_checkpoint(checkpoint, "ppo", notes, path)
            times.append(time.perf_counter() - start)
        return sample.seconds, sample.megabytes, path.stat().st_size / 1024, 1000 * sorted(times)[4]


rows = [
    [name, *(f"{a:.1f} → {b:.1f}" for a, b in zip(*map(costs, pair), strict=True))]
    for name, pair in PAIRS.items()
]
print(table(["Ten times the", "Seconds", "Peak MB", "Last checkpoint, KB", "Saving it, ms"], rows))
