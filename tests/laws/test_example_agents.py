"""The example agents do what their papers say."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

import purerl
from examples import n_step_sarsa, prioritised_replay
from tests.support.make import experiment, final, random_windows


def test_n_step_sarsa_moves_a_value_to_n_rewards_and_the_value_of_the_action_after_them():
    config = n_step_sarsa.SarsaConfig(n_steps=2, gamma=0.5, learning_rate=1)
    state = purerl.q_init(config, purerl.describe(spaces.Discrete(5), spaces.Discrete(2)), 0)
    state = replace(state, policy=replace(state.policy, q=np.arange(10.0).reshape(5, 2)))
    steps = purerl.Rollout(
        observation=np.eye(5)[:4, None],
        action=np.array([1, 0, 0, 1]).reshape(4, 1, 1),
        reward=np.array([[10.0], [20], [30], [40]]),
        next_observation=np.eye(5)[1:, None],
        terminated=np.arange(4)[:, None] == 3,
        truncated=np.zeros((4, 1), bool),
    )
    start = purerl.Progress(fraction=np.array(0.0), episodes=np.array(0))
    q = n_step_sarsa.sarsa_update(config, state, steps, key=0, progress=start)[0].policy.q
    assert q[range(4), [1, 0, 0, 1]] == pytest.approx([10 + 10 + 4 / 4, 20 + 15 + 7 / 4, 30 + 20, 40])


@pytest.mark.slow
def test_n_step_sarsa_keeps_away_from_the_cliff_that_q_learning_walks_along():
    def score(**changes):
        trained = final(experiment("q-learning", "CliffWalking-v1", steps=30_000, **changes))
        return purerl.evaluate(
            trained, purerl.EnvConfig(id="CliffWalking-v1", kwargs={"max_episode_steps": 99}), episodes=1
        ).mean_return

    assert -20 < score(agent__name=n_step_sarsa.AGENT) < score() == -13


def test_prioritised_replay_draws_each_step_in_proportion_to_its_last_error():
    config, keys = (
        prioritised_replay.Config(hidden=(3,), buffer_size=128, gamma=0, alpha=1, batch_size=4),
        np.arange(1),
    )
    state = prioritised_replay.init(
        config, purerl.describe(spaces.Box(-1, 1, (3,)), spaces.Discrete(2)), keys
    )
    windows = replace(
        random_windows(state.policy, np.random.default_rng(0), (1, 1, 4)), row=np.arange(4).reshape(1, 1, 4)
    )
    start = purerl.Progress(fraction=np.zeros(1), episodes=np.zeros(1, int))
    values = purerl.forward(state.policy.q, state.policy.inputs(windows.observation)[0])[0][0]
    errors = np.abs(
        values[range(4), windows.action[0, 0, :, 0, 0]]
        - windows.reward[0, 0, :, 0] / state.policy.reward_scale
    )
    state, _ = prioritised_replay.update(
        config, replace(state, steps=np.array([4])), windows, key=keys, progress=start
    )
    drawn = prioritised_replay.pick(config, state, range(4), 40_000, keys)[0]
    assert np.bincount(drawn) / 40_000 == pytest.approx(errors / errors.sum(), abs=0.01)
