"""Stable-Baselines3 on one task of suite.py, with its own defaults: PPO for choices, and SAC for numbers.

It has one thread, and its cut-off counts that thread's time. So it may share the machine with other work.

Usage: sb3_defaults.py ENV MARK EVERY SEED FIRST CUT_OFF CHECKED
"""

from rule import Judge  # isort: skip

import sys
import time

import torch
from gymnasium.spaces import Box
from sb3_suite import Recipe, main
from stable_baselines3 import PPO, SAC

torch.set_num_threads(1)
judge = Judge(*sys.argv[1:], clock=time.process_time)
main(Recipe(SAC if isinstance(judge.make().action_space, Box) else PPO, 10**9, {}), judge)
