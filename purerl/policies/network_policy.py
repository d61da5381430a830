"""The policy of the agents that learn networks: those, their normalisers and their spaces."""

from dataclasses import replace
from typing import Any, Literal, Self, cast

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.records import Array, ByName, derived, fields_of, record, seal
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.nn.categorical import CategoricalHead
from purerl.nn.heads import Distribution, Head
from purerl.nn.mixed import MixedHead
from purerl.nn.moments import Moments
from purerl.nn.network import Network, forward
from purerl.policies.actions import Decoder, decoder
from purerl.policies.memory import NEEDS_STEP, Memory, Stepper, with_memory


@record
class Actor(Network):
    """A network whose `head` reads its outputs as a distribution over actions."""

    head: Head

    def distribution(self, outputs: Array, mask: Array | None = None) -> Distribution:
        """π, for a head that can give the probability of a stored action."""
        return cast(Distribution, self.head.distribution(outputs, mask))


@record
class Model:
    """Networks by name. The first one acts.

    purerl's agents name theirs `actor`, `critic` for v(s), `critics` for Q(s, a), and `q` for all of Q(s, ·).
    """

    networks: ByName[Actor | Network]

    @derived
    def actor(self) -> Actor:
        return cast(Actor, self.networks["actor"])

    @derived
    def critic(self) -> Network:
        if "critic" not in self.networks:
            raise InputError("This policy has no critic. Train with agent.baseline=true, or with 'ppo'.")
        return self.networks["critic"]

    @derived
    def acting(self) -> Network:
        return next(iter(self.networks.values()))

    @derived
    def dtype(self) -> np.dtype[Any]:
        return self.acting.parameters.dtype


@record
class NetworkPolicy(Behaviour):
    """A model, with all that it needs to act on raw observations.

    `step` gives actions as a rollout holds them, and `for_env` turns those into the environment's.
    """

    kind: Literal["network"] = "network"
    spaces: Spaces
    levels: int = 0
    """Into how many values each number of a Box action is split, if it is."""
    model: Model
    memory: Memory | None = None
    observations: Moments | None = None
    """The statistics that observations are normalised by."""
    returns: Moments | None = None
    """The statistics that rewards are scaled by."""

    @derived
    def decoder(self) -> Decoder:
        return decoder(self.spaces, self.levels)

    @derived
    def reward_scale(self) -> Array:
        """`[*stack]`: the critic learns rewards divided by this, the spread of the discounted return.

        A tenth of the mean is mixed in, so that a return with no spread is not blown up.
        """
        if self.returns is None:
            return np.ones(())
        scale = np.sqrt(self.returns.variance + np.square(0.1 * self.returns.mean))[..., 0]
        return np.where(scale > 0, scale, 1)

    @derived
    def memory_size(self) -> int:
        return self.memory.width if self.memory else 0

    @derived
    def sees_reward(self) -> bool:
        return bool(self.memory and self.memory.sees_reward)

    @property
    def in_digest_order(self) -> object:
        """Its arrays in the order that every release has hashed them in, so that a recorded digest holds."""
        parameters = {name: network.parameters for name, network in self.model.networks.items()}
        last = parameters.pop("critics", None)
        return np.concatenate([*parameters.values()], axis=-1), fields_of(self) | {"model": None}, last

    def with_networks(self, **networks: Network) -> Self:
        """The policy with these networks in the place of those of the same names."""
        return replace(self, model=Model(networks=self.model.networks | networks))

    def inputs(self, observation: Array, memory: Array | None = None, starts: Array | bool = True) -> Array:
        """Observations `[*stack, time, env, features]` as the networks take them.

        Recurrent ones also take the memory that met each, and go on from it where a sequence `starts`.
        """
        if (seen := self.observations) is None:
            x = observation.astype(self.model.dtype)
        elif seen.images and self.spaces.row_dtype == np.uint8:
            x = seen.normalised_bytes(observation, self.model.dtype)
        else:
            x = seen.normalised(observation).astype(self.model.dtype)
        if self.memory is None:
            return seal(x)
        if memory is None:
            raise InputError(NEEDS_STEP)
        return with_memory(x, memory, starts)

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.model.actor.head.noise(generator, shape)

    def outputs(self, observation: Array) -> Array:
        """The acting network's outputs `[*stack, env, K]`."""
        return forward(self._acting_by_row, self.inputs(observation[..., None, :]))[0][..., 0, :]

    def recall(self, memory: Array, observation: Array) -> tuple[Array, Array]:
        """The same for a policy with memory, and its cells' next h."""
        return self._stepper(self.inputs(observation[..., None, :], memory[..., None, :]))

    def outputs_over(self, rollout: Rollout) -> Array:
        """The outputs `[*stack, time, env, K]` with which it acted in a rollout."""
        *stack, time, envs = rollout.reward.shape
        observation = rollout.observation.reshape((*stack, time * envs, -1))
        if rollout.memory is None:
            return self.outputs(observation).reshape((*stack, time, envs, -1))
        outputs, _ = self.recall(rollout.memory.reshape((*stack, time * envs, -1)), observation)
        return outputs.reshape((*stack, time, envs, -1))

    def decide(self, outputs: Array, noise: Array | None, mask: Array | None) -> Array:
        """The actions for these outputs, as a rollout holds them."""
        pi = self.model.actor.head.distribution(outputs, mask)
        return pi.greedy() if noise is None else pi.sample(noise)

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        return self.decide(self.outputs(observation), noise, mask)

    def step(
        self, memory: Array, observation: Array, *, noise: Array | None = None, mask: Array | None = None
    ) -> tuple[Array, Array]:
        if self.memory is None:
            return self.choose(observation, noise=noise, mask=mask), memory
        outputs, h = self.recall(memory, observation)
        action = self.decide(outputs, noise, mask)
        return action, self.memory.after(action, h)

    def remembered(self, memory: Array, observation: Array, action: Array) -> Array:
        return self.memory.after(action, self.recall(memory, observation)[1]) if self.memory else memory

    def for_critics(self, action: Array) -> Array:
        """Stored actions in the form in which a batch holds them."""
        return action

    def rewarded(self, memory: Array, reward: Array) -> Array:
        return self.memory.rewarded(memory, reward) if self.memory else memory

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)

    def probabilities(self, observation: Array, mask: Array | None = None) -> Array:
        head = self.model.actor.head
        if not isinstance(head := head.choices if isinstance(head, MixedHead) else head, CategoricalHead):
            raise InputError("Continuous actions have no probabilities. Train with agent.levels.")
        return head.distribution(self.outputs(observation)[..., : head.outputs], mask).p

    def value(self, observation: Array, mask: Array | None = None) -> Array:
        """v `[*stack, env]`, in the environment's own reward units."""
        return self.values(observation[..., None, :], None, None if mask is None else mask[..., None, :])[
            ..., 0
        ]

    def values(self, observation: Array, memory: Array | None, mask: Array | None) -> Array:
        """The same for steps `[*stack, time, env]`, each with the memory that met it."""
        steps = observation.shape[:-1]
        rows = (*steps[:-2], steps[-2] * steps[-1], -1)
        x, mask = self.inputs(observation, memory).reshape(rows), None if mask is None else mask.reshape(rows)
        return np.asarray(self._value_of(x, mask).reshape(steps) * align(self.reward_scale, len(steps)))

    def _value_of(self, x: Array, mask: Array | None) -> Array:
        return forward(self.model.critic, x)[0][..., 0]

    @derived
    def _acting_by_row(self) -> Network:
        return by_row(self.model.acting)

    @derived
    def _stepper(self) -> Stepper:
        assert self.memory
        return Stepper(self.memory, list(self.model.networks.values()))


def by_row(network: Network) -> Network:
    """The network with one more stack axis, along which it multiplies each block of rows on its own.

    A product's last bits depend on how many rows it has, and that would depend on the workers.
    """
    return Network(layers=network.layers, parameters=network.parameters[..., None, :])
