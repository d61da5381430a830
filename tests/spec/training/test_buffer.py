"""The replay buffer, against a plain list of everything that happened."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import example, given, settings, strategies as st

import purerl
from purerl import RunError
from purerl.core.nesting import packed, unpacked
from purerl.core.spaces import leaves
from purerl.core.stacks import map_arrays, named_arrays, stack, take
from purerl.envs.adapters.values import flattener
from purerl.training.buffer import Buffer, chunk_of, joined, oldest_needed, row_bytes
from purerl.training.hindsight import Judge
from purerl.training.loop import Budget
from purerl.training.replay import Replay, batches_due
from tests.support.make import observation_spaces, randoms

NUMBER = spaces.Box(0, 1e6, (1,))
GOALS = purerl.describe(spaces.Dict(achieved_goal=NUMBER, desired_goal=NUMBER, z=NUMBER), spaces.Discrete(9))


def history(random, steps, envs):
    """One long rollout in which no two observations are alike. Some episodes just start afresh."""
    shape = steps, envs
    terminated, truncated, dropped = random.random((3, *shape)) < 0.1
    starts = np.vstack([np.ones(envs, bool), (terminated | truncated | dropped)[:-1]])
    after, fresh = np.arange(6.0 * steps * envs).reshape(2, *shape, 3)
    after[..., 1] = fresh[..., 1] = 4  # the goal
    return purerl.Rollout(
        observation=np.where(starts[..., None], fresh, np.roll(after, 1, axis=0)),
        action=random.integers(9, size=(*shape, 1)),
        reward=random.normal(size=shape),
        next_observation=after,
        terminated=terminated,
        truncated=truncated,
        age=1 - starts,
        next_mask=random.random((*shape, 9)) < 0.5,
    )


def steps_from(whole, t, env):
    """The times of this step and of the rest of its episode."""
    later = [t]
    while later[-1] + 1 < len(whole.age) and whole.age[later[-1] + 1, env]:
        later.append(later[-1] + 1)
    return later


@st.composite
def filled(draw_from):
    """A config, a history, its chunks, and a buffer that was given them."""
    random, envs, length = draw_from(randoms), draw_from(st.integers(1, 3)), draw_from(st.integers(1, 5))
    size, n_steps = draw_from(st.integers(envs * length, 60)), draw_from(st.integers(1, 4))
    config = purerl.ReplayConfig(
        envs=envs, rollout_steps=length, buffer_size=size, n_steps=n_steps, gamma=0.9
    )
    whole, buffer, chunks = (
        history(random, length * draw_from(st.integers(1, 30)), envs),
        Buffer(GOALS, envs, size, 0),
        [],
    )
    for t in range(0, len(whole.age), length):
        chunks.append(chunk_of(GOALS, take(whole, slice(t, t + length)), t * envs, opening=not t))
        buffer.add(chunks[-1])
    return config, whole, chunks, buffer


def feed(config, stored, judge=None, steps=0, **hooks):
    agent = replace(purerl.agent_named("dqn"), **hooks)
    return Replay(agent, config, GOALS, Budget("steps", 10**6), judge, stored, steps)


def draw(buffer, config, rows, judge=None):
    """The transitions that begin at these rows."""
    replay = feed(replace(config, batch_size=len(rows)), {}, judge, pick=lambda *_: np.array([rows]))
    replay.buffers[0] = buffer
    return take(purerl.n_step(replay.windows(None, np.zeros(1, int), 1), config.gamma), (0, 0))


def everything(buffer, config, judge=None):
    return draw(buffer, config, buffer.rows, judge)


@given(filled())
def test_a_return_adds_n_rewards_and_crosses_neither_a_reset_nor_the_newest_step(case):
    config, whole, _, buffer = case
    kept = min(whole.reward.size, config.buffer_size // config.envs * config.envs)
    assert buffer.rows == range(whole.reward.size - kept, whole.reward.size)
    drawn = everything(buffer, config)
    for index, row in enumerate(buffer.rows):
        t, env = divmod(row, config.envs)
        times = steps_from(whole, t, env)[: config.n_steps]
        found, last = take(drawn, index), (times[-1], env)
        assert found.reward == pytest.approx(
            sum(0.9**k * whole.reward[at, env] for k, at in enumerate(times))
        )
        assert found.discount == pytest.approx(0 if whole.terminated[last] else 0.9 ** len(times))
        np.testing.assert_equal(
            [found.observation, found.action, found.next_observation, found.next_mask],
            [
                whole.observation[t, env],
                whole.action[t, env],
                whole.next_observation[last],
                whole.next_mask[last],
            ],
        )


@given(filled(), st.booleans())
def test_a_relabelled_goal_is_one_that_the_same_episode_reached_then_or_later(case, can_tell_endings):
    config, whole, _, buffer = case

    def pays(achieved, desired, info):
        return (desired - achieved)[:, 0]

    judge = Judge(pays, (lambda *goals: pays(*goals) == 0) if can_tell_endings else None)
    plain, drawn = everything(buffer, replace(config, n_steps=1)), everything(buffer, config, judge)
    for index, row in enumerate(buffer.rows):
        (t, env), found, real = divmod(row, config.envs), take(drawn, index), take(plain, index)
        if found != real:
            achieved, goal = found.next_observation[:2]
            assert goal in whole.next_observation[steps_from(whole, t, env), env, 0]
            ended = whole.terminated[t, env] or (can_tell_endings and achieved == goal)
            assert (found.observation[1], found.discount) == (goal, 0.9 * (not ended))
            assert found.reward == pytest.approx(real.reward + goal - real.next_observation[1])
            np.testing.assert_equal(found.observation[::2], real.observation[::2])
            np.testing.assert_equal(found.next_observation[::2], real.next_observation[::2])
    assert everything(buffer, replace(config, n_steps=1)) == plain


@pytest.mark.parametrize(
    ("rewards", "last_ends", "goals_end"),
    [
        ([-1, -1, -1, 0], True, True),
        ([-1, -1, -1, 0], False, False),
        ([-1, 0, -1, 0], True, False),
        ([-1, -1, -1, -1], False, False),
    ],
)
def test_reaching_a_new_goal_ends_only_if_reaching_a_real_one_always_did(rewards, last_ends, goals_end):
    whole = history(np.random.default_rng(0), 4, 1)
    last = np.arange(4)[:, None] == 3
    ends = {"terminated": last & last_ends, "truncated": last & (not last_ends)}
    whole = replace(whole, age=np.arange(4)[:, None], reward=np.array(rewards, float)[:, None], **ends)
    after = whole.next_observation.copy()
    after[whole.reward == 0, 0] = 4
    whole = replace(whole, next_observation=after)
    (buffer := Buffer(GOALS, 1, 9, 0)).add(chunk_of(GOALS, whole, 0, opening=True))
    config = purerl.ReplayConfig(relabel=1)
    drawn = draw(buffer, config, np.arange(400) % 4, Judge(lambda a, d, _: (a == d)[:, 0] - 1.0))
    earlier = drawn.next_observation[:, 0] != whole.next_observation[3, 0, 0]
    assert set(drawn.discount[earlier & (drawn.reward == 0)] == 0) == {goals_end}
    assert drawn.discount[drawn.reward < 0].all()


def test_four_in_five_are_relabelled_with_every_later_step_alike():
    config, whole = purerl.ReplayConfig(), history(np.random.default_rng(0), 4, 1)
    whole = replace(whole, age=np.arange(4)[:, None])
    (buffer := Buffer(GOALS, 1, 9, 0)).add(chunk_of(GOALS, whole, 0, opening=True))
    drawn = draw(buffer, config, np.ones(20_000, int), Judge(lambda a, d, _: a[:, 0]))
    goals, counts = np.unique(drawn.next_observation[:, 1], return_counts=True)
    assert goals.tolist() == [3, 4, 6, 9]
    assert counts / 20_000 == pytest.approx([0.8 / 3, 0.2, 0.8 / 3, 0.8 / 3], abs=0.015)


@given(filled(), st.integers(1, 4))
def test_the_chunks_that_are_still_needed_give_the_same_buffer_however_they_are_joined(case, together):
    config, whole, chunks, buffer = case
    grouped = [joined(chunks[first : first + together]) for first in range(0, len(chunks), together)]
    needed = [chunk for chunk in grouped if chunk.end > oldest_needed(config, whole.reward.size)]
    again = feed(config, {7: needed}, steps=whole.reward.size).buffers[7]
    assert everything(again, config) == everything(buffer, config)


@settings(max_examples=40)
@given(observation_spaces)
@example(spaces.MultiDiscrete([3, 4, 2], start=[5, -2, 1]))
def test_an_observation_is_kept_in_its_own_dtype_and_comes_back_whole(space):
    space.seed(0)
    both = purerl.describe(space, spaces.Discrete(2))
    flat = np.array([flattener(both.observation)(space.sample()) for _ in range(3)], float)
    parts = packed(both.observation, flat)
    assert [(part.dtype, part.shape[1:]) for part in parts] == [
        (each.dtype, each.shape) for each in leaves(both.observation)
    ]
    assert np.array_equal(unpacked(both.observation, parts), flat)


def test_a_number_that_its_dtype_cannot_hold_is_not_stored_as_another():
    with pytest.raises(RunError, match=r"holds 0\.5, which is no uint8"):
        packed(purerl.Box(shape=(1,), low=(0,), high=(9,), dtype="uint8"), np.array([[0.5]]))


def test_memory_grows_as_the_buffer_fills_and_then_stays_near_one_observation_a_step():
    both = purerl.describe(spaces.Box(0, 255, (500,), np.uint8), spaces.Discrete(9))
    buffer, sizes = Buffer(both, 2, 4000, 0), []
    blank = map_arrays(np.zeros_like, history(np.random.default_rng(0), 50, 2))
    frames = {"observation": np.zeros((50, 2, 500)), "next_observation": np.zeros((50, 2, 500))}
    rollout = replace(blank, **frames, age=np.arange(50)[:, None] + np.zeros(2, int))
    for start in range(0, 16_000, 100):
        buffer.add(chunk_of(both, rollout, start, opening=False))
        columns = [
            each for held in vars(buffer).values() for each in (held if type(held) is list else [held])
        ]
        sizes.append(
            sum(array.nbytes for each in columns for _, array in named_arrays(getattr(each, "__dict__", 0)))
        )
    assert 1000 * row_bytes(both) < sizes[9] < 1100 * row_bytes(both)
    assert 4000 * row_bytes(both) < sizes[-1] == max(sizes) < 4800 * row_bytes(both)


@pytest.mark.parametrize(
    ("steps", "first", "batches"), [(10**6, 5000, 25), (16_000, 2000, 50), (800, 100, 100)]
)
def test_a_short_run_waits_less_and_takes_more_gradient_steps(steps, first, batches):
    config, budget = purerl.ReplayConfig(envs=4, rollout_steps=25, least_updates=8000), Budget("steps", steps)
    due = [batches_due(config, budget, steps=at, episodes=0, held=at) for at in (first - 1, first)]
    assert due == [0, batches]


@given(randoms)
def test_batches_come_from_all_of_each_seeds_own_buffer(random):
    config, seeds = purerl.ReplayConfig(envs=2, rollout_steps=3, batch_size=200, n_steps=1), np.array([4, 9])
    replay, own = feed(config, {4: (), 9: ()}), [history(random, 6, 2) for _ in seeds]
    for part in (slice(3), slice(3, 6)):
        replay.store(None, seeds, stack([take(each, part) for each in own]))
    windows = replay.windows(None, seeds, 3)
    assert windows.reward.shape == (2, 3, 200, 1)
    assert [set(each.ravel()) for each in windows.reward] == [set(each.reward.ravel()) for each in own]


@pytest.mark.parametrize(("recency", "shares"), [(0, [4, 4, 4, 4]), (1, [1, 3, 5, 7])])
def test_newer_steps_are_drawn_more_often(recency, shares):
    config = purerl.ReplayConfig(batch_size=20_000, n_steps=1, buffer_size=4, recency=recency)
    replay, seeds = feed(config, {0: ()}), np.zeros(1, int)
    replay.store(None, seeds, stack([history(np.random.default_rng(0), 6, 1)]))
    drawn, counts = np.unique(replay.windows(None, seeds, 1).next_observation[..., 0], return_counts=True)
    assert drawn.tolist() == [6, 9, 12, 15]
    assert 16 * counts / 20_000 == pytest.approx(shares, abs=0.2)


def test_an_arrival_that_ended_long_ago_still_shows_that_arriving_ends():
    whole, time = history(np.random.default_rng(0), 600, 1), np.arange(600)[:, None]
    after = whole.next_observation.copy()
    after[9, 0, 0] = 4
    ends = {"terminated": time == 9, "truncated": time < 0, "age": np.where(time > 9, time - 10, time)}
    whole = replace(
        whole, next_observation=after, reward=np.select([time == 9, time == 20], [0.0, 5], -1), **ends
    )
    (buffer := Buffer(GOALS, 1, 600, 0)).add(chunk_of(GOALS, whole, 0, opening=True))
    judge = Judge(lambda a, d, _: (a == d)[:, 0] - 1.0)
    assert not draw(buffer, purerl.ReplayConfig(relabel=1), np.full(5, 599), judge).discount.any()


def test_a_window_has_the_mask_that_its_first_action_was_chosen_under():
    whole = history(random := np.random.default_rng(0), 8, 2)
    whole = replace(whole, mask=random.random((8, 2, 9)) < 0.5)
    (buffer := Buffer(GOALS, 2, 16, 0)).add(chunk_of(GOALS, whole, 0, opening=True))
    assert np.array_equal(buffer.windows(np.arange(16), 3).mask, whole.mask.reshape(16, 9))
