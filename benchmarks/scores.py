"""What the presets score, on seeds that they were not tuned on. Usage: python benchmarks/scores.py"""

from tempfile import TemporaryDirectory

import numpy as np

import purerl
from measure import table
from purerl.runs.folder import Folder

FIRST_SEED = 1000  # tuning used 100 to 109
SHORTENED = ("trpo", "actor-critic")  # to 100,000 steps
CUT_AT_200 = purerl.EnvConfig(id="CartPole-v1", kwargs={"max_episode_steps": 200})
# preset, the environment that it trains in (None for its own), the one that scores it, seeds, a pass mark
CASES = [
    ("cartpole-ppo", None, purerl.EnvConfig(id="CartPole-v1"), 30, 475),
    *(
        (f"cartpole-{name}", None, CUT_AT_200, 10, 195)
        for name in ("reinforce-baseline", "actor-critic", "ppo-kl", "trpo")
    ),
    ("q-learning", "Taxi-v4", None, 5, 7),
    *((name, "Acrobot-v1", None, 5, -100) for name in ("ppo", "trpo", "reinforce", "actor-critic")),
    *((name, "Pendulum-v1", None, 5, -250) for name in ("ppo", "trpo", "reinforce", "actor-critic")),
]


def trained(name: str, env: str | None, seeds: int, out: str) -> purerl.RunResult:
    budget = {"steps": 100_000} if name in SHORTENED else {}
    changes = {"seed": FIRST_SEED, "seeds": seeds, "eval.every": 0} | ({"env.id": env} if env else {})
    return purerl.run(purerl.configure(purerl.preset(name), changes | budget), out=out)


def row(name: str, where: str, scores: np.ndarray, mark: float) -> list[str]:
    numbers = [f"{x:.1f}" for x in (np.median(scores), scores.min())]
    return [f"`{name}`", where, *numbers, f"{(scores >= mark).sum()} of {len(scores)} reach {mark}"]


rows = []
for name, env, judge, seeds, mark in CASES:
    with TemporaryDirectory() as out:
        policies = [purerl.load_policy(out, run.seed) for run in trained(name, env, seeds, out).runs]
    scores = np.array(
        [purerl.evaluate(policy, judge or env, episodes=100).mean_return for policy in policies]
    )
    rows.append(row(name, env or "CartPole-v1" + ", cut at 200" * (judge is CUT_AT_200), scores, mark))
with TemporaryDirectory() as out:
    trained("cartpole-q", None, 10, out)
    rows.append(
        row(
            "cartpole-q",
            "training episodes 201 to 230",
            Folder(out).episodes.by_seed("length")[:, 200:230].mean(1),
            190,
        )
    )
print(table(["Preset", "Scored in", "Median", "Worst seed", "Seeds"], rows))
