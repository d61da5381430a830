"""A policy's memory. Each of its networks has a recurrent cell, and what they carry is one row of numbers.

That row is the last reward and the last action, where those are inputs, and then each cell's h. It is all
zeros when an episode begins. A network takes the features, that row, and a flag that says to start from it.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from purerl.core.records import Array, derived, seal, settings, within
from purerl.core.spaces import offsets
from purerl.nn.modules import Chain, Module
from purerl.nn.network import Network
from purerl.nn.parallel import side_by_side
from purerl.nn.recurrent import GRU

NEEDS_STEP = (
    "This policy has a memory, which must be carried from one step to the next. Use step: "
    "action, memory = purerl.step(policy, memory, observation), with memory=None to start an episode."
)


@settings
class Memory:
    """The form of a memory, for `cells` networks that each carry `size` numbers."""

    size: int
    cells: int
    steps: int
    """The length of the sequences that the networks learn from."""
    sees_reward: bool
    counts: tuple[int, ...]
    numbers: int
    """With `counts`, the parts of the last action. There are none if that is no input."""

    @derived
    def inputs(self) -> int:
        """How many numbers stand before the first h."""
        return self.sees_reward + sum(self.counts) + self.numbers

    @derived
    def width(self) -> int:
        return self.inputs + self.cells * self.size

    @derived
    def flagged(self) -> tuple[Array, Array]:
        """For each flag, the part of the action that it looks at, and the value that it stands for."""
        part = np.repeat(np.arange(len(self.counts)), self.counts)
        return part, np.arange(len(part)) - offsets(self.counts)[part]

    def after(self, action: Array, h: Array) -> Array:
        """The memory that a step leaves, but for its reward. Choices become flags, and numbers stay in ±1."""
        part, value = self.flagged
        parts = [np.zeros((*h.shape[:-1], 1))] if self.sees_reward else []
        parts += [action.take(part, axis=-1) == value] if self.counts else []
        parts += [within(action[..., len(self.counts) :], -1, 1)] if self.numbers else []
        return np.concatenate([*parts, h], axis=-1, dtype=h.dtype)

    def rewarded(self, memory: Array, reward: Array) -> Array:
        """The memory with the step's reward, as sign(r) ln(1 + |r|), which keeps any scale within bounds."""
        if not self.sees_reward:
            return memory
        squeezed = np.sign(reward) * np.log1p(np.abs(reward))
        return np.concatenate([squeezed[..., None], memory[..., 1:]], axis=-1, dtype=memory.dtype)


def with_memory(x: Array, memory: Array, starts: Array | bool) -> Array:
    """What a recurrent network takes."""
    rows = np.empty((*x.shape[:-1], x.shape[-1] + memory.shape[-1] + 1), x.dtype)
    rows[..., : x.shape[-1]], rows[..., x.shape[-1] : -1], rows[..., -1] = x, memory, starts
    return seal(rows)


class Stages(NamedTuple):
    """A recurrent network, for one step: what feeds its cell, the cell, and what reads it."""

    before: Module
    cell: GRU
    after: Chain

    @classmethod
    def of(cls, network: Module) -> "Stages":
        assert isinstance(network, Chain)
        before, cell, *after = network.modules
        assert isinstance(cell, GRU)
        return cls(before, replace(cell, steps=1), Chain(modules=tuple(after)))

    @property
    def core(self) -> Chain:
        return Chain(modules=(self.before, self.cell))


class Stepper:
    """Takes the cells of these networks one step on, and reads the outputs of the first.

    The cells run as one stack, with one more axis for the environments, so each row is multiplied alone.
    """

    def __init__(self, form: Memory, networks: Sequence[Network]) -> None:
        stages, self._form = Stages.of(networks[0].layers), form
        core = stages.core
        each = [network.parameters[..., : core.count] for network in networks[: form.cells]]
        self._cores = Network(layers=core, parameters=np.stack(each, axis=-2)[..., None, :])
        self._readout = Network(
            layers=stages.after, parameters=networks[0].parameters[..., None, core.count :]
        )

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        """For rows `[*stack, env, 1, ...]`: the outputs, and every cell's h side by side."""
        size, cells = self._form.size, self._form.cells
        each, first = rows[..., None, :, :, :].repeat(cells, axis=-4), -cells * size - 1
        for cell in range(1, cells):  # each finds its own h in the place of the first
            own = first + cell * size
            each[..., cell, :, :, first : first + size] = rows[..., own : own + size]
        h, _ = self._cores.layers.forward(self._cores.weights, each)
        outputs, _ = self._readout.layers.forward(self._readout.weights, h[..., 0, :, :, :])
        return outputs[..., 0, :], side_by_side(h[..., 0, :])
