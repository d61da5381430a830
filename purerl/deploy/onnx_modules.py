"""An ONNX graph, written node by node, and what each module is in it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.nn.convolution import Conv
from purerl.nn.modules import NORM_EPSILON, Activation, Chain, Constants, Dense, LayerNorm, Layers, Module
from purerl.nn.parallel import Parallel
from purerl.nn.recurrent import GRU


class Graph:
    """Nodes in order. A value is known by its name, and an array becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        from onnx import helper

        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return f"value{len(self.nodes) - 1}"

    def _constant(self, value: Any) -> str:
        from onnx import numpy_helper

        self.constants.append(
            numpy_helper.from_array(np.array(value, order="C"), f"constant{len(self.constants)}")
        )
        return f"constant{len(self.constants) - 1}"

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=element_type(dtype))

    def clip(self, value: str, low: Any, high: Any, dtype: Any) -> str:
        return self("Min", self("Max", value, np.asarray(low, dtype)), np.asarray(high, dtype))

    def columns(self, value: str, which: slice) -> str:
        return self("Slice", value, [which.start], [which.stop], [-1])

    def output(self, value: str, name: str, dtype: Any, shape: tuple[int, ...]) -> None:
        self("Reshape", self.cast(value, dtype), [-1, *shape])
        self.nodes[-1].output[0] = name
        self.outputs.append(port(name, dtype, shape))


def port(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
    """An input or an output, with a row of `shape` for each member of a batch."""
    from onnx import helper

    return helper.make_tensor_value_info(name, element_type(dtype), ["batch", *shape])


def element_type(dtype: Any) -> int:
    from onnx import helper

    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def through(g: Graph, module: Module, weights: Any, x: str, like: Array) -> str:
    """The module's output for the rows `x`. `like` has the network's dtype."""
    if type(module) not in _MODULES:
        raise InputError(
            f"A {type(module).__name__} is not one of purerl's modules, so it cannot be exported."
        )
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


def _parallel(g: Graph, module: Parallel, weights: Any, x: str, like: Array) -> str:
    outputs = [
        through(g, branch.module, own, g.columns(x, slice(branch.start, branch.stop)), like)
        for branch, own in module.each(weights)
    ]
    return g("Concat", *outputs, axis=-1)


def _conv(g: Graph, module: Conv, weights: Any, x: str, like: Array) -> str:
    """ONNX wants channels first, in the images and in the filters."""
    (planes, height, width, channels), size = module.image, module.kernel
    images = g("Transpose", g("Reshape", x, [-1, *module.image]), perm=[0, 1, 4, 2, 3])
    images = g("Reshape", images, [-1, planes * channels, height, width])
    filters = weights[0].reshape(planes, size, size, channels, -1).transpose(4, 0, 3, 1, 2)
    filters = filters.reshape(module.filters, -1, size, size)
    pads = [0, 0, module.padded[1] - height, module.padded[2] - width]
    y = g("Conv", images, filters, weights[1][0], strides=[module.stride] * 2, pads=pads)
    return g("Flatten", g("Transpose", y, perm=[0, 2, 3, 1]), axis=1)


def _gru(g: Graph, module: GRU, weights: Any, x: str, like: Array) -> str:
    """One step, from the memory that is stored in the row."""
    size, before = module.size, g.columns(x, slice(module.inputs, -1))
    a = _dense(g, module.entry, weights[0], g.columns(x, slice(0, module.inputs)), like)
    thirds = [slice(start, start + size) for start in range(0, 3 * size, size)]
    a_r, a_z, a_n = (g.columns(a, third) for third in thirds)
    u_r, u_z, u_n = (g("MatMul", before, weights[1][..., third]) for third in thirds)
    r, z = g("Sigmoid", g("Add", a_r, u_r)), g("Sigmoid", g("Add", a_z, u_z))
    n = g("Tanh", g("Add", a_n, g("Mul", r, u_n)))
    return g("Add", n, g("Mul", z, g("Sub", before, n)))


_MODULES: dict[type, Callable[..., str]] = {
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
