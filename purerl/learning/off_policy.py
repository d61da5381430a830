"""What the agents that learn from replay share: settings, normalisers, batches and target networks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from purerl.core.agent import Envs, Progress, SearchSpace
from purerl.core.keys import Key, draw
from purerl.core.numbers import Count, Fraction, NonNegative, Positive
from purerl.core.records import Array, seal, settings
from purerl.core.replay import ReplayConfig, Transitions
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.learning.descent import Trainee
from purerl.learning.encoders import Encoder, first_moments
from purerl.learning.learner import Hidden, require_size
from purerl.learning.schedules import Linear, Schedule, scheduled
from purerl.nn.modules import Initialisation, LayerNorm, Layers
from purerl.nn.moments import Moments, merge, moments_of, no_moments
from purerl.nn.network import N, Network, moved
from purerl.nn.optimizers import Adam, Optimizer, OptimizerState
from purerl.policies.replay_policies import ReplayPolicy

S = TypeVar("S")


@settings
class OffPolicyConfig(ReplayConfig):
    """The settings of every agent that learns action values from replay."""

    gamma: Fraction = 0.995
    envs: Envs = 4
    rollout_steps: Count = 32
    hidden: Hidden = (128, 128)
    """The widths of the hidden layers, which use ReLU."""
    layer_norm: bool = True
    """Divide each hidden layer of a critic by its root mean square, so that values cannot run away."""
    critic_init: Initialisation = "fan-in"
    """How a critic starts. With zero biases, layer normalisation would hide how large its inputs are."""
    optimizer: Optimizer = Adam()
    """`adam`, `rmsprop`, `momentum` or `sgd`."""
    learning_rate: Positive = 1e-3
    """The step size at the start."""
    schedule: Schedule = Linear(after=0.3)
    """How the learning rate changes: `linear`, `constant` or `logarithmic`."""
    max_grad_norm: NonNegative = 0.0
    """Each network's gradient is shortened to this length. 0 leaves it alone."""
    tau: Fraction = 0.02
    """τ: how far a target network moves towards its learning one, after each gradient step."""
    normalize_observations: bool = True
    """Centre and scale each feature by its running mean and deviation."""
    normalize_rewards: bool = True
    """Scale rewards by their running root mean square."""

    search_space: ClassVar[SearchSpace] = {
        **ReplayConfig.search_space,
        "learning_rate": "1e-4..3e-3",
        "tau": "0.004..0.1",
        "n_steps": (1, 3, 5),
        "batch_size": (64, 128, 256),
    }

    def width(self, spaces: Spaces) -> int:
        """A rollout comes with all the batches that are drawn for it."""
        samples = max(self.updates_per_step, bool(self.least_updates)) * self.batch_size
        return round(super().width(spaces) * (1 + samples))

    def layers(self, inputs: int, outputs: int, *, critic: bool) -> Layers:
        norm = LayerNorm(centre=False) if critic and self.layer_norm else None
        layers = Layers(sizes=(inputs, *self.hidden, outputs), hidden="relu", norm=norm)
        require_size(layers.count)
        return layers

    def policy_fields(self, spaces: Spaces, key: Key, encoder: Encoder = "dense") -> dict[str, Any]:
        """What a new `ReplayPolicy` holds beside its networks."""
        return {
            "spaces": spaces,
            "observations": first_moments(np.shape(key), spaces, encoder)
            if self.normalize_observations
            else None,
            "returns": no_moments(np.shape(key), 1) if self.normalize_rewards else None,
            "epsilon": np.ones(np.shape(key)),
        }


def observe(config: OffPolicyConfig, state: S, rollout: Rollout) -> S:
    """Merge a rollout into the running statistics of observations and rewards."""
    policy: ReplayPolicy = state.policy  # type: ignore[attr-defined]
    seen = rollout.observation
    if config.relabel and policy.spaces.goals:  # whatever is achieved will also be shown as a goal
        achieved, desired = policy.spaces.goal_features
        seen = np.concatenate([seen, seen], axis=-3)
        seen[..., rollout.reward.shape[-2] :, :, desired] = rollout.next_observation[..., achieved]
    observations, rewards = (
        _merged(policy.observations, seen),
        _merged(policy.returns, rollout.reward[..., None]),
    )
    policy = replace(
        policy, spaces=rollout.noted_in(policy.spaces), observations=observations, returns=rewards
    )
    return replace(state, policy=policy)  # type: ignore[type-var]


def _merged(moments: Moments | None, values: Array) -> Moments | None:
    rows = values.reshape((*values.shape[:-3], -1, values.shape[-1]))
    return moments and merge(moments, moments_of(rows, np.ones(rows.shape[:-1], bool)))


P = TypeVar("P", bound=ReplayPolicy)


def having_drawn(config: OffPolicyConfig, policy: P, batches: Transitions) -> P:
    """Relabelled goals earn rewards that no rollout may ever have seen, so their scale counts too."""
    if not (config.relabel and policy.spaces.goals):
        return policy
    return replace(policy, returns=_merged(policy.returns, batches.reward[..., None]))


def return_bounds(config: OffPolicyConfig, policy: ReplayPolicy, batches: Transitions) -> tuple[Array, Array]:
    """The least and the most that any return can be, in the critic's units, where goals are relabelled.

    Hindsight shows mostly actions that led towards the goal. Unless the targets are held to what the rewards
    allow, the values of the other actions drift upwards without end.
    """
    if not (config.relabel and policy.spaces.goals):
        return np.array(-np.inf, np.float32), np.array(np.inf, np.float32)
    forever = (
        batches.reward
        / np.maximum(1 - batches.discount, 1e-9)
        / align(policy.reward_scale, batches.reward.ndim)
    )
    bounds = forever.min(axis=(-2, -1), initial=0), forever.max(axis=(-2, -1), initial=0)
    lowest, highest = (np.asarray(each, policy.model.parameters.dtype)[..., None] for each in bounds)
    return lowest, highest


class Batch(NamedTuple):
    """Transitions as the networks take them. Every array starts with the axes `[*stack, sample]`."""

    x: Array
    action: Array
    reward: Array
    """The n-step reward, in the critic's units."""
    discount: Array
    """γⁿ, or 0 after a true ending."""
    next_x: Array
    next_mask: Array | None
    noise: Array
    """Standard normal, shaped like the actions."""
    next_noise: Array


def each_batch(policy: ReplayPolicy, batches: Transitions, key: Key) -> Iterator[Batch]:
    """The batches in turn, normalised by the policy's statistics as they are now."""
    dtype, lead = policy.model.parameters.dtype, batches.reward.ndim - 2
    shape = (
        (2, *batches.action.shape[lead:])
        if batches.action.dtype.kind == "f"
        else (2, batches.reward.shape[lead], 0)
    )
    keys = np.broadcast_to(key, batches.reward.shape[:lead])
    noise = np.moveaxis(draw(keys, lambda generator: generator.standard_normal(shape, dtype)), lead, 0)
    every = Batch(
        x=policy.inputs(batches.observation),
        action=batches.action,
        reward=(batches.reward / align(policy.reward_scale, lead + 2)).astype(dtype),
        discount=batches.discount.astype(dtype),
        next_x=policy.inputs(batches.next_observation),
        next_mask=batches.next_mask,
        noise=noise[0],
        next_noise=noise[1],
    )
    columns = [repeat(None) if array is None else np.moveaxis(array, lead, 0) for array in every]
    return map(Batch, *columns)


def batch_mean(x: Array) -> Array:
    """`x.mean(axis=-1)`, in a third of its time."""
    return np.asarray(np.add.reduce(x, -1) / x.shape[-1])


def trainee(config: OffPolicyConfig, network: N, moments: OptimizerState, progress: Progress) -> Trainee[N]:
    """A network, ready for `stepped`.

    The moments of a unit that never fires sink to subnormal numbers, which are slow. Those become 0.
    """
    m, v = (seal(each * (np.abs(each) > 1e-30)) for each in (moments.m, moments.v))
    rate = align(scheduled(config.schedule, config.learning_rate, progress), network.parameters.ndim)
    return Trainee(network, replace(moments, m=m, v=v), config.optimizer, rate, config.max_grad_norm)


def towards(target: N, learning: Network, tau: float) -> N:
    """θ′ ← θ′ + τ(θ − θ′)"""
    parameters = learning.parameters - target.parameters
    parameters *= tau
    parameters += target.parameters
    return moved(target, parameters)


def mean_metrics(policy: ReplayPolicy, **each: list[Array]) -> dict[str, Array]:
    """Each seed's mean of each list, over an update's gradient steps and their samples.

    `q_value` goes back into the environment's units.
    """
    stack = policy.epsilon.shape
    rows = {name: np.stack(values, axis=len(stack)).reshape((*stack, -1)) for name, values in each.items()}
    means = {name: row.mean(axis=-1) for name, row in rows.items()}
    return means | {"q_value": means["q_value"] * policy.reward_scale}
