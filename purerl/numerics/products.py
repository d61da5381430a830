"""The matrix product, asked for in the form that NumPy and its BLAS work out fastest."""

import numpy as np

from purerl.core.records import Array

SMALL = 1_000_000
"""With AVX-512, OpenBLAS does up to this many multiplications without first repacking both matrices."""


def product(a: Array, b: Array) -> Array:
    """`a @ b`, for `[*stack, rows, inner]` and `[*stack, inner, columns]`."""
    rows, inner, columns = a.shape[-2], a.shape[-1], b.shape[-1]
    if inner == 1:
        return _outer(a, b)
    if rows * inner * columns > SMALL and inner <= 256 and columns in (16, 32, 48, 64):  # else packing pays
        block = 2 ** ((SMALL // (inner * columns)).bit_length() - 1)
        if rows % block == 0:
            blocks = a.reshape((*a.shape[:-2], -1, block, inner)) @ np.ascontiguousarray(b)[..., None, :, :]
            return np.asarray(blocks.reshape((*blocks.shape[:-3], rows, columns)))
    return a @ b


def _outer(a: Array, b: Array) -> Array:
    """`@` does not hand this case to BLAS, and is several times slower. `dot` does, but takes no stack."""
    rows, columns = a.shape[-2], b.shape[-1]
    if a.size > rows or b.size > columns:
        return a * b
    return np.asarray(np.dot(a.reshape(rows, 1), b.reshape(1, columns)).reshape((*a.shape[:-1], columns)))
