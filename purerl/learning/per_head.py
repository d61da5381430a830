"""Separate heads, as an adapter around any agent: it is given the heads as one more axis of its stack."""

from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, TypeVar, cast

import numpy as np

from purerl.core.agent import Metrics
from purerl.core.errors import InputError
from purerl.core.keys import Key, derive
from purerl.core.records import fields_of
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces, leaves
from purerl.learning.encoders import is_convolved
from purerl.learning.networks import require_size
from purerl.policies.separate_heads import SeparateHeads, dealt, one_head

F = TypeVar("F", bound=Callable[..., Any])


def init_per_head(init: F) -> F:
    @wraps(init)
    def adapted(config: Any, spaces: Spaces, key: Key, **options: Any) -> Any:
        if not getattr(config, "separate_heads", False):
            return init(config, spaces, key, **options)
        if any(is_convolved(leaf, config.encoder) for leaf in leaves(spaces.observation)):
            raise InputError("agent.separate_heads does not go with convolutions. Set it to false.")
        part, heads = one_head(spaces, config.levels)
        single = replace(config, levels=0, separate_heads=False)
        require_size(heads * init(single, part, 0).policy.model.actor.layers.count)
        keys = derive(np.asarray(key)[..., None], "head", np.arange(heads))
        state = init(single, part, keys, **options)
        return replace(state, policy=SeparateHeads.joined(state.policy, spaces, config.levels))

    return cast(F, adapted)


def update_per_head(update: F) -> F:
    @wraps(update)
    def adapted(
        config: Any, state: Any, rollout: Rollout, *, key: Key = 0, **options: Any
    ) -> tuple[Any, Metrics]:
        if not isinstance(policy := state.policy, SeparateHeads):
            return cast(tuple[Any, Metrics], update(config, state, rollout, key=key, **options))
        lead = rollout.reward.ndim - 2
        arrays = {
            name: dealt(array, policy.heads, 3)
            if name in ("action", "mask", "next_mask")
            else np.repeat(np.expand_dims(array, lead), policy.heads, lead)
            for name, array in fields_of(rollout).items()
            if array is not None
        }
        state, each = update(
            config, replace(state, policy=policy.apart), Rollout(**arrays), key=key, **options
        )
        metrics = {name: values.mean(axis=-1) for name, values in each.items()}
        metrics |= {"first_head_entropy": each["entropy"][..., 0]} if "entropy" in each else {}
        return replace(
            state, policy=SeparateHeads.joined(state.policy, policy.spaces, policy.levels)
        ), metrics

    return cast(F, adapted)
