"""Episodes in progress: each is its seed and its actions so far, which is enough to restore any simulator."""

from collections.abc import Sequence

import numpy as np

from purerl.core.records import Array, Frozen, record
from purerl.core.stacks import map_arrays


@record
class Position:
    """Where each environment stands. Every array starts with the axes `[*stack, env]`."""

    seed: Frozen
    """The seed of the episode's reset."""
    age: Frozen
    """Its steps so far."""
    total: Frozen
    """Its reward so far."""
    observation: Frozen
    mask: Frozen


def join_positions(parts: Sequence[Position]) -> Position:
    """Stacked positions of neighbouring environments, as one."""
    return map_arrays(lambda *arrays: np.concatenate(arrays, axis=1), *parts)


def extend_trail(trail: Array | None, actions: Sequence[Array], position: Position) -> Array:
    """The latest actions `[*stack, time, env, parts]`, as many as the oldest episode in progress has had."""
    joined = np.concatenate([*([] if trail is None or not trail.size else [trail]), *actions], axis=-3)
    return joined[..., joined.shape[-3] - position.age.max() :, :, :]


def stack_trails(trails: Sequence[Array]) -> Array:
    """Trails of different lengths as one stack. They end together, so the short ones are padded in front."""
    longest = max(map(len, trails))
    return np.stack([np.pad(trail, ((longest - len(trail), 0), (0, 0), (0, 0))) for trail in trails])
