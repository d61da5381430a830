"""A policy as one C99 header: raw observations in, greedy actions out."""

from hashlib import sha256
from pathlib import Path
from textwrap import indent

import numpy as np

from purerl.core.spaces import Box, Choices
from purerl.deploy.c_code import Code
from purerl.deploy.c_self_test import self_test
from purerl.deploy.c_text import Argument, array, commented, identifier, type_of
from purerl.deploy.ports import Port
from purerl.deploy.program import Program, program_of
from purerl.policies import Policy
from purerl.system import files

_CODE_BYTES, _FRAME_BYTES, _ALIGNMENT = 160, 256, 32
"""Allowances for the code of one statement, for saved registers, and for the padding of one array."""


def export_c(
    policy: Policy | str | Path, path: str | Path, *, masks: bool = False, player: str | None = None
) -> Path:
    """Write a policy, or a run folder's, as a C99 header that allocates nothing and needs only `math.h`.

    `swing.h` defines `swing_act`, whose arguments are the inputs and then the outputs of `export_onnx` for
    one observation, and `swing_self_test`. Its first comment describes them, and states the flash and stack
    that they need. It replaces an earlier export, but no other header.
    """
    path = files.output_file(path, ".h")
    files.write(
        path, _header(program_of(policy, masks=masks, player=player), identifier(path.stem)).encode("ascii")
    )
    return path


def summary_of(header: Path) -> str:
    """The first comment of an exported header, without its title."""
    comment = header.read_text("ascii").partition("\n */")[0]
    return "\n".join(line[3:] for line in comment.splitlines()[2:])


def _header(program: Program, prefix: str) -> str:
    inputs = [Argument(port, port.name, type_of(port.dtype)) for port in program.inputs]
    reads = {each.port.name: each.name if each.is_scalar else each.name + "[{}]" for each in inputs}
    # A user's keys give names that begin with "action", and those must hide no constant or helper.
    private = f"policy_{prefix}" if prefix.startswith("action") else prefix
    code, outputs = Code(private, program.results, reads), list[Argument]()
    code.statements.append("\n/* The outputs. */")
    for port, result in zip(program.outputs, program.results, strict=True):
        name = identifier(port.name, [f"{prefix}_act", *(each.name for each in outputs)])
        outputs.append(Argument(port, name, _output_type(port)))
        code.write(name, outputs[-1].kind, result)
    parameters = [
        f"{each.kind} {each.name}" if each.is_scalar else f"const {each.kind} *{each.name}" for each in inputs
    ]
    parameters += [f"{each.kind} *{each.name}" for each in outputs]
    signature = f"void {prefix}_act({', '.join(parameters)})"
    statements = indent("\n".join(code.statements).strip(), "    ")
    sections = [
        "#include <math.h>",
        _sizes(prefix, inputs + outputs),
        *code.helpers.values(),
        *(array(name, numbers) for name, numbers in code.constants.items()),
        f"static inline {signature}\n{{\n{statements}\n}}",
        self_test(program, prefix, inputs, outputs),
    ]
    body = "\n\n".join(sections)
    # With a digest in the guard, two policies of one name fail to compile, and neither hides the other.
    guard = f"{prefix}_H_{sha256(body.encode()).hexdigest()[:8]}".upper()
    about = [signature, "", *_described(inputs + outputs), "", *_needs(code, prefix)]
    comment = "\n".join(f" * {line}".rstrip() for line in ["", *about])
    return f"{files.C_MARK}\n{comment}\n */\n#ifndef {guard}\n#define {guard}\n\n{body}\n\n#endif\n"


def _bounds(space: Box | Choices) -> tuple[list[float], list[float]]:
    if isinstance(space, Box):
        return list(space.low), list(space.high)
    return list(space.starts), [start + n - 1 for start, n in zip(space.starts, space.counts, strict=True)]


def _output_type(port: Port) -> str:
    """A whole number gets the first type that C promises is wide enough."""
    if port.space is None or port.dtype.kind == "f":
        return "double" if port.dtype == np.float64 else "float"
    size = np.abs(_bounds(port.space)).max()
    return "int" if size < 2**15 else "long" if size < 2**31 else "long long"


def _described(arguments: list[Argument]) -> list[str]:
    lines = []
    for each in arguments:
        port, shape = each.port, "".join(f"[{size}]" for size in each.port.shape or (1,))
        title = each.name if each.name == port.name else f"{each.name}, which is {commented(port.name)}"
        lines.append(f"{title}: {each.kind}{'' if each.is_scalar else shape}. {port.meaning}")
        start = 0
        for name, size in port.parts:
            lines.append(f"    [{start}{f' to {start + size - 1}' * (size > 1)}] {commented(name)}")
            start += size
        if port.space is not None:
            spans = [f"{low:.10g} to {high:.10g}" for low, high in zip(*_bounds(port.space), strict=True)]
            same = len(set(spans)) == 1
            lines += (
                [f"    From {spans[0]}."] if same else [f"    [{i}] {span}" for i, span in enumerate(spans)]
            )
        if port.name == "next_memory":
            lines.append("    It may be the same array as memory.")
    return lines


def _sizes(prefix: str, arguments: list[Argument]) -> str:
    """The length of each array, and the place at which each of its parts begins."""
    macros: dict[str, int] = {}
    for each in arguments:
        if not each.is_scalar:
            macros[identifier(f"{prefix} {each.name} size", macros)] = each.port.size
        start = 0
        for name, size in each.port.parts:
            macros[identifier(f"{prefix} {each.name} {name} at", macros)] = start
            start += size
    return "\n".join(f"#define {name.upper()} {number}" for name, number in macros.items())


def _needs(code: Code, prefix: str) -> list[str]:
    constants = sum(numbers.nbytes for numbers in code.constants.values())
    arrays = sum(value.width * value.dtype.itemsize for value in code.arrays.values())
    statements = "".join([*code.statements, *code.helpers.values()]).count(";\n") + len(code.statements)
    flash = constants + _ALIGNMENT * len(code.constants) + _CODE_BYTES * statements
    stack = arrays + _ALIGNMENT * len(code.arrays) + _FRAME_BYTES
    return [
        f"Flash: allow {flash:,} bytes, of which {constants:,} are constants. The code is estimated.",
        f"Stack: allow {stack:,} bytes, of which {arrays:,} are arrays. It uses no other RAM.",
        "These figures are for an optimised build, and leave out the functions of math.h and the self-test.",
        "Each source file that calls it holds its own copy.",
        f"{prefix}_self_test() returns 0 if this build agrees with purerl on the stored cases.",
    ]
