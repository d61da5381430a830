"""A policy's memory in ONNX: an input `memory`, and an output `next_memory`. It leaves out the critic's."""

from typing import Any

import numpy as np

from purerl.deploy.onnx_modules import Graph, through
from purerl.policies import Policy
from purerl.policies.recurrent_policy import RecurrentPolicy, Stages


def memory_inputs(policy: Policy) -> dict[str, tuple[int, ...]]:
    """The name and shape of each further input, all of them float32."""
    if not isinstance(policy, RecurrentPolicy):
        return {}
    memory: dict[str, tuple[int, ...]] = {
        "memory": (policy.memory_size - policy.sees_reward - policy.cell.size,)
    }
    return memory | {"reward": ()} if policy.sees_reward else memory


def recurrent_outputs(g: Graph, policy: RecurrentPolicy, x: str) -> tuple[str, str]:
    """The actor's outputs for the normalised features `x`, and its h."""
    actor, stages = policy.model.actor, Stages.of(policy.model.layout.actor)
    like, known = actor.parameters, [x]
    if policy.sees_reward:
        reward = g("Reshape", "reward", [-1, 1])
        squeezed = g("Mul", g("Sign", reward), g("Log", g("Add", g("Abs", reward), np.float32(1))))
        known.append(g.cast(squeezed, like.dtype))
    rows = g("Concat", *known, g.cast("memory", like.dtype), axis=1)
    rows = g("Pad", rows, [0, 0, 0, policy.cell.size + 1])  # the critic's h and the flag are not read
    weights: Any = actor.weights
    h = through(g, stages.core, weights[:2], rows, like)
    return through(g, stages.after, weights[2:], h, like), h


def write_next_memory(g: Graph, policy: RecurrentPolicy, chosen: str, h: str) -> None:
    counts, chosen, parts = policy.decoder.counts, g.cast(chosen, np.float32), []
    if policy.sees_action and counts:
        part, value = policy.flagged
        parts.append(g("Equal", g("Gather", chosen, part, axis=1), value.astype(np.float32)))
    if policy.sees_action and policy.decoder.numbers:
        numbers = g.columns(chosen, slice(len(counts), policy.decoder.low.size))
        parts.append(g("Clip", numbers, np.float32(-1), np.float32(1)))
    memory = g("Concat", *(g.cast(part, np.float32) for part in (*parts, h)), axis=1)
    g.output(memory, "next_memory", np.float32, memory_inputs(policy)["memory"])
