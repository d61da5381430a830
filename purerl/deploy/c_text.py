"""Arguments, names, comments, numbers and arrays as C. A user's words reach C only through these."""

import re
from collections.abc import Container
from itertools import count
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np

from purerl.core.records import Array
from purerl.deploy.ports import Port

_TYPES = {
    "float32": "float",
    "float64": "double",
    "bool": "unsigned char",
    "uint8": "unsigned char",
    "int16": "short",
    "int32": "int",
    "int64": "long long",
}


class Argument(NamedTuple):
    """A port, with its name and its type in C."""

    port: Port
    name: str
    kind: str

    @property
    def is_scalar(self) -> bool:
        """The reward is passed by value, and all else by pointer."""
        return self.port.name == "reward"


def identifier(words: str, taken: Container[str] = ()) -> str:
    """Their ASCII letters and digits, in lower case. It begins with a letter, and is not `taken`."""
    name = "_".join(re.findall("[A-Za-z0-9]+", words)).lower()
    name = name if name[:1].isalpha() else f"policy_{name}".rstrip("_")
    return next(each for n in count(1) if (each := name if n == 1 else f"{name}_{n}") not in taken)


def commented(words: str) -> str:
    """Printable ASCII that cannot end a comment, begin one, or hold a trigraph."""
    return re.sub(r"[^ -~]|[*?]", lambda found: f"\\u{ord(found[0]):04x}", words)


def type_of(dtype: np.dtype[Any]) -> str:
    return _TYPES[dtype.name]


def narrowest(whole: Array) -> Array:
    """Numbers that count from 0, in the type that takes the least flash."""
    kinds = np.uint8, np.int16, np.int32, np.int64
    return whole.astype(next(kind for kind in kinds if whole.max() <= np.iinfo(kind).max))


def literal(number: Any) -> str:
    """The fewest digits that give back the same number."""
    if number.dtype.kind != "f":
        return str(int(number))
    if not np.isfinite(number):
        return str(number).replace("inf", "INFINITY").replace("nan", "NAN")
    return f"{number!s}f" if number.dtype == np.float32 else str(number)


def array(name: str, numbers: Array, kind: str = "") -> str:
    """The definition of a constant with one or two axes."""

    def listed(row: Array, first: str) -> str:
        text = ", ".join(map(literal, row))
        return fill(
            text, 108, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False
        )

    rows = (
        [listed(numbers, "    ")] if numbers.ndim == 1 else [listed(row, "    {") + "}," for row in numbers]
    )
    sizes = "".join(f"[{size}]" for size in numbers.shape)
    return "\n".join([f"static const {kind or type_of(numbers.dtype)} {name}{sizes} = {{", *rows, "};"])
