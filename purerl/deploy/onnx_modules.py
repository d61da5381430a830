"""What each module is in ONNX."""

from collections.abc import Callable
from typing import Any

import numpy as np

from purerl.core.records import Array
from purerl.deploy.onnx_graph import Graph
from purerl.nn.modules import NORM_EPSILON, Activation, Chain, Constants, Dense, LayerNorm, Layers, Module


def through(g: Graph, module: Module, weights: Any, x: str, like: Array) -> str:
    """The module's output for the rows `x`. `like` has the network's dtype."""
    return _MODULES[type(module)](g, module, weights, x, like)


def _dense(g: Graph, module: Dense, weights: Any, x: str, like: Array) -> str:
    return g("Add", g("MatMul", x, weights[0]), weights[1])  # it broadcasts over an axis of separate heads


def _activation(g: Graph, module: Activation, weights: Any, x: str, like: Array) -> str:
    return x if module.function == "linear" else g(module.function.capitalize(), x)


def _layer_norm(g: Graph, module: LayerNorm, weights: Any, x: str, like: Array) -> str:
    x = g("Sub", x, g("ReduceMean", x, axes=[-1])) if module.centre else x
    variance = g("Add", g("ReduceMean", g("Mul", x, x), axes=[-1]), np.asarray(NORM_EPSILON, like.dtype))
    return g("Div", x, g("Sqrt", variance))


def _constants(g: Graph, module: Constants, weights: Any, x: str, like: Array) -> str:
    zero = g("Mul", g("Gather", x, [0], axis=-1), np.zeros((), like.dtype))
    return g("Concat", x, g("Add", zero, weights[..., None, :]), axis=-1)


def _in_order(g: Graph, module: Chain | Layers, weights: Any, x: str, like: Array) -> str:
    for step, own in zip(module.steps, weights, strict=True):
        x = through(g, step, own, x, like)
    return x


_MODULES: dict[type, Callable[..., str]] = {
    Dense: _dense,
    Activation: _activation,
    LayerNorm: _layer_norm,
    Constants: _constants,
    Chain: _in_order,
    Layers: _in_order,
}
