"""The two ways in which purerl fails."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches


class InputError(ValueError):
    """The input is wrong. The message names the cause; the command line exits with 2."""


class RunError(RuntimeError):
    """The input was accepted but the run failed; the command line exits with 1."""


class Diverged(RunError):
    """Training led to numbers that are not finite. Other settings may well succeed."""


class MachineError(RunError):
    """The machine failed the run, as a full disk or a lost worker does. Resuming may well succeed."""


class NeedsWrapper(InputError):
    """A wrapper would mend this. Whoever knows the environment's other wrappers says how to add it."""

    def __init__(self, message: str, wrapper: str | Mapping[str, object] = "") -> None:
        super().__init__(message)
        self.wrapper = wrapper


class NotLoaded(Exception):
    """Stored data name a class from outside the package, which nothing has imported."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.name = name


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest valid name, or lists the names if none is near."""
    names = {each.lower(): each for each in sorted(known)}
    if near := get_close_matches(name.lower(), names, n=1):
        return f"Did you mean {names[near[0]]!r}?"
    return f"Choose from: {', '.join(names.values())}."
