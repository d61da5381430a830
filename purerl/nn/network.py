"""Dense networks. The parameters are one flat array `[*stack, P]`, and layers are views of it."""

from collections.abc import Callable
from itertools import accumulate, pairwise
from math import prod
from typing import Annotated, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field, PositiveInt

from purerl.core.keys import Key, draw
from purerl.core.records import Array, Reals, as_reals, derived, freeze, record, seal, settings
from purerl.nn.activations import ACTIVATIONS, Activation, filled
from purerl.nn.products import product

Initialisation: TypeAlias = Literal["orthogonal", "fan-in"]
Layer: TypeAlias = tuple[Array, Array, Callable[[Array], Array], Callable[[Array, Array], Array]]
"""Weights `[*stack, inputs, outputs]`, a bias `[*stack, 1, outputs]`, the activation and its chain rule."""
_WEIGHTS, _BIAS = np.s_[..., :-1, :], np.s_[..., -1:, :]


@settings
class Layers:
    """A network's shape: `sizes` runs from the input to the output."""

    sizes: Annotated[tuple[PositiveInt, ...], Field(min_length=2)]
    hidden: Activation = "tanh"
    output: Activation = "linear"

    @derived
    def count(self) -> int:
        """The number of parameters."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    @derived
    def _plan(self) -> list[tuple[slice, tuple[int, int], Activation]]:
        blocks = [(inputs + 1, outputs) for inputs, outputs in pairwise(self.sizes)]
        ends = pairwise(accumulate(map(prod, blocks), initial=0))
        activations = [self.hidden] * (len(blocks) - 1) + [self.output]
        return [(slice(*each), block, f) for each, block, f in zip(ends, blocks, activations, strict=True)]

    def split(self, parameters: Array) -> list[Layer]:
        """Read a flat array as layers: each is its weights, row by row, then its bias."""
        layers, stack = [], parameters.shape[:-1]
        for place, shape, activation in self._plan:
            block = parameters[..., place].reshape(stack + shape)
            layers.append((block[_WEIGHTS], block[_BIAS], *ACTIVATIONS[activation]))
        return layers


@record
class Network:
    """A shape, and its parameters as one flat array `[*stack, P]`."""

    layers: Layers
    parameters: Reals

    def __post_init__(self) -> None:
        if self.parameters.shape[-1:] != (self.layers.count,):
            raise ValueError(f"these layers need {self.layers.count} parameters, not {self.parameters.shape}")

    @derived
    def views(self) -> list[Layer]:
        return self.layers.split(self.parameters)


class Tape(NamedTuple):
    """What `backward` needs from `forward`: the input, then each layer's output, all read-only."""

    values: tuple[Array, ...]


def forward(net: Network, x: Array) -> tuple[Array, Tape]:
    """Run a batch `[*stack, batch, inputs]` through the layers y = f(xW + b)."""
    if x.ndim != net.parameters.ndim + 1 or x.shape[-1] != net.layers.sizes[0]:
        axes = ", ".join(map(str, [*net.parameters.shape[:-1], "batch", net.layers.sizes[0]]))
        raise ValueError(f"this network takes inputs of shape [{axes}], not {x.shape}")
    values = [freeze(x)]
    for weights, bias, activate, _ in net.views:
        z = product(values[-1], weights)
        z += bias
        values.append(seal(activate(z)))
    return values[-1], Tape(values=tuple(values))


def backward(net: Network, tape: Tape, d_output: Array) -> Array:
    """The gradient `[*stack, P]` of a loss, from its derivative `d_output` at the network's output.

    For each layer, last to first: δ = f′ · dy, then dW = xᵀδ, db = Σδ and dx = δWᵀ.
    """
    if d_output.shape != tape.values[-1].shape:
        raise ValueError(f"d_output has shape {d_output.shape}, but the output has {tape.values[-1].shape}")
    d_y, pieces = as_reals(d_output), []
    flat, ones = (*d_y.shape[:-2], -1), filled(1, d_y.shape[-2:-1], d_y.dtype)
    for depth in reversed(range(len(net.views))):
        (weights, _, _, chain), x, y = net.views[depth], tape.values[depth], tape.values[depth + 1]
        delta = chain(y, d_y)
        pieces += [ones @ delta, product(x.mT, delta).reshape(flat)]
        if depth > 0:
            d_y = product(delta, weights.mT)
    return np.concatenate(pieces[::-1], -1)


def tangent(net: Network, tape: Tape, direction: Array) -> Array:
    """How fast the output moves when the parameters move along `direction`: the product Jv."""
    d_x = np.zeros_like(tape.values[0])
    layers = zip(net.views, net.layers.split(direction), pairwise(tape.values), strict=True)
    for (weights, _, _, chain), (d_weights, d_bias, _, _), (x, y) in layers:
        d_x = chain(y, d_x @ weights + x @ d_weights + d_bias)
    return d_x


def init_network(
    layers: Layers,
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

    def sample(generator: np.random.Generator) -> Array:
        pieces = []
        for depth, (inputs, outputs) in enumerate(pairwise(layers.sizes), start=2):
            if scheme == "fan-in":
                pieces.append(generator.standard_normal((inputs + 1) * outputs) / np.sqrt(inputs))
            else:
                gain = output_gain if depth == len(layers.sizes) else np.sqrt(2)
                pieces += [gain * _orthogonal(generator, inputs, outputs).ravel(), np.zeros(outputs)]
        return np.concatenate(pieces).astype(dtype)

    return Network(layers=layers, parameters=draw(key, sample))


def _orthogonal(generator: np.random.Generator, rows: int, columns: int) -> Array:
    q, r = np.linalg.qr(generator.standard_normal((max(rows, columns), min(rows, columns))))
    q *= np.sign(np.diag(r))  # without this, QR's sign convention biases the draw
    return q if rows >= columns else q.T
