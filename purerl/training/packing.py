"""Observations between their flat form and their own: each part in its dtype, with no one-hot coding."""

from collections.abc import Sequence

import numpy as np

from purerl.core.errors import RunError
from purerl.core.records import Array
from purerl.core.spaces import (
    Box,
    Choices,
    Space,
    flat_dtype,
    is_one_hot,
    leaf_features,
    leaves,
    offsets,
    one_hot,
)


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
