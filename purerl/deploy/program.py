"""A policy described once for every export: from raw observations to greedy actions."""

from dataclasses import replace
from math import prod
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from purerl.core.errors import InputError
from purerl.core.nesting import leaf_columns
from purerl.core.records import Array
from purerl.core.spaces import Choices, Space, is_one_hot, leaves, offsets
from purerl.deploy.graph import Value, apply, argmax, cast, concat, row, total
from purerl.deploy.graph_modules import through
from purerl.deploy.ports import Port, input_ports, output_ports
from purerl.nn.categorical import NEVER, CategoricalHead
from purerl.nn.gaussian import GaussianHead
from purerl.nn.mixed import MixedHead
from purerl.nn.moments import CLIP
from purerl.nn.squashed import DeterministicHead, SquashedHead
from purerl.policies import POLICIES, NetworkPolicy, Policy, TablePolicy, policy_for
from purerl.policies.greedy import EpsilonGreedy
from purerl.policies.lineup import Seat
from purerl.policies.memory import Memory, Stages
from purerl.policies.table_policy import Axis
from purerl.runs.disk.folder import load_policy

UNIFORM = 1e-30, 1 - 2**-24
"""Noise is held within these, where both of its logarithms are finite."""


class Program(NamedTuple):
    """`results` has a value for each of the `outputs`. A target casts it to that port's type."""

    policy: Policy
    inputs: list[Port]
    outputs: list[Port]
    results: list[Value]


def program_of(policy: Policy | str | Path, *, masks: bool = False, player: Any = None) -> Program:
    """What a policy, or a run folder's, computes for one observation."""
    policy = policy_for(load_policy(policy) if isinstance(policy, str | PathLike) else policy, player)
    if type(policy) not in POLICIES.values():
        raise InputError(
            f"A {type(policy).__name__} is not one of purerl's policies, so it cannot be exported."
        )
    inputs, spaces = input_ports(policy, masks=masks), policy.spaces
    given = {port.name: Value("Input", (), port.size, port.dtype, port.name) for port in inputs}
    x, mask = _features(spaces.observation, given["observation"]), given.get("mask")
    if mask is None and spaces.masks == "observed":
        mask = apply("GreaterOrEqual", x[spaces.mask_features], 0.5).noted("The observation's own mask.")
    if isinstance(policy, TablePolicy):
        results = _actions(policy, _from_table(policy, given["observation"], x, mask))
    elif policy.memory:
        outputs, h = _recalled(policy, policy.memory, _normalised(policy, x), given)
        chosen = _chosen(policy, [outputs], mask, given.get("noise"))
        results = [*_actions(policy, chosen), _next_memory(policy.memory, chosen, h)]
    else:
        x, layers = _normalised(policy, x), policy.model.acting.layers
        heads = np.atleast_2d(policy.model.acting.parameters)  # separate heads are a stack of networks
        each = [through(layers, layers.split(parameters), x) for parameters in heads]
        results = _actions(policy, _chosen(policy, each, mask, given.get("noise")))
    return Program(policy, inputs, output_ports(policy), results)


def _features(space: Space, raw: Value) -> Value:
    """Gymnasium's flattening: numbers are copied, and a choice becomes a flag for each of its values."""
    if not any(map(is_one_hot, leaves(space))):
        return raw
    parts = []
    for leaf, own in zip(leaves(space), leaf_columns(space), strict=True):
        if isinstance(leaf, Choices) and is_one_hot(leaf):
            parts.append(cast(_flags(apply("Round", raw[own]), leaf.counts, leaf.starts), raw.dtype))
        else:
            parts.append(raw[own])
    return concat(parts)


def _flags(choices: Value, counts: tuple[int, ...], starts: tuple[int, ...]) -> Value:
    values = np.concatenate([start + np.arange(n) for start, n in zip(starts, counts, strict=True)])
    return apply("Equal", choices[np.repeat(np.arange(len(counts)), counts)], values)


def _normalised(policy: NetworkPolicy, x: Value) -> Value:
    """What rounding takes from a mean is subtracted on its own, so a small signal on a large one survives."""
    if isinstance(policy, Seat) and policy.appended:
        x = concat([x, (x[np.zeros(len(policy.appended), int)] * 0 + policy.appended).noted("Who it is.")])
    if (moments := policy.observations) is None:
        return cast(x, policy.model.dtype)
    limits, rounded = np.finfo(x.dtype), moments.mean.astype(x.dtype)
    x, rest = x - rounded, moments.mean - rounded
    if (np.abs(rest) > limits.eps * moments.std).any():
        x -= rest
    x = apply("Clip", x * np.minimum(1 / moments.std, limits.max), -CLIP, CLIP)
    return cast(x, policy.model.dtype).noted("The observation, normalised as in training.")


def _recalled(policy: NetworkPolicy, form: Memory, x: Value, given: dict[str, Value]) -> tuple[Value, Value]:
    """The acting network's outputs for the normalised features `x`, and its h."""
    network, known = policy.model.acting, [x]
    if form.sees_reward:
        reward = given["reward"]
        known.append(cast(apply("Sign", reward) * apply("Log", apply("Abs", reward) + 1), x.dtype))
    unread = x[np.zeros((form.cells - 1) * form.size + 1, int)]  # in the place of other cells and the flag
    stages = Stages.of(network.layers)
    h = through(stages.core, network.weights[:2], concat([*known, cast(given["memory"], x.dtype), unread]))
    return through(stages.after, network.weights[2:], h), h


def _next_memory(form: Memory, chosen: Value, h: Value) -> Value:
    parts = [_flags(chosen, form.counts, (0,) * len(form.counts))] if form.counts else []
    if form.numbers:
        parts.append(apply("Clip", chosen[len(form.counts) :], -1, 1))
    return concat(cast(part, np.float32) for part in (*parts, h))


def _chosen(policy: NetworkPolicy, outputs: list[Value], mask: Value | None, noise: Value | None) -> Value:
    """The action as a rollout holds it, from the outputs of each head."""
    outputs = outputs if noise is None else [_perturbed(policy, outputs[0], noise)]
    if isinstance(policy, EpsilonGreedy):
        return _best_action(policy, outputs[0], mask)
    if isinstance(head := policy.model.actor.head, CategoricalHead):
        return _best_choices(policy.decoder.counts, concat(outputs), mask)
    if isinstance(head, MixedHead):
        logits, rest = outputs[0][: head.choices.outputs], outputs[0][head.choices.outputs :]
        return concat([_best_choices(head.choices.counts, logits, mask), _means(head.numbers, rest)])
    return concat(_means(head, x) for x in outputs)


def _perturbed(policy: NetworkPolicy, x: Value, noise: Value) -> Value:
    """Outputs whose greedy action is a sample: a logit gains −ln(−ln u), and a mean σ times its noise."""
    flags, numbers, parts = policy.spaces.mask_size, policy.decoder.numbers, []
    if flags:
        u = apply("Clip", noise[:flags], *UNIFORM)
        parts.append((x[:flags] - apply("Log", apply("Log", u) * -1)).noted("Logits with Gumbel noise."))
    if numbers:
        parts.append(x[flags : flags + numbers] + apply("Exp", x[flags + numbers :]) * noise[flags:])
    return concat(parts)


def _means(head: GaussianHead | SquashedHead | DeterministicHead, x: Value) -> Value:
    return x[: head.parts] if isinstance(head, GaussianHead) else apply("Tanh", x[: head.parts])


def _masked(x: Value, allowed: Value | None) -> Value:
    return x if allowed is None else apply("Where", allowed, x, NEVER).noted("Forbidden actions never win.")


def _best_choices(counts: tuple[int, ...], x: Value, mask: Value | None) -> Value:
    # Short choices repeat their last logit, which is never preferred to the first of equals.
    places = offsets(counts)[:, None] + np.minimum(np.arange(max(counts)), np.array(counts)[:, None] - 1)
    return argmax(_masked(x, mask)[places.ravel()], len(counts))


def _best_action(policy: EpsilonGreedy, q: Value, mask: Value | None) -> Value:
    allowed = None
    if mask is not None:
        for places in policy.mask_places.T:
            allowed = mask[places] if allowed is None else apply("And", allowed, mask[places])
    best = argmax(_masked(q, allowed))
    return best if policy.parts.shape[1] == 1 else row(best, policy.parts).noted("That action's parts.")


def _from_table(policy: TablePolicy, raw: Value, x: Value, mask: Value | None) -> Value:
    """Only the order of a state's values matters, and without masks only its best action."""
    columns = [
        (start, n)
        for leaf in leaves(policy.spaces.observation)
        for start, n in (
            zip(leaf.starts, leaf.counts, strict=True)
            if isinstance(leaf, Choices) and is_one_hot(leaf)
            else [(0, 1)] * prod(leaf.shape)
        )
    ]
    firsts, state = offsets(tuple(n for _, n in columns)), None
    for axis in policy.axes:
        if axis.one_hot or axis.points == 1:
            column = int(firsts.searchsorted(axis.first_feature, "right")) - 1
            point = apply("Clip", apply("Round", raw[column] - columns[column][0]), 0, axis.points - 1)
        else:
            passed = apply("GreaterOrEqual", x[axis.first_feature], _edges(policy, axis, x.dtype))
            point = total(cast(passed, x.dtype))
        state = point if state is None else state * axis.points + point
        state = state.noted(f"The table's row, with an axis of {axis.points} points taken in.")
    assert state is not None
    if mask is None:
        return row(state, policy.parts[policy.q.argmax(axis=-1)]).noted("That row's best action.")
    places = np.argsort(-policy.q, axis=-1, kind="stable").argsort(axis=-1)
    ranks = row(state, places.max() - places).noted("The ranks of that row's actions.")
    return _best_action(policy, ranks, mask)


def _edges(policy: TablePolicy, axis: Axis, dtype: np.dtype[Any]) -> Array:
    """The least number that belongs to each point but the first.

    Bisecting the policy's own rule keeps a number that lies midway, as 0 often does, on the same side.
    """
    alone, before = replace(policy, axes=(replace(axis, first_feature=0),)), np.arange(axis.points - 1)
    low, high = ((axis.low + axis.spacing * point).astype(dtype) for point in (before, before + 1))
    for _ in range(64):
        middle = low / 2 + high / 2
        is_past = alone.state_of(middle[:, None].astype(float)) > before
        low, high = np.where(is_past, low, middle), np.where(is_past, middle, high)
    return high


def _actions(policy: Policy, chosen: Value) -> list[Value]:
    """The decoder, for each simple part. It is float64 only if the part is, or if float32 cannot hold it."""
    decoder, space, parts = policy.decoder, policy.spaces.action, []
    order = np.arange(chosen.width) if decoder.order is None else decoder.order
    for leaf, own in zip(leaves(space), leaf_columns(space), strict=True):
        low, high, is_whole = decoder.low[own], decoder.high[own], np.dtype(leaf.dtype).kind != "f"
        is_wide = leaf.dtype == "float64" or (is_whole and np.abs([low, high]).max() > 2**24)
        action = cast(chosen[order[own]], np.float64 if is_wide else np.float32)
        action = action * decoder.scale[own] + decoder.offset[own]
        if not isinstance(leaf, Choices):
            action = apply("Clip", action, low, high)
            action = apply("Round", action) if is_whole else action
        parts.append(action)
    return parts
