"""Returns and advantages. Those of a rollout have the axes `[*stack, time, env]`."""

import numpy as np

from purerl.core.records import Array, as_reals, field_names, seal
from purerl.core.replay import Transitions, Windows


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


def window_sum(x: Array, gamma: float) -> Array:
    """x₀ + γx₁ + γ²x₂ + ... along the last axis, which is the time of a window."""
    total = np.zeros(x.shape[:-1])
    for k in range(x.shape[-1]):
        total += gamma**k * x[..., k]
    return seal(total)


def n_step(windows: Windows, gamma: float) -> Transitions:
    """Each window as one transition, with the reward R = Σ γᵏrₖ and the discount γⁿ for what follows."""
    ends = {name: getattr(windows, name) for name in field_names(Transitions) if name != "discount"}
    ends |= {"action": windows.action[..., 0, :], "reward": window_sum(windows.reward, gamma)}
    return Transitions(**ends, discount=seal(gamma**windows.length * ~windows.terminated))
