"""Modules side by side, each on its own part of the features."""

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


MODULES[Parallel.kind] = Parallel
