"""Limits on costs, for any agent: the Lagrangian method, with a PID multiplier (Stooke et al., 2020).

To earn the most while an episode's mean cost J stays under a budget d, maximise the return less λJ, and steer
the price λ until J meets d. The agent is not told. It only sees rewards from which the charges were taken.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from purerl.core.agent import AgentConfig, Metrics, Progress
from purerl.core.keys import Key, derive
from purerl.core.records import Array, Frozen, derived, record, within
from purerl.core.replay import Windows
from purerl.core.rollout import Rollout
from purerl.core.spaces import Spaces
from purerl.core.stacks import align
from purerl.learning.cost_critic import (
    CostCritic,
    blame_in_rollout,
    blame_in_windows,
    having_seen,
    init_cost_critic,
)
from purerl.learning.networks import ModelConfig
from purerl.learning.schedules import Linear, scheduled
from purerl.nn.moments import Moments, merge, moments_of, no_moments

K_P, K_I, K_D = 1.0, 0.4, 0.3
GAINS = Linear(floor=0.2, until=0.8)
"""The gains fall over a run, as an agent's learning rate does, so that the price settles."""
MARGIN = 0.05
"""It aims this share under the budget, so that most of the policies that hover there keep it."""
FIRST_PRICE, HIGHEST_LEVEL, LARGEST_ERROR = 0.3, 8, 2
RECENT, EARLIER = 0.5, 4
"""In so many beats, an episode's weight in these two means falls by a factor of e."""
BEATS, BEAT_EPISODES = 50, 4
"""The controller's time passes in beats. A run has so many, unless each would have too few episodes."""
VALUE_SPREAD = 10
"""The cost critic counts in so many typical costs, which keeps its values within a few units of 0."""


@record
class Controller:
    """The state of the PID controller of one limit."""

    recent: Frozen
    """`[*stack, 3]`: fading sums over episodes, of 1, of their length and of their cost."""
    earlier: Frozen
    """The same, fading more slowly."""
    integral: Frozen
    lagged_error: Frozen
    level: Frozen
    """The controller's output u. It has no unit."""

    @derived
    def cost(self) -> Array:
        """J, the mean cost of the recent episodes."""
        return _ratio(self.recent[..., 2], self.recent[..., 0])


def init_controller(stack: tuple[int, ...]) -> Controller:
    sums, zero = np.zeros((*stack, 3)), np.zeros(stack)
    return Controller(recent=sums, earlier=sums, integral=zero, lagged_error=zero, level=zero)


def controlled(state: Controller, episodes: Array, *, budget: float, beats: Array, gain: Array) -> Controller:
    """The paper's Algorithm 2, so many `beats` later. `episodes` sums those that ended meanwhile."""
    recent = state.recent * np.exp(-beats / RECENT)[..., None] + episodes
    earlier = state.earlier * np.exp(-beats / EARLIER)[..., None] + episodes
    cost, usual_cost = (_ratio(sums[..., 2], sums[..., 0]) for sums in (recent, earlier))

    # 1. The error J − d, as a share. As a share of J itself, a rare large cost would count for too little.
    aim = budget - MARGIN * abs(budget)
    error = _ratio(cost - aim, np.maximum(abs(aim), np.abs(usual_cost))) * (recent[..., 0] > 0)
    error = within(error, -LARGEST_ERROR, LARGEST_ERROR)

    # 2. Its integral, which never falls below 0, and its rise. A fall is no reason to lower the price.
    integral = within(state.integral + gain * K_I * error * beats, 0, HIGHEST_LEVEL)
    rise = np.maximum(error - state.lagged_error, 0)
    lagged_error = error + (state.lagged_error - error) * np.exp(-beats)

    # 3. u = (K_P e + K_I ∫e + K_D (de)₊)₊
    level = np.maximum(integral + gain * (K_P * error + K_D * rise), 0)
    return Controller(
        recent=recent, earlier=earlier, integral=integral, lagged_error=lagged_error, level=level
    )


@record
class Price:
    """All that is kept for one limit. An agent without networks, such as a table, has no `critic`."""

    controller: Controller
    sizes: Moments
    """Those of a step's reward, and of the absolute value of its cost."""
    critic: CostCritic | None = None

    @derived
    def typical_cost(self) -> Array:
        """Σc² / Σ|c|, which steps without a cost do not dilute. It is 0 until there has been a cost."""
        return _ratio(self.sizes.mean_square[..., 1], self.sizes.mean[..., 1])

    @derived
    def multiplier(self) -> Array:
        """λ, in rewards for each unit of cost. As it grows with eᵘ, the same gains find any price."""
        reward = np.sqrt(self.sizes.mean_square[..., 0])
        unit = _ratio(np.where(reward > 0, reward, 1), self.typical_cost)
        return np.asarray(FIRST_PRICE * unit * np.expm1(self.controller.level))


class Lagrangian(NamedTuple):
    """The limits of a run, as the training loop calls them. Its state is a `Price` for each of `budgets`."""

    config: AgentConfig
    budgets: Mapping[str, float]
    length: int
    """That for which the run's schedules are planned."""
    in_episodes: bool = False
    sample: bool = False
    """Whether the finished policy will draw its actions, as it does in training."""

    def init(self, spaces: Spaces, key: Key) -> tuple[Price, ...]:
        has_networks = isinstance(self.config, ModelConfig)
        return tuple(
            Price(
                controller=init_controller(np.shape(key)),
                sizes=no_moments(np.shape(key), 2),
                critic=init_cost_critic(spaces, derive(key, "critic", place)) if has_networks else None,
            )
            for place in range(len(self.budgets))
        )

    def rehearsing(self, progress: Progress) -> Array | None:
        """A greedy policy has other costs than one that explores, so a run's second half steers by those.

        In the first half, greedy episodes would crowd out the exploring ones that find a good way at all.
        """
        return None if self.sample else np.asarray(progress.fraction >= 0.5)

    def charged(
        self, prices: tuple[Price, ...], experience: Rollout | Windows, *, key: Key, progress: Progress
    ) -> tuple[tuple[Price, ...], Rollout | Windows]:
        """r − λδ_c for each limit, at today's price however old the experience is. The cost critics learn."""
        is_fresh = isinstance(experience, Rollout)
        costs: Any = experience.cost if isinstance(experience, Rollout) else experience.extras["cost"]
        blame: Any = blame_in_rollout if is_fresh else blame_in_windows
        reward, after = experience.reward, []
        for place, price in enumerate(prices):
            cost = costs[..., place]
            if price.critic:
                unit, own_key = (
                    align(VALUE_SPREAD * price.typical_cost, cost.ndim),
                    derive(key, "cost", place),
                )
                critic, delta = blame(
                    price.critic,
                    experience,
                    _ratio(cost, unit),
                    gamma=self.config.gamma,
                    key=own_key,
                    progress=progress,
                )
                price, cost = replace(price, critic=critic), unit * delta
            reward = reward - align(price.multiplier, cost.ndim) * cost
            after.append(price)
        if isinstance(experience, Rollout):  # the padding after a whole episode earns nothing
            reward = reward * experience.real
        return tuple(after), replace(experience, reward=reward)

    def steered(
        self, prices: tuple[Price, ...], rollout: Rollout, episodes: Array, *, progress: Progress
    ) -> tuple[tuple[Price, ...], Metrics]:
        """`episodes` sums those that ended and count: 1, their length, and each cost."""
        assert rollout.cost is not None
        real = rollout.real.reshape((*episodes.shape[:-1], -1))
        after, metrics = [], dict[str, Array]()
        for place, (price, (name, budget)) in enumerate(zip(prices, self.budgets.items(), strict=True)):
            sizes = np.stack([rollout.reward, np.abs(rollout.cost[..., place])], axis=-1)
            controller = controlled(
                price.controller,
                episodes[..., [0, 1, 2 + place]],
                budget=budget,
                beats=real.sum(axis=-1) / self._beat(price.controller),
                gain=scheduled(GAINS, 1, progress),
            )
            price = Price(
                controller=controller,
                sizes=merge(price.sizes, moments_of(sizes.reshape((*real.shape, 2)), real)),
                critic=price.critic and having_seen(price.critic, rollout),
            )
            after.append(price)
            metrics |= {f"{name}_price": price.multiplier, f"{name}_counted": controller.cost}
        return tuple(after), metrics

    def _beat(self, controller: Controller) -> Array:
        """Its steps. A price that moved much faster than the agent learns would overshoot."""
        episode = _ratio(controller.earlier[..., 1], controller.earlier[..., 0])
        share = self.length / BEATS * (episode if self.in_episodes else 1)
        return np.asarray(np.maximum(np.maximum(share, 1), max(BEAT_EPISODES, self.config.envs) * episode))


def _ratio(a: Array, b: Array) -> Array:
    """a / b, and 0 where b is 0."""
    return np.asarray(np.divide(a, b, out=np.zeros(np.shape(a)), where=b > 0))
