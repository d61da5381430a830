"""Pendulum as RLtools takes it."""

import json

import gymnasium


def make_env():
    # RLtools acts in [-1, 1]. Doubling is the cheapest way to give it Pendulum's whole range.
    env = gymnasium.make("Pendulum-v1", disable_env_checker=True)
    env = gymnasium.wrappers.TransformAction(
        env, lambda action: 2 * action, gymnasium.spaces.Box(-1, 1, (1,))
    )
    env.reset(seed=0)
    return env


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
