"""Returns and advantages. Arrays have the axes `[*stack, time, env]`."""

import numpy as np

from purerl.core.records import Array, as_reals


def discounted_sum(x: Array, *, done: Array, discount: float) -> Array:
    """Gₜ = xₜ + discount · Gₜ₊₁, cut at the end of each episode. Of rewards, the Monte Carlo return."""
    x = as_reals(x)
    carry = np.where(done, 0, discount).astype(x.dtype).swapaxes(0, -2)
    total = x.swapaxes(0, -2).copy()
    for now, kept, later in zip(total[-2::-1], carry[-2::-1], total[:0:-1], strict=True):
        now += kept * later
    return np.ascontiguousarray(total.swapaxes(0, -2))


def td_error(reward: Array, *, value: Array, next_value: Array, terminated: Array, gamma: float) -> Array:
    """δ = r + γv(s′) − v(s). Only a true ending has no future: a time limit still bootstraps."""
    return np.asarray(reward + gamma * np.where(terminated, 0, next_value) - value)


def gae(
    reward: Array,
    *,
    value: Array,
    next_value: Array,
    terminated: Array,
    truncated: Array,
    gamma: float,
    lam: float,
) -> Array:
    """The generalised advantage estimate Âₜ = δₜ + γλÂₜ₊₁, which never crosses into the next episode."""
    delta = td_error(reward, value=value, next_value=next_value, terminated=terminated, gamma=gamma)
    return discounted_sum(delta, done=np.logical_or(terminated, truncated), discount=gamma * lam)
