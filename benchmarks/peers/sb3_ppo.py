"""Stable-Baselines3 on RL Zoo's recipes. Usage: sb3_ppo.py cartpole|ant THREADS [ant: dummy|subproc]"""

import json
import sys
import time

import torch
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecNormalize


def cartpole() -> dict[str, float]:
    model = PPO(
        "MlpPolicy",
        make_vec_env("CartPole-v1", n_envs=8, seed=0),
        n_steps=32,
        batch_size=256,
        n_epochs=20,
        gamma=0.98,
        gae_lambda=0.8,
        learning_rate=lambda left: 1e-3 * left,
        clip_range=lambda left: 0.2 * left,
        seed=0,
        device="cpu",
    ).learn(100_000)
    score, _ = evaluate_policy(model, make_vec_env("CartPole-v1", n_envs=10, seed=1000), n_eval_episodes=10)
    return {"score": float(score)}


def make_ant() -> object:
    import gymnasium
    import pybullet
    import pybullet_envs_gymnasium  # noqa: F401
    from pybullet_utils.bullet_client import BulletClient

    BulletClient.__init__.__defaults__ = (pybullet.DIRECT, None, "")  # never join a shared-memory server
    return gymnasium.make("AntBulletEnv-v0")


def ant(vector: str) -> dict[str, float]:
    """Two rollouts with their updates, after one to warm up, scaled to the recipe's 2M steps."""
    envs = make_vec_env(
        make_ant, n_envs=16, vec_env_cls=SubprocVecEnv if vector == "subproc" else DummyVecEnv
    )
    network = {
        "log_std_init": -1,
        "ortho_init": False,
        "activation_fn": torch.nn.ReLU,
        "net_arch": [256, 256],
    }
    model = PPO(
        "MlpPolicy",
        VecNormalize(envs),
        n_steps=512,
        batch_size=128,
        n_epochs=20,
        gae_lambda=0.9,
        learning_rate=3e-5,
        clip_range=0.4,
        use_sde=True,
        sde_sample_freq=4,
        policy_kwargs=network,
        device="cpu",
    ).learn(8192)
    start = time.perf_counter()
    model.learn(2 * 8192, reset_num_timesteps=False)
    return {"scaled_seconds": (time.perf_counter() - start) * 2_000_000 / (2 * 8192)}


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    print(json.dumps(cartpole() if sys.argv[1] == "cartpole" else ant(sys.argv[3])))
