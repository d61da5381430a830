"""Stable-Baselines3's PPO on simple_spread through SuperSuit, as PettingZoo's tutorial sets it up.

It stops once the mean return of a player reaches the mark in 30 episodes, and again in 30 others.

Usage: sb3_supersuit.py MARK EVERY SEED CUT_OFF
"""

import json
import sys
import time

import numpy as np
import supersuit
import torch
from mpe2 import simple_spread_v4
from stable_baselines3 import PPO

COPIES, EPISODES = 8, 30
mark, every, seed, cut_off = float(sys.argv[1]), *map(int, sys.argv[2:])
torch.set_num_threads(1)
torch.manual_seed(seed)
np.random.seed(seed)  # noqa: NPY002  # SuperSuit's environments take no seed from PPO
players = supersuit.pettingzoo_env_to_vec_env_v1(simple_spread_v4.parallel_env())
copies = supersuit.concat_vec_envs_v1(players, COPIES, num_cpus=1, base_class="stable_baselines3")
model, game = PPO("MlpPolicy", copies, learning_rate=1e-3, batch_size=256), simple_spread_v4.parallel_env()


def score(first: int) -> float:
    total = 0.0
    for number in range(first, first + EPISODES):
        seen, _ = game.reset(seed=number)
        while game.agents:
            actions, _ = model.predict(np.array(list(seen.values())), deterministic=True)
            seen, rewards, *_ = game.step(dict(zip(seen, actions, strict=True)))
            total += np.mean(list(rewards.values()))
    return total / EPISODES


curve, reached = [], False
while not reached and time.process_time() < cut_off:
    model.learn(3 * every, reset_num_timesteps=False)  # it counts a step for each player
    curve.append((model.num_timesteps // 3, round(time.process_time()), round(score(0), 2)))
    reached = curve[-1][2] >= mark <= score(model.num_timesteps)
print(json.dumps({"score": curve[-1][2], "reached": bool(reached), "curve": curve}))
