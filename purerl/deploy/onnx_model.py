"""A policy as one ONNX model: raw observations in, greedy actions out."""

from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.records import Array
from purerl.deploy.graph import Value, in_order
from purerl.deploy.ports import Port, input_ports, output_ports
from purerl.deploy.program import program_of
from purerl.nn.convolution import Conv
from purerl.policies import Policy
from purerl.system import files
from purerl.system.commands import require

OPSET, IR_VERSION = 17, 8


def export_onnx(
    policy: Policy | str | Path, path: str | Path, *, masks: bool = False, player: str | None = None
) -> Path:
    """Write a policy, or a run folder's, as a model from `observation` to `action`.

    The input is `[batch, *space.shape]`. For a Dict or Tuple it is `[batch, n]`: the raw numbers of its
    parts, side by side. It is float32, unless that would lose the signal. With `masks`, or if the policy
    trained with masks beside its observations, a second input `mask` takes each row's flat action mask.
    A policy with memory also takes `memory`, and gives `next_memory`. A Dict or Tuple of actions has an
    output for each simple part. Of a game's policy it writes that of one `player`, and if that plays by
    sampling, the last input is `noise`.
    """
    require("onnx", "Exporting to ONNX", "onnx")
    from onnx import helper

    path, program, g = (
        files.output_file(path, kind=".onnx"),
        program_of(policy, masks=masks, player=player),
        _Nodes(),
    )
    names: dict[Value, str] = {}
    for value in in_order(program.results):
        operands = [names[each] if isinstance(each, Value) else each for each in value.operands]
        names[value] = _translated(g, value, operands)
    for port, result in zip(program.outputs, program.results, strict=True):
        g("Reshape", g.cast(names[result], port.dtype), [-1, *port.shape])
        g.nodes[-1].output[0] = port.name
    inputs, outputs = (list(map(_declared, ports)) for ports in (program.inputs, program.outputs))
    model = helper.make_model(
        helper.make_graph(g.nodes, "policy", inputs, outputs, g.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="purerl",
        doc_string=input_layout(program.policy, masks=masks),
    )
    files.write(path, model.SerializeToString())
    return path


def input_layout(policy: Policy, *, masks: bool = False) -> str:
    """What the model's inputs hold. Gymnasium sorts a plain dict's keys, which is easy to miss."""
    lines = []
    for port in input_ports(policy, masks=masks):
        text = f"{port.name}: {port.dtype} [{', '.join(map(str, ['batch', *port.shape]))}]"
        if port.parts:
            text += ", in the order " + ", ".join(f"{name} ({size})" for name, size in port.parts)
        lines.append(text + ", zero when an episode begins" * (port.name in ("memory", "reward")))
    if (outputs := [port.name for port in output_ports(policy)]) != ["action"]:
        lines.append(f"outputs: {', '.join(outputs)}")
    return "\n".join(lines)


class _Nodes:
    """Nodes in order. A value is known by its name, and an array becomes a constant."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def __call__(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        from onnx import helper

        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"value{len(self.nodes)}"], **attributes))
        return f"value{len(self.nodes) - 1}"

    def _constant(self, value: Any) -> str:
        from onnx import numpy_helper

        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.array(value, order="C"), name))
        return name

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=_element_type(dtype))


def _translated(g: _Nodes, value: Value, operands: list[Any]) -> str:
    """Every value is `[batch, width]`. An operation that is not listed has the same name in ONNX."""
    step: list[Any] = [value.operation, *operands]
    match step:
        case ("Input",):
            return g("Reshape", value.detail, [-1, value.width])
        case "Take", x if (np.diff(value.detail) == 1).all():
            return g("Slice", x, value.detail[:1], value.detail[-1:] + 1, [1])
        case "Take", x:
            return g("Gather", x, value.detail, axis=1)
        case "Concat", *parts:
            return g("Concat", *parts, axis=1)
        case "Dense", x, weights, *bias:
            return g("Add", g("MatMul", x, weights), *bias) if bias else g("MatMul", x, weights)
        case "Conv", x, weights, bias:
            return _convolved(g, value.detail, x, weights, bias)
        case "Sum", x:
            return g("ReduceSum", x, [1])
        case "Largest", x:
            return g("ReduceMax", x, axes=[1])
        case "ArgMax", x:
            shares = g("Reshape", x, [-1, value.width, value.sources[0].width // value.width])
            return g.cast(g("ArgMax", shares, axis=2, keepdims=0), value.dtype)
        case "Row", number, table:
            return g("Gather", table.astype(value.dtype), g("Reshape", g.cast(number, np.int64), [-1]))
        case "Clip", x, low, high:
            return g("Min", g("Max", x, low), high)
        case "Cast", x:
            return g.cast(x, value.dtype)
    return g(value.operation, *operands)


def _convolved(g: _Nodes, module: Conv, x: str, weights: Array, bias: Array) -> str:
    """ONNX wants channels first, in the images and in the filters."""
    (planes, height, width, channels), size = module.image, module.kernel
    images = g("Transpose", g("Reshape", x, [-1, *module.image]), perm=[0, 1, 4, 2, 3])
    images = g("Reshape", images, [-1, planes * channels, height, width])
    filters = weights.reshape(planes, size, size, channels, -1).transpose(4, 0, 3, 1, 2)
    filters = filters.reshape(module.filters, -1, size, size)
    pads = [0, 0, module.padded[1] - height, module.padded[2] - width]
    y = g("Conv", images, filters, bias, strides=[module.stride] * 2, pads=pads)
    return g("Flatten", g("Transpose", y, perm=[0, 2, 3, 1]), axis=1)


def _declared(port: Port) -> Any:
    from onnx import helper

    return helper.make_tensor_value_info(port.name, _element_type(port.dtype), ["batch", *port.shape])


def _element_type(dtype: Any) -> int:
    from onnx import helper

    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
