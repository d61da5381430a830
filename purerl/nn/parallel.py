"""Modules side by side: each on its own part of the features, or as copies on all of them."""

from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveInt

from purerl.core.records import Array, derived, settings
from purerl.nn.modules import MODULES, Activation, AnyModule, Gradients, Initialisation, Module


@settings
class Branch:
    """A module on the features from `start` up to `stop`. By default it passes them on."""

    start: NonNegativeInt
    stop: PositiveInt
    module: AnyModule = Activation(function="linear")


@settings
class Parallel(Module):
    """y = (f₁(x₁), f₂(x₂), ...), where each branch picks its xᵢ. Features that none picks are dropped."""

    kind: Literal["parallel"] = "parallel"
    inputs: PositiveInt
    branches: Annotated[tuple[Branch, ...], Field(min_length=1)]

    def __post_init__(self) -> None:
        if not all(branch.start < branch.stop <= self.inputs for branch in self.branches):
            raise ValueError(f"each branch needs start < stop <= {self.inputs}")

    @derived
    def count(self) -> int:
        return sum(branch.module.count for branch in self.branches)

    @derived
    def width(self) -> int | None:
        return self.inputs

    def split(self, parameters: Array) -> list[Any]:
        ends = pairwise(accumulate([branch.module.count for branch in self.branches], initial=0))
        return [
            branch.module.split(parameters[..., start:end])
            for branch, (start, end) in zip(self.branches, ends, strict=True)
        ]

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        return np.concatenate([branch.module.initial(generator, scheme, gain) for branch in self.branches])

    @derived
    def _no_weights(self) -> list[Any]:
        return self.split(np.zeros(0))

    def each(self, weights: Any) -> list[tuple[Branch, Any]]:
        """Each branch with its weights. A chain gives None to a module that has none."""
        return list(zip(self.branches, weights or self._no_weights, strict=True))

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        outputs, tapes = [], []
        for branch, own in self.each(weights):
            y, tape = branch.module.forward(own, x[..., branch.start : branch.stop])
            outputs.append(y)
            tapes.append((tape, y.shape[-1]))
        return np.concatenate(outputs, axis=-1), tuple(tapes)

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        """Each branch takes its share of dy. Where two pick the same feature, their gradients add up."""
        pieces: list[Array] = []
        d_x = np.zeros((*d_y.shape[:-1], self.inputs), d_y.dtype) if by_input else None
        for (branch, own), (kept, width) in zip(self.each(weights), tape, strict=True):
            share, d_y = d_y[..., :width], d_y[..., width:]
            own_pieces, d_picked = branch.module.backward(own, kept, share, by_parameters, by_input)
            pieces += own_pieces
            if d_x is not None:
                d_x[..., branch.start : branch.stop] += d_picked
        return pieces, d_x

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        moved = [
            branch.module.tangent(own, kept, d_own, d_x[..., branch.start : branch.stop])
            for (branch, own), (kept, _), (_, d_own) in zip(
                self.each(weights), tape, self.each(d_weights), strict=True
            )
        ]
        return np.concatenate(moved, axis=-1)


@settings
class Ensemble(Module):
    """y = (f(x; θ₁), f(x; θ₂), ...): copies of one module, such as twin critics, computed as one stack."""

    kind: Literal["ensemble"] = "ensemble"
    module: AnyModule
    copies: PositiveInt = 2

    @derived
    def count(self) -> int:
        return self.copies * self.module.count

    @derived
    def width(self) -> int | None:
        return self.module.width

    def split(self, parameters: Array) -> Any:
        return self.module.split(parameters.reshape((*parameters.shape[:-1], self.copies, -1)))

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        return np.concatenate([self.module.initial(generator, scheme, gain) for _ in range(self.copies)])

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        each, tape = self.module.forward(weights, x[..., None, :, :])
        return side_by_side(each), tape

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        """Each copy takes its share of dy. They read the same x, so their gradients by it add up."""
        shares = np.ascontiguousarray(d_y.reshape((*d_y.shape[:-1], self.copies, -1)).swapaxes(-2, -3))
        pieces, d_x = self.module.backward(weights, tape, shares, by_parameters, by_input)
        in_order = [piece[..., copy, :] for copy in range(self.copies) for piece in pieces]
        return in_order, None if d_x is None else np.add.reduce(d_x, -3)

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        return side_by_side(self.module.tangent(weights, tape, d_weights, d_x[..., None, :, :]))


def side_by_side(each: Array) -> Array:
    """`[..., copy, row, K]` as `[..., row, copies · K]`."""
    return each.swapaxes(-2, -3).reshape((*each.shape[:-3], each.shape[-2], -1))


@settings
class Expectation(Module):
    """y = Σ pₖ fₖ(x), for a row that holds x and then the chances p of so many `options`.

    With a flag for p, that is one option's value. It is linear in p, so a policy's gradient by p is exact.
    """

    kind: Literal["expectation"] = "expectation"
    module: AnyModule
    options: PositiveInt

    @derived
    def count(self) -> int:
        return self.module.count

    @derived
    def width(self) -> int | None:
        return self.module.width and self.module.width + self.options

    def split(self, parameters: Array) -> Any:
        return self.module.split(parameters)

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        return self.module.initial(generator, scheme, gain)

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        p = x[..., -self.options :]
        values, tape = self.module.forward(weights, x[..., : -self.options])
        return np.vecdot(p, values)[..., None], (p, values, tape)

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        """df = p dy and dp = f dy"""
        p, values, kept = tape
        pieces, d_x = self.module.backward(weights, kept, p * d_y, by_parameters, by_input)
        return pieces, None if d_x is None else np.concatenate([d_x, values * d_y], axis=-1)

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        p, values, kept = tape
        d_values = self.module.tangent(weights, kept, d_weights, d_x[..., : -self.options])
        return np.asarray(np.vecdot(p, d_values) + np.vecdot(d_x[..., -self.options :], values))[..., None]


MODULES.update({kind.kind: kind for kind in (Parallel, Ensemble, Expectation)})
