"""Values of a space, taken apart and put together: nested, part by part, or as flat features."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from math import prod
from typing import Any

import numpy as np

from purerl.core.errors import RunError
from purerl.core.records import Array
from purerl.core.spaces import (
    Box,
    Choices,
    Group,
    Space,
    flat_dtype,
    is_one_hot,
    leaf_features,
    leaves,
    offsets,
    one_hot,
)


def nested(space: Space, parts: Iterator[Any]) -> Any:
    """A value for each of the space's `leaves`, in the space's own dicts and tuples."""
    if not isinstance(space, Group):
        return next(parts)
    inside = [nested(part, parts) for part in space.parts]
    return tuple(inside) if space.kind == "Tuple" else dict(zip(space.keys, inside, strict=True))


def leaf_names(space: Space, name: str) -> list[str]:
    """What Python would call each of the `leaves`, such as `name['arm'][0]`."""
    if not isinstance(space, Group):
        return [name]
    parts = zip(space.keys, space.parts, strict=True)
    return [each for key, part in parts for each in leaf_names(part, f"{name}[{key!r}]")]


def leaf_columns(space: Space) -> list[slice]:
    """Where each of the `leaves` stands, when all their raw numbers are side by side."""
    ends = accumulate((prod(leaf.shape) for leaf in leaves(space)), initial=0)
    return [slice(start, end) for start, end in pairwise(ends)]


def nested_actions(space: Space, actions: Array) -> Any:
    """A batch from a policy's `for_env`, as Gymnasium batches it: a Dict's becomes a dict of batches."""
    if not isinstance(space, Group):
        return actions
    parts = (
        actions[:, columns].astype(leaf.dtype).reshape((len(actions), *leaf.shape))
        for leaf, columns in zip(leaves(space), leaf_columns(space), strict=True)
    )
    return nested(space, parts)


def rows_of(batch: Any, rows: int | Array) -> Any:
    """One row, or several, of a batch that may be a dict or tuple of batches."""
    if isinstance(batch, Mapping):
        return {key: rows_of(part, rows) for key, part in batch.items()}
    return tuple(rows_of(part, rows) for part in batch) if isinstance(batch, tuple) else batch[rows]


def packed(space: Space, flat: Array) -> list[Array]:
    """Rows of features as one array `[rows, *part.shape]` for each simple part."""
    return [_pack(leaf, flat[:, own]) for leaf, own in leaf_features(space)]


def _pack(leaf: Box | Choices, features: Array) -> Array:
    if isinstance(leaf, Choices) and is_one_hot(leaf):
        features = features.nonzero()[1].reshape(-1, len(leaf.counts)) - offsets(leaf.counts) + leaf.starts
    values = features.astype(leaf.dtype)
    if values.dtype.kind != "f" and (values != features).any():
        raise RunError(f"An observation holds {features[values != features][0]}, which is no {leaf.dtype}.")
    return values.reshape((-1, *leaf.shape))


def unpacked(space: Space, parts: Sequence[Array]) -> Array:
    """The way back."""
    pieces = [
        _unpack(leaf, part.reshape(len(part), -1)) for leaf, part in zip(leaves(space), parts, strict=True)
    ]
    return np.concatenate(pieces, axis=1, dtype=flat_dtype(space))


def _unpack(leaf: Box | Choices, values: Array) -> Array:
    return one_hot(leaf, values) if isinstance(leaf, Choices) and is_one_hot(leaf) else values
