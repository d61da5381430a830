"""What the agents that learn from replay share: settings, normalisers, batches and target networks."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import repeat
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from purerl.core.agent import AgentConfig, Envs, Progress, SearchSpace
from purerl.core.keys import Key, draw
from purerl.core.numbers import Count, Fraction, NonNegative
from purerl.core.records import Array, seal, settings
from purerl.core.replay import ReplayConfig, Transitions
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.learning.descent import Trainee, trainee_of
from purerl.learning.networks import Hidden, ModelConfig
from purerl.learning.schedules import Linear, Schedule
from purerl.nn.modules import Initialisation, LayerNorm, Layers
from purerl.nn.moments import Moments, merge, moments_of
from purerl.nn.network import N, Network, moved
from purerl.nn.optimizers import OptimizerState
from purerl.policies.network_policy import NetworkPolicy
from purerl.policies.replay_policies import ReplayPolicy

S = TypeVar("S")


@settings
class OffPolicyConfig(ReplayConfig, ModelConfig):
    """The settings of every agent that learns action values from replay. Its hidden layers use ReLU."""

    gamma: Fraction = 0.995
    envs: Envs = 4
    rollout_steps: Count = 32
    hidden: Hidden = (128, 128)
    memory_steps: Count = 8
    schedule: Schedule = Linear(after=0.3)
    max_grad_norm: NonNegative = 0.0
    layer_norm: bool = True
    """Divide each hidden layer of a critic by its root mean square, so that values cannot run away."""
    critic_init: Initialisation = "fan-in"
    """How a critic starts. With zero biases, layer normalisation would hide how large its inputs are."""
    tau: Fraction = 0.02
    """τ: how far a target network moves towards its learning one, after each gradient step."""

    search_space: ClassVar[SearchSpace] = {
        **ReplayConfig.search_space,
        "learning_rate": "1e-4..3e-3",
        "tau": "0.004..0.1",
        "n_steps": (1, 3, 5),
        "batch_size": (64, 128, 256),
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.require_whole_sequences("rollout_steps")
        self.require_whole_sequences("batch_size")

    @property
    def sequence(self) -> int:
        return self.memory_steps if self.memory else 1

    def relabels(self, spaces: Spaces) -> bool:
        return super().relabels(spaces) and not self.memory

    def width(self, spaces: Spaces) -> int:
        """A rollout comes with all the batches that are drawn for it, and the networks take one of them."""
        stored = AgentConfig.width(self, spaces) + self.cells * self.memory
        drawn = self.highest_rate * self.batch_size * stored
        return round(stored + drawn + super().width(spaces) * self.batch_size / self.rollout_size)

    def dense(self, inputs: int, outputs: int, *, critic: bool) -> Layers:
        """A network's dense layers."""
        norm = LayerNorm(centre=False) if critic and self.layer_norm else None
        return Layers(sizes=(inputs, *self.hidden, outputs), hidden="relu", norm=norm)


def observe_rollout(config: OffPolicyConfig, state: S, rollout: Rollout) -> S:
    """Merge a rollout into the running statistics of observations and rewards."""
    policy: ReplayPolicy = state.policy  # type: ignore[attr-defined]
    seen = rollout.observation
    if config.relabels(policy.spaces):  # whatever is achieved will also be shown as a goal
        achieved, desired = policy.spaces.goals
        seen = np.concatenate([seen, seen], axis=-3)
        seen[..., rollout.reward.shape[-2] :, :, desired] = rollout.next_observation[..., achieved]
    observations, rewards = (
        merged(policy.observations, seen),
        merged(policy.returns, rollout.reward[..., None]),
    )
    policy = replace(
        policy, spaces=rollout.noted_in(policy.spaces), observations=observations, returns=rewards
    )
    return replace(state, policy=policy)  # type: ignore[type-var]


def merged(moments: Moments | None, values: Array) -> Moments | None:
    """Statistics that have taken in `values`, `[*stack, time, env, features]`."""
    rows = values.reshape((*values.shape[:-3], -1, values.shape[-1]))
    return moments and merge(moments, moments_of(rows, np.ones(rows.shape[:-1], bool)))


P = TypeVar("P", bound=ReplayPolicy)


def with_relabelled_rewards(config: OffPolicyConfig, policy: P, batches: Transitions) -> P:
    """Relabelled goals earn rewards that no rollout may ever have seen, so their scale counts too."""
    if not config.relabels(policy.spaces):
        return policy
    return replace(policy, returns=merged(policy.returns, batches.reward[..., None]))


def return_bounds(config: OffPolicyConfig, policy: ReplayPolicy, batches: Transitions) -> tuple[Array, Array]:
    """The least and the most that any return can be, in the critic's units, where goals are relabelled.

    Hindsight shows mostly actions that led towards the goal. Unless the targets are held to what the rewards
    allow, the values of the other actions drift upwards without end.
    """
    if not config.relabels(policy.spaces):
        return np.array(-np.inf, np.float32), np.array(np.inf, np.float32)
    forever = (
        batches.reward
        / np.maximum(1 - batches.discount, 1e-9)
        / align(policy.reward_scale, batches.reward.ndim)
    )
    bounds = forever.min(axis=(-2, -1), initial=0), forever.max(axis=(-2, -1), initial=0)
    lowest, highest = (np.asarray(each, policy.model.dtype)[..., None] for each in bounds)
    return lowest, highest


class Batch(NamedTuple):
    """Transitions as the networks take them. Every array starts with the axes `[*stack, sample]`."""

    x: Array
    action: Array
    """As the critics take it. For a Q-network that is the action's number."""
    reward: Array
    """The n-step reward, in the critic's units."""
    discount: Array
    """γⁿ, or 0 after a true ending."""
    next_x: Array
    mask: Array | None
    next_mask: Array | None
    noise: Array
    """Standard normal, for each number of the action."""
    next_noise: Array
    row: Array | None
    extra: Array
    """Whatever else was given for each sample."""


def each_batch(
    policy: NetworkPolicy, steps: Transitions, key: Key, extra: Array | None = None
) -> Iterator[Batch]:
    """The batches in turn, normalised by the policy's statistics as they are now."""
    dtype, lead = policy.model.dtype, steps.reward.ndim - 2
    shape = (2, *steps.reward.shape[lead:], policy.decoder.numbers)
    keys = np.broadcast_to(key, steps.reward.shape[:lead])
    noise = np.moveaxis(draw(keys, lambda generator: generator.standard_normal(shape, dtype)), lead, 0)
    starts, next_starts = _sequence_starts(steps)
    every = Batch(
        x=policy.inputs(steps.observation, steps.memory, starts),
        action=policy.for_critics(steps.action),
        reward=(steps.reward / align(policy.reward_scale, lead + 2)).astype(dtype),
        discount=steps.discount.astype(dtype),
        next_x=policy.inputs(steps.next_observation, steps.next_memory, next_starts),
        mask=steps.mask,
        next_mask=steps.next_mask,
        noise=noise[0],
        next_noise=noise[1],
        row=steps.row,
        extra=np.zeros(steps.reward.shape, dtype) if extra is None else extra.astype(dtype),
    )
    columns = [repeat(None) if array is None else np.moveaxis(array, lead, 0) for array in every]
    return map(Batch, *columns)


def _sequence_starts(steps: Transitions) -> tuple[Array | bool, Array | bool]:
    """Where a cell takes the stored memory, since the sample before is not the step before.

    That is where an episode begins. Windows that are cut short by the same ending all end in one place, too.
    """
    if steps.memory is None or steps.length is None:
        return True, True
    starts = np.asarray(~steps.memory.any(axis=-1))
    return starts, starts | (np.diff(steps.length, prepend=0) != 0)


def batch_mean(x: Array) -> Array:
    """`x.mean(axis=-1)`, in a third of its time."""
    return np.asarray(np.add.reduce(x, -1) / x.shape[-1])


def replay_trainee(
    config: OffPolicyConfig, net: N, moments: OptimizerState, progress: Progress
) -> Trainee[N]:
    """A network, ready for `stepped`.

    The moments of a unit that never fires sink to subnormal numbers, which are slow. Those become 0.
    """
    m, v = (seal(each * (np.abs(each) > 1e-30)) for each in (moments.m, moments.v))
    return trainee_of(config, net, replace(moments, m=m, v=v), progress)


def towards(target: N, learning: Network, tau: float) -> N:
    """θ′ ← θ′ + τ(θ − θ′)"""
    parameters = learning.parameters - target.parameters
    parameters *= tau
    parameters += target.parameters
    return moved(target, parameters)


def mean_metrics(policy: NetworkPolicy, **each: list[Array]) -> dict[str, Array]:
    """Each seed's mean of each list, over an update's gradient steps and their samples.

    Any `q_value` goes back into the environment's units.
    """
    stack = policy.model.acting.parameters.shape[:-1]
    rows = {name: np.stack(values, axis=len(stack)).reshape((*stack, -1)) for name, values in each.items()}
    means = {name: row.mean(axis=-1) for name, row in rows.items()}
    return {name: mean * policy.reward_scale if name == "q_value" else mean for name, mean in means.items()}
