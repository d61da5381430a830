"""What stands between an observation and a network's dense layers: convolutions, a memory, or nothing."""

from typing import NamedTuple

from purerl.core.spaces import Spaces
from purerl.learning.encoders import Encoder, image_branches
from purerl.nn.modules import Chain, Module
from purerl.nn.parallel import Branch, Parallel
from purerl.nn.recurrent import GRU


class Front(NamedTuple):
    """The first modules of a network, and how many features they pass on."""

    modules: tuple[Module, ...]
    outputs: int

    def then(self, *rest: Module) -> Module:
        """The whole network."""
        modules = self.modules + rest
        return Chain(modules=modules) if len(modules) > 1 else modules[0]


def encoding_front(spaces: Spaces, encoder: Encoder) -> Front:
    """Without an image, it is empty."""
    branches, outputs = image_branches(spaces, encoder)
    encoding = Parallel(inputs=spaces.features, branches=branches)
    return Front((encoding,) if encoding.count else (), outputs)


def recurrent_front(
    spaces: Spaces, encoder: Encoder, *, extras: int, size: int, steps: int, is_critic: bool
) -> Front:
    """For a `RecurrentPolicy`'s rows: the features, `extras` more inputs, two memories and a flag."""
    branches, outputs = image_branches(spaces, encoder)
    memories = spaces.features + extras
    own, flag = memories + size * is_critic, memories + 2 * size
    if extras:
        branches += (Branch(start=spaces.features, stop=memories),)
    branches += Branch(start=own, stop=own + size), Branch(start=flag, stop=flag + 1)
    cell = GRU(inputs=outputs + extras, size=size, steps=steps)
    return Front((Parallel(inputs=flag + 1, branches=branches), cell), size)
