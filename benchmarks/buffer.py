"""The memory of a replay buffer of the Ant's steps, and the time of a checkpoint as it fills.

Usage: python benchmarks/buffer.py

A stand-in with the Ant's spaces and episode length spares the physics, and a tiny agent spares the learning.
"""

import time
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import gymnasium
import numpy as np
import psutil

import purerl
from measure import table
from purerl.runs.disk.writer import Writer

MARKS, BETWEEN_CHECKPOINTS = (100_000, 1_000_000), 10_000


class AntShaped(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-5, 5, (28,))
    action_space = gymnasium.spaces.Box(-1, 1, (8,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return self.np_random.random(28, np.float32), {}

    def step(self, action):
        self.age += 1
        return self.np_random.random(28, np.float32), 1.0, False, self.age == 1000, {}


saves: dict[int, tuple[float, int]] = {}
save = Writer.save


def timed_save(writer: Writer) -> None:
    """Checkpoints come at equal distances in steps, so that each has as much that is new."""
    steps = int(writer.latest[0].state.steps)
    if steps - max(saves, default=0) >= BETWEEN_CHECKPOINTS:
        began = time.perf_counter()
        save(writer)
        saves[steps] = time.perf_counter() - began, psutil.Process().memory_info().rss


changes = {
    "env.id": "__main__:AntShaped",
    "agent.envs": 20,
    "agent.rollout_steps": 100,
    "agent.updates_per_step": 1e-3,
}
changes |= {"agent.least_updates": 0, "eval.every": 0, "log.checkpoint_seconds": 0}
with (
    TemporaryDirectory() as out,
    mock.patch.object(Writer, "save", timed_save),
    mock.patch("purerl.workers.journal.REPORT_SECONDS", 0),
):
    purerl.run(purerl.configure(purerl.preset("ant-sac"), changes), steps=MARKS[-1], out=out, workers=1)
    disk = sum(file.stat().st_size for file in Path(out, "buffers").rglob("*.safetensors"))
rows = []
for mark in MARKS:
    seconds = np.median(
        [saves[steps][0] for steps in saves if mark - 5 * BETWEEN_CHECKPOINTS < steps <= mark]
    )
    grown = saves[mark][1] - saves[min(saves)][1]
    rows.append([f"{mark:,}", f"{grown / 1e6:.0f}", f"{1000 * seconds:.1f}"])
print(table(["Steps", "Memory gained, MB", "A checkpoint, ms"], rows))
print(f"On disk at the end: {disk / 1e6:.0f} MB")
