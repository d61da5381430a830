"""Stable-Baselines3 on one task of suite.py. The recipes are DLR-RM/rl-baselines3-zoo's.

Usage: sb3_suite.py THREADS ENV MARK EVERY SEED FIRST CUT_OFF CHECKED
"""

from rule import Judge  # isort: skip  # its clock starts when it is imported

import sys
from typing import NamedTuple

import numpy as np
import torch
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import VecNormalize


class Recipe(NamedTuple):
    kind: type
    steps: int
    settings: dict
    envs: int = 1
    normalised: bool = False


CARTPOLE = {
    "n_steps": 32, "batch_size": 256, "n_epochs": 20, "gamma": 0.98, "gae_lambda": 0.8,
    "learning_rate": lambda left: 1e-3 * left, "clip_range": lambda left: 0.2 * left,
}  # fmt: skip
LANDER = {"n_steps": 1024, "n_epochs": 4, "gamma": 0.999, "gae_lambda": 0.98, "ent_coef": 0.01}
CAR = {
    "learning_rate": 4e-3, "batch_size": 128, "buffer_size": 10_000, "learning_starts": 1000, "gamma": 0.98,
    "target_update_interval": 600, "train_freq": 16, "gradient_steps": 8, "exploration_fraction": 0.2,
    "exploration_final_eps": 0.07, "policy_kwargs": {"net_arch": [256, 256]},
}  # fmt: skip
WALKER = {
    "learning_rate": 7.3e-4, "buffer_size": 300_000, "gamma": 0.98, "tau": 0.02, "train_freq": 64,
    "gradient_steps": 64, "learning_starts": 10_000, "use_sde": True,
    "policy_kwargs": {"log_std_init": -3, "net_arch": [400, 300]},
}  # fmt: skip
HOPPER = {"learning_starts": 10_000, "action_noise": NormalActionNoise(np.zeros(3), np.full(3, 0.1))}
RECIPES = {
    "CartPole-v1": Recipe(PPO, 100_000, CARTPOLE, 8),
    "Acrobot-v1": Recipe(PPO, 1_000_000, {"n_steps": 256, "n_epochs": 4, "gae_lambda": 0.94}, 16, True),
    "MountainCar-v0": Recipe(DQN, 120_000, CAR),
    "Pendulum-v1": Recipe(SAC, 20_000, {"learning_rate": 1e-3}),
    "LunarLander-v3": Recipe(PPO, 1_000_000, LANDER, 16),
    "LunarLanderContinuous-v3": Recipe(PPO, 1_000_000, LANDER, 16),
    "BipedalWalker-v3": Recipe(SAC, 500_000, WALKER),
    "Hopper-v5": Recipe(TD3, 1_000_000, HOPPER),
}


def main(recipe: Recipe, judge: Judge) -> None:
    envs = make_vec_env(judge.make, recipe.envs, judge.seed)
    if recipe.normalised:
        envs = VecNormalize(envs, gamma=recipe.settings.get("gamma", 0.99))
    model = recipe.kind("MlpPolicy", envs, seed=judge.seed, device="cpu", **recipe.settings)

    def act(observations: np.ndarray, memory: object) -> tuple:
        seen = envs.normalize_obs(observations) if recipe.normalised else observations
        return model.predict(seen, memory, deterministic=True)

    model.learn(recipe.steps, lambda *_: not judge.is_over(model.num_timesteps, act))
    judge.report(model.num_timesteps, act)


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[1]))
    main(RECIPES[sys.argv[2]], Judge(*sys.argv[2:]))
