"""The matrix product, asked for in the form that NumPy works out fastest."""

import numpy as np

from purerl.core.records import Array


def product(a: Array, b: Array) -> Array:
    """`a @ b`. NumPy has a slow loop for an inner axis of one. Padded with zeros, that goes to BLAS."""
    if a.shape[-1] != 1:
        return a @ b
    wide, tall = np.zeros((*a.shape[:-1], 2), a.dtype), np.zeros((*b.shape[:-2], 2, b.shape[-1]), b.dtype)
    wide[..., :1], tall[..., :1, :] = a, b
    return wide @ tall
