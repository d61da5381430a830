"""Soft actor-critic (Haarnoja et al., 2018): maximise the return plus α times the policy's entropy."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, Literal, cast

import numpy as np
from numpy.typing import DTypeLike

from purerl.core.agent import START, Agent, Metrics, Progress, SearchSpace
from purerl.core.errors import InputError
from purerl.core.keys import Key, draw
from purerl.core.numbers import Fraction, NonNegative, Positive, Real
from purerl.core.records import Array, fields_of, record, settings
from purerl.core.replay import Windows
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.learning.critics import (
    CriticsConfig,
    CriticsState,
    critics_loss,
    init_critics,
    is_actors_turn,
    lowest_critic,
    mean_of_critics,
    value_and_slope,
    with_actor_and_critics,
)
from purerl.learning.descent import Loss, stepped
from purerl.learning.off_policy import (
    Batch,
    batch_mean,
    each_batch,
    mean_metrics,
    observe_rollout,
    replay_trainee,
    towards,
    with_relabelled_rewards,
)
from purerl.learning.returns import n_step, window_sum
from purerl.learning.schedules import Linear, Schedule, scheduled
from purerl.nn.categorical import CategoricalHead
from purerl.nn.mixed import SoftMixedHead
from purerl.nn.modules import Constants
from purerl.nn.network import Network, backward, forward, init_network
from purerl.nn.optimizers import OptimizerState, init_optimizer
from purerl.nn.squashed import SquashedGaussian, SquashedHead
from purerl.policies.network_policy import Actor
from purerl.policies.replay_policies import critics_forward


@settings
class SoftConfig(CriticsConfig):
    """The settings of the temperature."""

    temperature: Positive = 0.01
    """α at the start: what a nat of entropy is worth in a value, for rewards as they are after scaling."""
    temperature_speed: NonNegative = 1.0
    """ln α's step size, as a multiple of `learning_rate`. 0 holds the temperature."""
    actor_entropy: Positive = 3.0
    """The actor weighs its entropy by this many times α. The papers have 1, but an α that explores enough
    then pays an agent so well for staying alive that it puts off the end of an episode."""
    target_entropy: Real = -0.5
    """The entropy that the temperature steers towards, in nats for each part of the action."""

    search_space: ClassVar[SearchSpace] = {**CriticsConfig.search_space, "target_entropy": "-2.0..0.3"}

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        fixed = {} if self.temperature_speed else {"target_entropy": "agent.temperature_speed is 0"}
        return {**super().without_effect(spaces), **fixed}


@settings
class SACConfig(SoftConfig):
    """SAC, with a learned temperature."""

    name: str = "sac"
    optimism: Fraction = 0.5
    """At the start, the weight in the target of the critics' mean, against their minimum. The paper has 0.
    The mean makes an agent try what it is unsure of, and the minimum makes its last policy safe."""
    optimism_schedule: Schedule = Linear(until=0.7)
    """How `optimism` changes."""
    actor_climbs: Literal["mean", "minimum"] = "mean"
    """Which of the critics' values the actor maximises. The paper has their minimum."""


@record
class SACState(CriticsState):
    """An actor and its critics, and the temperature."""

    log_temperature: Network
    """Its one parameter is ln α."""
    temperature_moments: OptimizerState


def sac_init(
    config: SoftConfig, spaces: Spaces, key: Key, *, quantiles: int = 1, dtype: DTypeLike = np.float32
) -> SACState:
    """The first state."""
    numbers = SquashedHead(parts=spaces.action_numbers, correlations=config.noise_correlations)
    choices = CategoricalHead(counts=spaces.action_counts)
    head = SoftMixedHead(choices=choices, numbers=numbers) if choices.counts else numbers
    state = init_critics(config, spaces, key, head, quantiles=quantiles, dtype=dtype)
    log_alpha = init_network(Constants(size=1, start=np.log(config.temperature)), key, dtype=dtype)
    return SACState(
        **fields_of(state),
        log_temperature=log_alpha,
        temperature_moments=init_optimizer(log_alpha.parameters),
    )


def soft_policy(actor: Actor, outputs: Array, mask: Array | None) -> SquashedGaussian:
    """π. Its `draw(noise)` gives a = tanh(μ + σ · noise), and ln π(a | s)."""
    return cast(SquashedGaussian, actor.head.distribution(outputs, mask))


def note_entropy(config: SoftConfig, state: SACState, rollout: Rollout, key: Key) -> dict[str, Array]:
    """−ln π of a draw at each state. Like a reward, it is stored as the policy that acted there earned it."""
    actor, shape = state.policy.model.actor, rollout.reward.shape
    outputs = state.policy.outputs_over(rollout)
    noise = draw(key, lambda random: random.standard_normal((*shape[-2:], state.policy.decoder.numbers)))
    return {"entropy": -soft_policy(actor, outputs, rollout.mask).draw(noise)[1].astype(outputs.dtype)}


def later_entropy(config: SoftConfig, windows: Windows) -> Array:
    """Q(s, a) counts the entropy at every later state, but not at s itself, where a is given."""
    if windows.reward.shape[-1] == 1:
        return np.zeros(windows.length.shape)
    if "entropy" not in windows.extras:
        raise InputError("Soft targets of several steps need the entropy that SAC's `annotate` stores.")
    return np.asarray(config.gamma * window_sum(windows.extras["entropy"][..., 1:], config.gamma))


def cautious_value(config: SACConfig, progress: Progress) -> Callable[[Array], Array]:
    """The critics' minimum, which at the start of a run leans towards their mean. It keeps their axis."""
    optimism = align(
        scheduled(config.optimism_schedule, config.optimism, progress), progress.fraction.ndim + 2
    )

    def value(q: Array) -> Array:
        lowest = q.min(axis=-1, keepdims=True)
        return np.asarray(lowest + optimism.astype(q.dtype) * (batch_mean(q)[..., None] - lowest))

    return value


def sac_loss(
    config: SoftConfig, actor: Actor, critics: Network, batch: Batch, *, alpha: Array
) -> tuple[Loss, Array]:
    """The actor's loss, the mean of α ln π(a | s) − Q(s, a) over fresh draws of a. Also their entropy."""
    outputs, tape = forward(actor, batch.x)
    pi = soft_policy(actor, outputs, batch.mask)
    action, log_prob = pi.draw(batch.noise)
    climbs_minimum = isinstance(config, SACConfig) and config.actor_climbs == "minimum"
    q, d_q = value_and_slope(critics, batch.x, action, lowest_critic if climbs_minimum else mean_of_critics)
    d_outputs = pi.backward(batch.noise, action, d_action=-d_q, d_log_prob=alpha)
    loss = batch_mean(alpha * log_prob - q)
    return (loss, backward(actor, tape, d_outputs / q.shape[-1])), -batch_mean(log_prob)


def sac_update(
    config: SoftConfig,
    state: SACState,
    windows: Windows,
    *,
    key: Key = 0,
    progress: Progress = START,
    loss: Callable[..., tuple[Loss, Array]] = sac_loss,
    critic_loss: Callable[..., Loss] = critics_loss,
    next_value: Callable[[Any, Progress], Callable[[Array], Array]] = cautious_value,
) -> tuple[SACState, Metrics]:
    """A gradient step for each batch. With the settings of `sac-paper`, it is the paper's Algorithm 1.

    By default the target has n rewards and leans towards the critics' mean, and the actor climbs that mean
    on every second step, with three times the weight on its entropy.
    `next_value` gives the function from the target critics' outputs to what the target counts on.
    """
    steps = n_step(windows, config.gamma)  # R = r₀ + γr₁ + ..., and γⁿ
    entropy_on_the_way = later_entropy(config, windows)  # H = γH₁ + γ²H₂ + ..., at the states in between
    policy = with_relabelled_rewards(config, state.policy, steps)
    actor = replay_trainee(config, policy.model.actor, state.actor_moments, progress)  # with its optimizer
    critics = replay_trainee(config, policy.critics, state.critic_moments, progress)
    log_alpha = replay_trainee(config, state.log_temperature, state.temperature_moments, progress)
    log_alpha = log_alpha._replace(rate=config.temperature_speed * log_alpha.rate)
    targets, counted_on = state.target_critics, next_value(config, progress)
    losses, values, entropies = [], [], []
    for batch in each_batch(policy, steps, key, extra=entropy_on_the_way):
        alpha = np.exp(log_alpha.network.parameters)

        # 1. y = R + αH + γⁿ (min Q′(s′, a′) − α ln π(a′ | s′)), for a fresh draw of a′.
        pi = soft_policy(actor.network, forward(actor.network, batch.next_x)[0], batch.next_mask)
        next_action, next_log_prob = pi.draw(batch.next_noise)
        next_q = counted_on(critics_forward(targets, batch.next_x, next_action)[0])
        soft_reward = batch.reward + alpha * (batch.extra - batch.discount * next_log_prob)
        y = soft_reward[..., None] + batch.discount[..., None] * next_q

        # 2. Both critics descend (Q(s, a) − y)².
        error, gradient = critic_loss(config, critics.network, batch, target=y)
        critics = stepped(critics, gradient)

        if is_actors_turn(config, critics):
            # 3. The actor descends α ln π(a | s) − Q(s, a).
            weight = config.actor_entropy * alpha
            (_, gradient), entropy = loss(config, actor.network, critics.network, batch, alpha=weight)
            actor = stepped(actor, gradient)

            # 4. ln α descends ln α · (entropy − target), so α rises while the entropy is below its target.
            excess = entropy - policy.decoder.numbers * config.target_entropy
            log_alpha = stepped(log_alpha, excess[..., None])

        # 5. The target critics follow.
        targets = towards(targets, critics.network, config.tau)
        losses.append(error)
        values.append(y)
        entropies.append(-next_log_prob)

    state = replace(state, log_temperature=log_alpha.network, temperature_moments=log_alpha.moments)
    metrics = mean_metrics(policy, value_loss=losses, q_value=values, entropy=entropies)
    metrics["temperature"] = alpha[..., 0]
    return with_actor_and_critics(state, policy, actor, critics, targets), metrics


AGENT = Agent(
    config=SACConfig,
    state=SACState,
    init=sac_init,
    update=sac_update,
    observe=observe_rollout,
    annotate=note_entropy,
)
