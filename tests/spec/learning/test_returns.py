"""Returns, advantages, losses and running statistics."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

from purerl import check_gradient, clipped_loss, discounted_sum, gae, squared_error
from purerl.learning.losses import score_loss, surrogate_loss
from purerl.nn.moments import explained_variance, mean_where, merge, moments_of, no_moments, standardise
from tests.support.make import randoms, stacks

fractions = st.floats(0, 1)


@st.composite
def steps(draw):
    """A reward and the other arguments of `gae`."""
    random, shape = draw(randoms), (*draw(stacks), draw(st.integers(1, 9)), 4)
    reward, value, next_value = random.normal(size=(3, *shape))
    terminated, truncated = random.random((2, *shape)) < 0.2
    return reward, {
        "value": value,
        "next_value": next_value,
        "terminated": terminated,
        "truncated": truncated,
    }


def test_a_return_starts_with_the_first_reward_and_stops_with_its_episode():
    reward, done = np.array([[1.0], [2], [4], [8]]), np.array([[False], [False], [True], [False]])
    assert discounted_sum(reward, done=done, discount=0.5).ravel().tolist() == [3, 4, 4, 8]


@given(steps(), fractions)
def test_gae_at_zero_is_the_one_step_error_and_a_time_limit_still_bootstraps(case, gamma):
    reward, rest = case
    delta = reward + gamma * rest["next_value"] * ~rest["terminated"] - rest["value"]
    assert np.allclose(gae(reward, **rest, gamma=gamma, lam=0), delta)


@given(steps(), fractions)
def test_gae_at_one_is_the_monte_carlo_return_less_the_value(case, gamma):
    reward, rest = case
    rest["terminated"][..., -1, :], rest["truncated"][:] = True, False
    rest["next_value"] = np.roll(rest["value"], -1, axis=-2)
    returns = discounted_sum(reward, done=rest["terminated"], discount=gamma)
    assert np.allclose(gae(reward, **rest, gamma=gamma, lam=1), returns - rest["value"])


@given(steps(), st.sampled_from(["terminated", "truncated"]), fractions)
def test_an_advantage_never_crosses_into_the_next_episode(case, ending, lam):
    reward, rest = case
    rest[ending][..., 0, :] = True
    before = gae(reward, **rest, gamma=0.9, lam=lam)
    reward[..., 1:, :] += 100
    assert np.array_equal(gae(reward, **rest, gamma=0.9, lam=lam)[..., 0, :], before[..., 0, :])


@given(randoms, st.floats(0.05, 0.5))
def test_the_clipped_loss_is_the_papers_formula(random, clip):
    log_ratio, advantage = random.normal(size=(2, 50))
    ratio = np.exp(log_ratio)
    objective = np.minimum(ratio * advantage, np.clip(ratio, 1 - clip, 1 + clip) * advantage)
    assert np.allclose(clipped_loss(log_ratio, advantage=advantage, clip=clip)[0], -objective)


@given(randoms)
def test_every_loss_agrees_with_central_differences(random):
    at, other = random.normal(size=(2, 30))
    assert check_gradient(lambda x: clipped_loss(x, advantage=other, clip=0.2), at)
    assert check_gradient(lambda x: surrogate_loss(x, advantage=other), at)
    assert check_gradient(lambda x: score_loss(x, advantage=other), at)
    assert check_gradient(lambda x: squared_error(x, target=other), at)


@given(randoms, stacks, st.lists(st.integers(1, 9), min_size=1, max_size=4), st.sampled_from([0, 1e6]))
def test_merged_statistics_equal_those_of_the_whole(random, stack, sizes, offset):
    parts, merged = [offset + random.normal(size=(*stack, size, 4)) for size in sizes], no_moments(stack, 4)
    for part in parts:
        merged = merge(merged, moments_of(part, np.ones(part.shape[:-1], bool)))
    whole = np.concatenate(parts, axis=-2)
    assert np.allclose(merged.mean - offset, whole.mean(axis=-2) - offset)
    assert np.allclose(merged.variance, whole.var(axis=-2))


@given(randoms, st.integers(1, 300), st.integers(1, 300))
def test_padding_does_not_change_one_bit_of_a_mean(random, size, padding):
    x = random.normal(size=size + padding)
    assert mean_where(x, np.arange(x.size) < size) == mean_where(x[:size], np.ones(size, bool))


@given(randoms, st.integers(2, 30))
def test_standardised_values_have_mean_zero_and_deviation_one(random, size):
    x = standardise(5 + 3 * random.normal(size=(2, size)), np.ones((2, size), bool))
    assert np.allclose([x.mean(axis=1), x.std(axis=1) - 1], 0, atol=1e-5)


@given(st.floats(-1e6, 1e6, width=32), st.integers(1, 30))
def test_values_with_no_spread_standardise_to_zero(value, size):
    assert not standardise(np.full(size, value, np.float32), np.ones(size, bool)).any()


def test_explained_variance_runs_from_a_blind_critic_to_a_perfect_one():
    target, valid = np.array([1.0, 2, 6]), np.ones(3, bool)
    scores = [explained_variance(share * target, target=target, valid=valid) for share in (0, 0.5, 1)]
    assert scores == pytest.approx([0, 0.75, 1])
