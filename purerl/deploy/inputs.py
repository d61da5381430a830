"""Raw observations and masks from a user, checked and flattened for a policy."""

from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.envs.values import flat_batch, flattener, mask_for, not_finite
from purerl.policies import Policy

NEEDS_REWARD = "This policy sees rewards. Use purerl.step, and pass the last one as reward=."


def _require_mask(policy: Policy, mask: Any) -> None:
    if mask is None and policy.spaces.masks == "given":
        raise InputError(
            "This policy trained with action masks, and knows nothing of the actions that they forbade. "
            "Give it the environment's mask: mask= for act, and action_masks= for Predictor."
        )


def batch_of_one(
    policy: Policy, observation: Any, mask: Any, *, needs_mask: bool = True
) -> tuple[Array, Array | None]:
    if needs_mask:
        _require_mask(policy, mask)
    try:
        x = flattener(policy.spaces.observation)(observation).astype(np.float64)
        if np.count_nonzero(np.isfinite(x)) < x.size:
            raise ValueError(not_finite(policy.spaces.observation, x))
        flags = mask_for(policy.spaces, x, mask)
    except ValueError as error:
        raise InputError(f"This does not fit the policy: {error}.") from None
    return x[None], None if flags is None else flags[None]


def batch_of_many(policy: Policy, observations: Any, masks: Any, size: int) -> tuple[Array, Array | None]:
    _require_mask(policy, masks)
    spaces = policy.spaces
    try:
        x = flat_batch(spaces.observation, observations, size).astype(np.float64)
        if not (finite := np.isfinite(x).all(axis=1)).all():
            raise ValueError(not_finite(spaces.observation, x[finite.argmin()]))
        if masks is None and spaces.masks != "observed":
            return x, None
        each = [None] * size if masks is None else masks
        if len(each) != size:
            raise ValueError(f"there are {len(each)} action masks for {size} observations")
        return x, np.array([mask_for(spaces, row, mask) for row, mask in zip(x, each, strict=True)])
    except ValueError as error:
        raise InputError(f"This does not fit the policy: {error}.") from None
