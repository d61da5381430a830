"""What a live environment holds: the attributes of its wrappers, its classes and the objects inside it.

They can be listed, compared and put back. Putting them back lets one copy both train and be scored.
"""

import random
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from functools import partial
from inspect import isroutine
from itertools import count, islice
from logging import Logger
from operator import length_hint
from types import ModuleType
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

DEEPEST, MOST_ITEMS, MOST_ATTRIBUTES = 4, 32, 500
BOOKKEEPERS = ("RecordEpisodeStatistics", "Monitor")
"""Wrappers that count and time episodes, and change nothing."""
LIBRARIES = ("gymnasium", "gym", "purerl", "pybullet_envs_gymnasium", "builtins", "typing", "abc")
"""Their tasks and wrappers carry nothing from one episode to the next."""
CONTAINERS = (list, dict, set, deque)


def layers(env: Any) -> list[Any]:
    """The wrappers from the outside in, and then the environment itself."""
    found = [env]
    while hasattr(inner := _own(found[-1]).get("env"), "step"):
        found.append(inner)
    return found


def is_from_a_library(env: Any) -> bool:
    """Whether no code of a user's takes part, not even a function given to a wrapper."""
    functions = (
        each
        for layer in layers(env)
        for each in _own(layer).values()
        if isroutine(each) or isinstance(each, partial)
    )
    return all(map(_in_library, [*map(type, layers(env)), *functions])) and _has_library_rows(layers(env)[-1])


def _has_library_rows(core: Any) -> bool:
    if isinstance(core, SyncVectorEnv):
        return all(map(is_from_a_library, core.envs))
    if not isinstance(core, AsyncVectorEnv):
        return True
    spec = core.spec  # its rows are in other processes, so only what `make_vec` noted can tell
    if spec is None or spec.kwargs.get("wrappers") or spec.additional_wrappers:
        return False
    return str(spec.entry_point).partition(".")[0] in LIBRARIES


class Place(NamedTuple):
    """An attribute with its path, and the object, class, module, dict or list that has it under `key`."""

    name: str
    value: Any
    holder: Any
    key: Any


def places(env: Any) -> Iterator[Place]:
    """The shallowest come first. No property is read, so none of the environment's code runs."""
    chain = [layer for layer in layers(env) if type(layer).__name__ not in BOOKKEEPERS]
    waiting = deque(
        (place, 1)
        for layer in reversed(chain)
        for place in _top_places(layer)
        if place.key not in ("spec", "_cached_spec", "metadata")
        and not place.key.startswith("__")
        and not isroutine(place.value)
    )
    seen = set(map(id, layers(env)))
    for _ in range(MOST_ATTRIBUTES):
        if not waiting:
            return
        place, depth = waiting.popleft()
        yield place
        if depth < DEEPEST and id(place.value) not in seen and (parts := _parts(place.name, place.value)):
            seen.add(id(place.value))
            waiting.extend((part, depth + 1) for part in parts)


def fingerprint(env: Any) -> dict[str, int]:
    """A checksum of each attribute that is plain data. Comparing two shows what has changed."""
    summaries = ((place.name, _summary(place.value)) for place in places(env))
    return {name: crc32(summary) for name, summary in summaries if summary is not None}


def is_space(value: object) -> bool:
    return any(kind.__name__ == "Space" and _in_library(kind) for kind in type(value).__mro__)


def _in_library(thing: Any) -> bool:
    return str(getattr(thing, "__module__", "")).partition(".")[0] in LIBRARIES


def _own(thing: Any) -> dict[str, Any]:
    try:
        return dict(vars(thing))
    except Exception:  # it has none, or is a proxy whose connection has closed
        return {}


def _top_places(layer: Any) -> Iterable[Place]:
    """Its own attributes, and what all copies see: those of its classes, and their modules' variables."""
    found: dict[str, tuple[Any, Any]] = {}
    for kind in reversed(type(layer).__mro__):
        if not _in_library(kind):
            module = sys.modules.get(kind.__module__) if kind.__module__ != "__main__" else None
            found |= {
                key: (each, module)
                for key, each in _own(module).items()
                if type(each) in (int, float, list, dict)
            }
            found |= {key: (each, kind) for key, each in _own(kind).items()}
    found |= {key: (each, layer) for key, each in _own(layer).items()}
    return (
        Place(f"{type(layer).__name__}.{key}", each, holder, key) for key, (each, holder) in found.items()
    )


def _parts(name: str, value: Any) -> list[Place]:
    if isinstance(value, dict) or (isinstance(value, list | tuple) and not _is_numbers(value)):
        items = islice(value.items() if isinstance(value, dict) else enumerate(value), MOST_ITEMS)
        return [Place(f"{name}[{key!r}]", part, value, key) for key, part in items if type(key) in (str, int)]
    if isinstance(value, type | ModuleType | Logger):
        return []
    own = {"spaces": _own(value).get("spaces")} if is_space(value) else _own(value)
    return [Place(f"{name}.{key}", part, value, key) for key, part in own.items()]


def _summary(value: Any) -> bytes | None:
    if value is None or isinstance(value, int | float | np.number | np.bool_ | count):
        return repr(value).encode()
    if isinstance(value, np.ndarray):
        return value.tobytes() if value.size <= 4096 and value.dtype.kind in "biuf" else None
    if isinstance(value, np.random.RandomState):
        return repr(value.get_state()).encode()
    if isinstance(value, np.random.Generator):
        return repr(value.bit_generator.state).encode()
    if type(value) is random.Random:
        return repr(value.getstate()).encode()
    if isinstance(value, list | tuple) and _is_numbers(value):
        return repr((len(value), value[-MOST_ITEMS:])).encode()
    if isinstance(value, list | dict | set | deque | Iterator):
        return repr(length_hint(value)).encode()
    return None


def _is_numbers(items: list[Any] | tuple[Any, ...]) -> bool:
    return all(isinstance(item, int | float | np.number) for item in items[-MOST_ITEMS:])


def remember(env: Any, names: Collection[str]) -> dict[str, Any]:
    """Copies of the named attributes. One that cannot be copied stands for itself."""
    return {place.name: _copied(place.value) for place in places(env) if place.name in names} if names else {}


def rewind(env: Any, names: Collection[str], remembered: Mapping[str, Any]) -> None:
    """An attribute that it did not have then is taken away."""
    for place in [each for each in places(env) if each.name in names]:
        if place.name in remembered:
            _put(place, _copied(remembered[place.name]))
        elif not isinstance(place.holder, type | list | tuple):
            (place.holder if isinstance(place.holder, dict) else vars(place.holder)).pop(place.key)


def _copied(value: Any) -> Any:
    with suppress(Exception):
        return copy(value) if isinstance(value, CONTAINERS) else deepcopy(value)
    return value


def _put(place: Place, value: Any) -> None:
    if isinstance(place.holder, type):
        setattr(place.holder, place.key, value)
    elif isinstance(place.holder, list | dict):
        place.holder[place.key] = value
    elif not isinstance(place.holder, tuple):
        vars(place.holder)[place.key] = value


class Bookmarks:
    """The named attributes of a new environment, and those that it had before its latest reset."""

    def __init__(self, env: Any, names: Collection[str]) -> None:
        self._env, self._names = env, frozenset(names)
        self._new = self._before_reset = remember(env, self._names)

    def note_a_reset(self) -> None:
        self._before_reset = remember(self._env, self._names)

    @contextmanager
    def as_new(self) -> Iterator[None]:
        """Afterwards, a reset begins the episode again that was under way before."""
        before_reset = self._before_reset
        rewind(self._env, self._names, self._new)
        try:
            yield
        finally:
            rewind(self._env, self._names, before_reset)
