"""The built-in control tasks, held to Gymnasium's."""

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings, strategies as st

import purerl
from purerl.envs.tasks.registered import TASKS
from tests.support.make import experiment, final, randoms

NAMES = [name.removeprefix("purerl/") for name in TASKS if name != "purerl/CartPole-v0"]


def pumping(env, observation, random):
    """Mostly a push along the motion, which reaches the walls, the goals and the limits of speed."""
    along = np.sign(observation[-1]) if random.random() < 0.9 else random.choice([-1, 1])
    if isinstance(space := env.action_space, gymnasium.spaces.Box):
        return (along * random.uniform(0.5, 1.5, 1) * space.high).astype(np.float32)
    return int(random.integers(space.n)) if random.random() < 0.2 else int(space.n - 1) * (along > 0)


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=8)
@given(seed=st.integers(0, 2**31), random=randoms)
def test_a_whole_episode_matches_gymnasiums_step_for_step(name, seed, random):
    """Each step starts from Gymnasium's state, since a chaotic task would magnify a last bit."""
    ours, theirs = gymnasium.make(f"purerl/{name}"), gymnasium.make(name)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    assert ours.spec.max_episode_steps == theirs.spec.max_episode_steps
    assert ours.spec.reward_threshold == theirs.spec.reward_threshold
    observation, ended = theirs.reset(seed=seed)[0], False
    assert np.array_equal(ours.reset(seed=seed)[0], observation)
    while not ended:
        action = pumping(theirs, observation, random)
        ours.unwrapped.state = np.array(theirs.unwrapped.state, float)
        observation, reward, *endings, _ = theirs.step(action)
        seen, paid, *own_endings, _ = ours.step(action)
        np.testing.assert_allclose([*seen, paid], [*observation, reward], rtol=3e-7, atol=1e-8)
        assert own_endings == endings
        ended = any(endings)


@given(st.integers(0, 2**31), randoms)
def test_the_public_cartpole_functions_are_that_task(seed, random):
    env, state, failed = gymnasium.make("CartPole-v1"), purerl.cartpole_reset(seed), False
    assert np.array_equal(env.reset(seed=seed)[0], state.astype(np.float32))
    while not failed:
        action = random.integers(2)
        state, failed = purerl.cartpole_step(state, action)
        observation, _, terminated, _, _ = env.step(action)
        assert np.array_equal(observation, state.astype(np.float32))
        assert terminated == failed


@pytest.mark.parametrize("limit", [{}, {"env__kwargs__max_episode_steps": 15}])
def test_training_on_our_cartpole_and_on_gymnasiums_gives_the_same_bits(limit):
    ours, theirs = (experiment("cartpole-ppo", env, steps=20_000, **limit) for env in (None, "CartPole-v1"))
    assert final(ours) == final(theirs)


@pytest.mark.parametrize("name", NAMES)
def test_the_batch_trains_as_single_copies_do(name):
    """A wrapper makes it step one copy at a time."""
    sizes = {"steps": 1000, "agent__epochs": 1, "env__kwargs__max_episode_steps": 50}
    single = {"env__wrappers": ["gymnasium.wrappers:OrderEnforcing"]}
    batch, copies = (final(experiment("ppo", f"purerl/{name}", **sizes, **more)) for more in ({}, single))
    assert batch.digest == copies.digest


@pytest.mark.filterwarnings("ignore:.*(Box|symmetric).*")
@pytest.mark.parametrize("name", NAMES)
def test_it_passes_gymnasiums_checker_and_its_picture_moves(name):
    env = gymnasium.make(f"purerl/{name}", render_mode="rgb_array")
    check_env(env.unwrapped)
    observation, _ = env.reset(seed=0)
    before, random = env.render(), np.random.default_rng(0)
    for _ in range(8):
        observation = env.step(pumping(env, observation, random))[0]
    assert not np.array_equal(before, env.render())
    with pytest.raises(ValueError, match="the action should be"):
        env.step(np.zeros(2))
