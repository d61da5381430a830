"""How a network is put together for its spaces: what stands between the observation and its dense layers."""

from typing import NamedTuple

from purerl.core.spaces import Spaces
from purerl.nn.modules import Module
from purerl.nn.parallel import Branch, Parallel
from purerl.nn.recurrent import GRU


class Front(NamedTuple):
    """The first modules of a network, and how many features they pass on."""

    modules: tuple[Module, ...]
    outputs: int


def recurrent_front(spaces: Spaces, *, extras: int, size: int, steps: int, is_critic: bool) -> Front:
    """For a `RecurrentPolicy`'s rows: the features, `extras` more inputs, two memories and a flag."""
    memories = spaces.features + extras
    own, flag = memories + size * is_critic, memories + 2 * size
    branches = (
        Branch(start=0, stop=memories),
        Branch(start=own, stop=own + size),
        Branch(start=flag, stop=flag + 1),
    )
    picked = Parallel(inputs=flag + 1, branches=branches)
    return Front((picked, GRU(inputs=memories, size=size, steps=steps)), size)
