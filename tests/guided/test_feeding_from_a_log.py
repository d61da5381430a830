"""What an agent is handed from a log."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, strategies as st

import purerl
from purerl.core.stacks import stack, take
from purerl.training.logs import Logs, split

lengths = st.lists(st.integers(1, 6), min_size=1, max_size=14)


def numbered(lengths, terminated=()):
    """A log whose observation and reward are the row's number, and whose odd episodes say where they led."""
    rows, episodes = np.arange(sum(lengths)), np.arange(len(lengths))
    return purerl.Logged(
        spaces=purerl.describe(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(2)),
        observation=np.float32(rows[:, None]),
        action=rows[:, None] % 2,
        reward=1.0 * rows,
        borders=np.cumsum([0, *lengths]),
        terminated=np.isin(episodes, terminated),
        final_observation=np.float32(-1 - episodes[:, None]) * (episodes[:, None] % 2),
        has_final=episodes % 2 == 1,
    )


@given(lengths, st.lists(st.integers(0, 13)))
def test_no_window_crosses_an_ending_and_a_cut_never_leads_to_the_next_episode(lengths, terminated):
    logged = numbered([3, *lengths], terminated)
    config = purerl.IQLConfig(hidden=(2,))
    policy = purerl.iql_init(config, logged.spaces, np.arange(1)).policy
    windows = take(Logs(config, logged).windows(policy, np.arange(1), 1, 1500, 3), (0, 0))
    expected = {}
    for episode, (start, end) in enumerate(zip(logged.borders, logged.borders[1:], strict=False)):
        has_ended, knows = logged.terminated[episode], logged.has_final[episode]
        usable = end if has_ended or knows else end - 1
        for row in range(start, usable):
            stop = min(row + 3, usable)
            is_final = has_ended and stop == end
            reached = None if is_final else -1 - episode if stop == end else stop
            expected[row] = (sum(range(row, stop)), stop - row, reached)
    found = {
        int(seen): (reward.sum(), length, None if ended else reached)
        for [seen], reward, length, ended, [reached] in zip(
            windows.observation,
            windows.reward,
            windows.length,
            windows.terminated,
            windows.next_observation,
            strict=True,
        )
    }
    assert found == expected


@given(lengths, st.sampled_from([0.1, 0.2, 0.5]))
def test_a_split_loses_no_row_and_shares_none(lengths, share):
    logged = numbered([4, *lengths], terminated=[0, 2])
    learned, held = split(logged, share)
    assert sorted([*learned.reward, *held.reward]) == list(logged.reward)
    assert learned.terminated.sum() + held.terminated.sum() == logged.terminated.sum()
    if logged.episodes >= 10:
        assert (learned.episodes, held.episodes) == (
            logged.episodes - (n := round(share * logged.episodes)),
            n,
        )
    else:  # a part that was cut off leads to the row after it
        is_cut = ~np.isin(last := learned.reward[learned.borders[1:] - 1], logged.borders - 1)
        assert np.array_equal(learned.final_observation[is_cut, 0], last[is_cut] + 1)


def test_a_windows_memory_is_what_the_policy_would_have_had_there():
    logged = numbered([5, 30, 2, 9], terminated=range(4))
    config = purerl.IQLConfig(
        hidden=(2,), memory=3, memory_steps=4, memory_sees_action=True, memory_sees_reward=True
    )
    policy = purerl.iql_init(config, logged.spaces, 0).policy
    before, after = [], []
    for row in range(logged.rows):
        before.append(np.zeros((1, policy.memory_size), np.float32) if row in logged.borders else after[-1])
        memory = policy.remembered(before[-1], logged.observation[[row]], logged.action[[row]])
        after.append(policy.rewarded(memory, logged.reward[[row]]))
    windows = take(Logs(config, logged).windows(stack([policy]), np.arange(1), 1, 200, 2), (0, 0))
    np.testing.assert_allclose(windows.memory, np.concatenate(before)[windows.row], atol=1e-6)
    np.testing.assert_allclose(
        windows.next_memory, np.concatenate(after)[windows.row + windows.length - 1], atol=1e-6
    )


def test_with_an_environment_half_of_each_batch_comes_from_the_log():
    def update(config, state, windows, **options):
        seen.append(windows.reward[..., 0] == 77)
        return state, {}

    seen, random = [], np.random.default_rng(0)
    table = {
        "observation": random.normal(size=(50, 3)),
        "action": random.uniform(-2, 2, 50),
        "reward": [77.0] * 50,
    }
    agent = replace(purerl.agent_named("sac"), update=update)
    list(purerl.train("sac", "purerl/Pendulum-v1", agent=agent, data=table, steps=256))
    assert np.mean(seen) == pytest.approx(0.5)
