"""How an image is read, and what it goes through."""

import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl.learning.encoders import convolutions, image_axes
from tests.support.make import AGENTS, agent_config


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((3, 30, 41), (3, 30, 41, 1)),
        ((12, 40, 3), (1, 12, 40, 3)),
        ((8, 8, 16), (1, 8, 8, 16)),
        ((4, 4, 16), (4, 4, 16, 1)),
        ((5, 5, 16), (1, 5, 5, 16)),
    ],
)
def test_height_and_width_are_the_largest_neighbours_or_an_equal_pair(shape, axes):
    assert image_axes(shape) == axes


@pytest.mark.parametrize(
    ("side", "layers"),
    [
        (10, [(3, 1)]),
        (12, [(3, 1), (3, 2)]),
        (16, [(2, 2), (3, 1)]),
        (84, [(8, 8), (3, 2)]),
        (210, [(8, 8), (3, 2), (3, 2)]),
    ],
)
def test_patches_come_first_and_layers_of_three_follow_down_to_eight_places(side, layers):
    found = convolutions((1, side, side, 3))
    assert [(each.kernel, each.stride) for each in found] == layers


@pytest.mark.parametrize("features", [2, 3])
@pytest.mark.parametrize("name", ["sac", "td3"])
def test_a_critic_with_memory_takes_the_action_after_it(name, features):
    config, box = agent_config(name=name, memory=2, hidden=[16]), spaces.Box(-1, 1, (1,))
    policy = AGENTS[name].init(config, purerl.describe(spaces.Box(-1, 1, (features,)), box), 0).policy
    x = policy.inputs(np.ones((1, 8, features)), np.zeros((1, 8, policy.memory_size)))[0]
    low, high = (purerl.critics_forward(policy.critics, x, np.full((8, 1), a))[0] for a in (-1, 1))
    assert low.shape == (8, 2)
    assert (low != high).all()


@pytest.mark.parametrize(("inputs", "size"), [(12, 3), (2, 8)])
def test_each_unit_of_a_memory_starts_with_inputs_of_half_the_gain(inputs, size):
    weights = purerl.GRU(inputs=inputs, size=size, steps=1).initial(np.random.default_rng(0), "orthogonal", 1)
    assert np.square(weights[: inputs * 3 * size]).sum() / (3 * size) == pytest.approx(1 / 4)
