"""Optimizers, clipping and schedules."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import purerl
from purerl import Adam, Linear, Logarithmic, Momentum, Progress, RmsProp, Sgd, init_optimizer, scheduled
from purerl.core.stacks import take
from purerl.nn.optimizers import conjugate_gradient, optimizer_step
from tests.support.make import randoms

# From θ = 1 at rate 0.1, with the gradients 2 and then −4.
BY_HAND = [
    (purerl.sgd_step, Sgd(), [0.8, 1.2]),
    (purerl.momentum_step, Momentum(beta=0.7), [0.8, 0.8 - (0.7 * 0.2 - 0.4)]),
    # v is 1, then 0.75 + 4. ε stands outside the root.
    (purerl.rmsprop_step, RmsProp(beta=0.75, epsilon=1), [0.9, 0.9 + 0.4 / (4.75**0.5 + 1)]),
    # m̂ is 2, then −1.5 / 0.75. v̂ is 4, then 4.75 / 0.4375.
    (
        purerl.adam_step,
        Adam(beta1=0.5, beta2=0.75, epsilon=1),
        [14 / 15, 14 / 15 + 0.2 / ((4.75 / 0.4375) ** 0.5 + 1)],
    ),
]


@pytest.mark.parametrize(("named_step", "config", "expected"), BY_HAND)
def test_two_steps_agree_with_those_worked_by_hand(named_step, config, expected):
    for step in (named_step, optimizer_step):
        state, parameters = init_optimizer(np.ones(1)), np.ones(1)
        for gradient, wanted in zip((2.0, -4.0), expected, strict=True):
            state, parameters = step(
                config, state, parameters=parameters, gradient=np.array([gradient]), rate=0.1
            )
            assert parameters[0] == pytest.approx(wanted, rel=1e-12)


@given(st.sampled_from([Sgd(), Momentum(), RmsProp(), Adam()]), randoms)
def test_a_stack_equals_a_loop_and_float32_stays_float32(config, random):
    parameters, gradient = random.normal(size=(2, 3, 5)).astype(np.float32)
    rate, state = random.random((3, 1)), init_optimizer(parameters)
    new, moved = optimizer_step(config, state, parameters=parameters, gradient=gradient, rate=rate)
    assert moved.dtype == new.m.dtype == new.v.dtype == np.float32
    for i in range(3):
        own, alone = optimizer_step(
            config, take(state, i), parameters=parameters[i], gradient=gradient[i], rate=rate[i]
        )
        assert own == take(new, i)
        assert np.array_equal(alone, moved[i])


@given(randoms, st.floats(0.01, 5))
def test_clipping_caps_each_members_norm_and_keeps_its_direction(random, limit):
    gradient = random.normal(size=(4, 6)) * np.array([[0.001], [0.3], [1], [30]])
    norm = np.linalg.norm(gradient, axis=1, keepdims=True)
    assert np.allclose(purerl.clip_by_norm(gradient, limit), gradient / norm * np.minimum(norm, limit))


def test_schedules_take_their_stated_values():
    progress = Progress(fraction=np.array([0, 0.25, 0.5, 1]), episodes=np.array([0, 24, 49, 999]))
    assert scheduled(purerl.Constant(), 2, progress).tolist() == [2, 2, 2, 2]
    assert scheduled(Linear(), 2, progress).tolist() == [2, 1.5, 1, 0]
    assert scheduled(Linear(floor=0.5, until=0.5), 2, progress).tolist() == [2, 1.5, 1, 1]
    assert scheduled(Linear(after=0.25, until=0.75), 2, progress).tolist() == [2, 2, 1, 0]
    with pytest.raises(ValueError, match="less than until"):
        Linear(after=0.5, until=0.5)
    assert scheduled(Logarithmic(), 1, progress) == pytest.approx([1, 1, 1 - np.log10(2), 0.1])


@given(randoms, st.integers(1, 6))
def test_conjugate_gradients_solve_a_system_in_as_many_steps_as_it_has_rows(random, size):
    root, b = random.normal(size=(size, size)), random.normal(size=size)
    a = root @ root.T + np.eye(size)
    assert np.allclose(conjugate_gradient(lambda v: a @ v, b, size), np.linalg.solve(a, b))
