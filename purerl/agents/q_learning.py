"""Tabular Q-learning: Q(s, a) += α (r + γ max Q(s′) − Q(s, a)), acting ε-greedily."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from math import prod
from typing import Annotated, ClassVar, Literal

import numpy as np
from numpy.typing import DTypeLike
from pydantic import Field

from purerl.core.agent import START, Agent, AgentConfig, Metrics, Progress, SearchSpace
from purerl.core.errors import InputError
from purerl.core.keys import Key
from purerl.core.numbers import Count, Fraction, Real
from purerl.core.records import record, settings
from purerl.core.rollout import Rollout
from purerl.core.spaces import Box, Spaces, has_image, is_bound, is_one_hot, leaves
from purerl.learning.returns import td_error
from purerl.learning.schedules import Constant, Linear, Schedule, scheduled
from purerl.policies.actions import Levels, decoder, refuse_mixed
from purerl.policies.table_policy import Axis, TablePolicy

MAX_TABLE = 10_000_000
MAX_FEATURES_A_STEP = 2_000_000


@settings
class Grid:
    """Evenly spaced points for one number of a Box observation."""

    points: Count
    """How many. With 1, the number is ignored."""
    low: Real | None = None
    """The first point. By default, the space's lower bound."""
    high: Real | None = None
    """The last point. By default, the space's upper bound."""


@settings
class QConfig(AgentConfig):
    """Tabular Q-learning."""

    name: str = "q-learning"
    whole_episodes: Literal[False] = False
    learning_rate: Annotated[Fraction, Field(gt=0)] = 0.5
    """The step size α at the start."""
    schedule: Schedule = Constant()
    """How α changes."""
    epsilon: Fraction = 1.0
    """The chance ε of a random action, at the start."""
    epsilon_schedule: Schedule = Linear(floor=0.05, until=0.5)
    """How ε changes."""
    grid: tuple[Grid, ...] = ()
    """One entry for each number of a Box observation, such as `{points = 6, low = -1, high = 1}`."""
    grid_points: Count = 10
    """Without a `grid`, the points for each number, between the space's bounds."""
    levels: Levels = 0
    """Split each number of a Box action into this many values."""

    search_space: ClassVar[SearchSpace] = {
        **AgentConfig.search_space,
        "learning_rate": "0.02..1.0",
        "epsilon": "0.1..1.0",
    }

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        if not any(isinstance(leaf, Box) for leaf in leaves(spaces.observation)):
            return {"grid_points": "the observations hold no Box"}
        return {"grid_points": "agent.grid is given"} if self.grid else {}


@record
class QState:
    """The table, which is also the policy."""

    policy: TablePolicy


def q_init(config: QConfig, spaces: Spaces, key: Key, *, dtype: DTypeLike = np.float64) -> QState:
    """A table of zeros. It is float64 by default, as many small steps add up in each entry."""
    refuse_mixed(spaces, "q-learning")
    if has_image(spaces.observation):
        raise InputError("q-learning has no table for an image. Use 'ppo' or 'dqn'.")
    counts = decoder(spaces, config.levels).counts
    if not counts:
        raise InputError("q-learning needs discrete actions, not a Box. Use 'ppo', or set agent.levels=5.")
    axes = tuple(axis for axis in _axes(config, spaces) if axis.points > 1)
    shape = prod(axis.points for axis in axes), prod(counts)
    if prod(shape) > MAX_TABLE:
        raise InputError(f"The Q-table would pass {MAX_TABLE:,} entries. Use 'ppo', or a coarser agent.grid.")
    if config.envs * spaces.features > MAX_FEATURES_A_STEP:
        raise InputError(
            f"An observation is coded as {spaces.features:,} numbers, which is too many for {config.envs} "
            f"environments. Set agent.envs={MAX_FEATURES_A_STEP // spaces.features}, or observe the parts of "
            "the state as a MultiDiscrete."
        )
    q, epsilon = np.zeros(np.shape(key) + shape, dtype), np.full(np.shape(key), config.epsilon)
    return QState(policy=TablePolicy(spaces=spaces, levels=config.levels, axes=axes, q=q, epsilon=epsilon))


def q_update(
    config: QConfig, state: QState, rollout: Rollout, *, key: Key = 0, progress: Progress = START
) -> tuple[QState, Metrics]:
    """Move each visited entry towards its target. One visited k times in a rollout takes their mean."""
    policy = state.policy
    entries = policy.entries(rollout.observation, rollout.action)

    # δ = r + γ max Q(s′) − Q(s, a), where the maximum is over the actions that s′ allows
    best_next = policy.value(rollout.next_observation, rollout.next_mask)
    delta = td_error(
        rollout.reward,
        value=policy.q.take(entries),
        next_value=best_next,
        terminated=rollout.terminated,
        gamma=config.gamma,
    )

    # Q(s, a) += αδ
    alpha = scheduled(config.schedule, config.learning_rate, progress)
    q = policy.moved(entries, delta=delta, rate=alpha, idle=rollout.idle)

    # The next steps explore with the ε of the episodes that they belong to.
    later = replace(progress, episodes=progress.episodes + rollout.done.sum(axis=(-2, -1)))
    epsilon = scheduled(config.epsilon_schedule, config.epsilon, later) + np.zeros_like(policy.epsilon)

    error = np.abs(delta).mean(axis=(-2, -1), where=True if rollout.idle is None else rollout.real)
    metrics = {"td_error": error, "epsilon": policy.epsilon}
    policy = replace(policy, spaces=rollout.noted_in(policy.spaces), q=q, epsilon=epsilon)
    return QState(policy=policy), metrics


def _axes(config: QConfig, spaces: Spaces) -> Iterator[Axis]:
    numbers = sum(len(leaf.low) for leaf in leaves(spaces.observation) if isinstance(leaf, Box))
    if config.grid and len(config.grid) != numbers:
        raise InputError(
            f"agent.grid has {len(config.grid)} entries for {numbers} Box numbers. Give one each."
        )
    grids, feature = iter(config.grid or [Grid(points=config.grid_points)] * numbers), 0
    for leaf in leaves(spaces.observation):
        if isinstance(leaf, Box):
            for bounds in zip(leaf.low, leaf.high, strict=True):
                yield _grid_axis(next(grids), feature, leaf.dtype, *bounds)
                feature += 1
        else:
            for count in leaf.counts:
                yield Axis(first_feature=feature, points=count, one_hot=is_one_hot(leaf))
                feature += count if is_one_hot(leaf) else 1


def _grid_axis(grid: Grid, feature: int, dtype: str, low: float, high: float) -> Axis:
    low, high = low if grid.low is None else grid.low, high if grid.high is None else grid.high
    if grid.points == 1 or low == high:
        return Axis(first_feature=feature, points=1)
    if high < low or not is_bound(np.array([low, high]), dtype).all():
        raise InputError(
            f"q-learning cannot lay a grid on observation number {feature}, from {low:g} to {high:g}. "
            "Give agent.grid a low and a high for it, or use 'ppo'."
        )
    return Axis(first_feature=feature, points=grid.points, low=low, spacing=(high - low) / (grid.points - 1))


AGENT = Agent(config=QConfig, state=QState, init=q_init, update=q_update)
