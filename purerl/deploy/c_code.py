"""The operations of an export as loops in C, over arrays of fixed sizes."""

from collections import Counter
from collections.abc import Iterable
from textwrap import indent

import numpy as np

from purerl.core.records import Array
from purerl.deploy.c_text import literal, narrowest, type_of
from purerl.deploy.graph import Value, in_order
from purerl.nn.convolution import Conv

_INFIX = {
    "Add": "{0} + {1}",
    "Sub": "{0} - {1}",
    "Mul": "{0} * {1}",
    "Div": "{0} / {1}",
    "Equal": "{0} == {1}",
    "GreaterOrEqual": "{0} >= {1}",
    "And": "{0} && {1}",
    "Where": "{0} ? {1} : {2}",
}
_CALLS = {
    "Abs": "fabs{f}({0})",
    "Exp": "exp{f}({0})",
    "Log": "log{f}({0})",
    "Round": "rint{f}({0})",
    "Sign": "copysign{f}(1.0{f}, {0})",
    "Sqrt": "sqrt{f}({0})",
}
_HELPERS = {
    "Clip": ("{t} x, {t} low, {t} high", "return x > low ? (x < high ? x : high) : low;"),
    "Relu": ("{t} x", "return x > 0.0{f} ? x : 0.0{f};"),
    "Sigmoid": ("{t} x", "return 1.0{f} / (1.0{f} + exp{f}(-x));"),
    "Tanh": (
        "{t} x",
        "const {t} e = exp{f}(-2.0{f} * fabs{f}(x)); /* This is several times quicker than tanh{f}. */\n"
        "    return copysign{f}((1.0{f} - e) / (1.0{f} + e), x);",
    ),
}
_BY_NUMBER = {*_INFIX, *_CALLS, *_HELPERS, "Cast"}
_ROLES = {"Add": "offset", "Sub": "centre", "Mul": "scale", "Clip": "bound", "GreaterOrEqual": "edges"}


class Code:
    """The body of the function that acts, with the constants, helpers and arrays that it needs.

    Operations that work number by number share one loop, and overwrite an array that nothing else reads.
    """

    def __init__(self, prefix: str, results: list[Value], inputs: dict[str, str]) -> None:
        """`inputs` says how C reads each port, such as `observation[{}]`."""
        self.constants: dict[str, Array] = {}
        self.helpers: dict[str, str] = {}
        self.arrays: dict[str, Value] = {}
        self.statements: list[str] = []
        self._prefix, values = prefix, in_order(results)
        self._stored = {value: inputs[value.detail] for value in values if value.operation == "Input"}
        self._uses = Counter([*results, *(each for value in values for each in value.sources)])
        reread = {each for value in values for each in value.sources if _rereads(value, each)}
        for value in values:
            is_inline = value.operation in _BY_NUMBER or (value.operation == "Concat" and value in results)
            is_kept = not is_inline or value.note or self._uses[value] > 1 or value in reread
            if is_kept and value.operation not in ("Input", "Take"):
                self._store(value)

    def write(self, name: str, kind: str, value: Value) -> None:
        """Copy a result to the caller's array of the type `kind`."""
        self.statements.append(self._filled(name, value, "" if kind == type_of(value.dtype) else kind))

    def _store(self, value: Value) -> None:
        if value.operation in _BY_NUMBER and (spare := self._spare(value, value)):
            name, lines = spare, []
        else:
            name = f"x{len(self.arrays) + 1}"
            self.arrays[name], lines = value, [f"{type_of(value.dtype)} {name}[{value.width}];"]
        lines.append(self._computed(name, value))
        self.statements.append("\n".join([f"\n/* {value.note} */"] * bool(value.note) + lines))
        self._stored[value] = name + "[{}]"

    def _spare(self, value: Value, result: Value) -> str | None:
        """An array that only `value` reads, and that fits the result."""
        for each in value.sources:
            if self._uses[each] > 1 or each.operation in ("Input", "Take"):
                continue
            if each not in self._stored:
                if name := self._spare(each, result):
                    return name
            elif (each.width, each.dtype) == (result.width, result.dtype):
                return self._stored[each].removesuffix("[{}]")
        return None

    def _computed(self, y: str, value: Value) -> str:
        x, kind = value.sources[0], type_of(value.dtype)
        constants = [each for each in value.operands if not isinstance(each, Value)]
        match value.operation:
            case "Dense":  # The inner loop runs along a row of weights, so a compiler can vectorise it.
                w, outputs = self._constant("weights", constants[0]), ("j", value.width)
                start = f"{self._constant('bias', constants[1])}[j]" if constants[1:] else "0"
                step = f"{y}[j] += {self._at(x, 'i')} * {w}[i][j];"
                return (
                    _loops([outputs], f"{y}[j] = {start};") + "\n" + _loops([("i", x.width), outputs], step)
                )
            case "Conv":
                return self._convolved(y, value.detail, x, *constants)
            case "Sum":
                return f"{y}[0] = 0;\n" + _loops([("i", x.width)], f"{y}[0] += {self._at(x, 'i')};")
            case "Largest":
                step = f"if ({self._at(x, 'i')} > {y}[0]) {y}[0] = {self._at(x, 'i')};"
                return f"{y}[0] = {self._at(x, '0')};\n" + _loops([("i", x.width)], step)
            case "ArgMax":
                size = x.width // value.width
                this, best = (self._at(x, f"{size} * i + {place}") for place in ("j", "best"))
                search = _loops([("j", size)], f"if ({this} > {best}) best = j;")
                return _loops([("i", value.width)], f"int best = 0;\n{search}\n{y}[i] = ({kind})best;")
            case "Row":
                table = self._constant("table", narrowest(constants[0]))
                return _loops([("i", value.width)], f"{y}[i] = {table}[(int){self._at(x, '0')}][i];")
        return self._filled(y, value)

    def _convolved(self, y: str, module: Conv, x: Value, weights: Array, bias: Array) -> str:
        (planes, height, width, channels), (_, rows, columns, filters) = module.image, module.result
        w, b, size = self._constant("weights", weights), self._constant("bias", bias), module.kernel
        pixel = self._at(x, f"((plane * {height} + v) * {width} + u) * {channels} + c")
        weight = f"{w}[((plane * {size} + down) * {size} + across) * {channels} + c][j]"
        out = f"{y}[(row * {columns} + column) * {filters} + j]"
        patch = _loops(
            [("plane", planes), ("down", size), ("across", size)],
            f"const int v = row * {module.stride} + down, u = column * {module.stride} + across;\n"
            f"if (v >= {height} || u >= {width}) continue;\n"
            + _loops([("c", channels), ("j", filters)], f"{out} +=\n    {pixel}\n    * {weight};"),
        )
        return _loops(
            [("row", rows), ("column", columns)], _loops([("j", filters)], f"{out} = {b}[j];") + "\n" + patch
        )

    def _filled(self, y: str, value: Value, kind: str = "") -> str:
        lines, start = [], 0
        for part in value.sources if value.operation == "Concat" and value not in self._stored else [value]:
            i = "i" if part.width > 1 else "0"
            number = f"({kind}){self._operand(part, i)}" if kind else self._at(part, i)
            line = f"{y}[{_shifted(start, i)}] = {number};"
            lines.append(_loops([("i", part.width)], line) if part.width > 1 else line)
            start += part.width
        return "\n".join(lines)

    def _at(self, value: Value, i: str) -> str:
        """The expression for the value's number at the place `i`."""
        if value in self._stored:
            return self._stored[value].format(i)
        if value.operation == "Take":
            return self._at(value.sources[0], self._place(value.detail, i))
        kind, f = type_of(value.dtype), "f" * (value.dtype == np.float32)
        if value.operation == "Cast":
            return f"({kind}){self._operand(value.sources[0], i)}"
        spell = self._operand if value.operation in _INFIX else self._at
        operands = [
            spell(each, i if each.width > 1 else "0")
            if isinstance(each, Value)
            else self._number(_ROLES.get(value.operation, "values"), each, i)
            for each in value.operands
        ]
        if value.operation not in _HELPERS:
            return (_INFIX | _CALLS)[value.operation].format(*operands, f=f)
        name = f"{self._prefix}_{value.operation.lower()}{f}"
        parameters, body = (text.format(t=kind, f=f) for text in _HELPERS[value.operation])
        self.helpers[name] = f"static inline {kind} {name}({parameters})\n{{\n    {body}\n}}"
        return f"{name}({', '.join(operands)})"

    def _operand(self, value: Value, i: str) -> str:
        text = self._at(value, i)
        return f"({text})" if value.operation in _INFIX and value not in self._stored else text

    def _place(self, places: Array, i: str) -> str:
        if i == "0" or (places == places[0]).all():
            return str(places[0])
        if (np.diff(places) == 1).all():
            return _shifted(places[0], i)
        return f"{self._constant('places', narrowest(places))}[{i}]"

    def _number(self, role: str, numbers: Array, i: str) -> str:
        first = numbers.flat[0]
        return literal(first) if (numbers == first).all() else f"{self._constant(role, numbers)}[{i}]"

    def _constant(self, role: str, numbers: Array) -> str:
        stem = f"{self._prefix}_{role}"
        alike = [name for name in self.constants if name.startswith(stem)]
        for name in alike:
            if self.constants[name].dtype == numbers.dtype and np.array_equal(self.constants[name], numbers):
                return name
        self.constants[name := f"{stem}{len(alike) + 1}"] = numbers
        return name


def _rereads(value: Value, source: Value) -> bool:
    """Whether `value` may read a number of `source` more than once."""
    if value.operation in _BY_NUMBER:
        return source.width < value.width
    return value.operation not in ("Concat", "Sum")


def _shifted(start: int, i: str) -> str:
    return str(start) if i == "0" else f"{start} + {i}" if start else i


def _loops(counters: Iterable[tuple[str, int]], body: str) -> str:
    for name, stop in reversed(list(counters)):
        head, inside = f"for (int {name} = 0; {name} < {stop}; {name}++)", indent(body, "    ")
        body = f"{head} {{\n{inside}\n}}" if "\n" in body else f"{head}\n{inside}"
    return body
