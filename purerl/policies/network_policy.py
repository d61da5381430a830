"""The policy of the agents that learn networks: an actor, its critic, their normalisers and their spaces."""

from typing import Literal, cast

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.records import Array, Reals, derived, record, seal, settings
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.nn.categorical import CategoricalHead
from purerl.nn.heads import Distribution, Head
from purerl.nn.mixed import MixedHead
from purerl.nn.modules import AnyModule
from purerl.nn.moments import Moments
from purerl.nn.network import Network, forward
from purerl.policies.actions import Decoder, decoder


@record
class Actor(Network):
    """A network whose `head` reads its outputs as a distribution over actions."""

    head: Head

    def distribution(self, outputs: Array, mask: Array | None = None) -> Distribution:
        """π, for a head that can give the probability of a stored action."""
        return cast(Distribution, self.head.distribution(outputs, mask))


@settings
class Layout:
    """The shapes of a model."""

    actor: AnyModule
    head: Head
    critic: AnyModule | None = None


@record
class Model:
    """An actor and its critic, on one flat array of parameters: the actor's, then the critic's."""

    layout: Layout
    parameters: Reals

    @derived
    def actor(self) -> Actor:
        layers = self.layout.actor
        return Actor(layers=layers, head=self.layout.head, parameters=self.parameters[..., : layers.count])

    @derived
    def critic(self) -> Network:
        if self.layout.critic is None:
            raise InputError("This policy has no critic. Train with agent.baseline=true, or with 'ppo'.")
        return Network(layers=self.layout.critic, parameters=self.parameters[..., self.layout.actor.count :])


@record
class NetworkPolicy(Behaviour):
    """A model, with all that it needs to act on raw observations.

    `choose` gives actions as a rollout holds them, and `for_env` turns those into the environment's.
    """

    kind: Literal["network"] = "network"
    spaces: Spaces
    levels: int = 0
    """Into how many values each number of a Box action is split, if it is."""
    model: Model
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

    def inputs(self, observation: Array) -> Array:
        """Observations `[*stack, time, env, features]` as the networks take them."""
        if (seen := self.observations) is not None:
            if seen.images and self.spaces.row_dtype == np.uint8:
                return seal(seen.normalised_bytes(observation, self.model.parameters.dtype))
            observation = seen.normalised(observation)
        return seal(observation.astype(self.model.parameters.dtype))

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.model.layout.head.noise(generator, shape)

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        pi = self.model.layout.head.distribution(self.outputs(observation), mask)
        return pi.greedy() if noise is None else pi.sample(noise)

    def for_env(self, action: Array) -> Array:
        return self.decoder(action)

    def probabilities(self, observation: Array, mask: Array | None = None) -> Array:
        head = self.model.layout.head
        if not isinstance(head := head.choices if isinstance(head, MixedHead) else head, CategoricalHead):
            raise InputError("Continuous actions have no probabilities. Train with agent.levels.")
        return head.distribution(self.outputs(observation)[..., : head.outputs], mask).p

    def value(self, observation: Array, mask: Array | None = None) -> Array:
        """v `[*stack, env]`, in the environment's own reward units."""
        value = forward(self._row_by_row.critic, self.inputs(observation[..., None, :]))[0][..., 0, 0]
        return np.asarray(value * align(self.reward_scale, value.ndim))

    def outputs(self, observation: Array) -> Array:
        """The actor's outputs `[*stack, env, K]`."""
        return forward(self._row_by_row.actor, self.inputs(observation[..., None, :]))[0][..., 0, :]

    @derived
    def _row_by_row(self) -> Model:
        """The model with one more stack axis, which multiplies each environment's row on its own.

        A product's last bits depend on how many rows it has, and that would depend on the workers.
        """
        return Model(layout=self.model.layout, parameters=self.model.parameters[..., None, :])
