"""Putting back what an environment carries across resets, so that one copy can both train and be scored."""

from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import copy, deepcopy
from typing import Any

from purerl.envs.attributes import Place, places

CONTAINERS = (list, dict, set, deque)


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
