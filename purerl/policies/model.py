"""An actor and its critic, on one flat parameter array: the actor's, then ln σ, then the critic's."""

import numpy as np

from purerl.core.records import Array, Reals, derived, record, seal, settings
from purerl.core.stacks import align
from purerl.nn.distributions import Categorical, Distribution, Gaussian, MultiCategorical, masked
from purerl.nn.network import Layers, Network, Tape, backward, forward, tangent


@settings
class Layout:
    actor: Layers
    critic: Layers | None = None
    counts: tuple[int, ...]
    """How many values each part of the actor's action chooses among. Empty for a Gaussian."""

    @derived
    def critic_start(self) -> int:
        return self.actor.count + (0 if self.counts else self.actor.sizes[-1])


@record
class Model:
    layout: Layout
    parameters: Reals

    @derived
    def actor(self) -> Network:
        return Network(layers=self.layout.actor, parameters=self.parameters[..., : self.layout.actor.count])

    @derived
    def critic(self) -> Network:
        assert self.layout.critic is not None, "this model has no critic"
        return Network(layers=self.layout.critic, parameters=self.critic_parameters)

    @property
    def critic_parameters(self) -> Array:
        return self.parameters[..., self.layout.critic_start :]

    @derived
    def log_std(self) -> Array:
        """`[*stack, 1, parts]`: the same for every observation."""
        return self.parameters[..., None, self.layout.actor.count : self.layout.critic_start]

    @derived
    def blockwise(self) -> "Model":
        """The model with one more stack axis, to multiply each block of rows on its own.

        A product's last bits depend on how many rows it has. Fixed blocks keep a row's result the same
        whichever seeds, workers or padding stand beside it.
        """
        return Model(layout=self.layout, parameters=self.parameters[..., None, :])


def actor_forward(model: Model, x: Array, mask: Array | None = None) -> tuple[Distribution, Tape]:
    """π(· | x). A masked action has probability 0, so its gradient is 0 with no further care."""
    outputs, tape = forward(model.actor, x)
    counts = model.layout.counts
    if not counts:
        return Gaussian(mean=outputs, log_std=model.log_std), tape
    if len(counts) == 1:
        return Categorical(outputs=masked(outputs, mask)), tape
    return MultiCategorical(outputs=masked(outputs, mask), counts=counts), tape


def actor_backward(model: Model, tape: Tape, d_outputs: Array) -> Array:
    """The gradient of the actor and ln σ, from the derivative at the distribution's outputs."""
    if model.layout.counts:
        return backward(model.actor, tape, d_outputs)
    size = model.layout.actor.sizes[-1]
    d_mean, d_log_std = np.ascontiguousarray(d_outputs[..., :size]), d_outputs[..., size:]
    return np.concatenate([backward(model.actor, tape, d_mean), d_log_std.sum(axis=-2)], axis=-1)


def actor_tangent(model: Model, tape: Tape, direction: Array) -> Array:
    """How fast the distribution's outputs move when the actor and ln σ move along `direction`."""
    split = model.layout.actor.count
    moved = tangent(model.actor, tape, direction[..., :split])
    if model.layout.counts:
        return moved
    return np.concatenate([moved, np.broadcast_to(direction[..., None, split:], moved.shape)], axis=-1)


def critic_forward(model: Model, x: Array) -> tuple[Array, Tape]:
    """v(x), `[*stack, batch]`."""
    value, tape = forward(model.critic, x)
    return value[..., 0], tape


def with_min_std(model: Model, floor: Array) -> Model:
    """The model with no σ below `floor` `[*stack]`."""
    parameters = model.parameters.copy()
    log_std = parameters[..., model.layout.actor.count : model.layout.critic_start]
    log_std[...] = np.maximum(log_std, align(np.log(np.maximum(floor, 1e-30)), log_std.ndim))
    return Model(layout=model.layout, parameters=seal(parameters))
