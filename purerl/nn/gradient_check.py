"""Checking a hand-written gradient against central differences."""

from collections.abc import Callable

import numpy as np

from purerl.core.records import Array, Frozen, record


@record
class GradientCheck:
    """True when the two gradients agree, so `assert check_gradient(...)` works."""

    error: float
    """The largest difference, relative to the gradient's largest entry."""
    tolerance: float
    analytic: Frozen
    numeric: Frozen

    def __bool__(self) -> bool:
        return self.error <= self.tolerance


def check_gradient(
    loss: Callable[[Array], tuple[Array | float, Array]],
    parameters: Array,
    *,
    step: float = 1e-6,
    tolerance: float = 1e-5,
) -> GradientCheck:
    """Compare the gradient from `loss(parameters) -> (value, gradient)` with (L(θ + h) − L(θ − h)) / 2h.

    It works in float64. A value with several entries, such as a stack's, is summed.
    """
    at = np.array(parameters, np.float64)
    value, analytic = loss(at.copy())
    if np.shape(analytic) != at.shape:
        raise ValueError(f"the gradient has shape {np.shape(analytic)}, but the parameters have {at.shape}")
    numeric = np.empty_like(at)
    for index in np.ndindex(at.shape):
        h = np.zeros_like(at)
        h[index] = step
        numeric[index] = np.sum(loss(at + h)[0] - loss(at - h)[0]) / (2 * step)
    # Differences cannot resolve a gradient that is smaller than the rounding of the loss itself.
    rounding = 100 * np.finfo(np.float64).eps * (1 + np.abs(value).sum()) / step
    scale = max(np.abs(analytic).max(), np.abs(numeric).max())
    error = np.maximum(np.abs(analytic - numeric).max() - rounding, 0) / (scale + rounding)
    return GradientCheck(error=float(error), tolerance=tolerance, analytic=analytic, numeric=numeric)
