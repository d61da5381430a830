"""The matrix product, asked for in the form that NumPy and its BLAS work out fastest.

The form follows the last two axes alone, so a member of a stack gets the same bits as it would alone.
"""

import numpy as np

from purerl.core.records import Array

SMALL = 1_000_000
"""With AVX-512, OpenBLAS does up to this many multiplications without first repacking both matrices."""
LONGEST_INNER, WIDTHS = 256, (16, 32, 48, 64)
"""Blocks of rows beat repacking while `b` stays in the cache, and its rows fill whole vector registers."""


def product(a: Array, b: Array) -> Array:
    """`a @ b`, for `[*stack, rows, inner]` and `[*stack, inner, columns]`."""
    rows, inner, columns = a.shape[-2], a.shape[-1], b.shape[-1]
    if inner == 1:
        return _outer(a, b)
    if rows * inner * columns > SMALL and inner <= LONGEST_INNER and columns in WIDTHS:
        block = _power_of_two(at_most=SMALL // (inner * columns))
        if rows % block == 0:
            blocks = a.reshape((*a.shape[:-2], rows // block, block, inner))
            result = blocks @ np.ascontiguousarray(b)[..., None, :, :]
            return np.asarray(result.reshape((*result.shape[:-3], rows, columns)))
    return a @ b


def _outer(a: Array, b: Array) -> Array:
    """NumPy hands an inner axis of one to a slow loop of its own. Padded with zeros, it goes to BLAS."""
    wide, tall = np.zeros((*a.shape[:-1], 2), a.dtype), np.zeros((*b.shape[:-2], 2, b.shape[-1]), b.dtype)
    wide[..., :1], tall[..., :1, :] = a, b
    return wide @ tall


def _power_of_two(*, at_most: int) -> int:
    return 1 << (at_most.bit_length() - 1)
