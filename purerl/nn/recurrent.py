"""The gated recurrent unit (Cho et al., 2014), with backpropagation through time."""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import PositiveInt

from purerl.core.records import Array, derived, settings
from purerl.nn.activations import HALF, sigmoid
from purerl.nn.modules import MODULES, Dense, Gradients, Initialisation, Module

KEEP_BIASES = -2.0, 3.0
"""The range of z's first biases. Units then begin with memories from one step long to twenty."""


class _Tape(NamedTuple):
    """Every array but `x` has the axes `[time, *stack, sequence, ...]`."""

    x: Array
    starts: Array
    before: Array
    gates: Array
    recalled: Array
    new: Array


@settings
class GRU(Module):
    """Each run of `steps` rows in a batch is a sequence. A row's output is its memory h, of `size` numbers:

        (a_r, a_z, a_n) = xW + b        (u_r, u_z, u_n) = h₋U
        r = σ(a_r + u_r)        z = σ(a_z + u_z)        n = tanh(a_n + r u_n)        h = n + z (h₋ − n)

    A row holds x, then a stored memory, then a flag. h₋ is the stored memory where the flag is 1 or a
    sequence begins, and elsewhere the h of the row before. The parameters are W, b and U.
    """

    kind: Literal["gru"] = "gru"
    inputs: PositiveInt
    size: PositiveInt
    steps: PositiveInt = 1

    @derived
    def entry(self) -> Dense:
        """xW + b needs no memory, so it is one product for all the steps."""
        return Dense(inputs=self.inputs, outputs=3 * self.size)

    @derived
    def count(self) -> int:
        return self.entry.count + 3 * self.size**2

    @derived
    def width(self) -> int | None:
        return self.inputs + self.size + 1

    def split(self, parameters: Array) -> tuple[Any, Array]:
        entry, u = parameters[..., : self.entry.count], parameters[..., self.entry.count :]
        return self.entry.split(entry), u.reshape((*u.shape[:-1], self.size, 3 * self.size))

    def initial(self, generator: np.random.Generator, scheme: Initialisation, gain: float) -> Array:
        def side_by_side(inputs: int, gain: float) -> Array:
            one = Dense(inputs=inputs, outputs=self.size)
            return np.hstack([one.split(one.initial(generator, scheme, gain))[0] for _ in "rzn"]).ravel()

        bias = np.zeros((3, self.size))
        bias[1] = np.linspace(*KEEP_BIASES, self.size)
        entry = side_by_side(self.inputs, gain * max(1, self.size / self.inputs) ** 0.5 / 2)
        return np.concatenate([entry, bias.ravel(), side_by_side(self.size, 1)])

    def forward(self, weights: Any, x: Array) -> tuple[Array, Any]:
        if x.shape[-2] % self.steps:
            raise ValueError(
                f"a batch of {x.shape[-2]} rows is no whole number of {self.steps}-step sequences"
            )
        (entry, u), size = weights, self.size
        own, rows = x[..., : self.inputs], self._by_time(x)
        stored, starts = rows[..., self.inputs : -1], rows[..., -1:] > HALF
        starts[0] = True
        a, h, steps = self._by_time(self.entry.forward(entry, own)[0]), stored[0], []
        for t, a_t in enumerate(a):
            before = np.where(starts[t], stored[t], h) if t else h
            from_memory = before @ u
            gates, recalled = sigmoid(a_t[..., :-size] + from_memory[..., :-size]), from_memory[..., -size:]
            new = np.tanh(a_t[..., -size:] + gates[..., :size] * recalled)
            h = new + gates[..., size:] * (before - new)
            steps.append((h, before, gates, recalled, new))
        if self.steps == 1:  # as in acting, where putting them in order would take a third of the time
            return h, _Tape(own, starts, before[None], gates[None], recalled[None], new[None])
        every_h, *kept = map(np.array, zip(*steps, strict=True))
        return self._as_rows(every_h), _Tape(own, starts, *kept)

    def backward(self, weights: Any, tape: Any, d_y: Array, by_parameters: bool, by_input: bool) -> Gradients:
        """From the last step to the first: dh = dy + the dh₋ of the step after, and dh₋ = z dh + du Uᵀ."""
        entry, u_back = weights[0], np.ascontiguousarray(weights[1].mT)
        by_a, by_u, z = self._slopes(tape)
        d_h, d_before, d_u = self._by_time(d_y).copy(), np.empty_like(z), np.empty_like(by_u)
        flat_d_u, goes_on = _flat(d_u), (~tape.starts).astype(d_h.dtype)
        for t in reversed(range(self.steps)):
            np.multiply(by_u[t], d_h[t, ..., None, :], out=d_u[t])
            d_before[t] = z[t] * d_h[t] + flat_d_u[t] @ u_back
            if t:
                d_h[t - 1] += goes_on[t] * d_before[t]
        d_a = self._as_rows(_flat(by_a * d_h[..., None, :]))
        pieces, d_own = self.entry.backward(entry, tape.x, d_a, by_parameters, by_input)
        if by_parameters:  # dU = h₋ᵀdu
            by_recurrence = self._as_rows(tape.before).mT @ self._as_rows(flat_d_u)
            pieces.append(_flat(by_recurrence))
        if d_own is None:
            return pieces, None
        d_stored = self._as_rows(tape.starts * d_before)
        return pieces, np.concatenate([d_own, d_stored, np.zeros_like(d_own[..., :1])], axis=-1)

    def tangent(self, weights: Any, tape: Any, d_weights: Any, d_x: Array) -> Array:
        by_a, by_u, z = self._slopes(tape)
        d_a = self._by_time(self.entry.tangent(weights[0], tape.x, d_weights[0], d_x[..., : self.inputs]))
        d_stored, d_h = self._by_time(d_x[..., self.inputs : -1]), np.zeros_like(z)
        for t in range(self.steps):
            d_before = np.where(tape.starts[t], d_stored[t], d_h[t - 1])
            d_u = d_before @ weights[1] + tape.before[t] @ d_weights[1]
            through_gates = by_a[t] * d_a[t].reshape(by_a[t].shape) + by_u[t] * d_u.reshape(by_u[t].shape)
            d_h[t] = z[t] * d_before + through_gates.sum(axis=-2)
        return self._as_rows(d_h)

    def _slopes(self, tape: _Tape) -> tuple[Array, Array, Array]:
        """∂h / ∂(a_r, a_z, a_n) and ∂h / ∂(u_r, u_z, u_n), unit by unit as `[..., 3, size]`, and z."""
        r, z = tape.gates[..., : self.size].copy(), tape.gates[..., self.size :].copy()
        by_n = (1 - z) * (1 - tape.new * tape.new)
        by_r = by_n * tape.recalled * r * (1 - r)
        by_z = (tape.before - tape.new) * z * (1 - z)
        return np.stack([by_r, by_z, by_n], axis=-2), np.stack([by_r, by_z, by_n * r], axis=-2), z

    def _by_time(self, rows: Array) -> Array:
        """`[*stack, batch, K]` as `[time, *stack, sequence, K]`."""
        if self.steps == 1:
            return rows[None]
        sequences, time = rows.reshape((*rows.shape[:-2], -1, self.steps, rows.shape[-1])), rows.ndim - 1
        return sequences.transpose(time, *range(time), time + 1)

    def _as_rows(self, by_time: Array) -> Array:
        sequences = np.ascontiguousarray(by_time.transpose(*range(1, by_time.ndim - 1), 0, -1))
        return sequences.reshape((*sequences.shape[:-3], -1, sequences.shape[-1]))


def _flat(array: Array) -> Array:
    return array.reshape((*array.shape[:-2], -1))


MODULES[GRU.kind] = GRU
