"""A header's self-test: made-up inputs, with what the policy itself answers to them."""

from collections.abc import Iterator
from textwrap import indent

import numpy as np

from purerl.core.keys import derive, generators
from purerl.core.nesting import leaf_columns, nested
from purerl.core.records import Array
from purerl.core.spaces import Box, Choices, leaf_features, leaves, offsets
from purerl.deploy.c_text import Argument, array
from purerl.deploy.program import Program
from purerl.envs.adapters.values import flattener
from purerl.policies import Policy, TablePolicy

CASES, TOLERANCE = 4, 1e-4


def self_test(program: Program, prefix: str, inputs: list[Argument], outputs: list[Argument]) -> str:
    given = _inputs(program, generators(derive(0, "self-test"))[0])
    lines, passed, checks = [], [], []
    for each in inputs:
        lines.append(array(each.name, given[each.port.name]))
        passed.append(f"{each.name}[n]" + "[0]" * each.is_scalar)
    for n, (each, (right, slack)) in enumerate(zip(outputs, _answers(program, given), strict=True), 1):
        real, is_real = np.float64 if each.kind == "double" else np.float32, each.port.dtype.kind == "f"
        lines.append(array(f"right{n}", right.astype(real if is_real else np.int64), each.kind))
        miss = f"{each.name}[i] != right{n}[n][i]"
        if slack.any():
            lines.append(array(f"slack{n}", slack.astype(real)))
            f, kind = ("", "double") if real is np.float64 else ("f", "float")
            miss = f"!(fabs{f}(({kind})({each.name}[i] - right{n}[n][i])) <= slack{n}[i])"
        lines.append(f"{each.kind} {each.name}[{each.port.size}];")
        checks.append(f"    for (int i = 0; i < {each.port.size}; i++)\n        wrong += {miss};")
    call = f"    {prefix}_act({', '.join(passed + [each.name for each in outputs])});"
    lines += ["int wrong = 0;", f"for (int n = 0; n < {CASES}; n++) {{", call, *checks, "}", "return wrong;"]
    return (
        f"/* Acts on {CASES} stored cases, and returns how many outputs differ from purerl's. */\n"
        f"static inline int {prefix}_self_test(void)\n{{\n" + indent("\n".join(lines), "    ") + "\n}"
    )


def _inputs(program: Program, random: np.random.Generator) -> dict[str, Array]:
    """Rows for each input. Observations are like those of training, and masks allow every choice a value."""
    spaces, (centre, spread), parts = program.policy.spaces, _usual(program.policy), list[Array]()
    for leaf, own in leaf_features(spaces.observation):
        if isinstance(leaf, Choices):
            parts.append(leaf.starts + random.integers(leaf.counts, size=(CASES, len(leaf.counts))))
        else:
            drawn = np.clip(
                random.normal(centre[own], spread[own], (CASES, len(leaf.low))), leaf.low, leaf.high
            )
            parts.append(drawn if np.dtype(leaf.dtype).kind == "f" else np.rint(drawn))
    rows = {"observation": np.concatenate(parts, axis=1)}
    for port in program.inputs[1:]:
        rows[port.name] = random.uniform(-1, 1, (CASES, port.size))
    if "noise" in rows:
        rows["noise"] = np.abs(rows["noise"])
    if "mask" in rows:
        rows["mask"], counts = rows["mask"] > 0, spaces.action_counts
        kept = offsets(counts) + random.integers(counts, size=(CASES, len(counts)))
        np.put_along_axis(rows["mask"], kept, True, axis=1)
    return {port.name: rows[port.name].astype(port.dtype) for port in program.inputs}


def _usual(policy: Policy) -> tuple[Array, Array]:
    """The centre and the spread of each feature."""
    centre, spread = np.zeros(policy.spaces.features), np.ones(policy.spaces.features)
    if isinstance(policy, TablePolicy):
        for axis in policy.axes:
            spread[axis.first_feature] = axis.spacing * (axis.points - 1) / 4
            centre[axis.first_feature] = axis.low + 2 * spread[axis.first_feature]
    elif policy.observations is not None:
        return policy.observations.mean, np.sqrt(policy.observations.variance)
    return centre, spread


def _answers(program: Program, given: dict[str, Array]) -> Iterator[tuple[Array, Array]]:
    """For each output, its rows, and how far each of its numbers may be off."""
    policy, spaces = program.policy, program.policy.spaces
    space, mask = spaces.observation, given.get("mask")
    parts = zip(leaves(space), leaf_columns(space), strict=True)
    raw = (given["observation"][:, own].reshape((CASES, *leaf.shape)) for leaf, own in parts)
    x = flattener(space)(nested(space, raw), (CASES,)).astype(np.float64)
    if mask is None and spaces.masks == "observed":
        mask = x[:, spaces.mask_features] >= 0.5
    memory = np.zeros((CASES, policy.memory_size), np.float32)
    carried = slice(int(policy.sees_reward), policy.sees_reward + program.outputs[-1].size)
    if "memory" in given:
        memory[:, carried] = given["memory"]
    if "reward" in given:
        memory = policy.rewarded(memory, given["reward"][:, 0])
    if (noise := given.get("noise")) is not None:
        noise = np.hstack([-np.log(-np.log(noise[:, : spaces.mask_size])), noise[:, spaces.mask_size :]])
    chosen, memory = policy.step(memory, x, noise=noise, mask=mask)
    actions = policy.for_env(chosen).reshape(CASES, -1)
    for port, own in zip(program.outputs, leaf_columns(spaces.action), strict=False):
        slack = TOLERANCE * policy.decoder.scale[own] * isinstance(port.space, Box)
        if port.dtype.kind == "f":  # an action far from 0 is rounded more coarsely
            slack += 4 * max(np.finfo(port.dtype).eps, 2.0**-20) * np.abs(actions[:, own]).max(axis=0)
        yield actions[:, own], slack
    if "memory" in given:
        yield memory[:, carried], np.full(program.outputs[-1].size, TOLERANCE)
