"""d3rlpy at its defaults, on one table of logs.py. It has one thread, and counts that thread's time.

Usage: d3rlpy_offline.py IQL|TD3PlusBC|DiscreteCQL FILE ENV ENOUGH CUT_OFF

It ends at the cut-off, or once its score is ENOUGH. Its evaluations are outside the clock.
"""

import json
import sys
import time

import d3rlpy
import gymnasium
import numpy as np
import torch

EPISODES, STEPS_BETWEEN = 10, 800  # as often as purerl's --stop-at
name, file, env_id, enough, cut_off = sys.argv[1:]
torch.set_num_threads(1)
d3rlpy.seed(0)
table, env = np.load(file), gymnasium.make(env_id)
if isinstance(env.action_space, gymnasium.spaces.Box):
    env = gymnasium.wrappers.RescaleAction(env, -1, 1)
data = d3rlpy.dataset.MDPDataset(
    *(table[each] for each in ("observation", "action", "reward", "terminated", "cut"))
)
agent = getattr(d3rlpy.algos, f"{name}Config")().create("cpu")


def score(episodes: int) -> float:
    total = 0.0
    for episode in range(episodes):
        seen, over = env.reset(seed=episode)[0], False
        while not over:
            seen, reward, terminated, truncated, _ = env.step(agent.predict(np.float32(seen)[None])[0])
            total, over = total + float(reward), terminated or truncated
    return total / episodes


curve, outside = [], 0.0
quiet = {"show_progress": False, "logger_adapter": d3rlpy.logging.NoopAdapterFactory()}
for epoch, _ in agent.fitter(data, 10**8, STEPS_BETWEEN, **quiet):
    began = time.process_time()
    curve.append((began - outside, epoch * STEPS_BETWEEN, score(EPISODES)))
    outside += time.process_time() - began
    if curve[-1][0] > float(cut_off) or curve[-1][2] >= float(enough):
        break
print(json.dumps({"score": score(3 * EPISODES), "seconds": curve[-1][0], "curve": curve}))
