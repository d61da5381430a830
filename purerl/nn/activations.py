"""Activation functions f, each beside its chain rule: (y = f(z), dy) -> dz."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, Literal, TypeAlias

import numpy as np

from purerl.core.records import Array, freeze, seal

ActivationName: TypeAlias = Literal["tanh", "relu", "sigmoid", "linear", "softmax"]
HALF = freeze(np.float32(0.5))
"""As an array, because NumPy would convert a Python number anew in every operation."""
WORTH_KEEPING = 2**20
"""The most numbers in a shared constant array."""


@lru_cache(maxsize=16)
def filled(value: float, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    """A shared constant array. Some of NumPy's loops are far faster between arrays than with a scalar."""
    return seal(np.full(shape, value, dtype))


def relu(z: Array) -> Array:
    return np.asarray(np.maximum(z, filled(0, z.shape if z.size <= WORTH_KEEPING else z.shape[-1:], z.dtype)))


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
    return np.asarray(HALF + HALF * np.tanh(HALF * z))


def log_softmax(z: Array) -> Array:
    """z − ln Σeᶻ. Subtracting the largest logit first changes nothing, and keeps eᶻ finite."""
    z = z - np.maximum.reduce(z, -1, keepdims=True)
    return np.asarray(z - np.log(np.add.reduce(np.exp(z), -1, keepdims=True)))


def softmax_chain(y: Array, d_y: Array) -> Array:
    """The Jacobian yᵢ(1[i=j] − yⱼ) times a vector."""
    return np.asarray(y * (d_y - (y * d_y).sum(axis=-1, keepdims=True)))


ACTIVATIONS: dict[ActivationName, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "tanh": (np.tanh, tanh_chain),
    "relu": (relu, relu_chain),
    "sigmoid": (sigmoid, lambda y, d_y: d_y * y * (1 - y)),
    "linear": (lambda z: z, lambda y, d_y: d_y),
    "softmax": (lambda z: np.exp(log_softmax(z)), softmax_chain),
}
