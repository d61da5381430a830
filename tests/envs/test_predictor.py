"""`Predictor` on a batch is `act` on each of its rows."""

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import concatenate, create_empty_array
from hypothesis import given

import purerl
from tests.support.make import (
    action_spaces,
    experiment,
    final,
    flat,
    observation_spaces,
    randoms,
    with_parameters,
)


def some_policy(seen, chosen, random):
    state = purerl.ppo_init(purerl.PPOConfig(hidden=(4,)), purerl.describe(seen, chosen), 0)
    noise = random.normal(size=flat(state.policy).shape)
    return with_parameters(state, noise.astype(np.float32)).policy


@given(observation_spaces, action_spaces, randoms)
def test_a_batch_gives_the_actions_of_its_rows(seen, chosen, random):
    policy, masks = some_policy(seen, chosen, random), None
    seen.seed(int(random.integers(1000)))
    rows = [seen.sample() for _ in range(3)]
    if policy.spaces.mask_size:
        masks = random.random((3, policy.spaces.mask_size)) < 0.5
        masks[:, np.cumsum(policy.spaces.action_counts) - 1] = True
    batch, predictor = concatenate(seen, rows, create_empty_array(seen, 3)), purerl.Predictor(policy)
    actions, _ = predictor.predict(batch, deterministic=True, action_masks=masks)
    for index, row in enumerate(rows):
        mask = None if masks is None else masks[index]
        alone, _ = predictor.predict(row, deterministic=True, action_masks=mask)
        assert np.array_equal(alone, purerl.act(policy, row, mask=mask))
        assert np.array_equal(actions[index], alone)


def test_each_row_and_each_call_has_its_own_draw():
    policy = some_policy(spaces.Box(-1, 1, (2,)), spaces.Box(-np.inf, np.inf, (1,)), np.random.default_rng(0))
    predictor, same = purerl.Predictor(policy), np.zeros((5, 2))
    first, second = (predictor.predict(same)[0] for _ in range(2))
    assert len(np.unique([first, second])) == 10
    assert np.array_equal(purerl.Predictor(policy).predict(same)[0], first)


@pytest.mark.parametrize(
    ("batch", "masks", "words"),
    [
        (np.zeros((3, 5)), None, "shape"),
        (np.array([[0, 0], [0, np.nan]]), None, "NaN at index 1"),
        (np.zeros((3, 2)), np.ones((2, 2)), "2 action masks for 3 observations"),
        (np.zeros((2, 2)), [[1, 0], [0, 0]], "allows no action"),
    ],
)
def test_a_batch_that_does_not_fit_is_refused(batch, masks, words):
    policy = some_policy(spaces.Box(-1, 1, (2,)), spaces.Discrete(2), np.random.default_rng(0))
    with pytest.raises(purerl.InputError, match=words):
        purerl.Predictor(policy).predict(batch, action_masks=masks)


def test_a_batch_of_pictures_in_floats_keeps_its_fractions_and_its_nan():
    random = np.random.default_rng(0)
    policy = some_policy(spaces.Box(0, 255, (8, 8), np.uint8), spaces.Box(-np.inf, np.inf, (1,)), random)
    predictor, pictures = purerl.Predictor(policy), random.random((2, 8, 8))
    actions, _ = predictor.predict(pictures, deterministic=True)
    assert np.array_equal(actions, [purerl.act(policy, each) for each in pictures])
    with pytest.raises(purerl.InputError, match="NaN"):
        predictor.predict(pictures * np.nan)


@pytest.mark.parametrize("observation", [{"b": [0]}, np.zeros(2), [{"a": [0]}]])
def test_an_observation_of_another_form_is_explained(observation):
    policy = some_policy(spaces.Dict(a=spaces.Box(-1, 1, (1,))), spaces.Discrete(2), np.random.default_rng(0))
    with pytest.raises(purerl.InputError, match="should be a dict with the keys"):
        purerl.Predictor(policy).predict(observation)


@pytest.mark.parametrize(("name", "samples"), [("td3", False), ("sac", True)])
def test_td3_never_samples_as_in_stable_baselines3(name, samples):
    policy = final(experiment(name, "Pendulum-v1", steps=256, agent__hidden=[4])).policy
    actions, _ = purerl.Predictor(policy).predict(np.ones((5, 3)))
    assert len(np.unique(actions)) == (5 if samples else 1)
