"""A policy as one ONNX model: raw observations in, greedy actions out."""

from collections.abc import Callable
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.core.spaces import Choices, Group, Space, flat_size, is_one_hot, leaves, offsets
from purerl.nn.categorical import NEVER, CategoricalHead
from purerl.nn.gaussian import GaussianHead
from purerl.nn.modules import NORM_EPSILON, Activation, Chain, Constants, Dense, LayerNorm, Layers
from purerl.nn.moments import CLIP
from purerl.policies import NetworkPolicy, Policy, TablePolicy, as_policy
from purerl.policies.greedy import EpsilonGreedy
from purerl.policies.separate_heads import SeparateHeads
from purerl.runs.folder import load_policy
from purerl.system import files
from purerl.system.extras import require

OPSET, IR_VERSION = 17, 8


class _Graph:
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

        self.constants.append(
            numpy_helper.from_array(np.array(value, order="C"), f"constant{len(self.constants)}")
        )
        return f"constant{len(self.constants) - 1}"

    def cast(self, value: str, dtype: Any) -> str:
        return self("Cast", value, to=_element_type(dtype))

    def clip(self, value: str, low: Any, high: Any) -> str:
        return self("Min", self("Max", value, np.asarray(low, float)), np.asarray(high, float))


def export_onnx(policy: Policy | str | Path, path: str | Path, *, masks: bool = False) -> Path:
    """Write a policy, or a run folder's, as a model from `observation` to `action`.

    The input is `[batch, *space.shape]`. For a Dict or Tuple it is `[batch, n]`: the raw numbers of its
    parts, side by side. It is float32, unless that would lose the signal. With `masks`, or if the policy
    trained with masks beside its observations, a second input `mask` takes each row's flat action mask.
    """
    require("onnx", "Exporting to ONNX", "onnx")
    from onnx import helper

    policy = load_policy(policy) if isinstance(policy, str | Path) else as_policy(policy)
    path, spaces, g = files.output_file(path, kind=".onnx"), policy.spaces, _Graph()
    if masks and not spaces.mask_size:
        raise InputError("This policy's actions are a Box, which has no masks.")
    masks = masks or spaces.masks == "given"
    x, mask = _features(g, spaces.observation), "mask" if masks else None
    if spaces.masks == "observed" and not masks:
        mask = g("Greater", g("Gather", x, spaces.mask_features, axis=1), 0.5)
    chosen = (
        _from_table(g, policy, x, mask)
        if isinstance(policy, TablePolicy)
        else _from_network(g, policy, x, mask)
    )
    decoder = policy.decoder
    scaled = g("Mul", g.cast(chosen, np.float64), decoder.scale.astype(float))
    action = g.clip(g("Add", scaled, decoder.offset.astype(float)), decoder.low, decoder.high)
    action = g.cast(action if decoder.dtype.kind == "f" else g("Round", action), decoder.dtype)
    g("Reshape", action, [-1, *decoder.shape])
    g.nodes[-1].output[0] = "action"

    def port(name: str, dtype: Any, shape: tuple[int, ...]) -> Any:
        return helper.make_tensor_value_info(name, _element_type(dtype), ["batch", *shape])

    inputs = [port("observation", _input_dtype(policy), _raw_shape(spaces.observation))]
    inputs += [port("mask", bool, (spaces.mask_size,))] * masks
    graph = helper.make_graph(
        g.nodes, "policy", inputs, [port("action", decoder.dtype, decoder.shape)], g.constants
    )
    opsets = [helper.make_opsetid("", OPSET)]
    model = helper.make_model(
        graph,
        opset_imports=opsets,
        ir_version=IR_VERSION,
        producer_name="purerl",
        doc_string=input_layout(policy, masks=masks),
    )
    files.write(path, model.SerializeToString())
    return path


def input_layout(policy: Policy, *, masks: bool = False) -> str:
    """What the model's inputs hold. Gymnasium sorts a plain dict's keys, which is easy to miss."""
    space = policy.spaces.observation
    text = f"observation: {_input_dtype(policy)} [{', '.join(map(str, ['batch', *_raw_shape(space)]))}]"
    if isinstance(space, Group):
        text += f", in the order {', '.join(_columns(space, ''))}"
    if masks or policy.spaces.masks == "given":
        text += f"\nmask: bool [batch, {policy.spaces.mask_size}]"
    return text


def _input_dtype(policy: Policy) -> str:
    """float64 only where rounding to float32 would move a feature by over a thousandth of its spread."""
    parts = list(leaves(policy.spaces.observation))
    if any(
        abs(start) + n > 2**24
        for leaf in parts
        if isinstance(leaf, Choices)
        for start, n in zip(leaf.starts, leaf.counts, strict=True)
    ):
        return "float64"
    size, spread = np.zeros(policy.spaces.features), np.zeros(policy.spaces.features)
    if isinstance(policy, TablePolicy):
        for axis in policy.axes:
            size[axis.first_feature], spread[axis.first_feature] = abs(axis.low), axis.spacing
    elif policy.observations is not None:
        size, spread = np.abs(policy.observations.mean), np.sqrt(policy.observations.variance)
    wide = np.repeat([not np.can_cast(leaf.dtype, np.float32) for leaf in parts], list(map(flat_size, parts)))
    limits = np.finfo(np.float32)
    lost = (spread > 0) & (np.maximum(size * float(limits.eps), float(limits.tiny)) > spread / 1000)
    # A constant must stay the very same number, or it would count as far from its mean.
    with np.errstate(over="ignore"):
        lost |= ((spread == 0) & (size.astype(np.float32) != size)) | (
            size + CLIP * spread > float(limits.max)
        )
    return "float64" if (wide & lost).any() else "float32"


def _columns(space: Space, name: str) -> list[str]:
    if not isinstance(space, Group):
        return [f"{name} ({prod(space.shape)})"]
    parts = zip(space.keys, space.parts, strict=True)
    return [column for key, part in parts for column in _columns(part, f"{name}[{key!r}]")]


def _element_type(dtype: Any) -> int:
    from onnx import helper

    return int(helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))


def _raw_shape(space: Space) -> tuple[int, ...]:
    return (sum(prod(leaf.shape) for leaf in leaves(space)),) if isinstance(space, Group) else space.shape


def _features(g: _Graph, space: Space) -> str:
    """Gymnasium's flattening: each feature copies one raw number, or tests it for one value."""
    source: list[int] = []
    equals: list[float] = []
    for number, values in enumerate(each for leaf in leaves(space) for each in _one_hot_values(leaf)):
        source += [number] * len(values)
        equals += values
    raw = g.cast(g("Reshape", "observation", [-1, source[-1] + 1]), np.float64)
    if not (one_hot := ~np.isnan(equals)).any():
        return raw
    spread = g("Gather", raw, source, axis=1)
    hit = g("Less", g("Abs", g("Sub", spread, np.nan_to_num(equals))), 0.5)
    return g("Where", one_hot, g.cast(hit, np.float64), spread)


def _one_hot_values(leaf: Any) -> list[list[float]]:
    if isinstance(leaf, Choices) and is_one_hot(leaf):
        return [
            list(map(float, range(start, start + n)))
            for start, n in zip(leaf.starts, leaf.counts, strict=True)
        ]
    return [[np.nan]] * prod(leaf.shape)


def _dense(g: _Graph, module: Dense, weights: Any, x: str, like: Array) -> str:
    return g("Add", g("MatMul", x, weights[0]), weights[1])  # it broadcasts over an axis of separate heads


def _activation(g: _Graph, module: Activation, weights: Any, x: str, like: Array) -> str:
    return x if module.function == "linear" else g(module.function.capitalize(), x)


def _layer_norm(g: _Graph, module: LayerNorm, weights: Any, x: str, like: Array) -> str:
    x = g("Sub", x, g("ReduceMean", x, axes=[-1])) if module.centre else x
    variance = g("Add", g("ReduceMean", g("Mul", x, x), axes=[-1]), np.asarray(NORM_EPSILON, like.dtype))
    return g("Div", x, g("Sqrt", variance))


def _constants(g: _Graph, module: Constants, weights: Any, x: str, like: Array) -> str:
    zero = g("Mul", g("Gather", x, [0], axis=-1), np.zeros((), like.dtype))
    return g("Concat", x, g("Add", zero, weights[..., None, :]), axis=-1)


def _in_order(g: _Graph, module: Chain | Layers, weights: Any, x: str, like: Array) -> str:
    for step, own in zip(module.steps, weights, strict=True):
        x = _MODULES[type(step)](g, step, own, x, like)
    return x


_MODULES: dict[type, Callable[..., str]] = {
    Dense: _dense,
    Activation: _activation,
    LayerNorm: _layer_norm,
    Constants: _constants,
    Chain: _in_order,
    Layers: _in_order,
}
"""What each module is in ONNX. `like` has the network's dtype."""


def _from_network(g: _Graph, policy: NetworkPolicy, x: str, mask: str | None) -> str:
    if (moments := policy.observations) is not None:
        x = g.clip(g("Div", g("Sub", x, moments.mean), moments.std), -CLIP, CLIP)
    actor, dtype = policy.model.actor, policy.model.parameters.dtype
    x = _MODULES[type(actor.layers)](g, actor.layers, actor.weights, g.cast(x, dtype), actor.parameters)
    if isinstance(policy, EpsilonGreedy):
        return _best_action(g, policy, x, mask, dtype)
    if not isinstance(actor.head, CategoricalHead):
        x = g("Gather", x, np.arange(actor.head.parts), axis=-1)  # the means
        x = x if isinstance(actor.head, GaussianHead) else g("Tanh", x)
    if isinstance(policy, SeparateHeads):
        x = g("Flatten", g("Transpose", x, perm=[1, 0, 2]), axis=1)
    if not (counts := policy.decoder.counts):
        return x
    if mask:
        x = g("Where", mask, x, np.array(NEVER, dtype))
    # Short choices repeat their last logit, which ArgMax never prefers to the first of equals.
    places: Array = offsets(counts)[:, None] + np.minimum(
        np.arange(max(counts)), np.array(counts)[:, None] - 1
    )
    return g("ArgMax", g("Gather", x, places, axis=1), axis=2, keepdims=0)


def _from_table(g: _Graph, policy: TablePolicy, x: str, mask: str | None) -> str:
    state = g("Mul", g("Gather", x, 0, axis=1), 0.0)
    for axis in policy.axes:
        if axis.one_hot:
            flags = g("Gather", x, axis.first_feature + np.arange(axis.points), axis=1)
            point = g("MatMul", flags, np.arange(axis.points, dtype=float))
        else:
            place = g("Div", g("Sub", g("Gather", x, axis.first_feature, axis=1), axis.low), axis.spacing)
            point = g.clip(g("Round", place), 0, axis.points - 1)
        state = g("Add", g("Mul", state, float(axis.points)), point)
    return _best_action(g, policy, g("Gather", policy.q, g.cast(state, np.int64)), mask, policy.q.dtype)


def _best_action(g: _Graph, policy: EpsilonGreedy, q: str, mask: str | None, dtype: Any) -> str:
    if mask:
        flags = g("Gather", g.cast(mask, np.float32), policy.mask_places, axis=1)
        q = g(
            "Where",
            g.cast(g("ReduceMin", flags, axes=[2], keepdims=0), bool),
            q,
            np.array(NEVER, dtype),
        )
    return g("Gather", policy.parts, g("ArgMax", q, axis=1, keepdims=0))
