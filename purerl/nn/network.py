"""A network is a module with its parameters. These functions run it, and differentiate it."""

from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.keys import Key, draw
from purerl.core.records import Array, Reals, as_reals, derived, fields_of, freeze, record, seal, unchecked
from purerl.nn.modules import AnyModule, Chain, Initialisation, Module


@record
class Network:
    """A module such as `Layers`, and its parameters as one flat array `[*stack, P]`."""

    layers: AnyModule
    parameters: Reals

    def __post_init__(self) -> None:
        if self.parameters.shape[-1:] != (self.layers.count,):
            raise ValueError(f"these layers need {self.layers.count} parameters, not {self.parameters.shape}")

    @derived
    def weights(self) -> Any:
        return self.layers.split(self.parameters)


N = TypeVar("N", bound=Network)


def moved(net: N, parameters: Array) -> N:
    """For an inner loop: the network with new parameters of the same shape, which nobody else holds."""
    fields = fields_of(net)
    fields["parameters"] = seal(parameters)
    return unchecked(type(net), **fields)


class Tape(NamedTuple):
    """What `backward` needs from `forward`: the output's shape, and what each module kept."""

    shape: tuple[int, ...]
    kept: Any


def forward(net: Network, x: Array) -> tuple[Array, Tape]:
    """Run a batch `[*stack, batch, inputs]` through the network."""
    if x.ndim != net.parameters.ndim + 1 or net.layers.width not in (x.shape[-1], None):
        axes = ", ".join(map(str, [*net.parameters.shape[:-1], "batch", net.layers.width or "features"]))
        raise ValueError(f"this network takes inputs of shape [{axes}], not {x.shape}")
    y, kept = net.layers.forward(net.weights, as_reals(freeze(x), net.parameters.dtype))
    return seal(y), Tape(y.shape, kept)


def backward(net: Network, tape: Tape, d_output: Array) -> Array:
    """The gradient `[*stack, P]` of a loss, from its derivative `d_output` at the network's output."""
    if d_output.shape != tape.shape:
        raise ValueError(f"d_output has shape {d_output.shape}, but the output has {tape.shape}")
    pieces, _ = net.layers.backward(net.weights, tape.kept, as_reals(d_output), True, False)
    return np.concatenate(pieces, -1) if pieces else np.zeros_like(net.parameters)


def input_gradient(net: Network, tape: Tape, d_output: Array) -> Array:
    """The gradient of a loss by the network's input, from its derivative at the network's output."""
    _, d_x = net.layers.backward(net.weights, tape.kept, as_reals(d_output), False, True)
    assert d_x is not None
    return d_x


def last_input_gradient(net: Network, tape: Tape, d_output: Array) -> Array:
    """The same by the input of a chain's last module, which spares the way back through the others."""
    if not isinstance(net.layers, Chain):
        return input_gradient(net, tape, d_output)
    _, d_x = net.layers.steps[-1].backward(net.weights[-1], tape.kept[-1], d_output, False, True)
    assert d_x is not None
    return d_x


def tangent(net: Network, tape: Tape, direction: Array) -> Array:
    """How fast the output moves when the parameters move along `direction`: the product Jv."""
    still = np.zeros((*tape.shape[:-1], net.layers.width or 0), direction.dtype)
    return net.layers.tangent(net.weights, tape.kept, net.layers.split(direction), still)


def init_network(
    layers: Module,
    key: Key,
    *,
    scheme: Initialisation = "orthogonal",
    output_gain: float = 1.0,
    dtype: DTypeLike = np.float32,
) -> Network:
    """A random network; an array of keys gives a stack of them.

    "fan-in" draws weights and biases from N(0, 1) / √inputs. "orthogonal" has zero biases and orthogonal
    weights, scaled by √2 in the hidden layers and by `output_gain` in the last.
    """
    parameters = draw(key, lambda generator: layers.initial(generator, scheme, output_gain))
    return Network(layers=layers, parameters=parameters.astype(dtype))
