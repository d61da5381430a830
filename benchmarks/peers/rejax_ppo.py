"""Rejax on RL Zoo's CartPole job. Usage: rejax_ppo.py SEEDS

It has no schedule for the clip, and clips gradients entry by entry. Neither changes the amount of work.
"""

import json
import sys
import time

import jax
import optax
from rejax import PPO
from rejax.evaluate import evaluate

seeds, updates = int(sys.argv[1]), 391
algorithm = PPO.create(
    env="CartPole-v1",
    total_timesteps=updates * 256,
    eval_freq=updates * 256,
    skip_initial_evaluation=True,
    num_envs=8,
    num_steps=32,
    num_minibatches=1,
    num_epochs=20,
    gamma=0.98,
    gae_lambda=0.8,
    learning_rate=optax.linear_schedule(1e-3, 0, updates * 20),
    clip_eps=0.2,
    vf_coef=0.5,
    ent_coef=0.0,
    max_grad_norm=0.5,
    agent_kwargs={"hidden_layer_sizes": (64, 64), "activation": "tanh"},
)
algorithm = algorithm.replace(
    eval_callback=lambda a, state, key: evaluate(a.make_act(state), key, a.env, a.env_params, 10, 500)
)


def train(key):
    return algorithm.train(key)[1][1]


keys = jax.random.split(jax.random.PRNGKey(0), seeds) if seeds > 1 else jax.random.PRNGKey(0)
start = time.perf_counter()
compiled = jax.jit(jax.vmap(train) if seeds > 1 else train).lower(keys).compile()
compile_seconds = time.perf_counter() - start
print(json.dumps({"score": float(compiled(keys).mean()), "compile_seconds": compile_seconds}))
