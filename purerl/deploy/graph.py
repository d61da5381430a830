"""The few operations in which a policy is described for export. Each target translates these, and no more."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from purerl.core.records import Array

_TESTS = ("Equal", "GreaterOrEqual", "And")
_NEUTRAL = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1}


@dataclass(frozen=True, eq=False)
class Value:
    """A row of `width` numbers, made by `operation` from other values and from constant arrays.

    | Operation | Operands | `detail` | Gives |
    | --- | --- | --- | --- |
    | Input | | The port's name | What the caller passes |
    | Take | x | Places | x at those places |
    | Concat | Values | | Them, side by side |
    | Dense | x, W and perhaps b | | xW + b |
    | Conv | x, W, b | The module | Its output |
    | Sum, Largest | x | | One number |
    | ArgMax | x | | The first largest's place, in each of `width` equal shares of x |
    | Row | A number, a table of whole numbers | | That row of the table |

    Any other operation works number by number, and repeats an operand of width 1.
    """

    operation: str
    operands: tuple["Value | Array", ...]
    width: int
    dtype: np.dtype[Any]
    detail: Any = None
    note: str = ""
    """What it is, for someone who reads the export."""

    @property
    def sources(self) -> list["Value"]:
        return [each for each in self.operands if isinstance(each, Value)]

    def noted(self, note: str) -> "Value":
        return self if self.operation in ("Input", "Take") else replace(self, note=note)

    def __add__(self, other: "Value | ArrayLike") -> "Value":
        return apply("Add", self, other)

    def __sub__(self, other: "Value | ArrayLike") -> "Value":
        return apply("Sub", self, other)

    def __mul__(self, other: "Value | ArrayLike") -> "Value":
        return apply("Mul", self, other)

    def __truediv__(self, other: "Value | ArrayLike") -> "Value":
        return apply("Div", self, other)

    def __getitem__(self, which: slice | ArrayLike) -> "Value":
        """The numbers at these places. Parts of a concatenation that are not picked are never computed."""
        places = np.atleast_1d(np.arange(self.width)[which])  # type: ignore[index]
        if np.array_equal(places, np.arange(self.width)):
            return self
        if self.operation == "Take":
            return self.sources[0][self.detail[places]]
        if self.operation == "Concat" and (np.diff(places) > 0).all():
            starts = np.cumsum([0, *(part.width for part in self.sources)])
            shares = zip(
                self.sources, starts, np.split(places, places.searchsorted(starts[1:])), strict=False
            )
            return concat(part[own - start] for part, start, own in shares if own.size)
        return Value("Take", (self,), len(places), self.dtype, places)


def apply(operation: str, *operands: Value | ArrayLike) -> Value:
    """An operation on each number. Constants take the type of the last value among the operands."""
    last = [each for each in operands if isinstance(each, Value)][-1]
    typed = tuple(each if isinstance(each, Value) else np.asarray(each, last.dtype) for each in operands)
    width = max(each.width if isinstance(each, Value) else each.size for each in typed)
    if operation in _NEUTRAL and width == last.width and np.all(typed[1] == _NEUTRAL[operation]):
        return last
    return Value(operation, typed, width, np.dtype(bool) if operation in _TESTS else last.dtype)


def cast(x: Value, dtype: DTypeLike) -> Value:
    return x if x.dtype == dtype else Value("Cast", (x,), x.width, np.dtype(dtype))


def concat(parts: Iterable[Value]) -> Value:
    flat = [each for part in parts for each in (part.sources if part.operation == "Concat" else [part])]
    width = sum(each.width for each in flat)
    return flat[0] if len(flat) == 1 else Value("Concat", tuple(flat), width, flat[0].dtype)


def dense(x: Value, weights: Array, *bias: Array) -> Value:
    note = f"A dense layer, from {x.width} to {weights.shape[1]}."
    return Value("Dense", (x, weights, *bias), weights.shape[1], x.dtype, note=note)


def total(x: Value) -> Value:
    return Value("Sum", (x,), 1, x.dtype)


def largest(x: Value) -> Value:
    return Value("Largest", (x,), 1, x.dtype)


def argmax(x: Value, shares: int = 1) -> Value:
    return Value("ArgMax", (x,), shares, x.dtype, note="The best choice, or the first of equals.")


def row(number: Value, table: Array) -> Value:
    return Value("Row", (number, table), table.shape[1], np.dtype(np.float32))


def in_order(results: Iterable[Value]) -> list[Value]:
    """Every value that the results need, once, and after its operands."""
    done: dict[Value, None] = {}
    waiting = list(results)[::-1]
    while waiting:
        if missing := [each for each in waiting[-1].sources if each not in done]:
            waiting += missing[::-1]
        else:
            done[waiting.pop()] = None
    return list(done)
