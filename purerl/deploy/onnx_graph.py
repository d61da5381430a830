"""An ONNX graph, written node by node."""

from typing import Any

import numpy as np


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

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, np.asarray(low, float)), np.asarray(high, float))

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
