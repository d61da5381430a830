"""n-step SARSA (Sutton and Barto, section 7.2): a table learns the values of the policy that explores.

From this folder: purerl run q-learning --env CliffWalking-v1 --set agent.name=n_step_sarsa:AGENT
"""

from dataclasses import replace

import numpy as np

import purerl as rl


@rl.settings
class SarsaConfig(rl.QConfig):
    envs: int = 16
    rollout_steps: int = 16
    schedule: rl.Linear = rl.Linear()
    learning_rate: float = 0.2
    n_steps: rl.Count = 4


def sarsa_update(config, state, rollout, *, key, progress):
    policy, shape = state.policy, rollout.reward.shape  # [*stack, time, env]
    entries = policy.entries(rollout.observation, rollout.action)

    # a′ is the action that followed. Where the rollout or the episode stops, one is drawn.
    goes_on = ~rollout.done
    goes_on[..., -1, :] = False
    next_q = policy.q_values(rollout.next_observation, rollout.next_mask)
    noise = rl.draw(key, lambda generator: policy.noise(generator, shape[-2:]))
    by_row = (*shape[:-2], shape[-2] * shape[-1], -1)
    drawn = policy.best_or_random(next_q.reshape(by_row), noise.reshape(by_row)).reshape(rollout.action.shape)
    next_action = np.where(goes_on[..., None], np.roll(rollout.action, -1, axis=-3), drawn)
    next_value = ~rollout.terminated * policy.q.take(policy.entries(rollout.next_observation, next_action))

    # G = r + γQ(s′, a′) has one step. Each round puts the next step's G in the place of Q(s′, a′).
    returns = rollout.reward + config.gamma * next_value
    for _ in range(config.n_steps - 1):
        returns = rollout.reward + config.gamma * np.where(goes_on, np.roll(returns, -1, axis=-2), next_value)

    # Q(s, a) += α (G − Q(s, a))
    delta, alpha = (
        returns - policy.q.take(entries),
        rl.scheduled(config.schedule, config.learning_rate, progress),
    )
    q = policy.moved(entries, delta=delta, rate=alpha, idle=rollout.idle)
    epsilon = rl.scheduled(config.epsilon_schedule, config.epsilon, progress) + np.zeros_like(policy.epsilon)
    policy = replace(policy, spaces=rollout.noted_in(policy.spaces), q=q, epsilon=epsilon)
    return rl.QState(policy=policy), {"td_error": np.abs(delta).mean(axis=(-2, -1))}


AGENT = rl.Agent(config=SarsaConfig, state=rl.QState, init=rl.q_init, update=sarsa_update)
