"""An array typed as `np.array([1, 2])` gives what `np.array([1.0, 2.0])` gives."""

from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, strategies as st

import purerl
from purerl.agents import agent_named
from purerl.core.stacks import map_arrays, named_arrays
from tests.support.make import AGENTS, agent_config, random_rollout, random_state, randoms

SHAPE = 4, 5
NEVER = np.zeros(SHAPE, bool)


def step(function, config, a, b, _):
    state, parameters = function(config, purerl.init_optimizer(a), parameters=a, gradient=b, rate=0.1)
    return parameters, state.m, state.v


def distribution(pi, action, other):
    return (
        *pi.log_prob(action),
        pi.entropy(),
        pi.d_entropy(),
        pi.kl_from(other),
        pi.d_kl_from(other),
        pi.fisher(other),
    )


def network(hidden, a, b, c):
    net = purerl.Network(layers=purerl.Layers(sizes=(1, 2, 1), hidden=hidden), parameters=a.ravel()[:7])
    y, tape = purerl.forward(net, b[:, :1])
    return y, purerl.backward(net, tape, c[:, :1])


CASES = {
    "sgd_step": partial(step, purerl.sgd_step, purerl.Sgd()),
    "momentum_step": partial(step, purerl.momentum_step, purerl.Momentum()),
    "rmsprop_step": partial(step, purerl.rmsprop_step, purerl.RmsProp()),
    "adam_step": partial(step, purerl.adam_step, purerl.Adam()),
    "clip_by_norm": lambda a, *_: [purerl.clip_by_norm(a, 0.5)],
    "discounted_sum": lambda a, *_: [purerl.discounted_sum(a, done=NEVER, discount=0.9)],
    "gae": lambda a, b, c: [
        purerl.gae(a, value=b, next_value=c, terminated=NEVER, truncated=NEVER, gamma=0.9, lam=0.5)
    ],
    "gae, undiscounted": lambda a, b, c: [
        purerl.gae(a, value=b, next_value=c, terminated=NEVER, truncated=NEVER, gamma=1, lam=0.5)
    ],
    "clipped_loss": lambda a, b, _: purerl.clipped_loss(a, advantage=b, clip=0.2),
    "squared_error": lambda a, b, _: purerl.squared_error(a, target=b),
    "cartpole_step": lambda a, *_: purerl.cartpole_step(a[:, :4], np.array([0, 1, 1, 0])),
    "Categorical": lambda a, b, _: distribution(purerl.Categorical(outputs=a), np.ones((4, 1), int), b),
    "MultiCategorical": lambda a, b, _: distribution(
        purerl.MultiCategorical(outputs=a, counts=(2, 3)), np.ones((4, 2), int), b
    ),
    "Gaussian": lambda a, b, c: distribution(purerl.Gaussian(mean=a, log_std=b), c, np.hstack([c, c])),
    **{f"network, {name}": partial(network, name) for name in ("tanh", "relu", "sigmoid")},
}


@pytest.mark.parametrize("name", CASES)
@given(st.tuples(*[st.sampled_from([int, float])] * 3), randoms)
def test_whole_numbers_count_as_reals(name, kinds, random):
    arrays = random.integers(-3, 4, (3, *SHAPE))
    typed = CASES[name](*map(np.ndarray.astype, arrays, kinds))
    for found, wanted in zip(typed, CASES[name](*arrays.astype(float)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-12)


@pytest.mark.parametrize(
    "name", [name for name, agent in AGENTS.items() if not issubclass(agent.config, purerl.ReplayConfig)]
)
@given(randoms)
def test_a_state_of_whole_numbers_learns_like_one_of_reals(name, random):
    agent = agent_named(name)
    extra = {"batch_size": 4} if hasattr(agent.config, "batch_size") else {}
    extra |= {"objective": "kl-penalty"} if name == "ppo" else {}
    config = agent_config(name=name, envs=2, rollout_steps=3, **extra)
    whole = map_arrays(
        lambda array: np.ceil(array).astype(int), random_state(config, spaces.Discrete(3), random)
    )
    real = map_arrays(lambda array: array.astype(float), whole)
    rollout = random_rollout(config, real.policy, random)
    found, wanted = (dict(named_arrays(agent.update(config, each, rollout)[0])) for each in (whole, real))
    np.testing.assert_equal(found, wanted)


def test_flags_and_bytes_count_as_numbers():
    state, right = np.zeros((2, 4)), np.array([True, False])
    np.testing.assert_equal(purerl.cartpole_step(state, right), purerl.cartpole_step(state, 1 * right))
    assert purerl.squared_error(np.uint8([1]), target=np.uint8([20])) == (361, -38)
    net, yes = purerl.init_network(purerl.Layers(sizes=(1, 1)), 0), np.ones((3, 1), bool)
    assert purerl.backward(net, purerl.forward(net, yes)[1], yes).tolist() == [3, 3]
