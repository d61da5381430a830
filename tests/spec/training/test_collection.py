"""What a rollout holds."""

import gymnasium
import numpy as np
import pytest

import purerl
from purerl.core.keys import episode_seeds
from purerl.workers.admission import admit
from purerl.workers.job import Job
from purerl.workers.starting import isolated, started
from tests.support.make import experiment, final


def iterations_of(chosen):
    def work():
        with started(Job(chosen, admit(chosen), list(chosen.all_seeds))) as live:
            yield from live.iterations

    return isolated(work())


def test_a_rollout_holds_the_true_last_observation_and_the_raw_action():
    chosen = experiment("ppo", "Pendulum-v1", env__kwargs__max_episode_steps=5, agent__initial_log_std=1)
    iteration = next(iterations_of(chosen))
    rollout, env = iteration.rollout, gymnasium.make("Pendulum-v1")
    env.reset(seed=int(episode_seeds(0, np.arange(3))[2]))
    for t in range(5):
        assert np.array_equal(
            env.step(np.clip(2 * rollout.action[0, t, 2], -2, 2))[0], rollout.next_observation[0, t, 2]
        )
    assert np.abs(rollout.action).max() > 1
    assert rollout.truncated[0, 4].all()
    assert not rollout.terminated.any()
    assert np.array_equal(rollout.observation[0, 4], rollout.next_observation[0, 3])
    assert not np.isclose(rollout.observation[0, 5], rollout.next_observation[0, 4]).all(axis=-1).any()
    assert rollout.age[0, :7, 0].tolist() == [0, 1, 2, 3, 4, 0, 1]
    assert iteration.episodes[2].total == pytest.approx(rollout.reward[0, :5, 2].sum())


def test_the_normalisers_hold_the_statistics_of_all_that_was_seen():
    chosen = experiment("ppo", "Pendulum-v1", steps=3000)
    iterations = list(iterations_of(chosen))
    policy = iterations[-1].state.agent.policy
    seen = np.concatenate([each.rollout.observation[0] for each in iterations])
    assert np.allclose(policy.observations.mean[0], seen.mean((0, 1)))
    assert np.allclose(policy.observations.variance[0], seen.var((0, 1)))
    running, returns = 0, []
    for t, reward in enumerate(np.concatenate([each.rollout.reward[0] for each in iterations])):
        returns.append(running := reward + (t % 200 > 0) * chosen.agent.gamma * running)
    assert policy.returns.variance.item() == pytest.approx(np.var(returns))


def test_epsilon_greedy_explores_as_often_as_it_says():
    policy = final(
        experiment(
            "q-learning", "Offsets", steps=2000, agent__epsilon=0.3, agent__epsilon_schedule="constant"
        )
    ).policy
    assert purerl.probabilities(policy, 10) == pytest.approx([0.8, 0.1, 0.1])
    assert np.bincount([1 + purerl.act(policy, 10, key) for key in range(3000)]) / 3000 == pytest.approx(
        [0.8, 0.1, 0.1], abs=0.03
    )


def test_the_reports_grid_takes_the_nearest_point_and_clamps():
    policy = final("cartpole-q", episodes=1).policy
    degrees = np.array([[9, 9, -90, -90], [0, 0, -19.3, 0.1], [0, 0, -19.1, -0.1], [-9, 0, 90, 90]])
    assert policy.q.shape == (72, 2)
    assert policy.state_of(np.radians(degrees)).tolist() == [0, 6, 12 + 5, 71]


def test_the_reports_epsilon_is_that_of_the_episode_in_progress():
    for snapshot in purerl.train("cartpole-q", episodes=30):
        assert snapshot.policy.epsilon == pytest.approx(min(1, 1 - np.log10((snapshot.episodes + 1) / 25)))
