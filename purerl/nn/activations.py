"""Activation functions f, each beside its chain rule: (y = f(z), dy) -> dz.

An activation may overwrite z. Every Jacobian here is symmetric, so the same rule carries a
derivative forwards or backwards.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from purerl.core.records import Array, seal

Activation: TypeAlias = Literal["tanh", "relu", "sigmoid", "linear", "softmax"]
WORTH_KEEPING = 2**20
"""The most numbers in a shared constant array."""


@lru_cache(maxsize=16)
def filled(value: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A shared constant array. Some of NumPy's loops are far faster between arrays than with a scalar."""
    return seal(np.full(shape, value, dtype))


def relu(z: Array) -> Array:
    np.maximum(z, filled(0, z.shape if z.size <= WORTH_KEEPING else z.shape[-1:], z.dtype), out=z)
    return z


def relu_chain(y: Array, d_y: Array) -> Array:
    """1[y > 0] dy"""
    slope = (y > 0).astype(d_y.dtype)
    slope *= d_y
    return slope


def tanh_chain(y: Array, d_y: Array) -> Array:
    """(1 − y²) dy"""
    slope = np.square(y)
    np.subtract(1, slope, out=slope)
    slope *= d_y
    return slope


def sigmoid(z: Array) -> Array:
    """1 / (1 + e⁻ᶻ), in a form that cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * z))


def log_softmax(z: Array) -> Array:
    """z − ln Σeᶻ. Subtracting the largest logit first changes nothing, and keeps eᶻ finite."""
    z = z - np.maximum.reduce(z, -1, keepdims=True)
    return np.asarray(z - np.log(np.add.reduce(np.exp(z), -1, keepdims=True)))


def softmax_chain(y: Array, d_y: Array) -> Array:
    """The Jacobian yᵢ(1[i=j] − yⱼ) times a vector."""
    return np.asarray(y * (d_y - (y * d_y).sum(axis=-1, keepdims=True)))


ACTIVATIONS: dict[Activation, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "tanh": (lambda z: np.tanh(z, out=z), tanh_chain),
    "relu": (relu, relu_chain),
    "sigmoid": (sigmoid, lambda y, d_y: d_y * y * (1 - y)),
    "linear": (lambda z: z, lambda y, d_y: d_y),
    "softmax": (lambda z: np.exp(log_softmax(z)), softmax_chain),
}
