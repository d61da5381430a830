"""Dense networks and their gradients."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from purerl import Layers, Network, backward, check_gradient, forward, init_network
from purerl.core.stacks import take
from purerl.nn.activations import ACTIVATIONS
from purerl.nn.network import tangent
from purerl.nn.products import product
from tests.support.make import randoms, stacks

activations = st.sampled_from(list(ACTIVATIONS))
shapes = st.builds(
    Layers,
    sizes=st.lists(st.integers(1, 5), min_size=2, max_size=5).map(tuple),
    hidden=activations,
    output=activations,
)


@st.composite
def cases(draw, dtype=np.float64):
    """A network, an input, and a derivative at the output."""
    layers, stack, batch, random = draw(shapes), draw(stacks), draw(st.integers(1, 7)), draw(randoms)
    net = init_network(layers, random.integers(2**32, size=stack), scheme="fan-in", dtype=dtype)
    x, d_output = (random.normal(size=(*stack, batch, layers.sizes[end])).astype(dtype) for end in (0, -1))
    return net, x, d_output


def test_forward_agrees_with_a_case_worked_by_hand():
    # Hidden: relu([1, 2] @ [[1, -1], [2, -3]] + [1, 1]) = [6, 0]. Output: 6 · 0.5 + 0 · 9 − 1.
    net = Network(
        layers=Layers(sizes=(2, 2, 1), hidden="relu"), parameters=np.array([1, -1, 2, -3, 1, 1, 0.5, 9, -1])
    )
    assert forward(net, np.array([[1.0, 2.0]]))[0].tolist() == [[2.0]]


def test_the_activations_are_the_usual_ones():
    z = np.array([-2.0, 0.0, 3.0])
    assert np.allclose(ACTIVATIONS["sigmoid"][0](z.copy()), 1 / (1 + np.exp(-z)))
    assert np.allclose(ACTIVATIONS["softmax"][0](z.copy()), np.exp(z) / np.exp(z).sum())
    assert np.allclose(ACTIVATIONS["tanh"][0](z.copy()), np.tanh(z))


@given(cases())
def test_backward_agrees_with_central_differences(case):
    net, x, d_output = case

    def loss(parameters):
        moved = replace(net, parameters=parameters)
        output, tape = forward(moved, x)
        return (output * d_output).sum(), backward(moved, tape, d_output)

    assert check_gradient(loss, net.parameters)


@given(cases(), randoms)
def test_tangent_is_the_transpose_of_backward(case, random):
    net, x, d_output = case
    direction, (_, tape) = random.normal(size=net.parameters.shape), forward(net, x)
    assert np.isclose(
        (tangent(net, tape, direction) * d_output).sum(), (backward(net, tape, d_output) * direction).sum()
    )


@given(cases(np.float32))
def test_a_stack_equals_a_loop_and_float32_stays_float32(case):
    net, x, d_output = case
    output, tape = forward(net, x)
    gradient = backward(net, tape, d_output)
    assert output.dtype == gradient.dtype == np.float32
    for member in np.ndindex(x.shape[:-2]):
        alone, own_tape = forward(take(net, member), x[member])
        assert np.array_equal(alone, output[member])
        assert np.array_equal(backward(take(net, member), own_tape, d_output[member]), gradient[member])


@given(cases(np.float32))
def test_huge_inputs_overflow_nothing(case):
    net, x, d_output = case
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        output, tape = forward(net, 1e6 * x)
        assert np.isfinite(output).all()
        assert np.isfinite(backward(net, tape, d_output)).all()


def test_a_missing_stack_axis_is_refused_even_where_it_would_broadcast():
    with pytest.raises(ValueError, match=r"\[3, batch, 2\]"):
        forward(init_network(Layers(sizes=(2, 1)), np.arange(3)), np.zeros((3, 2)))


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 999))
def test_orthogonal_weights_are_orthogonal(inputs, outputs, key):
    [(weights, bias, _, _)] = init_network(
        Layers(sizes=(inputs, outputs)), key, output_gain=3, dtype=np.float64
    ).views
    assert np.allclose(np.linalg.svd(weights, compute_uv=False), 3)
    assert not bias.any()


def test_fan_in_divides_weights_and_biases_by_the_root_of_the_inputs():
    [(weights, bias, _, _)] = init_network(Layers(sizes=(25, 4000)), 0, scheme="fan-in").views
    assert (weights.std(), bias.std()) == pytest.approx((0.2, 0.2), rel=0.05)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e4])
@pytest.mark.parametrize(("factor", "right"), [(2, True), (2.001, False), (0, False), (np.nan, False)])
def test_check_gradient_tells_right_from_wrong(scale, factor, right):
    assert bool(check_gradient(lambda p: (scale * p @ p, scale * factor * p), np.float32([1, -2]))) is right


@given(
    st.sampled_from([1, 3, 128, 250, 256, 512]),
    st.sampled_from([1, 2, 64, 256, 300]),
    st.sampled_from([1, 5, 16, 64]),
    st.sampled_from(
        [((), ()), ((1,), (1,)), ((2,), (2,)), ((1,), (3,)), ((2, 1), (1, 3)), ((), (1,)), ((0,), (0,))]
    ),
    st.booleans(),
    randoms,
)
@example(256, 64, 64, ((1,), (3,)), True, np.random.default_rng(0))
@example(3, 0, 5, ((), ()), False, np.random.default_rng(0))
@example(3, 1, 5, ((1,), (3,)), False, np.random.default_rng(0))
def test_product_is_the_matrix_product_however_it_is_arranged(rows, inner, columns, leads, flipped, random):
    def matrix(stack, *shape):  # whole numbers, so every order of adding gives the same sum
        drawn = random.integers(-9, 10, (*stack, *shape)).astype(np.float32)
        return drawn.mT.copy().mT if flipped else drawn

    a, b = matrix(leads[0], rows, inner), matrix(leads[1], inner, columns)
    np.testing.assert_array_equal(product(a, b), a @ b, strict=True)


@given(st.integers(1, 3), st.integers(1, 2), st.integers(1, 3), randoms)
def test_a_product_has_the_same_bytes_alone_as_in_a_stack_and_keeps_nan(rows, inner, columns, random):
    a, b = (random.choice(np.float32([0, -1, 2]), (2, *shape)) for shape in ((rows, inner), (inner, columns)))
    assert product(a, b)[:1].tobytes() == product(a[:1], b[:1]).tobytes()  # even the sign of a zero
    assert np.isnan(product(np.nan * a[:1], 0 * b[:1])).all()
