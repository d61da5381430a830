"""The laws of every head, and of the distribution that it gives. A new head is one more row in `HEADS`."""

from itertools import product
from typing import get_args

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

import purerl
from purerl import (
    Categorical,
    CategoricalHead,
    DeterministicHead,
    Gaussian,
    GaussianHead,
    MixedHead,
    MultiCategorical,
    SquashedHead,
    check_gradient,
)
from purerl.nn.heads import Head
from tests.support.make import randoms, stacks

HEADS = {  # each reads six outputs
    "categorical": CategoricalHead(counts=(6,)),
    "multi-categorical": CategoricalHead(counts=(2, 1, 3)),
    "gaussian": GaussianHead(parts=3),
    "mixed": MixedHead(choices=CategoricalHead(counts=(2,)), numbers=GaussianHead(parts=2)),
    "mixed, with two choices": MixedHead(
        choices=CategoricalHead(counts=(2, 2)), numbers=GaussianHead(parts=1)
    ),
}
MAKERS = {name: head.distribution for name, head in HEADS.items()}
DISCRETE = {name: (head.distribution, head.counts) for name, head in HEADS.items() if hasattr(head, "counts")}
DRAWN_THROUGH = {SquashedHead, DeterministicHead, purerl.SoftMixedHead}
"""These give no probability for a stored action. Their laws are at the end."""
every_kind = pytest.mark.parametrize("kind", HEADS)


def noise(kind, random, shape):
    return HEADS[kind].noise(random, shape)


def test_every_head_has_a_row():
    assert {type(head) for head in HEADS.values()} | DRAWN_THROUGH == set(get_args(get_args(Head)[0]))
    assert {head.outputs for head in HEADS.values()} == {6}


@every_kind
@given(randoms)
def test_a_distribution_gives_back_the_outputs_that_set_it(kind, random):
    outputs = random.normal(size=(4, 6))
    assert np.array_equal(MAKERS[kind](outputs).outputs, outputs)


@every_kind
@given(randoms, stacks)
def test_every_derivative_agrees_with_central_differences(kind, random, stack):
    make, (outputs, old) = MAKERS[kind], 0.7 * random.normal(size=(2, *stack, 4, 6))
    action = make(old).sample(noise(kind, random, (*stack, 4)))
    assert check_gradient(lambda at: make(at).log_prob(action), outputs)
    assert check_gradient(lambda at: (make(at).entropy(), make(at).d_entropy()), outputs)
    assert check_gradient(lambda at: (make(at).kl_from(old), make(at).d_kl_from(old)), outputs)


@every_kind
@given(randoms)
def test_the_fisher_matrix_is_the_hessian_of_the_kl(kind, random):
    make, (old, direction) = MAKERS[kind], random.normal(size=(2, 4, 6))
    assert check_gradient(lambda at: (make(at).d_kl_from(old) * direction, make(old).fisher(direction)), old)


@pytest.mark.parametrize("kind", DISCRETE)
@given(randoms, st.sampled_from([1, 1e4]))
def test_probabilities_sum_to_one_and_give_the_entropy_the_kl_and_the_greedy_action(kind, random, scale):
    (make, counts), (outputs, old) = DISCRETE[kind], scale * random.normal(size=(2, 6))
    actions = np.array(list(product(*map(range, counts))))
    log_p, log_old = (
        np.array([make(each).log_prob(action)[0] for action in actions]) for each in (outputs, old)
    )
    assert np.exp(log_p).sum() == pytest.approx(1)
    assert make(outputs).entropy() == pytest.approx(-np.exp(log_p) @ log_p)
    assert make(outputs).kl_from(old) == pytest.approx(np.exp(log_old) @ (log_old - log_p))
    assert np.array_equal(make(outputs).greedy(), actions[log_p.argmax()])


@given(randoms)
def test_the_gaussian_is_the_normal_distribution(random):
    (outputs, old), action = 0.5 * random.normal(size=(2, 6)), random.normal(size=3)
    pi = MAKERS["gaussian"](outputs)
    new, before = (stats.norm(each[:3], np.exp(each[3:])) for each in (outputs, old))
    assert pi.log_prob(action)[0] == pytest.approx(new.logpdf(action).sum())
    assert pi.entropy() == pytest.approx(new.entropy().sum())
    x = np.linspace(-60, 60, 6001)[:, None]
    assert pi.kl_from(old) == pytest.approx(0.02 * (before.pdf(x) * (before.logpdf(x) - new.logpdf(x))).sum())


@given(randoms)
def test_a_mixed_action_is_as_likely_as_its_choice_times_its_numbers_and_only_the_choice_is_masked(random):
    outputs, numbers = random.normal(size=6), random.normal(size=2)
    density = stats.norm(outputs[2:4], np.exp(outputs[4:])).pdf(numbers).prod()
    for mask, chance in (
        (None, np.exp(outputs[1]) / np.exp(outputs[:2]).sum()),
        (np.array([False, True]), 1),
    ):
        log_prob, _ = MAKERS["mixed"](outputs, mask).log_prob(np.array([1, *numbers]))
        assert np.exp(log_prob) == pytest.approx(chance * density)


@every_kind
@given(randoms)
def test_samples_follow_the_distribution(kind, random):
    """Then −ln π averages to the entropy and ∇ln π to zero, each within five standard errors."""
    pi = MAKERS[kind](np.tile(random.normal(size=6), (4000, 1)))
    action = pi.sample(noise(kind, random, (4000,)))
    gaps = np.column_stack([pi.log_prob(action)[0] + pi.entropy(), pi.log_prob(action)[1]])
    assert (np.abs(gaps.mean(axis=0)) <= 5 * gaps.std(axis=0) / np.sqrt(4000)).all()


@pytest.mark.parametrize("kind", DISCRETE)
@given(randoms)
def test_a_masked_action_has_no_probability_and_no_gradient(kind, random):
    mask = np.array([False, True, True, True, False, True])
    pi = MAKERS[kind](50 * random.normal(size=(200, 6)).astype(np.float32), mask)
    action = pi.sample(noise(kind, random, (200,)))
    assert (pi.log_prob(action)[0] > -1e3).all()
    for array in (pi.p, pi.log_prob(action)[1], pi.d_entropy()):
        assert not array[:, ~mask].any()


@every_kind
@given(randoms)
def test_a_stack_equals_a_loop_and_float32_stays_float32(kind, random):
    make, (outputs, old) = MAKERS[kind], random.normal(size=(2, 3, 4, 6)).astype(np.float32)
    action = make(old).greedy()

    def results(outputs, old, action):
        pi = make(outputs)
        return (
            *pi.log_prob(action),
            pi.entropy(),
            pi.d_entropy(),
            pi.kl_from(old),
            pi.d_kl_from(old),
            pi.fisher(old),
        )

    for whole, *parts in zip(results(outputs, old, action), *map(results, outputs, old, action), strict=True):
        assert whole.dtype == np.float32
        assert np.array_equal(whole, parts)


@given(randoms, st.floats(0, 0.95))
def test_correlated_noise_is_standard_normal_at_each_step(random, rho):
    noise = GaussianHead(parts=1, correlation=rho).noise(random, (4, 20_000))[..., 0]
    lags = np.abs(np.subtract.outer(np.arange(4), np.arange(4)))
    assert np.allclose(np.cov(noise), rho**lags, atol=0.05)


@pytest.mark.parametrize(
    "pi",
    [
        Categorical(outputs=np.eye(3)),
        MultiCategorical(outputs=np.zeros((3, 4)), counts=(2, 2)),
        Gaussian(mean=np.zeros((3, 1)), log_std=np.zeros(1)),
    ],
)
def test_actions_without_their_last_axis_are_refused(pi):
    with pytest.raises(ValueError, match="actions need the shape"):
        pi.log_prob(np.array([1, 0, 1]))


@given(randoms, stacks)
def test_a_squashed_draw_is_differentiated_through_its_action_and_its_probability(random, stack):
    head, outputs = SquashedHead(parts=3), random.normal(size=(*stack, 4, 6))
    noise, d_action, d_log_prob = (random.normal(size=(*stack, 4, *parts)) for parts in ((3,), (3,), ()))

    def loss(at):
        pi = head.distribution(at)
        action, log_prob = pi.draw(noise)
        assert np.array_equal(action, pi.sample(noise))
        value = np.vecdot(action, d_action) + log_prob * d_log_prob
        return value, pi.backward(noise, action, d_action=d_action, d_log_prob=d_log_prob)

    assert check_gradient(loss, outputs)


@given(randoms)
def test_a_squashed_gaussian_is_the_density_of_its_draws_even_where_tanh_is_flat(random):
    outputs, noise = np.array([random.normal(), -random.random()]), np.linspace(-6, 6, 4001)[:, None]
    pi = SquashedHead(parts=1).distribution(outputs)
    action, log_prob = pi.draw(noise)
    assert np.trapezoid(np.exp(log_prob), action[:, 0]) == pytest.approx(1, abs=1e-3)
    assert pi.greedy() == np.tanh(outputs[0]) == action[2000]
    assert np.isfinite(SquashedHead(parts=1).distribution(np.float32([1e4, 1e4])).draw(noise)[1]).all()


@given(randoms)
def test_a_deterministic_head_explores_around_its_action_within_the_bounds(random):
    head, outputs = DeterministicHead(parts=3, std=0.7), random.normal(size=(9, 3))
    noise, pi = head.noise(random, (9,)), head.distribution(outputs)
    assert (head.outputs, SquashedHead(parts=3).outputs) == (3, 6)
    assert np.array_equal(pi.greedy(), np.tanh(outputs))
    assert np.array_equal(pi.sample(noise), np.clip(np.tanh(outputs) + 0.7 * noise, -1, 1))


def test_the_environments_take_the_correlations_in_turn_or_by_lot():
    def carried(envs):
        noise = head.noise(random, (200, envs)).astype(float)
        return (
            ((noise[1:] * noise[:-1]).mean(axis=(0, 2)) / np.square(noise).mean(axis=(0, 2)))
            .round(1)
            .tolist()
        )

    head, random = SquashedHead(parts=50, correlations=(0, 0.9)), np.random.default_rng(0)
    assert [carried(2) for _ in range(4)] == [[0, 0.9]] * 4
    assert carried(3) == [0, 0.9, 0]
    assert {carried(1)[0] for _ in range(12)} == {0, 0.9}


@given(randoms, stacks, st.sampled_from([(3,), (2, 3)]))
def test_soft_choices_are_averaged_over_and_their_numbers_drawn(random, stack, counts):
    choices, numbers = CategoricalHead(counts=counts), SquashedHead(parts=2)
    head, logits = purerl.SoftMixedHead(choices=choices, numbers=numbers), sum(counts)
    outputs, mask = random.normal(size=(*stack, 4, head.outputs)), np.arange(logits) != 1
    noise, d_action, d_log_prob = (
        random.normal(size=(*stack, 4, *parts)) for parts in ((2,), (2 + np.prod(counts),), ())
    )

    def loss(at):
        pi = head.distribution(at, mask)
        action, log_prob = pi.draw(noise)
        value = np.vecdot(action, d_action) + log_prob * d_log_prob
        return value, pi.backward(noise, action, d_action=d_action, d_log_prob=d_log_prob)

    assert check_gradient(loss, outputs)
    pi, of_choices = head.distribution(outputs, mask), choices.distribution(outputs[..., :logits], mask)
    of_numbers, (action, log_prob) = numbers.distribution(outputs[..., logits:]), pi.draw(noise)
    each = [of_choices.log_prob(np.array(choice))[0] for choice in np.ndindex(counts)]
    assert np.allclose(action, np.concatenate([of_numbers.sample(noise), np.exp(np.stack(each, -1))], -1))
    assert np.allclose(log_prob, of_numbers.draw(noise)[1] + sum(np.exp(one) * one for one in each))
    lots = head.noise(random, (*stack, 4))
    drawn = [of_choices.sample(lots[..., :logits]), of_numbers.sample(lots[..., logits:])]
    assert np.allclose(pi.sample(lots), np.concatenate(drawn, -1), atol=1e-6)
    assert np.allclose(pi.greedy(), np.concatenate([of_choices.greedy(), of_numbers.greedy()], -1))
