"""What each module computes, in the operations of an export."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.deploy.graph import Value, apply, concat, dense, largest, total
from purerl.nn.convolution import Conv
from purerl.nn.modules import NORM_EPSILON, Activation, Chain, Constants, Dense, LayerNorm, Layers, Module
from purerl.nn.parallel import Parallel
from purerl.nn.recurrent import GRU


def through(module: Module, weights: Any, x: Value) -> Value:
    """The module's output for the row `x`."""
    if type(module) not in _MODULES:
        raise InputError(
            f"A {type(module).__name__} is not one of purerl's modules, so it cannot be exported."
        )
    return _MODULES[type(module)](module, weights, x)


def _dense(module: Dense, weights: Any, x: Value) -> Value:
    return dense(x, weights[0], weights[1][0])


def _activation(module: Activation, weights: Any, x: Value) -> Value:
    if module.function == "softmax":
        powers = apply("Exp", x - largest(x))
        return powers / total(powers)
    return x if module.function == "linear" else apply(module.function.capitalize(), x)


def _layer_norm(module: LayerNorm, weights: Any, x: Value) -> Value:
    x = x - total(x) / x.width if module.centre else x
    return (x / apply("Sqrt", total(x * x) / x.width + NORM_EPSILON)).noted("Layer normalisation.")


def _constants(module: Constants, weights: Any, x: Value) -> Value:
    return concat([x, x[np.zeros(module.size, int)] * 0 + weights])


def _in_order(module: Chain | Layers, weights: Any, x: Value) -> Value:
    for step, own in zip(module.steps, weights or [None] * len(module.steps), strict=True):
        x = through(step, own, x)
    return x


def _parallel(module: Parallel, weights: Any, x: Value) -> Value:
    return concat(
        through(branch.module, own, x[branch.start : branch.stop]) for branch, own in module.each(weights)
    )


def _conv(module: Conv, weights: Any, x: Value) -> Value:
    note = f"A convolution of {module.filters} filters, {module.kernel} x {module.kernel} by {module.stride}."
    return Value("Conv", (x, weights[0], weights[1][0]), prod(module.result), x.dtype, module, note)


def _gru(module: GRU, weights: Any, x: Value) -> Value:
    """One step, from the memory that is stored in the row."""
    size, before = module.size, x[module.inputs : -1]
    a, u = _dense(module.entry, weights[0], x[: module.inputs]), dense(before, weights[1])
    gates = apply("Sigmoid", a[:-size] + u[:-size]).noted("The GRU's reset and update gates.")
    n = apply("Tanh", a[-size:] + gates[:size] * u[-size:])
    return (n + gates[size:] * (before - n)).noted("The GRU's new state.")


_MODULES: dict[type, Callable[..., Value]] = {
    Dense: _dense,
    Activation: _activation,
    LayerNorm: _layer_norm,
    Constants: _constants,
    Chain: _in_order,
    Layers: _in_order,
    Parallel: _parallel,
    Conv: _conv,
    GRU: _gru,
}
