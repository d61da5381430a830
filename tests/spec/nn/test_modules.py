"""The laws of every module. A new one is one more row in `ROWS`."""

import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st
from scipy import signal

import purerl
from purerl import (
    GRU,
    Activation,
    Branch,
    Chain,
    Constants,
    Conv,
    Dense,
    LayerNorm,
    Layers,
    Network,
    Parallel,
    backward,
    check_gradient,
    forward,
    init_network,
    input_gradient,
)
from purerl.core.records import as_table
from purerl.core.stacks import take
from purerl.nn.activations import ACTIVATIONS
from purerl.nn.modules import MODULES, product
from purerl.nn.network import tangent
from tests.support.make import randoms, stacks

activations, widths = st.sampled_from(list(ACTIVATIONS)), st.integers(1, 5)
norms = st.builds(LayerNorm, centre=st.booleans())
sizes = st.lists(widths, max_size=3).flatmap(lambda hidden: widths.map(lambda last: (4, *hidden, last)))
layers = st.builds(Layers, sizes=sizes, hidden=activations, output=activations)
ROWS = {  # each takes four features
    "dense": st.builds(Dense, inputs=st.just(4), outputs=widths),
    "activation": st.builds(Activation, function=activations),
    "layer-norm": norms,
    "constants": st.builds(Constants, size=widths, start=st.floats(-1, 1)),
    "layers": layers | st.builds(Layers, sizes=st.just((4, 5, 3, 2)), hidden=st.just("tanh"), norm=norms),
    "conv": st.builds(
        lambda image, filters, sizes: Conv(image=image, filters=filters, kernel=sizes[0], stride=sizes[1]),
        st.sampled_from([(1, 2, 2, 1), (1, 4, 1, 1), (2, 1, 2, 1), (1, 2, 1, 2), (1, 1, 4, 1)]),
        widths,
        st.sampled_from([(1, 1), (2, 1), (2, 2), (3, 2)]),
    ),
    "gru": st.builds(GRU, inputs=st.just(1), size=st.just(2), steps=st.integers(1, 4))
    | st.builds(GRU, inputs=st.just(2), size=st.just(1), steps=st.just(3)),
    "parallel": st.builds(
        lambda a, b: Parallel(
            inputs=4,
            branches=(
                Branch(start=1, stop=3),
                Branch(start=0, stop=4, module=a),
                Branch(start=2, stop=4, module=b),
            ),
        ),
        layers | norms,
        st.builds(Dense, inputs=st.just(2), outputs=widths) | st.builds(Constants, size=widths),
    ),
    "ensemble": st.builds(purerl.Ensemble, module=layers, copies=st.integers(1, 3)),
    "expectation": st.just(purerl.Expectation(module=Layers(sizes=(2, 3, 2)), options=2)),
    "chain": st.builds(
        lambda a, b: Chain(modules=(a, b, Constants(size=2), Activation(function="tanh"))), norms, layers
    ),
}
every_module = pytest.mark.parametrize("kind", ROWS)
some = settings(max_examples=settings().max_examples // 2)


@st.composite
def cases(draw, kind, dtype=np.float64):
    """A network, an input, and a derivative at the output."""
    module, stack, batch, random = draw(ROWS[kind]), draw(stacks), draw(st.integers(1, 7)), draw(randoms)
    net = init_network(module, random.integers(2**32, size=stack), scheme="fan-in", dtype=dtype)
    batch *= module.steps if isinstance(module, GRU) else 1
    x = random.normal(size=(*stack, batch, 4)).astype(dtype)
    return net, x, random.normal(size=forward(net, x)[0].shape).astype(dtype)


def test_every_module_has_a_row():
    assert set(ROWS) == set(MODULES)


@given(norms, randoms)
def test_layer_normalisation_is_the_usual_one(norm, random):
    x = 3 + random.normal(size=(2, 5))
    centred = x - norm.centre * x.mean(1, keepdims=True)
    expected = centred / np.sqrt((centred**2).mean(1, keepdims=True) + 1e-6)
    assert np.allclose(forward(init_network(norm, 0), x)[0], expected, rtol=1e-12)


def test_layers_are_a_chain_with_the_norm_before_the_activation_and_constants_come_last():
    short = Layers(sizes=(2, 3, 1), hidden="relu", output="sigmoid", norm=LayerNorm())
    first, last = Dense(inputs=2, outputs=3), Dense(inputs=3, outputs=1)
    assert short.steps == (
        first,
        LayerNorm(),
        Activation(function="relu"),
        last,
        Activation(function="sigmoid"),
    )
    net = init_network(Chain(modules=(short, Constants(size=2, start=7))), 0)
    assert forward(net, np.zeros((1, 2)))[0].tolist() == [[0.5, 7, 7]]


def test_forward_agrees_with_a_case_worked_by_hand():
    # Hidden: relu([1, 2] @ [[1, -1], [2, -3]] + [1, 1]) = [6, 0]. Output: 6 · 0.5 + 0 · 9 − 1.
    net = Network(
        layers=Layers(sizes=(2, 2, 1), hidden="relu"), parameters=np.array([1, -1, 2, -3, 1, 1, 0.5, 9, -1])
    )
    assert forward(net, np.array([[1.0, 2.0]]))[0].tolist() == [[2.0]]


@given(randoms)
def test_a_gru_is_the_papers_cell_and_starts_from_the_stored_memory_where_it_is_told_to(random):
    net = Network(layers=GRU(inputs=2, size=3, steps=4), parameters=random.normal(size=54))
    (w, [b]), u = net.weights
    rows, expected = np.column_stack([random.normal(size=(8, 5)), random.random(8) < 0.3]), []
    for number, row in enumerate(rows):
        h = row[2:5] if row[5] or number % 4 == 0 else expected[-1]
        (a_r, a_z, a_n), (u_r, u_z, u_n) = np.split(row[:2] @ w + b, 3), np.split(h @ u, 3)
        r, z = 1 / (1 + np.exp(-a_r - u_r)), 1 / (1 + np.exp(-a_z - u_z))
        expected.append(z * h + (1 - z) * np.tanh(a_n + r * u_n))
    assert np.allclose(forward(net, rows)[0], expected)
    with pytest.raises(ValueError, match="4-step sequences"):
        forward(net, rows[:6])


@given(st.tuples(*[st.integers(1, n) for n in (2, 6, 6, 2)]), st.integers(1, 3), st.integers(0, 2), randoms)
def test_a_convolution_is_scipys_correlation_and_its_input_gradient_holds_on_real_images(
    image, stride, more, random
):
    conv = Conv(image=image, filters=2, kernel=stride + more, stride=stride)
    net = Network(layers=conv, parameters=random.normal(size=conv.count))
    x, (weights, [bias]) = random.normal(size=(1, conv.width)), net.weights
    padded = np.pad(x.reshape(image), ((0, 0), (0, 9), (0, 9), (0, 0)))
    y, tape = forward(net, x)
    _, rows, columns, _ = conv.result
    for each, own, b in zip(y.reshape(conv.result)[0].transpose(2, 0, 1), weights.T, bias, strict=True):
        full = signal.correlate(padded, own.reshape(image[0], conv.kernel, conv.kernel, -1), "valid")
        assert np.allclose(each, full[0, ::stride, ::stride, 0][:rows, :columns] + b)
    assert (rows - 1) * stride + conv.kernel >= image[1]  # no pixel is left out
    assert rows == 1 or (rows - 2) * stride + conv.kernel < image[1]  # and no patch is spare
    assert check_gradient(lambda at: ((forward(net, at)[0] * y).sum(), input_gradient(net, tape, y)), x)


def test_branches_pick_their_features_and_stand_side_by_side():
    doubling = Branch(start=0, stop=1, module=Dense(inputs=1, outputs=1))
    net = Network(layers=Parallel(inputs=4, branches=(Branch(start=2, stop=4), doubling)), parameters=[2, 0])
    assert forward(net, np.array([[5.0, 6, 7, 8]]))[0].tolist() == [[7, 8, 10]]


def test_the_activations_are_the_usual_ones():
    z = np.array([-2.0, 0.0, 3.0])
    assert np.allclose(ACTIVATIONS["sigmoid"][0](z.copy()), 1 / (1 + np.exp(-z)))
    assert np.allclose(ACTIVATIONS["softmax"][0](z.copy()), np.exp(z) / np.exp(z).sum())
    assert np.allclose(ACTIVATIONS["tanh"][0](z.copy()), np.tanh(z))


@every_module
@some
@given(st.data())
def test_both_gradients_agree_with_central_differences(kind, data):
    net, x, d_output = data.draw(cases(kind))

    def by_parameters(parameters):
        moved = replace(net, parameters=parameters)
        output, tape = forward(moved, x)
        return (output * d_output).sum(), backward(moved, tape, d_output)

    def by_input(x):
        output, tape = forward(net, x)
        return (output * d_output).sum(), input_gradient(net, tape, d_output)

    assert check_gradient(by_input, x)
    assert by_parameters(net.parameters)[1].shape == net.parameters.shape
    assert not net.layers.count or check_gradient(by_parameters, net.parameters)


@every_module
@some
@given(st.data(), randoms)
def test_tangent_is_the_transpose_of_backward(kind, data, random):
    net, x, d_output = data.draw(cases(kind))
    direction, d_x, (_, tape) = (
        random.normal(size=net.parameters.shape),
        random.normal(size=x.shape),
        forward(net, x),
    )
    by_parameters = (backward(net, tape, d_output) * direction).sum()
    moved = net.layers.tangent(net.weights, tape.kept, net.layers.split(direction), d_x)
    assert np.isclose(
        (moved * d_output).sum(), by_parameters + (input_gradient(net, tape, d_output) * d_x).sum()
    )
    assert not net.layers.width or np.isclose((tangent(net, tape, direction) * d_output).sum(), by_parameters)


@every_module
@some
@given(st.data())
def test_a_stack_equals_a_loop_float32_stays_float32_and_nothing_is_overwritten(kind, data):
    def results(net, x, d_output):
        output, tape = forward(net, x)
        return output, backward(net, tape, d_output), input_gradient(net, tape, d_output)

    case = data.draw(cases(kind, np.float32))
    before, together = pickle.dumps(case), results(*case)
    assert pickle.dumps(case) == before
    assert {each.dtype for each in together} == {np.dtype(np.float32)}
    for member in np.ndindex(case[1].shape[:-2]):
        np.testing.assert_equal(results(*take(case, member)), take(together, member))


@every_module
@some
@given(st.data())
def test_huge_inputs_overflow_nothing_and_a_module_is_data(kind, data):
    net, x, d_output = data.draw(cases(kind, np.float32))
    assert Network(**as_table(net)) == net
    with np.errstate(over="raise", invalid="raise", divide="raise"):
        output, tape = forward(net, 1e6 * x)
        assert np.isfinite(output).all()
        assert np.isfinite(backward(net, tape, d_output)).all()


def test_a_derivative_of_another_shape_is_refused_even_where_it_would_broadcast():
    net = init_network(Dense(inputs=2, outputs=3), 0)
    for shape in ((4, 1), (5, 3)):
        with pytest.raises(ValueError, match="d_output has shape"):
            backward(net, forward(net, np.zeros((4, 2)))[1], np.zeros(shape))


def test_a_missing_stack_axis_is_refused_even_where_it_would_broadcast():
    with pytest.raises(ValueError, match=r"\[3, batch, 2\]"):
        forward(init_network(Layers(sizes=(2, 1)), np.arange(3)), np.zeros((3, 2)))


@given(st.integers(1, 9), st.integers(1, 9), st.integers(0, 999))
def test_orthogonal_weights_are_orthogonal(inputs, outputs, key):
    [(weights, bias)] = init_network(
        Layers(sizes=(inputs, outputs)), key, output_gain=3, dtype=np.float64
    ).weights
    assert np.allclose(np.linalg.svd(weights, compute_uv=False), 3)
    assert not bias.any()


def test_fan_in_divides_weights_and_biases_by_the_root_of_the_inputs():
    [(weights, bias)] = init_network(Layers(sizes=(25, 4000)), 0, scheme="fan-in").weights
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


def test_a_stored_module_can_be_read_before_anything_else_is_imported():
    program = "import purerl; purerl.Chain(modules=({'kind': 'gru', 'inputs': 2, 'size': 2},))"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
