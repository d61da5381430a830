"""Images and grids."""

import logging
import shlex
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

import purerl
from purerl import InputError
from purerl.experiments.as_text import parse_value
from purerl.learning.encoders import first_moments, image_axes
from purerl.nn.moments import merge, moments_of
from tests.support import kinds
from tests.support.kinds import Anything, Spot, iterations, small
from tests.support.make import experiment, final, randoms

GRID = spaces.Box(0, 1, (10, 10, 4), bool)
QUICK = {
    "ppo": {"steps": 1500, "agent__rollout_steps": 16, "agent__batch_size": 64, "agent__epochs": 3},
    "dqn": {"steps": 1500, "agent__random_steps": 100, "agent__batch_size": 32, "agent__gamma": 0.1},
}


@pytest.mark.parametrize("name", QUICK)
@pytest.mark.parametrize("env", [Spot, partial(Spot, True, "vector")], ids=["last", "first, in a dict"])
def test_ppo_and_dqn_learn_from_pixels_and_say_how(name, env, caplog):
    caplog.set_level(logging.INFO, "purerl")
    policy = final(experiment(name, **QUICK[name]), env).policy
    assert "14 × 15 pixels with 2 channels, and goes through convolutions" in caplog.text
    purerl.save_policy(policy, "policy.safetensors")
    assert purerl.load_policy("policy.safetensors") == policy
    assert purerl.evaluate(policy, env).mean_return > 4.5


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((84, 84), (1, 84, 84, 1)),
        ((84, 84, 4), (1, 84, 84, 4)),
        ((4, 84, 84), (4, 84, 84, 1)),
        ((210, 160, 3), (1, 210, 160, 3)),
        ((4, 30, 40, 3), (4, 30, 40, 3)),
        ((7, 7, 20), (1, 7, 7, 20)),
        ((3, 200), (1, 3, 200, 1)),
    ],
)
def test_the_sides_are_told_from_the_channels_and_every_such_image_has_a_network(shape, axes):
    assert image_axes(shape) == axes
    both = purerl.describe(spaces.Box(0, 255, shape, np.uint8), spaces.Discrete(2))
    policy = purerl.ppo_init(purerl.PPOConfig(encoder="conv"), both, 0).policy
    assert purerl.probabilities(policy, np.ones(shape, np.uint8)).sum() == pytest.approx(1)


def test_a_grid_goes_to_dense_layers_unless_convolutions_are_asked_for(caplog):
    caplog.set_level(logging.INFO, "purerl")
    auto, dense, conv = (
        final(small("ppo", None, steps=1, agent__encoder=encoder), partial(Anything, None, GRID)).policy
        for encoder in ("auto", "dense", "conv")
    )
    assert auto == dense
    assert isinstance(auto.model.actor.layers, purerl.Layers)
    assert "set agent.encoder=conv" in caplog.text
    assert isinstance(conv.model.actor.layers.modules[0].branches[0].module.modules[0], purerl.Conv)


@pytest.mark.parametrize(
    ("beside", "dtype"), [(None, np.uint8), ("choice", np.uint8), ("vector", np.float32)]
)
def test_bytes_stay_bytes_unless_real_numbers_stand_beside_them(beside, dtype):
    [done] = iterations(small("ppo", None, steps=1), partial(Spot, beside=beside))
    arrays = done.rollout.observation, done.rollout.next_observation, done.state.position.observation
    assert {array.dtype for array in arrays} == {np.dtype(dtype)}
    assert done.rollout.observation.max() == 255


@given(randoms)
def test_each_pixel_is_centred_and_a_channel_shares_its_deviation_in_bytes_as_in_floats(random):
    both = purerl.describe(
        spaces.Tuple([spaces.Box(0, 9, (2,)), spaces.Box(0, 255, (8, 8, 2))]), spaces.Discrete(2)
    )
    pixels, valid = random.integers(256, size=(6, 130), dtype=np.uint8), np.arange(6) != 3
    variance = pixels[valid].var(axis=0)
    std = np.sqrt([*variance[:2], *np.tile(variance[2:].reshape(64, 2).mean(axis=0), 64)])
    for rows in (pixels, pixels.astype(float)):
        seen = merge(first_moments((), both, "auto"), moments_of(rows, valid))
        assert np.allclose(seen.mean, pixels[valid].mean(axis=0))
        assert np.allclose(seen.std, std)
    expected = np.clip((pixels - seen.mean) / std, -10, 10)
    assert np.allclose(seen.normalised_bytes(pixels[None], np.float32), expected, atol=1e-4)


@pytest.mark.slow  # it starts processes
def test_the_bits_depend_on_nothing_but_the_seed_even_with_a_memory():
    memory = {"agent__memory": 3, "agent__memory_steps": 4}
    chosen = small("ppo", "Spot", env__kwargs={"beside": "choice"}, **memory)
    kinds.assert_same_bits_in_any_company(chosen)
    kinds.assert_resumes_exactly(chosen)


def test_the_advice_on_a_text_part_works():
    chosen = small("ppo", "Spot", steps=1, env__kwargs={"beside": "words"})
    with pytest.raises(InputError, match=r"\['words'\] is text") as refusal:
        purerl.train(chosen)
    key, value = shlex.split(str(refusal.value).partition("--set")[2])[0].split("=", 1)
    policy = final(purerl.configure(chosen, {key: parse_value(value)})).policy
    assert policy.spaces.observation.keys == ("camera",)


@pytest.mark.parametrize(
    ("name", "changes", "env", "advice"),
    [
        ("q-learning", {}, Spot, "Use 'ppo' or 'dqn'"),
        ("ppo", {"agent__separate_heads": True}, Spot, "Set it to false"),
        ("ppo", {"agent__encoder": "conv"}, Anything, "Set it to auto"),
    ],
)
def test_what_cannot_take_an_image_says_what_can(name, changes, env, advice):
    with pytest.raises(InputError, match=advice):
        purerl.train(experiment(name, **changes), env)
