"""Activation functions f, each beside its chain rule: (y = f(z), dy) -> dz.

Every Jacobian here is symmetric, so the same rule carries a derivative forwards or backwards.
"""

from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from purerl.core.records import Array

Activation: TypeAlias = Literal["tanh", "relu", "sigmoid", "linear", "softmax"]


def sigmoid(z: Array) -> Array:
    """1 / (1 + e⁻ᶻ), in a form that cannot overflow."""
    return np.asarray(0.5 + 0.5 * np.tanh(0.5 * z))


def log_softmax(z: Array) -> Array:
    """z − ln Σeᶻ. Subtracting the largest logit first changes nothing, and keeps eᶻ finite."""
    z = z - z.max(axis=-1, keepdims=True)
    return np.asarray(z - np.log(np.exp(z).sum(axis=-1, keepdims=True)))


def softmax_chain(y: Array, d_y: Array) -> Array:
    """The Jacobian yᵢ(1[i=j] − yⱼ) times a vector."""
    return np.asarray(y * (d_y - (y * d_y).sum(axis=-1, keepdims=True)))


ACTIVATIONS: dict[Activation, tuple[Callable[[Array], Array], Callable[[Array, Array], Array]]] = {
    "tanh": (np.tanh, lambda y, d_y: d_y * (1 - y * y)),
    "relu": (lambda z: np.maximum(z, 0), lambda y, d_y: d_y * (y > 0)),
    "sigmoid": (sigmoid, lambda y, d_y: d_y * y * (1 - y)),
    "linear": (lambda z: z, lambda y, d_y: d_y),
    "softmax": (lambda z: np.exp(log_softmax(z)), softmax_chain),
}
