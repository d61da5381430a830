"""Each interface on a small job, and on one ten times larger. Usage: python benchmarks/interfaces.py [WORDS]

With words, it runs only the rows that contain one of them. It needs the extras `onnx` and `video`.
"""

import sys
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import Timer

import gymnasium
import numpy as np

import purerl
from measure import say, table
from purerl.runs.disk.folder import Folder
from purerl.runs.prepare import load_experiment

Job = Callable[[], object]
NUMBERS = count()


class Noise(gymnasium.Env):
    """Costs next to nothing, and shows whatever shape it is asked to."""

    action_space = gymnasium.spaces.Discrete(4)

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.observation_space = gymnasium.spaces.Box(0, 255, shape, np.uint8)
        self.frames = np.random.default_rng(0).integers(256, size=(50, *shape), dtype=np.uint8)

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return self.frames[0], {}

    def step(self, action):
        self.t += 1
        return self.frames[self.t], float(action == 0), self.t == 49, False, {}


def fresh(suffix: str = "") -> Path:
    return Path(HOME.name, f"{next(NUMBERS)}{suffix}")


def trained(preset: str, env: object, steps: int, **agent: object) -> purerl.Policy:
    chosen = purerl.configure(purerl.preset(preset), {f"agent.{name}": v for name, v in agent.items()})
    return deque(purerl.train(chosen, env, steps=steps), 1)[0].policy


def folder(width: int = 64, preset: str = "ppo", steps: int = 1024) -> Path:
    changes = {"agent.hidden": [width, width], "eval.episodes": 1, "eval.every": 0}
    chosen = purerl.configure(purerl.preset(preset), changes)
    return purerl.run(chosen, "purerl/Acrobot-v1", steps=steps, out=fresh(), workers=1).out


def acting(env: str, width: int, preset: str = "ppo", *, stepping: bool = False) -> Job:
    policy = trained(preset, env, 1024, hidden=[width, width])
    observation, _ = gymnasium.make(env).reset(seed=0)
    if not stepping:
        return lambda: purerl.act(policy, observation)
    _, memory = purerl.step(policy, None, observation)
    return lambda: purerl.step(policy, memory, observation)


def predicting(rows: int) -> Job:
    predictor = purerl.Predictor(trained("ppo", "Acrobot-v1", 1024))
    batch = np.random.default_rng(0).uniform(-1, 1, (rows, 6)).astype(np.float32)
    return lambda: predictor.predict(batch)


def evaluating(episodes: int) -> Job:
    policy = trained("ppo", "Pendulum-v1", 1024)
    return lambda: purerl.evaluate(policy, "Pendulum-v1", episodes=episodes)


def with_long_log(rows: int) -> Path:
    log, numbers = Folder(out := folder()).episodes, np.arange(1, rows + 1)
    columns = numbers * 0, numbers, numbers * 1024 // rows, -(numbers % 499) * 0.37, numbers % 499
    log.append(log.columns(), zip(*(column.tolist() for column in columns), strict=True))
    return out


def resuming(steps: int) -> Job:
    """Each call makes the run one rollout longer."""
    out, totals = folder(preset="dqn", steps=steps), count(steps + 256, 256)
    return lambda: purerl.resume(out, steps=next(totals), workers=1)


def on(path: Path, use: Callable[[Path], object]) -> Job:
    return lambda: use(path)


def training(preset: str, env: object, steps: int) -> Job:
    return lambda: trained(preset, env, steps)


def logged(rows: int) -> Path:
    return Path(purerl.record_table("random", fresh(".csv"), env="purerl/Pendulum-v1", steps=rows).file)


def running(preset: str, steps: int, changes: dict[str, object]) -> Job:
    chosen = load_experiment(preset, {"steps": steps, **changes})
    return lambda: purerl.run(chosen, out=fresh(), workers=1)


def filming(frames: int) -> Job:
    return on(folder(), lambda out: purerl.watch(out, video=fresh(".mp4"), max_steps=frames))


WIDTHS = "64-64 and 208-208 units", (64, 208)
ROWS: dict[str, tuple[str, tuple[int, int], Callable[[int], Job]]] = {
    "`act`, discrete": (*WIDTHS, lambda width: acting("Acrobot-v1", width)),
    "`act`, continuous": (*WIDTHS, lambda width: acting("Pendulum-v1", width)),
    "`step`": (*WIDTHS, lambda width: acting("Acrobot-v1", width, stepping=True)),
    "`step`, with memory": (*WIDTHS, lambda width: acting("Acrobot-v1", width, "ppo-memory", stepping=True)),
    "`Predictor.predict`": ("1,000 and 10,000 rows", (1000, 10_000), predicting),
    "`evaluate`": ("10 and 100 episodes of Pendulum-v1", (10, 100), evaluating),
    "`load_policy`": (*WIDTHS, lambda width: on(folder(width), purerl.load_policy)),
    "`export_onnx`": (
        *WIDTHS,
        lambda width: on(folder(width), lambda out: purerl.export_onnx(out, fresh(".onnx"))),
    ),
    "`resume` of `dqn`": ("4,096 and 40,960 stored steps", (4096, 40_960), resuming),
    "`plot`": (
        "100,000 and a million rows",
        (100_000, 1_000_000),
        lambda rows: on(with_long_log(rows), lambda out: purerl.plot([out], out=fresh(".png"))),
    ),
    "`compare`": (
        "100,000 and a million rows",
        (100_000, 1_000_000),
        lambda rows: on(with_long_log(rows), lambda out: purerl.compare([out], plot=fresh(".png"))),
    ),
    "`watch`, to an MP4": ("40 and 400 frames", (40, 400), filming),
    "`export_c`": (
        *WIDTHS,
        lambda width: on(folder(width), lambda out: purerl.export_c(out, fresh(".h").with_stem("p"))),
    ),
    "`record_table`, to CSV": ("2,000 and 20,000 rows", (2000, 20_000), lambda rows: lambda: logged(rows)),
    "`check_data`": (
        "2,000 and 20,000 rows",
        (2000, 20_000),
        lambda rows: on(logged(rows), purerl.check_data),
    ),
    "`estimate`": (
        "2,000 and 20,000 rows",
        (2000, 20_000),
        lambda rows: on(logged(rows), lambda log: purerl.estimate("random", log)),
    ),
    "`evaluate_grid`": (
        "3 and 30 combinations",
        (3, 30),
        lambda cells: on(
            running("ppo", 1, {"env.id": "Pendulum-v1"})().out,
            lambda out: purerl.evaluate_grid(out, {"env.kwargs.g": list(np.linspace(6, 14, cells).tolist())}),
        ),
    ),
    "`match`, at Connect Four": (
        "200 and 2,000 games",
        (200, 2000),
        lambda games: lambda: purerl.match("connect-four", episodes=games),
    ),
    **{
        f"`run` of {name}": (
            f"{steps:,} and {10 * steps:,} steps",
            (steps, 10 * steps),
            partial(running, preset, changes=changes),
        )
        for name, (preset, steps, changes) in {
            "`ppo` on Pendulum-v1": ("ppo", 10_000, {"env.id": "Pendulum-v1"}),
            "the same with `--vary`": ("ppo", 10_000, {"env.id": "Pendulum-v1", "env.vary.g": "6..14"}),
            "`ppo` with `--limit`": ("ppo", 10_000, {"env.id": "limits_tasks:Offers", "env.limits.cost": 20}),
            "`self-play` at Connect Four": ("self-play", 20_000, {"env.id": "purerl/ConnectFour-v0"}),
            "`cartpole-q`, with rollouts of one step": ("cartpole-q", 1000, {}),
        }.items()
    },
    "`train` of `q-learning` on Taxi-v4": (
        "10,000 and 100,000 steps",
        (10_000, 100_000),
        lambda steps: training("q-learning", "Taxi-v4", steps),
    ),
    "`train` of `cartpole-q`": (
        "1,000 and 10,000 steps",
        (1000, 10_000),
        lambda steps: training("cartpole-q", None, steps),
    ),
    "`train` of `ppo` on pictures, 2,048 steps": (
        "26 × 26 × 4 and 84 × 84 × 4",
        (26, 84),
        lambda side: training("ppo", lambda: Noise((side, side, 4)), 2048),
    ),
}


def seconds(job: Job) -> float:
    """A slow job's first call counts, since that is what a user waits for."""
    began = time.perf_counter()
    job()
    if (once := time.perf_counter() - began) > 1:
        return once
    calls = max(1, min(2000, int(0.1 / once)))
    return median(Timer(job).repeat(3, calls)) / calls


def shown(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-3 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


if __name__ == "__main__":
    rows = []
    with (HOME := TemporaryDirectory()):
        for name, (sizes_text, sizes, prepare) in ROWS.items():
            if any(word in name for word in sys.argv[1:] or [""]):
                rows.append([name, sizes_text, *(shown(seconds(prepare(size))) for size in sizes)])
                say("  ".join(rows[-1]))
    print(table(["Interface", "Sizes", "Small", "Large"], rows))
