"""RLtools on the job of pendulum.toml or pendulum-sac.toml. Usage: rltools_pendulum.py PPO|SAC THREADS"""

import json
import os
import sys

import gymnasium

PPO = {
    "TOTAL_STEP_LIMIT": 512_000, "N_ENVIRONMENTS": 32, "ON_POLICY_RUNNER_STEPS_PER_ENV": 128,
    "BATCH_SIZE": 256, "N_EPOCHS": 10, "GAMMA": 0.9, "LAMBDA": 0.95, "OPTIMIZER_ALPHA": 1e-3,
    "ACTION_ENTROPY_COEFFICIENT": 0.01,
}  # fmt: skip


def make_env():
    # RLtools acts in [-1, 1]. Doubling is the cheapest way to give it Pendulum's whole range.
    env = gymnasium.make("Pendulum-v1", disable_env_checker=True)
    env = gymnasium.wrappers.TransformAction(
        env, lambda action: 2 * action, gymnasium.spaces.Box(-1, 1, (1,))
    )
    env.reset(seed=0)
    return env


def make_agent(name: str, threads: str):
    """The first call for each name compiles it. SAC and TD3 keep their defaults, which are for Pendulum."""
    os.environ["MKL_NUM_THREADS"] = threads
    import rltools

    common = {"interface_name": "purerl_pendulum", "enable_evaluation": False, "EPISODE_STEP_LIMIT": 200}
    return getattr(rltools, name)(make_env, **common, **PPO if name == "PPO" else {})


def train_and_score(state):
    while not state.step():
        pass

    env, total = make_env(), 0.0
    for episode in range(10):
        observation, _ = env.reset(seed=episode)
        for _ in range(200):
            observation, reward, *_ = env.step(state.action(observation))
            total += float(reward)
    print(json.dumps({"score": total / 10}))


if __name__ == "__main__":
    train_and_score(make_agent(*sys.argv[1:]).State(0))
