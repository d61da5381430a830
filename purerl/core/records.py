"""Frozen records: validated on every construction, with read-only arrays, compared by value."""

import dataclasses
import inspect
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cache
from typing import Annotated, Any, Generic, TypeAlias, TypeVar, cast, dataclass_transform

import numpy as np
import pydantic.dataclasses
from numpy.typing import DTypeLike, NDArray
from pydantic import AfterValidator, ConfigDict, PlainValidator

from purerl.core.errors import InputError

T = TypeVar("T")
Array: TypeAlias = NDArray[Any]
"""A NumPy array of any dtype."""


def seal(fresh: Array) -> Array:
    """Make a result that nobody else holds read-only, so that a record takes it without a copy."""
    fresh.setflags(False)  # type: ignore[call-arg]  # a keyword would double the cost
    if fresh.base is not None:
        fresh.base.setflags(False)  # type: ignore[call-arg]
    return fresh


def freeze(value: Any) -> Array:
    """`value` itself if nobody can write to its memory, else a read-only copy."""
    if type(value) is np.ndarray and not value.flags.writeable:
        base = value.base
        if base is None or (type(base) is np.ndarray and base.base is None and not base.flags.writeable):
            return value
    array = np.array(value, order="C")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected an array of numbers, not {type(value).__name__}")
    return seal(array)


def as_reals(array: Array, dtype: DTypeLike = np.float64) -> Array:
    """Whole numbers as floats, since a result that takes their dtype would lose its fractions."""
    return array if array.dtype.kind == "f" else seal(array.astype(dtype))


def within(x: Array, low: float | Array, high: float | Array) -> Array:
    """`np.clip`, which is several times slower on small arrays."""
    return np.asarray(np.minimum(np.maximum(x, low), high))


Frozen: TypeAlias = Annotated[Array, PlainValidator(freeze)]
"""The type of a record's array field."""
Reals: TypeAlias = Annotated[Array, PlainValidator(lambda value: as_reals(freeze(value)))]
"""A `Frozen` field of floats."""


class FrozenMapping(Mapping[str, Any]):
    """A read-only mapping. It hands out copies, so nested lists cannot be changed through it either."""

    def __init__(self, items: Mapping[str, Any]) -> None:
        self._items = deepcopy(dict(items))

    def __getitem__(self, key: str) -> Any:
        return deepcopy(self._items[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __hash__(self) -> int:
        return hash(frozenset(self._items))

    def __repr__(self) -> str:
        return repr(self._items)


class _Named(dict[str, Any]):
    """A dict that cannot be changed."""

    def _refuse(self, *_: Any, **__: Any) -> Any:
        raise TypeError("a record cannot be changed. Make another with dataclasses.replace")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __reduce__(self) -> tuple[Any, ...]:
        return _Named, (dict(self),)


ByName: TypeAlias = Annotated[dict[str, T], AfterValidator(_Named)]
"""The type of a record's field that holds arrays or records by name."""


class derived(Generic[T]):
    """A property of a record, computed once. `functools.cached_property` takes a lock in Python 3.11."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return cast(T, self)
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


_CONFIG = ConfigDict(extra="forbid", defer_build=True)


@cache
def field_names(kind: type) -> tuple[str, ...]:
    """A field that takes no part in comparisons is no part of the value, and is left out."""
    return tuple(field.name for field in dataclasses.fields(kind) if field.compare)


def fields_of(instance: object) -> dict[str, Any]:
    """A record's fields by name, one level deep."""
    kind: type = type(instance)
    return {name: getattr(instance, name) for name in field_names(kind)}


def unchecked(kind: type[T], **fields: Any) -> T:
    """A record made without validation, for an inner loop. Every field must be given, as validation would
    leave it: each array is sealed."""
    made = object.__new__(kind)
    made.__dict__.update(fields)
    return made


def as_table(value: Any) -> Any:
    """A record as nested dicts and lists. Arrays stay as they are, and fields that are None are left out."""
    if dataclasses.is_dataclass(value):
        return {name: as_table(field) for name, field in fields_of(value).items() if field is not None}
    if isinstance(value, Mapping):
        return {name: as_table(item) for name, item in value.items()}
    return [as_table(item) for item in value] if isinstance(value, tuple | list) else value


def descendants(kind: type[Any]) -> Iterator[Any]:
    """Every class that has been derived from `kind` so far."""
    for child in kind.__subclasses__():
        yield child
        yield from descendants(child)


def holds_arrays(value: object) -> bool:
    """Whether `value` is a `@record`, as opposed to `@settings` or a plain value."""
    return hasattr(type(value), "_holds_arrays")


def _same(a: Any, b: Any) -> bool:
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a.dtype == b.dtype and np.array_equal(a, b, equal_nan=True)
    if type(a) is not type(b):
        return False
    if isinstance(a, tuple | list):
        return len(a) == len(b) and all(map(_same, a, b))
    if isinstance(a, dict):
        return a.keys() == b.keys() and all(_same(a[key], b[key]) for key in a)
    if holds_arrays(a):
        return all(map(_same, fields_of(a).values(), fields_of(b).values()))
    return bool(a == b)


def _rebuild(kind: Callable[..., T], fields: dict[str, Any]) -> T:
    return kind(**fields)


def _reduce(instance: object) -> tuple[Any, ...]:
    # Unpickling goes through the constructor, because pickle drops an array's read-only flag.
    return _rebuild, (type(instance), fields_of(instance))


def _checked(kind: type[T]) -> type[T]:
    """A bare array field becomes `Frozen`, and a bare number keeps the limits of the field it overrides."""
    inherited, own = getattr(kind, "__dataclass_fields__", {}), inspect.get_annotations(kind)
    for name, annotation in own.items():
        if annotation in (np.ndarray, "np.ndarray"):
            own[name] = Frozen
        elif annotation in (int, float, "int", "float") and name in inherited:
            own[name] = inherited[name].type
    kind.__annotations__ = own
    return kind


def require_declared(kind: type, decorator: str) -> None:
    """Without its decorator, a subclass would silently have its parent's fields and defaults."""
    for each in kind.__mro__:
        if inspect.get_annotations(each) and "__dataclass_fields__" not in vars(each):
            raise InputError(f"{each.__name__} declares fields, so write @purerl.{decorator} above it.")


@dataclass_transform(frozen_default=True, kw_only_default=True)
def settings(kind: type[T]) -> type[T]:
    """Declare a frozen record of plain values. `dataclasses.replace` makes a validated, changed copy."""
    made = pydantic.dataclasses.dataclass(_checked(kind), frozen=True, kw_only=True, config=_CONFIG)
    return cast(type[T], made)


@dataclass_transform(frozen_default=True, kw_only_default=True)
def record(kind: type[T]) -> type[T]:
    """Declare a frozen record whose `Frozen` fields are read-only arrays."""
    made = pydantic.dataclasses.dataclass(_checked(kind), frozen=True, kw_only=True, eq=False, config=_CONFIG)
    for name, method in {
        "__eq__": _same,
        "__hash__": None,
        "__reduce__": _reduce,
        "_holds_arrays": True,
    }.items():
        setattr(made, name, method)
    return cast(type[T], made)
