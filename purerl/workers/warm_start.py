"""A stack of seeds that begin with stored policies."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from purerl.core.stacks import stack, take
from purerl.learning.adopting import adopted, lacks_critic, with_actor_slowed
from purerl.training.loop import Budget, TrainState
from purerl.workers.job import Starts

WARM_UP_STEPS, WARM_UP_SHARE = 10_000, 0.25
"""A new critic learns alone for so many steps, or for this share of the budget if that is less."""


def warm_started(fresh: Any, seeds: Sequence[int], starts: Starts) -> tuple[Any, bool]:
    """The agent's first state, and whether its critic is new.

    A seed starts from the policy of its own number, or else from the lowest's, whatever its companions.
    """
    lowest = starts[min(starts)]
    states = [adopted(take(fresh, member), starts.get(seed, lowest)) for member, seed in enumerate(seeds)]
    return stack(states), lacks_critic(fresh.policy, lowest)


def critic_first(budget: Budget, before: TrainState, learned: Any) -> Any:
    """Take back what an update did to the actor, while the critic that guided it still knows too little.

    The critic has seen only this actor's own actions, so the actor is then let go gradually.
    """
    warm_ups = np.maximum(before.steps / WARM_UP_STEPS, budget.used(before) / (WARM_UP_SHARE * budget.total))
    share = np.clip((warm_ups - 1) / 2, 0, 1) ** 2
    return with_actor_slowed(share, new=learned, old=before.agent) if np.any(share < 1) else learned
