"""RLtools on the job of pendulum-sac.toml. The first call compiles it. Usage: rltools_sac.py THREADS"""

import os
import sys

os.environ["MKL_NUM_THREADS"] = sys.argv[1]

from rltools import SAC
from rltools_pendulum import make_env, train_and_score

# Its defaults are that job: 10,000 steps, 64-64, batches of 100, and an update for each step.
agent = SAC(make_env, interface_name="purerl_pendulum_sac", enable_evaluation=False, EPISODE_STEP_LIMIT=200)
train_and_score(agent.State(0))
