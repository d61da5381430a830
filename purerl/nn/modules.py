"""Modules: differentiable steps whose hand-written derivatives compose. Nothing records a graph.

A module holds no numbers. Its parameters are one flat array `[*stack, count]`, and its inputs are batches
`[*stack, batch, features]`.
"""

from collections.abc import Mapping
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, TypeAlias, cast

import numpy as np
from pydantic import Field, PlainValidator, PositiveInt

from purerl.core.errors import NotLoaded
from purerl.core.records import Array, derived, descendants, settings
from purerl.nn.activations import ACTIVATIONS, ActivationName, filled

Initialisation: TypeAlias = Literal["orthogonal", "fan-in"]
NORM_EPSILON = 1e-6
Gradients: TypeAlias = tuple[list[Array], Array | None]
"""The gradient by the parameters, as flat pieces in their order, and the gradient by the input."""


class Module:
    """What every module offers. `weights` come from `split`, and a `tape` from `forward`."""

    @derived
    def count(self) -> int:
        """The number of parameters."""
        return 0

    @derived
    def width(self) -> int | None:
        """How many features it takes. None for a module that takes any number."""
        return None

    def split(self, parameters: Array) -> Any:
        """Views of the flat parameters, in whatever form the other methods want them."""
        return parameters

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        """The first parameters."""
        return np.zeros(self.count)

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        """The output y, and a tape with what the derivatives need."""
        raise NotImplementedError

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        """A loss's gradients, from its derivative by y. One that is not asked for may be left out."""
        raise NotImplementedError

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        """How fast y moves when the weights move along `d_weights` and the input along `d_x`."""
        raise NotImplementedError


def as_module(value: Any) -> Module:
    """A stored module is a table that names one of `MODULES`, or a class of the user's that is loaded."""
    if isinstance(value, Module):
        return value
    if not isinstance(value, Mapping):
        raise ValueError(f"should be a module, not {type(value).__name__}")
    if (name := value["kind"]) in MODULES:
        return MODULES[name](**value)
    if not (outside := [kind for kind in descendants(Module) if getattr(kind, "kind", None) == name]):
        raise NotLoaded(f"a module of the kind {name!r}")
    return cast(Module, outside[-1](**value))


AnyModule: TypeAlias = Annotated[Module, PlainValidator(as_module)]


def product(a: Array, b: Array) -> Array:
    """`a @ b`. NumPy has a slow loop for an inner axis of one. Padded with zeros, that goes to BLAS."""
    if a.shape[-1] != 1:
        return a @ b
    wide, tall = np.zeros((*a.shape[:-1], 2), a.dtype), np.zeros((*b.shape[:-2], 2, b.shape[-1]), b.dtype)
    wide[..., :1], tall[..., :1, :] = a, b
    return wide @ tall


@settings
class Dense(Module):
    """y = xW + b. Its parameters are W, with a row for each input, and then b."""

    kind: Literal["dense"] = "dense"
    inputs: PositiveInt
    outputs: PositiveInt

    @derived
    def count(self) -> int:
        return (self.inputs + 1) * self.outputs

    @derived
    def width(self) -> int | None:
        return self.inputs

    def split(self, parameters: Array) -> tuple[Array, Array]:
        block = parameters.reshape((*parameters.shape[:-1], self.inputs + 1, self.outputs))
        return block[..., :-1, :], block[..., -1:, :]

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        if scheme == "fan-in":
            return np.asarray(generator.standard_normal(self.count) / np.sqrt(self.inputs))
        q, r = np.linalg.qr(generator.standard_normal(sorted((self.inputs, self.outputs), reverse=True)))
        q *= np.sign(np.diag(r))  # without this, QR's sign convention biases the draw
        return np.append(gain * (q if self.inputs >= self.outputs else q.T), np.zeros(self.outputs))

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        y = product(x, weights[0])
        y += weights[1]
        return y, x

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        """dW = xᵀdy, db = Σdy and dx = dy Wᵀ"""
        pieces = []
        if by_parameters:
            d_bias = filled(1, d_y.shape[-2:-1], d_y.dtype) @ d_y
            pieces = [product(tape.mT, d_y).reshape((*d_y.shape[:-2], -1)), d_bias]
        return pieces, product(d_y, weights[0].mT) if by_input else None

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        return np.asarray(d_x @ weights[0] + tape @ d_weights[0] + d_weights[1])


@settings
class Activation(Module):
    """y = f(x). Its Jacobian is symmetric, so one rule carries a derivative forwards or backwards."""

    kind: Literal["activation"] = "activation"
    function: ActivationName

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        y = ACTIVATIONS[self.function][0](x)
        return y, y

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        return [], ACTIVATIONS[self.function][1](tape, d_y)

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        return ACTIVATIONS[self.function][1](tape, d_x)


@settings
class LayerNorm(Module):
    """y = (x − mean) / σ over each row's features. Without `centre`, x is divided by its root mean square."""

    kind: Literal["layer-norm"] = "layer-norm"
    centre: bool = True

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        x = self._centred(x)
        scale = 1 / np.sqrt(np.vecdot(x, x)[..., None] / x.shape[-1] + NORM_EPSILON)
        y = x * scale
        return y, (y, scale)

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        return [], self.tangent(weights, tape, None, d_y)  # this Jacobian is symmetric too

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        """(dx − mean(dx) − y · mean(y dx)) / σ"""
        y, scale = tape
        d_y = y * (np.vecdot(y, d_x)[..., None] / -y.shape[-1])
        d_y += self._centred(d_x)
        d_y *= scale
        return np.asarray(d_y)

    def _centred(self, x: Array) -> Array:
        return x - x.mean(axis=-1, keepdims=True) if self.centre else x


@settings
class Constants(Module):
    """y = (x, θ): it appends `size` learned numbers that are the same for every input, such as ln σ."""

    kind: Literal["constants"] = "constants"
    size: PositiveInt
    start: float = 0.0

    @derived
    def count(self) -> int:
        return self.size

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        return np.full(self.size, self.start)

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        y = np.empty((*x.shape[:-1], x.shape[-1] + self.size), x.dtype)
        y[..., : -self.size], y[..., -self.size :] = x, weights[..., None, :]
        return y, None

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        return [np.add.reduce(d_y[..., -self.size :], -2)], np.ascontiguousarray(d_y[..., : -self.size])

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        return self.forward(d_weights, d_x)[0]


class _InOrder(Module):
    """Each of `steps` feeds the next. The chain rule walks them back."""

    @derived
    def steps(self) -> tuple[Module, ...]:
        raise NotImplementedError

    @derived
    def count(self) -> int:
        return sum(step.count for step in self.steps)

    @derived
    def width(self) -> int | None:
        return self.steps[0].width

    @derived
    def _shares(self) -> list[tuple[Module, int, int]]:
        ends = pairwise(accumulate([step.count for step in self.steps], initial=0))
        return [(step, start, end) for step, (start, end) in zip(self.steps, ends, strict=True)]

    def split(self, parameters: Array) -> list[Any]:
        return [step.split(parameters[..., a:b]) if a < b else None for step, a, b in self._shares]

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        """The last step with weights gets `gain`, and those before it √2."""
        last = max((depth for depth, step in enumerate(self.steps) if step.width), default=0)
        gains = [2**0.5] * last + [gain] * (len(self.steps) - last)
        return np.concatenate(
            [s.initial(generator, scheme, g) for s, g in zip(self.steps, gains, strict=True)]
        )

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        tapes = []
        for depth, step in enumerate(self.steps):
            x, tape = step.forward(weights[depth], x)
            tapes.append(tape)
        return x, tuple(tapes)

    def backward(self, weights: Any, tape: Any, d_y: Any, by_parameters: bool, by_input: bool) -> Gradients:
        pieces: list[Array] = []
        for depth in reversed(range(len(tape))):
            needs_input = by_input or depth > 0
            own, d_y = self.steps[depth].backward(
                weights[depth], tape[depth], d_y, by_parameters, needs_input
            )
            pieces = own + pieces
        return pieces, d_y

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        for step, own, own_tape, d_own in zip(self.steps, weights, tape, d_weights, strict=True):
            d_x = step.tangent(own, own_tape, d_own, d_x)
        return d_x


@settings
class Chain(_InOrder):
    """Any modules, one after another. Their parameters stand side by side in that order."""

    kind: Literal["chain"] = "chain"
    modules: Annotated[tuple[AnyModule, ...], Field(min_length=1)]

    @derived
    def steps(self) -> tuple[Module, ...]:
        return self.modules


@settings
class Layers(_InOrder):
    """The usual chain: dense layers with activations. `sizes` runs from the input to the output."""

    kind: Literal["layers"] = "layers"
    sizes: Annotated[tuple[PositiveInt, ...], Field(min_length=2)]
    hidden: ActivationName = "tanh"
    output: ActivationName = "linear"
    norm: LayerNorm | None = None
    """Applied to each hidden layer, before its activation."""

    @derived
    def steps(self) -> tuple[Module, ...]:
        between = [*filter(None, [self.norm]), Activation(function=self.hidden)]
        first, *rest = (Dense(inputs=inputs, outputs=outputs) for inputs, outputs in pairwise(self.sizes))
        last = [] if self.output == "linear" else [Activation(function=self.output)]
        return (first, *(step for dense in rest for step in (*between, dense)), *last)


MODULES: dict[str, type[Module]] = {
    kind.kind: kind for kind in (Dense, Activation, LayerNorm, Constants, Chain, Layers)
}
"""The modules that a stored policy may name."""
