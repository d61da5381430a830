"""Episodes in progress: each is its seed and its actions so far, which is enough to restore any simulator."""

from collections.abc import Sequence

import numpy as np

from purerl.core.records import Frozen, record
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
    memory: Frozen | None = None
    """What the policy remembers of the episode, if it has a memory."""


def join_positions(parts: Sequence[Position]) -> Position:
    """Stacked positions of neighbouring environments, as one."""
    return map_arrays(lambda *arrays: np.concatenate(arrays, axis=1), *parts)
