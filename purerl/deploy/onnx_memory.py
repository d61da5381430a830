"""A policy's memory in ONNX: an input `memory`, and an output `next_memory`. It leaves out the critic's."""

from typing import Any

import numpy as np

from purerl.deploy.onnx_modules import Graph, through
from purerl.nn.network import Network
from purerl.policies import NetworkPolicy, Policy
from purerl.policies.memory import Memory, Stages


def memory_inputs(policy: Policy) -> dict[str, tuple[int, ...]]:
    """The name and shape of each further input, all of them float32."""
    if not isinstance(policy, NetworkPolicy) or not (form := policy.memory):
        return {}
    memory: dict[str, tuple[int, ...]] = {"memory": (_exported_width(form),)}
    return memory | {"reward": ()} if form.sees_reward else memory


def _exported_width(form: Memory) -> int:
    return form.inputs - form.sees_reward + form.size


def recurrent_outputs(g: Graph, form: Memory, network: Network, x: str) -> tuple[str, str]:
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


def write_next_memory(g: Graph, form: Memory, chosen: str, h: str) -> None:
    chosen, parts = g.cast(chosen, np.float32), []
    if form.counts:
        part, value = form.flagged
        parts.append(g("Equal", g("Gather", chosen, part, axis=1), value.astype(np.float32)))
    if form.numbers:
        numbers = g.columns(chosen, slice(len(form.counts), len(form.counts) + form.numbers))
        parts.append(g("Clip", numbers, np.float32(-1), np.float32(1)))
    memory = g("Concat", *(g.cast(part, np.float32) for part in (*parts, h)), axis=1)
    g.output(memory, "next_memory", np.float32, (_exported_width(form),))
