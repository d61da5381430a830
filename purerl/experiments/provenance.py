"""Which settings came from a file. It may be a stranger's, so this travels with them until they are used."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeAlias

from pydantic import PlainValidator


class Provenance(NamedTuple):
    """What a settings file gave. It stays in `EnvConfig.provenance`, and is checked before any code runs."""

    file: Path
    texts: frozenset[tuple[str, str]]
    """Each text that the file gave, after its dotted path."""
    allowed: frozenset[str] = frozenset()
    """The names that the user lets it call, with any arguments."""

    @classmethod
    def of(cls, table: Mapping[str, Any], file: Path) -> "Provenance":
        texts = ((_unnumbered(path), value) for path, value in leaves(table) if isinstance(value, str))
        return cls(file.absolute(), frozenset(texts))

    def gave(self, path: str, value: object) -> bool:
        return isinstance(value, str) and (_unnumbered(path), value) in self.texts

    def in_evaluation(self) -> "Provenance":
        """An evaluation makes its environment with `eval.kwargs` or `test.kwargs` among `env.kwargs`."""
        moved = ((re.sub(r"^(eval|test)\.kwargs", "env.kwargs", path), text) for path, text in self.texts)
        return self._replace(texts=frozenset(moved))

    def without(self, replaced: Collection[str]) -> "Provenance":
        """After the user has given the settings at these paths."""
        prefixes = tuple(f"{path}." for path in replaced)
        kept = (text for text in self.texts if not f"{text[0]}.".startswith(prefixes))
        return self._replace(texts=frozenset(kept))


def leaves(value: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Each single value in nested tables and lists, with its dotted path."""
    if not isinstance(value, Mapping) and type(value) not in (list, tuple):
        yield path, value
        return
    for name, item in value.items() if isinstance(value, Mapping) else enumerate(value):
        yield from leaves(item, f"{path}.{name}" if path else str(name))


def _unnumbered(path: str) -> str:
    """An item of a list is the file's wherever in the list it stands."""
    return ".".join(part for part in path.split(".") if not part.isdecimal())


def _never_from_a_file(value: object) -> object:
    if not isinstance(value, Provenance | None):
        raise ValueError("there is no such setting")
    return value


FromFile: TypeAlias = Annotated[Provenance | None, PlainValidator(_never_from_a_file)]
"""The type of a field that is no setting, and is None unless its record was read from a file."""
