"""Expected SARSA (van Seijen et al., 2009) with replay: DQN whose target counts on the ε-greedy policy.

From this folder: purerl run dqn --env CartPole-v1 --set agent.name=expected_sarsa:AGENT"""

from dataclasses import replace

import numpy as np

import purerl as rl


def update(config, state, windows, *, key, progress):
    policy, target, losses, values = state.policy, state.target, [], []
    steps = rl.n_step(windows, config.gamma)  # sums each window's rewards, and gives γⁿ
    q = rl.replay_trainee(config, policy.q, state.moments, progress)  # the network with its optimizer
    epsilon = rl.scheduled(config.epsilon_schedule, config.epsilon, progress) + np.zeros_like(policy.epsilon)

    for batch in rl.each_batch(policy, steps, key):  # normalised, as the networks take it
        next_q = rl.forward(target, batch.next_x)[0]
        allowed = np.ones(next_q.shape, bool) if batch.next_mask is None else batch.next_mask
        best, mean = next_q.max(axis=-1, where=allowed, initial=-np.inf), next_q.mean(axis=-1, where=allowed)
        y = batch.reward + batch.discount * (best + epsilon[..., None].astype(best.dtype) * (mean - best))

        loss, gradient = rl.dqn_loss(config, q.network, batch, target=y)
        q = rl.stepped(q, gradient)
        target = rl.towards(target, q.network, config.tau)
        losses.append(loss)
        values.append(y)

    policy = replace(policy.with_networks(q=q.network), epsilon=epsilon)
    state = replace(state, policy=policy, moments=q.moments, target=target)
    return state, rl.mean_metrics(policy, value_loss=losses, q_value=values)


AGENT = rl.Agent(
    config=rl.DQNConfig, state=rl.DQNState, init=rl.dqn_init, update=update, observe=rl.observe_rollout
)
