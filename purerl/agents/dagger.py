"""DAgger (Ross, Gordon and Bagnell, 2011): clone a teacher on the states that the learner itself reaches.

The training loop does the paper's first three steps. It lets the learner act, asks the teacher about each
state, and adds the answers to all the earlier ones. The teacher never acts, so the paper's β is always 0.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count, Whole
from purerl.core.records import record, settings
from purerl.core.replay import Windows
from purerl.core.spaces import Spaces
from purerl.learning.descent import Loss, stepped, with_least_std
from purerl.learning.imitation import ImitationConfig, imitation_loss, init_imitator
from purerl.learning.off_policy import each_batch, mean_metrics, observe_rollout, replay_trainee
from purerl.learning.returns import n_step
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.network_policy import NetworkPolicy


@settings
class DAggerConfig(ImitationConfig):
    """DAgger. With one environment, a teacher that keeps a state of its own is asked in order."""

    name: str = "dagger"
    rollout_steps: Count = 128
    least_updates: Annotated[Whole, Field(ge=0)] = 4000

    learns_from: ClassVar[Literal["a teacher"]] = "a teacher"


@record
class DAggerState:
    """The learner and its optimizer."""

    policy: NetworkPolicy
    moments: OptimizerState


def dagger_init(
    config: DAggerConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32
) -> DAggerState:
    """The first state."""
    policy = init_imitator(config, spaces, key, dtype=dtype)
    return DAggerState(policy=policy, moments=init_optimizer(policy.model.actor.parameters))


def dagger_update(
    config: DAggerConfig,
    state: DAggerState,
    windows: Windows,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = imitation_loss,
) -> tuple[DAggerState, Metrics]:
    """The paper trains a classifier on all the answers. This takes some more steps with the last one."""
    policy, losses = state.policy, []
    actor = replay_trainee(config, policy.model.actor, state.moments, progress)
    answers = replace(windows, action=windows.extras["advice"])
    for batch in each_batch(policy, n_step(answers, 1), key):
        value, gradient = loss(
            config, actor.network, batch, action=batch.action
        )  # −ln π(the teacher's a | s)
        actor = stepped(actor, gradient)
        losses.append(value)
    actor = with_least_std(actor, np.array(config.min_std), policy.decoder.numbers)
    learned = DAggerState(policy=policy.with_networks(actor=actor.network), moments=actor.moments)
    return learned, mean_metrics(policy, policy_loss=losses)


AGENT = Agent(
    config=DAggerConfig, state=DAggerState, init=dagger_init, update=dagger_update, observe=observe_rollout
)
