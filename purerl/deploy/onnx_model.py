"""A policy as one ONNX model: raw observations in, greedy actions out."""

from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.nesting import leaf_columns, leaf_names
from purerl.core.records import Array
from purerl.core.spaces import Choices, Group, Space, flat_size, is_one_hot, leaves, offsets
from purerl.deploy.onnx_modules import Graph, port, through
from purerl.nn.categorical import NEVER, CategoricalHead
from purerl.nn.gaussian import GaussianHead
from purerl.nn.mixed import MixedHead
from purerl.nn.moments import CLIP
from purerl.nn.network import Network
from purerl.nn.squashed import DeterministicHead, SquashedHead
from purerl.policies import POLICIES, NetworkPolicy, Policy, TablePolicy, as_policy
from purerl.policies.greedy import EpsilonGreedy
from purerl.policies.memory import Memory, Stages
from purerl.policies.separate_heads import SeparateHeads
from purerl.runs.disk.folder import load_policy
from purerl.system import files
from purerl.system.commands import require

OPSET, IR_VERSION = 17, 8


def export_onnx(policy: Policy | str | Path, path: str | Path, *, masks: bool = False) -> Path:
    """Write a policy, or a run folder's, as a model from `observation` to `action`.

    The input is `[batch, *space.shape]`. For a Dict or Tuple it is `[batch, n]`: the raw numbers of its
    parts, side by side. It is float32, unless that would lose the signal. With `masks`, or if the policy
    trained with masks beside its observations, a second input `mask` takes each row's flat action mask.
    A policy with memory also takes `memory`, and gives `next_memory`. A Dict or Tuple of actions has an
    output for each simple part.
    """
    require("onnx", "Exporting to ONNX", "onnx")
    from onnx import helper

    policy = load_policy(policy) if isinstance(policy, str | Path) else as_policy(policy)
    if type(policy) not in POLICIES.values():
        raise InputError(
            f"A {type(policy).__name__} is not one of purerl's policies, so it cannot be exported."
        )
    path, spaces, g = files.output_file(path, kind=".onnx"), policy.spaces, Graph()
    if masks and not spaces.mask_size:
        raise InputError("This policy's actions are a Box, which has no masks.")
    masks = masks or spaces.masks == "given"
    real = np.dtype(_input_dtype(policy))
    x, mask = _features(g, spaces.observation, real), "mask" if masks else None
    if spaces.masks == "observed" and not masks:
        mask = g("Greater", g("Gather", x, spaces.mask_features, axis=1), real.type(0.5))
    if isinstance(policy, TablePolicy):
        _write_actions(g, policy, _from_table(g, policy, x, mask, real))
    elif policy.memory:
        outputs, h = _recurrent_outputs(
            g, policy.memory, policy.model.acting, _normalised(g, policy, x, real)
        )
        _write_actions(g, policy, chosen := _greedy(g, policy, outputs, mask))
        _write_next_memory(g, policy.memory, chosen, h)
    else:
        acting = policy.model.acting
        outputs = through(
            g, acting.layers, acting.weights, _normalised(g, policy, x, real), acting.parameters
        )
        _write_actions(g, policy, _greedy(g, policy, outputs, mask))
    inputs = [port("observation", real, _raw_shape(spaces.observation))]
    inputs += [port("mask", bool, (spaces.mask_size,))] * masks
    inputs += [port(name, np.float32, shape) for name, shape in _memory_inputs(policy).items()]
    graph = helper.make_graph(g.nodes, "policy", inputs, g.outputs, g.constants)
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
        parts = zip(leaf_names(space, ""), leaves(space), strict=True)
        text += ", in the order " + ", ".join(f"{name} ({prod(leaf.shape)})" for name, leaf in parts)
    if masks or policy.spaces.masks == "given":
        text += f"\nmask: bool [batch, {policy.spaces.mask_size}]"
    for name, shape in _memory_inputs(policy).items():
        text += f"\n{name}: float32 [{', '.join(map(str, ['batch', *shape]))}], zero when an episode begins"
    outputs = leaf_names(policy.spaces.action, "action") + ["next_memory"] * bool(_memory_inputs(policy))
    if outputs != ["action"]:
        text += f"\noutputs: {', '.join(outputs)}"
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


def _write_actions(g: Graph, policy: Policy, chosen: str) -> None:
    """The decoder. Each simple part of a Dict or Tuple is an output of its own."""
    decoder, space = policy.decoder, policy.spaces.action
    if decoder.order is not None:
        chosen = g("Gather", chosen, decoder.order, axis=1)
    real = _action_dtype(policy)
    scaled = g("Mul", g.cast(chosen, real), decoder.scale.astype(real))
    action = g.clip(g("Add", scaled, decoder.offset.astype(real)), decoder.low, decoder.high, real)
    for name, leaf, own in zip(leaf_names(space, "action"), leaves(space), leaf_columns(space), strict=True):
        part = g.columns(action, own)
        g.output(part if np.dtype(leaf.dtype).kind == "f" else g("Round", part), name, leaf.dtype, leaf.shape)


def _action_dtype(policy: Policy) -> type:
    """float64 only for an action that is, or for whole numbers that float32 cannot hold."""
    decoder, space = policy.decoder, policy.spaces.action
    for leaf, own in zip(leaves(space), leaf_columns(space), strict=True):
        largest = max(np.abs(decoder.low[own]).max(), np.abs(decoder.high[own]).max())
        if leaf.dtype == "float64" or (np.dtype(leaf.dtype).kind != "f" and largest > 2**24):
            return np.float64
    return np.float32


def _raw_shape(space: Space) -> tuple[int, ...]:
    return (sum(prod(leaf.shape) for leaf in leaves(space)),) if isinstance(space, Group) else space.shape


def _features(g: Graph, space: Space, real: np.dtype[Any]) -> str:
    """Gymnasium's flattening: each feature copies one raw number, or tests it for one value."""
    source: list[int] = []
    equals: list[float] = []
    for number, values in enumerate(each for leaf in leaves(space) for each in _one_hot_values(leaf)):
        source += [number] * len(values)
        equals += values
    raw = g("Reshape", "observation", [-1, source[-1] + 1])
    if not (one_hot := ~np.isnan(equals)).any():
        return raw
    spread = g("Gather", raw, source, axis=1)
    hit = g("Less", g("Abs", g("Sub", spread, np.nan_to_num(equals).astype(real))), real.type(0.5))
    return g("Where", one_hot, g.cast(hit, real), spread)


def _one_hot_values(leaf: Any) -> list[list[float]]:
    if isinstance(leaf, Choices) and is_one_hot(leaf):
        return [
            list(map(float, range(start, start + n)))
            for start, n in zip(leaf.starts, leaf.counts, strict=True)
        ]
    return [[np.nan]] * prod(leaf.shape)


def _normalised(g: Graph, policy: NetworkPolicy, x: str, real: np.dtype[Any]) -> str:
    """What rounding takes from a mean is subtracted on its own, so a small signal on a large one survives."""
    if (moments := policy.observations) is not None:
        rounded = moments.mean.astype(real)
        x = g("Sub", g("Sub", x, rounded), (moments.mean - rounded).astype(real))
        x = g("Mul", x, np.minimum(1 / moments.std, np.finfo(real).max).astype(real))
        x = g.clip(x, -CLIP, CLIP, real)
    return g.cast(x, policy.model.dtype)


def _greedy(g: Graph, policy: NetworkPolicy, x: str, mask: str | None) -> str:
    """The choice that the actor's outputs `x` stand for."""
    dtype = policy.model.dtype
    if isinstance(policy, EpsilonGreedy):
        return _best_action(g, policy, x, mask, dtype)
    if isinstance(head := policy.model.actor.head, MixedHead):
        logits = head.choices.outputs
        choices = _best_choices(g, head.choices.counts, g.columns(x, slice(0, logits)), mask, dtype)
        means = _means(g, head.numbers, g.columns(x, slice(logits, head.outputs)))
        return g("Concat", g.cast(choices, dtype), means, axis=1)
    if not isinstance(head, CategoricalHead):
        x = _means(g, head, x)
    if isinstance(policy, SeparateHeads):
        x = g("Flatten", g("Transpose", x, perm=[1, 0, 2]), axis=1)
    return _best_choices(g, counts, x, mask, dtype) if (counts := policy.decoder.counts) else x


def _means(g: Graph, head: GaussianHead | SquashedHead | DeterministicHead, x: str) -> str:
    means = g.columns(x, slice(0, head.parts))
    return means if isinstance(head, GaussianHead) else g("Tanh", means)


def _best_choices(g: Graph, counts: tuple[int, ...], x: str, mask: str | None, dtype: Any) -> str:
    if mask:
        x = g("Where", mask, x, np.array(NEVER, dtype))
    # Short choices repeat their last logit, which ArgMax never prefers to the first of equals.
    places: Array = offsets(counts)[:, None] + np.minimum(
        np.arange(max(counts)), np.array(counts)[:, None] - 1
    )
    return g("ArgMax", g("Gather", x, places, axis=1), axis=2, keepdims=0)


def _from_table(g: Graph, policy: TablePolicy, x: str, mask: str | None, real: np.dtype[Any]) -> str:
    number = real.type
    state = g("Mul", g("Gather", x, 0, axis=1), number(0))
    for axis in policy.axes:
        if axis.one_hot:
            flags = g("Gather", x, axis.first_feature + np.arange(axis.points), axis=1)
            point = g("MatMul", flags, np.arange(axis.points, dtype=real))
        else:
            place = g("Sub", g("Gather", x, axis.first_feature, axis=1), number(axis.low))
            point = g.clip(g("Round", g("Div", place, number(axis.spacing))), 0, axis.points - 1, real)
        state = g("Add", g("Mul", state, number(axis.points)), point)
    ranks = np.unique(policy.q, return_inverse=True)[1].reshape(policy.q.shape)  # these lose no order
    rows = g("Gather", ranks.astype(np.float32), g.cast(state, np.int64))
    return _best_action(g, policy, rows, mask, np.float32)


def _best_action(g: Graph, policy: EpsilonGreedy, q: str, mask: str | None, dtype: Any) -> str:
    if mask:
        flags = g("Gather", g.cast(mask, np.float32), policy.mask_places, axis=1)
        allowed = g.cast(g("ReduceMin", flags, axes=[2], keepdims=0), bool)
        q = g("Where", allowed, q, np.array(NEVER, dtype))
    return g("Gather", policy.parts, g("ArgMax", q, axis=1, keepdims=0))


def _memory_inputs(policy: Policy) -> dict[str, tuple[int, ...]]:
    """The name and shape of each further input, all of them float32. The critic's memory is left out."""
    if not isinstance(policy, NetworkPolicy) or not (form := policy.memory):
        return {}
    memory: dict[str, tuple[int, ...]] = {"memory": (_exported_width(form),)}
    return memory | {"reward": ()} if form.sees_reward else memory


def _exported_width(form: Memory) -> int:
    return form.inputs - form.sees_reward + form.size


def _recurrent_outputs(g: Graph, form: Memory, network: Network, x: str) -> tuple[str, str]:
    """The acting network's outputs for the normalised features `x`, and its h."""
    stages, like, known = Stages.of(network.layers), network.parameters, [x]
    if form.sees_reward:
        reward = g("Reshape", "reward", [-1, 1])
        squeezed = g("Mul", g("Sign", reward), g("Log", g("Add", g("Abs", reward), np.float32(1))))
        known.append(g.cast(squeezed, like.dtype))
    rows = g("Concat", *known, g.cast("memory", like.dtype), axis=1)
    rows = g("Pad", rows, [0, 0, 0, (form.cells - 1) * form.size + 1])  # no other h is read, nor the flag
    weights: Any = network.weights
    h = through(g, stages.core, weights[:2], rows, like)
    return through(g, stages.after, weights[2:], h, like), h


def _write_next_memory(g: Graph, form: Memory, chosen: str, h: str) -> None:
    chosen, parts = g.cast(chosen, np.float32), []
    if form.counts:
        part, value = form.flagged
        parts.append(g("Equal", g("Gather", chosen, part, axis=1), value.astype(np.float32)))
    if form.numbers:
        numbers = g.columns(chosen, slice(len(form.counts), len(form.counts) + form.numbers))
        parts.append(g("Clip", numbers, np.float32(-1), np.float32(1)))
    memory = g("Concat", *(g.cast(part, np.float32) for part in (*parts, h)), axis=1)
    g.output(memory, "next_memory", np.float32, (_exported_width(form),))
