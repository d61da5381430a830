"""Stable-Baselines3 on the job of pendulum-sac.toml. Usage: sb3_sac.py THREADS"""

import json
import sys

import torch
from stable_baselines3 import SAC
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy


def main(kind: type) -> None:
    network = {"net_arch": [64, 64]}
    model = kind(
        "MlpPolicy", "Pendulum-v1", learning_rate=1e-3, batch_size=100, policy_kwargs=network, seed=0
    )
    model.learn(10_000)
    score, _ = evaluate_policy(model, make_vec_env("Pendulum-v1", n_envs=10, seed=1000), n_eval_episodes=10)
    print(json.dumps({"score": float(score)}))


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    main(SAC)
