"""A first state that carries on from a stored policy. It works on any agent's state, through its policy."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from purerl.core.records import Array, as_table, fields_of
from purerl.core.spaces import Box, Spaces, is_bound, leaf_features, leaves
from purerl.core.stacks import align, map_arrays, named_arrays, select
from purerl.nn.modules import Chain, Layers
from purerl.nn.network import Network
from purerl.nn.parallel import Ensemble
from purerl.policies import NetworkPolicy, Policy, TablePolicy
from purerl.policies.replay_policies import ReplayPolicy
from purerl.policies.separate_heads import SeparateHeads

BENEFIT_OF_THE_DOUBT = 0.5
"""Where all bounds changed by one factor, the units probably did, so those may fit worse by this much."""


def adopted(fresh: Any, stored: Policy) -> Any:
    """A fresh state with the stored actor and normalisers, and the stored critic if that fits.

    Optimizers begin anew. Whatever began as a copy of the fresh networks, as a target network does,
    becomes a copy of the stored ones.
    """
    policy = _adopted_policy(fresh.policy, stored)
    new = dict(named_arrays(policy))
    copies = [(old, new[path]) for path, old in named_arrays(fresh.policy) if path.endswith("parameters")]

    def followed(array: Array) -> Array:
        return next((after for before, after in copies if np.array_equal(array, before)), array)

    return replace(map_arrays(followed, fresh), policy=policy)


def can_adopt(fresh: Policy, stored: Policy) -> bool:
    """Whether the stored actor's parameters mean the same to this agent. If not, it can still be cloned."""
    if (
        stored.spaces.columns
        and stored.spaces.columns.inferred
        and stored.spaces.action != fresh.spaces.action
    ):
        return False  # its actions are scaled to what its table happened to hold
    return _form(fresh) == _form(stored)


def lacks_critic(fresh: Policy, stored: Policy) -> bool:
    """Whether the agent has a critic that the stored policy cannot supply."""
    if not isinstance(fresh, NetworkPolicy) or not isinstance(stored, NetworkPolicy):
        return False
    return len(_fitting(fresh, stored)) < len(fresh.model.networks)


def _fitting(fresh: NetworkPolicy, stored: NetworkPolicy) -> dict[str, Network]:
    """The fresh networks with the parameters of those stored ones whose names and modules agree."""
    found = {}
    for name, network in fresh.model.networks.items():
        if name in stored.model.networks and (network is fresh.model.acting or _same_units(fresh, stored)):
            given = _with_outputs_of(network, stored.model.networks[name])
            if _modules(network.layers) == _modules(given.layers):
                found[name] = replace(network, parameters=given.parameters.astype(fresh.model.dtype))
    return found


def _with_outputs_of(fresh: Network, stored: Network) -> Network:
    """Between SAC and TQC, each output of a critic begins as the mean of the stored critic's outputs."""
    (*_, new), (*front, old) = (
        net.layers.modules if isinstance(net.layers, Chain) else [net.layers] for net in (fresh, stored)
    )
    if not (isinstance(new, Ensemble) and isinstance(old, Ensemble)):
        return stored
    if not (isinstance(new.module, Layers) and isinstance(old.module, Layers)):
        return stored
    (*sizes, had), outputs = old.module.sizes, new.module.sizes[-1]
    if had == outputs:
        return stored
    shared, each = np.split(stored.parameters, [stored.layers.count - old.count])
    hidden, last = np.split(each.reshape(old.copies, -1), [-(sizes[-1] + 1) * had], axis=1)
    last = last.reshape(old.copies, -1, had).mean(axis=-1).repeat(outputs, axis=1)
    critics = replace(old, module=replace(old.module, sizes=(*sizes, outputs)))
    return Network(
        layers=Chain(modules=(*front, critics)) if front else critics,
        parameters=np.concatenate([shared, np.hstack([hidden, last]).ravel()]),
    )


def _same_units(a: NetworkPolicy, b: NetworkPolicy) -> bool:
    return (a.returns is None) == (b.returns is None)


def with_actor_slowed(share: Array, *, new: Any, old: Any) -> Any:
    """The `new` state, whose acting network has come only each member's `share` of the way from `old`'s."""
    [(name, actor), *_], before = new.policy.model.networks.items(), old.model.acting.parameters
    parameters = before + align(share, before.ndim) * (actor.parameters - before)
    slowed = select(share < 1, new=replace(actor, parameters=parameters.astype(before.dtype)), old=actor)
    policy = new.policy.with_networks(**{name: slowed})
    if isinstance(policy, ReplayPolicy):  # a schedule that starts afresh would have it act at random
        is_new = policy.epsilon != old.epsilon
        policy = replace(policy, epsilon=np.where(is_new, share, 1) * policy.epsilon)
    return replace(new, policy=policy)


def in_new_units(policy: Policy, old: Spaces, seen: Array) -> Policy:
    """The policy with its observations' statistics fitted to some rows of its new task.

    Where features have other bounds, their statistics are stretched with them, if that explains the rows
    better or the old ones cannot hold within the new bounds.
    """
    if not isinstance(policy, NetworkPolicy) or (moments := policy.observations) is None:
        return policy
    mean, variance = moments.mean.copy(), moments.variance.copy()
    for (now, own), was in zip(
        leaf_features(policy.spaces.observation), leaves(old.observation), strict=True
    ):
        if isinstance(now, Box) and isinstance(was, Box):
            rows = seen[:, own]
            mean[own], variance[own] = _stretched(now, was, rows, mean[own], variance[own])
            # The weights of a feature that never varied are untrained, so it comes in gently.
            is_new = np.isinf(moments.std[own]) & (not now.is_image)
            mean[own] = np.where(is_new, rows.mean(axis=0), mean[own])
            variance[own] = np.where(is_new, np.maximum(np.square(rows).mean(axis=0), 1), variance[own])
    return replace(policy, observations=replace(moments, mean=mean, variance=variance))


def _stretched(now: Box, was: Box, rows: Array, mean: Array, variance: Array) -> Array:
    """The mean and the variance. Features whose bounds changed by one factor are judged together."""
    low, high, old_low, old_high = bounds = np.array([now.low, now.high, was.low, was.high])
    bounded = is_bound(bounds, "float32").all(axis=0) & (high > low) & (old_high > old_low)
    moved = bounded & ((low != old_low) | (high != old_high))
    low, high, old_low, old_high = np.where(moved, bounds, [[0], [1], [0], [1]])
    factor = (high - low) / (old_high - old_low)
    group, doubt = np.round(np.log(factor), 3), 0.0
    if moved.any() and moved[bounded].all() and np.ptp(group[moved]) == 0:  # the unbounded may have moved too
        doubt = BENEFIT_OF_THE_DOUBT * (moved.sum() > 1)
        factor = np.where(bounded, factor, factor[moved][0])
        moved, group = np.ones_like(moved), np.where(bounded, group, np.inf)
    stretched = low + factor * (mean - old_low), factor**2 * variance
    gain = _misfit(rows, mean, variance) - _misfit(rows, *stretched)
    cannot_hold = bounded & (variance > (high - mean) * (mean - low))
    better = np.zeros_like(moved)
    for own in (moved & (group == each) for each in np.unique(group[moved])):
        better[own] = gain[own].mean() > -doubt or cannot_hold[own].any()
    return np.where(better & better[bounded].any(), stretched, (mean, variance))


def _misfit(rows: Array, mean: Array, variance: Array) -> Array:
    """Twice the rows' negative log-likelihood under a normal, for each feature that varied."""
    variance = np.where(variance > 0, variance, np.nan)
    return np.asarray(np.nan_to_num(np.square(rows - mean).mean(axis=0) / variance + np.log(variance)))


def shape_settings(stored: Policy) -> dict[str, Any]:
    """The agent's settings that a stored policy has already decided."""
    if not isinstance(stored, NetworkPolicy):
        return {"levels": stored.levels}
    shape: dict[str, Any] = {
        "levels": stored.levels,
        "separate_heads": isinstance(stored, SeparateHeads),
        "normalize_observations": stored.observations is not None,
        **_memory(stored),
    }
    if stored.memory:
        shape["memory_steps"] = stored.memory.steps
    dense = [part for part in _parts(as_table(stored.model.acting.layers)) if "sizes" in part]
    if len(dense) == 1:
        shape["hidden"] = tuple(dense[0]["sizes"][1:-1])
        shape |= {"activation": dense[0]["hidden"]} if shape["hidden"] else {}
    return shape


def _adopted_policy(fresh: Policy, stored: Policy) -> Policy:
    if isinstance(fresh, TablePolicy) or isinstance(stored, TablePolicy):
        return replace(stored, spaces=fresh.spaces)
    learned = {
        name: value for name, value in fields_of(stored).items() if name in ("epsilon", "observations")
    }
    if stored.observations and fresh.observations:  # it learns on as a new policy would
        learned["observations"] = replace(
            stored.observations,
            constant_std=fresh.observations.constant_std,
            rounding=fresh.observations.rounding,
        )
    returns = stored.returns if _same_units(fresh, stored) else fresh.returns
    return replace(fresh.with_networks(**_fitting(fresh, stored)), **learned, returns=returns)


def _form(policy: Policy) -> object:
    """All that gives an actor's parameters their meaning."""
    if isinstance(policy, TablePolicy):
        return policy.kind, policy.levels, policy.axes
    acting, is_normalised = policy.model.acting, policy.observations is not None
    head = type(getattr(acting, "head", None))
    return policy.kind, policy.levels, head, _modules(acting.layers), is_normalised, _memory(policy)


def _memory(policy: NetworkPolicy) -> dict[str, Any]:
    if not (memory := policy.memory):
        return {"memory": 0}
    sees_action = bool(memory.counts or memory.numbers)
    return {
        "memory": memory.size,
        "memory_sees_action": sees_action,
        "memory_sees_reward": memory.sees_reward,
    }


def _modules(network: object) -> list[dict[str, Any]]:
    """Each module by itself, without its first value and the steps that a gradient flows back."""
    return [
        {name: value for name, value in part.items() if name not in ("start", "steps", "modules")}
        for part in _parts(as_table(network))
    ]


def _parts(table: Any) -> Iterator[dict[str, Any]]:
    """A module's table, and those of the modules inside it."""
    if isinstance(table, dict):
        yield table
    if isinstance(table, dict | list):
        for inner in table.values() if isinstance(table, dict) else table:
            yield from _parts(inner)
