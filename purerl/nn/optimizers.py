"""Optimizers. Each step goes down a gradient and returns (new state, new parameters).

`rate` is a number, or an array that broadcasts against the parameters `[*stack, P]`.
"""

from collections.abc import Callable
from typing import Annotated, Literal, TypeAlias

import numpy as np
from pydantic import BeforeValidator, Field

from purerl.core.numbers import Decay, Positive, named
from purerl.core.records import Array, Frozen, as_reals, record, seal, settings, unchecked

Rate: TypeAlias = float | Array


@settings
class Sgd:
    """The settings of `sgd_step`."""

    name: Literal["sgd"] = "sgd"


@settings
class Momentum:
    """The settings of `momentum_step`."""

    name: Literal["momentum"] = "momentum"
    beta: Decay = 0.9
    """How much of the last step carries over."""


@settings
class RmsProp:
    """The settings of `rmsprop_step`."""

    name: Literal["rmsprop"] = "rmsprop"
    beta: Decay = 0.9
    """The decay of the mean squared gradient."""
    epsilon: Positive = 1e-8
    """Added to the root, so that nothing is divided by zero."""


@settings
class Adam:
    """The settings of `adam_step`."""

    name: Literal["adam"] = "adam"
    beta1: Decay = 0.9
    """The decay of the mean gradient."""
    beta2: Decay = 0.999
    """The decay of the mean squared gradient."""
    epsilon: Positive = 1e-8
    """Added to the root, so that nothing is divided by zero."""


Optimizer: TypeAlias = Annotated[
    Sgd | Momentum | RmsProp | Adam, Field(discriminator="name"), BeforeValidator(named)
]


@record
class OptimizerState:
    """Steps taken `[*stack, 1]`, and the running first and second moments `[*stack, P]`."""

    count: Frozen
    m: Frozen
    v: Frozen


def init_optimizer(parameters: Array) -> OptimizerState:
    """The first state, for any of the optimizers."""
    zeros = np.zeros_like(parameters)
    return OptimizerState(count=np.zeros((*parameters.shape[:-1], 1), np.int64), m=zeros, v=zeros)


def sgd_step(
    config: Sgd, state: OptimizerState, *, parameters: Array, gradient: Array, rate: Rate
) -> tuple[OptimizerState, Array]:
    """θ ← θ − αg"""
    return _advance(state, state.m, state.v), seal(parameters - _like(gradient, rate) * gradient)


def momentum_step(
    config: Momentum, state: OptimizerState, *, parameters: Array, gradient: Array, rate: Rate
) -> tuple[OptimizerState, Array]:
    """m ← βm + αg;  θ ← θ − m"""
    m = config.beta * state.m + _like(gradient, rate) * gradient
    return _advance(state, m, state.v), seal(parameters - m)


def rmsprop_step(
    config: RmsProp, state: OptimizerState, *, parameters: Array, gradient: Array, rate: Rate
) -> tuple[OptimizerState, Array]:
    """v ← βv + (1 − β)g²;  θ ← θ − αg / (√v + ε)"""
    v = _blend(config.beta, state.v, gradient * gradient)
    step = _like(gradient, rate) * gradient / (np.sqrt(v) + config.epsilon)
    return _advance(state, state.m, v), seal(parameters - step)


def adam_step(
    config: Adam, state: OptimizerState, *, parameters: Array, gradient: Array, rate: Rate
) -> tuple[OptimizerState, Array]:
    """Running means m of g and v of g², corrected for starting at zero;  θ ← θ − αm̂ / (√v̂ + ε)"""
    m = _blend(config.beta1, state.m, gradient)
    v = _blend(config.beta2, state.v, gradient * gradient)
    new = _advance(state, m, v)
    step = m * _like(m, rate / _correction(config.beta1, new.count))
    root = np.sqrt(v / _like(v, _correction(config.beta2, new.count)))
    root += config.epsilon
    step /= root
    return new, seal(parameters - step)


def optimizer_step(
    config: Optimizer, state: OptimizerState, *, parameters: Array, gradient: Array, rate: Rate
) -> tuple[OptimizerState, Array]:
    """The step that `config` stands for."""
    match config:
        case Adam():
            return adam_step(config, state, parameters=parameters, gradient=gradient, rate=rate)
        case RmsProp():
            return rmsprop_step(config, state, parameters=parameters, gradient=gradient, rate=rate)
        case Momentum():
            return momentum_step(config, state, parameters=parameters, gradient=gradient, rate=rate)
        case Sgd():
            return sgd_step(config, state, parameters=parameters, gradient=gradient, rate=rate)


def clip_by_norm(gradient: Array, limit: float) -> Array:
    """Shorten each member's gradient to at most `limit`, keeping its direction."""
    norm = np.sqrt(np.vecdot(gradient, gradient))[..., None]
    return np.asarray(gradient * _like(gradient, float(limit) / np.maximum(norm, float(limit))))


def _blend(beta: float, mean: Array, sample: Array) -> Array:
    blended = beta * mean
    blended += (1 - beta) * sample
    return blended


def _correction(beta: float, count: Array) -> Rate:
    """1 − βᵗ. Python's power is quicker for one number, and has the bits of `float_power`."""
    return 1 - (beta ** count.item() if count.size == 1 else np.float_power(beta, count))


def _advance(state: OptimizerState, m: Array, v: Array) -> OptimizerState:
    return unchecked(OptimizerState, count=seal(state.count + 1), m=seal(m), v=seal(v))


def _like(array: Array, factor: Rate) -> Array:
    """A float64 factor would silently widen a float32 array. One without axes is quicker to multiply by."""
    factor = np.asarray(factor, as_reals(array).dtype)
    return factor.reshape(()) if factor.size == 1 else factor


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
