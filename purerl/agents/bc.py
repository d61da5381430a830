"""Behavioural cloning (Pomerleau, 1989): make the logged actions as likely as possible.

Some episodes are held back. The policy is the network that has done best on those, and training ends once a
lower rate no longer helps.
"""

from collections.abc import Callable
from dataclasses import replace
from math import log
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Agent, Metrics, Progress
from purerl.core.keys import Key
from purerl.core.numbers import Count, Real
from purerl.core.records import Array, Frozen, Reals, record, settings
from purerl.core.replay import Examples, Windows
from purerl.core.spaces import Spaces
from purerl.core.stacks import align, select
from purerl.learning.descent import Loss, stepped, with_least_std
from purerl.learning.imitation import ImitationConfig, imitation_loss, init_imitator
from purerl.learning.off_policy import batch_mean, each_batch, mean_metrics, observe_rollout, replay_trainee
from purerl.learning.returns import n_step
from purerl.learning.schedules import Constant, Schedule
from purerl.nn.categorical import CategoricalHead
from purerl.nn.network import forward
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.policies.network_policy import Actor, NetworkPolicy

SLOWING, SLOWDOWNS = 0.3, 3
LEAST_GAIN = 1e-3
"""In nats. A smaller gain on the held-back steps is kept, but buys no further patience."""


@settings
class BCConfig(ImitationConfig):
    """Behavioural cloning. A step of its budget is a gradient step."""

    name: str = "bc"
    schedule: Schedule = Constant()
    held_back: Annotated[Real, Field(gt=0, le=0.5)] = 0.1
    """The share of the log that is not learned from, and shows when to stop."""
    patience: Count = 30
    """After so many updates without a gain on that share, the rate falls to 0.3 of itself. The third such
    wait ends the run."""

    learns_from: ClassVar[Literal["a log's actions"]] = "a log's actions"


@record
class BCState:
    """The best policy so far, the actor that learns on, and how long it has brought no gain."""

    policy: NetworkPolicy
    learner: Actor
    moments: OptimizerState
    least_error: Reals
    waited: Frozen
    slowdowns: Frozen

    @property
    def is_finished(self) -> Array:
        return np.asarray(self.slowdowns >= SLOWDOWNS)


def bc_init(config: BCConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float32) -> BCState:
    """The first state."""
    policy, zeros = init_imitator(config, spaces, key, dtype=dtype), np.zeros(np.shape(key), np.int64)
    actor = policy.model.actor
    return BCState(
        policy=policy,
        learner=actor,
        moments=init_optimizer(actor.parameters),
        least_error=zeros + np.finfo(float).max,
        waited=zeros,
        slowdowns=zeros,
    )


def on_held_back(
    config: BCConfig, policy: NetworkPolicy, actor: Actor, steps: Windows
) -> tuple[Actor, Array]:
    """The actor with the σ that fits these steps best, and its loss on them, less a constant.

    That σ is each number's root mean square error. The actor's own follows the training error, and would
    show overfitting while the greedy action still improves.
    """
    [batch], counts = each_batch(policy, n_step(steps, 1), 0), policy.decoder.counts
    logits, rest = np.split(forward(actor, batch.x)[0], [sum(counts)], axis=-1)
    choices, numbers = np.split(batch.action, [len(counts)], axis=-1)
    log_std = 0.5 * np.log(
        np.square(rest[..., : numbers.shape[-1]] - numbers).mean(axis=-2, dtype=float) + 1e-6
    )
    error = log_std.sum(axis=-1)
    if counts:
        error -= batch_mean(
            CategoricalHead(counts=counts).distribution(logits, batch.mask).log_prob(choices)[0]
        )
    weights = actor.parameters[..., : actor.layers.count - numbers.shape[-1]]
    fitted = np.concatenate(
        [weights, np.maximum(log_std, log(config.min_std or 1e-3))], axis=-1, dtype=weights.dtype
    )
    return replace(actor, parameters=fitted), np.asarray(error)


def bc_update(
    config: BCConfig,
    state: BCState,
    examples: Examples,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., Loss] = imitation_loss,
) -> tuple[BCState, Metrics]:
    """A gradient step for each batch, and then a look at the held-back steps."""
    policy, losses = state.policy, []
    actor = replay_trainee(config, state.learner, state.moments, progress)
    actor = actor._replace(rate=actor.rate * align(SLOWING**state.slowdowns, actor.rate.ndim))

    # 1. Descend −ln π(a | s).
    for batch in each_batch(policy, n_step(examples, 1), key):
        value, gradient = loss(config, actor.network, batch, action=batch.action)
        actor = stepped(actor, gradient)
        losses.append(value)
    actor = with_least_std(actor, np.array(config.min_std), policy.decoder.numbers)

    # 2. Keep the actor if it is the best so far on the held-back steps.
    fitted, error = on_held_back(config, policy, actor.network, examples.held_back)
    best = select(error < state.least_error, new=fitted, old=policy.model.actor)

    # 3. Slow down whenever the patience has run out.
    waited = np.where(error < state.least_error - LEAST_GAIN, 0, state.waited + 1)
    slowdowns, waited = np.divmod(waited, config.patience)
    return replace(
        state,
        policy=policy.with_networks(actor=best),
        learner=actor.network,
        moments=actor.moments,
        least_error=np.minimum(error, state.least_error),
        waited=waited,
        slowdowns=state.slowdowns + slowdowns,
    ), mean_metrics(policy, policy_loss=losses) | {"held_back_error": error}


AGENT = Agent(config=BCConfig, state=BCState, init=bc_init, update=bc_update, observe=observe_rollout)
