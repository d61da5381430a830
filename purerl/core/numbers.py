"""The kinds of number that settings take."""

import re
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field


def _as_typed(value: Any) -> Any:
    """Read `1e6` and `1_000_000` as numbers, and `true` as none."""
    if isinstance(value, bool):
        raise ValueError("should be a number")
    if isinstance(value, str):
        try:
            return float(value)
        except ValueError:
            raise ValueError("should be a number, such as 20, 0.99, 3e-4 or 1_000_000") from None
    return value


Whole: TypeAlias = Annotated[int, BeforeValidator(_as_typed)]
Real: TypeAlias = Annotated[float, Field(allow_inf_nan=False), BeforeValidator(_as_typed)]
Count: TypeAlias = Annotated[Whole, Field(ge=1, le=10**12)]
"""The type of a setting that is a whole number from 1 up."""
Positive: TypeAlias = Annotated[Real, Field(gt=0)]
"""The type of a setting that is above 0."""
NonNegative: TypeAlias = Annotated[Real, Field(ge=0)]
"""The type of a setting that is 0 or more."""
Fraction: TypeAlias = Annotated[Real, Field(ge=0, le=1)]
"""The type of a setting from 0 to 1."""
Decay: TypeAlias = Annotated[Real, Field(ge=0, lt=1)]


def _in_seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    number, unit = r"(\d+(?:[.,]\d+)?)\s*", r"(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?)\s*"
    if not re.fullmatch(f"({number}{unit})+|{number}", text := value.strip().lower()):
        raise ValueError("should be a length of time, such as 90s, 3m or 2h")
    parts = re.findall(rf"{number}([smh]?)", text)
    return sum(float(n.replace(",", ".")) * {"m": 60, "h": 3600}.get(letter, 1) for n, letter in parts)


Seconds: TypeAlias = Annotated[Positive, BeforeValidator(_in_seconds)]


def named(value: Any) -> Any:
    """Let `"adam"` stand for `{name = "adam"}`."""
    return {"name": value} if isinstance(value, str) else value
