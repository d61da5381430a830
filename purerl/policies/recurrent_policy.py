"""A policy that remembers. Its actor and its critic each have a recurrent cell.

A memory is one row: the last reward and the last action, where those are inputs, then the actor's h and the
critic's. It is all zeros when an episode begins.
"""

from dataclasses import replace
from typing import Literal, NamedTuple, cast

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array, derived, record, seal, within
from purerl.core.spaces import offsets
from purerl.nn.modules import Chain, Module
from purerl.nn.network import Network, forward
from purerl.nn.recurrent import GRU
from purerl.policies.network_policy import NetworkPolicy

NEEDS_STEP = (
    "This policy has a memory, which must be carried from one step to the next. Use step: "
    "action, memory = purerl.step(policy, memory, observation), with memory=None to start an episode."
)


class Stages(NamedTuple):
    """A recurrent network, for one step: what feeds its cell, the cell, and what reads it."""

    before: Module
    cell: GRU
    after: Chain

    @classmethod
    def of(cls, network: Module | None) -> "Stages":
        assert isinstance(network, Chain)
        before, cell, *after = network.modules
        assert isinstance(cell, GRU)
        return cls(before, replace(cell, steps=1), Chain(modules=tuple(after)))

    @property
    def core(self) -> Chain:
        return Chain(modules=(self.before, self.cell))


@record
class RecurrentPolicy(NetworkPolicy):
    """Its networks take `rows`. Act with `step`."""

    kind: Literal["recurrent"] = "recurrent"  # type: ignore[assignment]
    sees_action: bool = False
    sees_reward: bool = False

    @derived
    def cell(self) -> GRU:
        return cast(GRU, cast(Chain, self.model.layout.actor).modules[1])

    @derived
    def memory_size(self) -> int:
        action = self.decoder.coded_size * self.sees_action
        return self.sees_reward + action + 2 * self.cell.size

    def rows(self, observation: Array, memory: Array, starts: Array | bool = True) -> Array:
        """What the networks take, `[*stack, time, env, ...]`: the features, the memory and a flag."""
        x = self.inputs(observation)
        rows = np.empty((*x.shape[:-1], x.shape[-1] + memory.shape[-1] + 1), x.dtype)
        rows[..., : x.shape[-1]], rows[..., x.shape[-1] : -1], rows[..., -1] = x, memory, starts
        return seal(rows)

    def step(
        self, memory: Array, observation: Array, *, noise: Array | None = None, mask: Array | None = None
    ) -> tuple[Array, Array]:
        """As `choose`, but also the memory for the next step, which `rewarded` completes."""
        size, own = self.cell.size, self.rows(observation[..., None, :], memory[..., None, :])
        # Both cells run as one stack of two, in which each finds its own h in the actor's place.
        both = own[..., None, :, :, :].repeat(2, axis=-4)
        both[..., 1, :, :, -2 * size - 1 : -size - 1] = own[..., -size - 1 : -1]
        h = forward(self._cores, seal(both))[0]
        outputs = forward(self._readout, h[..., 0, :, :, :])[0][..., 0, :]
        pi = self.model.layout.head.distribution(outputs, mask)
        action = pi.greedy() if noise is None else pi.sample(noise)
        no_reward_yet = np.zeros((*memory.shape[:-1], int(self.sees_reward)))
        parts = [no_reward_yet, *self._coded(action), h[..., 0, :, 0, :], h[..., 1, :, 0, :]]
        return action, np.concatenate(parts, axis=-1, dtype=h.dtype)

    def rewarded(self, memory: Array, reward: Array) -> Array:
        """The memory with the step's reward, as sign(r) ln(1 + |r|), which keeps any scale within bounds."""
        if not self.sees_reward:
            return memory
        squeezed = np.sign(reward) * np.log1p(np.abs(reward))
        return np.concatenate([squeezed[..., None], memory[..., 1:]], axis=-1, dtype=memory.dtype)

    def values(self, observation: Array, memory: Array) -> Array:
        """v `[*stack, time, env]` in the critic's units, of each observation with the memory that met it."""
        stages, x = Stages.of(self.model.layout.critic), self.rows(observation, memory)
        critic = replace(self.model.critic, layers=Chain(modules=stages))
        return forward(critic, x.reshape((*x.shape[:-3], -1, x.shape[-1])))[0].reshape(x.shape[:-1])

    def outputs(self, observation: Array) -> Array:
        raise InputError(NEEDS_STEP)

    def value(self, observation: Array, mask: Array | None = None) -> Array:
        raise InputError(NEEDS_STEP)

    def _coded(self, action: Array) -> list[Array]:
        """Choices as flags, and numbers within ±1."""
        if not self.sees_action:
            return []
        part, value = self.flagged
        numbers = action[..., len(self.decoder.counts) :]
        return [action[..., part] == value, within(numbers, -1, 1)]

    @derived
    def flagged(self) -> tuple[Array, Array]:
        """For each flag, the part of the action that it looks at, and the value that it stands for."""
        counts = self.decoder.counts
        part = np.repeat(np.arange(len(counts)), counts)
        return part, np.arange(len(part)) - offsets(counts)[part]

    @derived
    def _cores(self) -> Network:
        """Like `_readout`, it has a stack axis for the environments, so that each row is multiplied alone."""
        core = Stages.of(self.model.layout.actor).core
        each = [network.parameters[..., : core.count] for network in (self.model.actor, self.model.critic)]
        return Network(layers=core, parameters=np.stack(each, axis=-2)[..., None, :])

    @derived
    def _readout(self) -> Network:
        after = Stages.of(self.model.layout.actor).after
        return Network(layers=after, parameters=self.model.actor.parameters[..., None, -after.count :])
