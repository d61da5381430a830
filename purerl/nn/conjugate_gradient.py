"""Solving Ax = b from products with A alone."""

from collections.abc import Callable

import numpy as np

from purerl.core.records import Array


def conjugate_gradient(product: Callable[[Array], Array], b: Array, iterations: int) -> Array:
    """An approximate x, for a symmetric positive-definite A given as `product(v) = Av`."""
    x, residual, direction = np.zeros_like(b), b, b
    size = residual @ residual
    enough = size * np.finfo(b.dtype).eps ** 2
    for _ in range(iterations):
        moved = product(direction)
        curvature = direction @ moved
        if size <= enough or curvature <= 0:
            break
        x = x + size / curvature * direction
        residual = residual - size / curvature * moved
        previous, size = size, residual @ residual
        direction = residual + size / previous * direction
    return x
