"""How well `estimate` judges 12 policies on each of three tasks, against their returns in real episodes.

python benchmarks/estimates.py [--seeds 10 11 12] [--cache DIR]
"""

import argparse
import pickle
import tempfile
import time
from pathlib import Path

import gymnasium
import numpy as np

import purerl
from purerl.estimating.estimate import estimate_return

LOGGERS, ROWS, POLICIES = 6, 20_000, 12


class Shop(gymnasium.Env):
    """For eight days, order 0, 3 or 6 items. Demand is random, and its level drifts."""

    observation_space = gymnasium.spaces.Box(0, 20, (2,))
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.stock, self.level, self.day = self.np_random.integers(5), self.np_random.uniform(1, 6), 0
        return np.array([self.stock, self.level], np.float32), {}

    def step(self, action):
        stock = min(self.stock + 3 * action, 20)
        sold = min(stock, self.np_random.poisson(self.level))
        self.stock, self.day = stock - sold, self.day + 1
        self.level = min(max(self.level + self.np_random.normal(0, 0.5), 1), 6)
        profit = 2.0 * sold - 3 * action - 0.3 * self.stock
        return np.array([self.stock, self.level], np.float32), profit, False, self.day == 8, {}


SMALL_STEPS = {"agent.envs": 4, "agent.rollout_steps": 64, "agent.epochs": 2, "steps": 6_144}
TASKS = {  # the environment, the training that spreads its policies out, and the episodes of a true score
    "CartPole-v1": ("CartPole-v1", "ppo", SMALL_STEPS, 300),
    "Pendulum-v1": ("Pendulum-v1", "sac-small", {"steps": 3_000}, 500),
    "Shop": (Shop, "ppo", SMALL_STEPS, 1_500),
}


def stages(task, seed, count):
    """Policies from evenly spaced moments of one training run."""
    env, preset, changes, _ = TASKS[task]
    steps = changes["steps"]
    marks, policies = list(np.linspace(steps / count, steps, count)), []
    for snapshot in purerl.train(purerl.configure(purerl.preset(preset), changes), env, seed=seed):
        while marks and snapshot.steps >= marks[0]:
            policies.append(snapshot.policy)
            marks.pop(0)
    return policies + [snapshot.policy] * len(marks)


def log_of(task, seed):
    """Random play and the sampled play of another run's policies, in equal parts."""
    env, tables = TASKS[task][0], []
    players = ["random", *stages(task, 1000 + seed, LOGGERS - 1)]
    with tempfile.TemporaryDirectory() as folder:
        for number, who in enumerate(players):
            file, own = Path(folder, f"{number}.npz"), LOGGERS * seed + number
            purerl.record_table(who, file, env=env, steps=ROWS // LOGGERS, seed=own, sample=who != "random")
            with np.load(file) as stored:
                table = dict(stored)
            whole = table["episode"] < table["episode"].max()  # the budget cut the last one
            table["episode"] += number * ROWS
            tables.append({name: column[whole] for name, column in table.items()})
    shared = [name for name in tables[0] if all(name in table for table in tables)]
    columns = {name: np.concatenate([table[name] for table in tables]) for name in shared}
    return purerl.read_data(purerl.DataConfig(), columns, players[-1].spaces)


def case(task, seed, cache):
    """A log, and policies with whether they sample and what they truly earn. Every other one samples."""
    if not (file := cache / f"{task}-{seed}.pickle").exists():
        env, *_, episodes = TASKS[task]
        judged = []
        for number, policy in enumerate(stages(task, seed, POLICIES)):
            sample = number % 2 == 0
            score = purerl.evaluate(policy, env, episodes=episodes, sample=sample, seed=seed)
            judged.append((policy, sample, score.mean_return))
        file.write_bytes(pickle.dumps((log_of(task, seed), judged)))
    return pickle.loads(file.read_bytes())


def ranks(x):
    """Equal values share their mean rank."""
    return (x[:, None] > x).sum(axis=1) + (x[:, None] == x).sum(axis=1) / 2


def report(task, seed, cache):
    logged, judged = case(task, seed, cache)
    start = time.process_time()
    limit = 500 if task == "CartPole-v1" else None  # its log may have no episode that long
    found = [
        (estimate_return(policy, logged, sample=sample, horizon=limit), truth)
        for policy, sample, truth in judged
    ]
    seconds = (time.process_time() - start) / len(found)
    given = [(each.estimate, each.low, each.high, truth) for each, truth in found if not each.declined]
    estimate, low, high, truth = np.reshape(given, (-1, 4)).T
    truths = [truth for _, truth in found]
    print(
        f"{task}, seed {seed}: truths {min(truths):.1f} to {max(truths):.1f}, "
        f"rank correlation {np.corrcoef(ranks(estimate), ranks(truth))[0, 1]:.2f}, "
        f"held {((low <= truth) & (truth <= high)).sum()} of {len(given)}, "
        f"declined {len(found) - len(given)}, median error {np.median(abs(estimate - truth)):.2f}, "
        f"median width {np.median(high - low):.2f}, {seconds:.1f} s each",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[10, 11, 12])
    parser.add_argument(
        "--cache", type=Path, help="A folder that keeps the logs and policies between trials."
    )
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for task in TASKS:
            for seed in arguments.seeds:
                report(task, seed, arguments.cache or Path(scratch))
