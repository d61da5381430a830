"""RLtools on the job of pendulum.toml. The first call compiles it. Usage: rltools_ppo.py THREADS"""

import os
import sys

os.environ["MKL_NUM_THREADS"] = sys.argv[1]

from rltools import PPO
from rltools_pendulum import make_env, train_and_score

state = PPO(
    make_env,
    interface_name="purerl_pendulum",
    enable_evaluation=False,
    TOTAL_STEP_LIMIT=512_000,
    N_ENVIRONMENTS=32,
    ON_POLICY_RUNNER_STEPS_PER_ENV=128,
    BATCH_SIZE=256,
    N_EPOCHS=10,
    GAMMA=0.9,
    LAMBDA=0.95,
    OPTIMIZER_ALPHA=1e-3,
    ACTION_ENTROPY_COEFFICIENT=0.01,
    EPISODE_STEP_LIMIT=200,
).State(0)
train_and_score(state)
