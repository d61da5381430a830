"""The inputs and outputs of an exported policy. Every target takes their names and types from here."""

import re
from collections.abc import Collection
from math import prod
from typing import Any, NamedTuple

import numpy as np

from purerl.core.errors import InputError
from purerl.core.nesting import leaf_names
from purerl.core.spaces import Box, Choices, Group, flat_size, leaves
from purerl.nn.moments import CLIP
from purerl.policies import Policy, TablePolicy
from purerl.policies.lineup import is_sampled


class Port(NamedTuple):
    """An input or an output, for one observation."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    meaning: str
    parts: tuple[tuple[str, int], ...] = ()
    """The name and size of each thing that stands side by side in it."""
    space: Box | Choices | None = None
    """For a part of the action, its space."""

    @property
    def size(self) -> int:
        return prod(self.shape)


def input_ports(policy: Policy, *, masks: bool = False) -> list[Port]:
    spaces, single = policy.spaces, np.dtype(np.float32)
    if masks and not spaces.mask_size:
        raise InputError("This policy's actions are a Box, which has no masks.")
    ports = [_observation_port(policy)]
    if masks or spaces.masks == "given":
        meaning = "1 for each value of each choice that is allowed. Every choice needs one."
        ports.append(Port("mask", np.dtype(bool), (spaces.mask_size,), meaning))
    if width := _memory_width(policy):
        meaning = "Zeros when an episode begins, and then the last next_memory."
        ports.append(Port("memory", single, (width,), meaning))
    if policy.sees_reward:
        ports.append(Port("reward", single, (), "What came with the observation. 0 when an episode begins."))
    if is_sampled(policy):
        kinds = {"uniform from 0 to 1": spaces.mask_size, "standard normal": spaces.action_numbers}
        parts = tuple((name, size) for name, size in kinds.items() if size)
        meaning = "New random numbers for each call. This policy would be easy to exploit without them."
        ports.append(Port("noise", single, (sum(kinds.values()),), meaning, parts))
    return ports


def output_ports(policy: Policy) -> list[Port]:
    """One for each simple part of the action, and then the memory."""
    space, columns = policy.spaces.action, policy.spaces.columns
    meaning = f"{'Sampled' if is_sampled(policy) else 'Greedy'}, in the environment's own units."
    if columns:
        meaning += f" In the table it is {', '.join(map(repr, columns.action))}."
        meaning += _texts(policy, columns.action)
    ports = [
        Port(name, np.dtype(leaf.dtype), leaf.shape, meaning, space=leaf)
        for name, leaf in zip(leaf_names(space, "action"), leaves(space), strict=True)
    ]
    if width := _memory_width(policy):
        ports.append(Port("next_memory", np.dtype(np.float32), (width,), "The memory for the next step."))
    return ports


def _observation_port(policy: Policy) -> Port:
    space, dtype = policy.spaces.observation, np.dtype(_input_dtype(policy))
    meaning = "Raw and finite, as the environment gives it. A choice is its number."
    sizes, columns = [prod(leaf.shape) for leaf in leaves(space)], policy.spaces.columns
    parts = tuple(zip(leaf_names(space, ""), sizes, strict=True)) if isinstance(space, Group) else ()
    if columns and not all(re.fullmatch(r"observation(_\d+)?", name) for name in columns.observation):
        parts, meaning = (
            tuple((name, 1) for name in columns.observation),
            meaning + _texts(policy, columns.observation),
        )
    return Port(
        "observation", dtype, (sum(sizes),) if isinstance(space, Group) else space.shape, meaning, parts
    )


def _texts(policy: Policy, names: Collection[str]) -> str:
    """Which number stands for which text, in those of these columns that held text."""
    texts = policy.spaces.columns.texts if policy.spaces.columns else ()
    numbered = (
        (name, (f"{i} is {each!r}" for i, each in enumerate(values)))
        for name, values in texts
        if name in names
    )
    return "".join(f" In {name!r}, {', '.join(values)}." for name, values in numbered)


def _memory_width(policy: Policy) -> int:
    """The last action and the acting network's h. The reward is an input of its own."""
    if isinstance(policy, TablePolicy) or not (form := policy.memory):
        return 0
    return form.inputs - form.sees_reward + form.size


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
        size, spread = (
            np.abs(policy.observations.mean[: size.size]),
            np.sqrt(policy.observations.variance[: size.size]),
        )
    wide = np.repeat([not np.can_cast(leaf.dtype, np.float32) for leaf in parts], list(map(flat_size, parts)))
    limits = np.finfo(np.float32)
    lost = (spread > 0) & (np.maximum(size * float(limits.eps), float(limits.tiny)) > spread / 1000)
    # A constant must stay the very same number, or it would count as far from its mean.
    with np.errstate(over="ignore"):
        lost |= ((spread == 0) & (size.astype(np.float32) != size)) | (
            size + CLIP * spread > float(limits.max)
        )
    return "float64" if (wide & lost).any() else "float32"
