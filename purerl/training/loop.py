"""The loop that trains every agent: collect, update, count."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from purerl.core.agent import AgentConfig, AnyAgent, Metrics, Progress, explorer_of
from purerl.core.errors import Diverged, RunError
from purerl.core.keys import derive
from purerl.core.records import Array, Frozen, derived, record, seal, unchecked
from purerl.core.rollout import Rollout
from purerl.core.stacks import named_arrays, select, take
from purerl.training.collect import Collected, Ended
from purerl.training.episodes import Position
from purerl.training.trail import Recorder


class Budget(NamedTuple):
    """How long each seed trains. `unit` is "steps" or "episodes"."""

    unit: str
    total: int
    cycle: int | None = None

    @property
    def planned(self) -> int:
        """The length of the run that settings are fitted to."""
        return self.cycle or self.total

    def fraction(self, state: "TrainState") -> Array:
        """How far the schedules have come. After each cycle, they go on as if the budget had been doubled."""
        share = self.used(state) / self.planned
        return np.where(share < 1, share, np.frexp(share)[0])

    def used(self, state: "TrainState") -> Array:
        return state.steps if self.unit == "steps" else state.episodes

    def is_spent(self, state: "TrainState") -> Array:
        """An agent may also find that it has nothing more to learn."""
        return np.asarray((self.used(state) >= self.total) | getattr(state.agent, "is_finished", False))


@record
class Tether:
    """What holds an actor near its first actions, while it climbs a critic that is new."""

    first_actor: Frozen
    reach: Frozen
    """How far its greedy actions may be from those, by their root mean square."""
    first_sums: Frozen
    """The steps, rewards and endings of the time in which the actor stood still."""
    recent_sums: Frozen
    """The same of late, where each step fades."""


@record
class FineTuning:
    """What a run that began with a stored policy keeps of that, and what it has seen of its own task."""

    new_critic: bool
    """Whether it began with a trained actor and an untrained critic."""
    errors: Frozen
    """Over its first steps: their number, Σδ and Σδ² by the stored critic, and Σr²."""
    largest_reward: Frozen
    tether: Tether | None = None


@record
class TrainState:
    """All that training needs to go on. Keys come from the counters, so there is no generator to save."""

    seed: Frozen
    updates: Frozen
    steps: Frozen
    episodes: Frozen
    agent: Any
    position: Position
    fine_tuning: FineTuning | None = None
    prices: tuple[Any, ...] = ()
    """The state of each limit."""


class Limits(Protocol):
    """What keeps an agent within limits, by charging for its costs."""

    def rehearsing(self, progress: Progress) -> Array | None:
        """Which seeds play some episodes greedily, and count the costs of those alone."""

    def charged(self, prices: Any, experience: Any, *, key: Array, progress: Progress) -> tuple[Any, Any]:
        """The next `prices`, and the experience with the charges taken off its rewards."""

    def steered(
        self, prices: Any, rollout: Rollout, episodes: Array, *, progress: Progress
    ) -> tuple[Any, Metrics]:
        """The prices after a rollout, and the `episodes` that `_counted` sums."""


class Episode(NamedTuple):
    """A finished episode. `step` counts the seed's steps in all its environments, up to this ending."""

    seed: int
    number: int
    step: int
    total: float
    length: int
    info: tuple[float | None, ...]


class Iteration(NamedTuple):
    """One update of a stack of seeds."""

    state: TrainState
    rollout: Rollout
    metrics: Metrics
    episodes: list[Episode]
    finished: Array


class Feed:
    """Where an agent's experience comes from. This one gives it each rollout, fresh from the collector."""

    def draw(self, state: TrainState, key: Array, rollout: Callable[[], Rollout]) -> Any:
        """The experience for one update, or None for no update. `rollout` waits for the one under way."""
        return rollout()

    def add(self, state: TrainState, key: Array, rollout: Rollout) -> None:
        """Take in the rollout that `state` gathered."""


def first_state(seeds: Sequence[int], agent_state: object, position: Position) -> TrainState:
    zeros = np.zeros(len(seeds), np.int64)
    return TrainState(
        seed=np.array(seeds), updates=zeros, steps=zeros, episodes=zeros, agent=agent_state, position=position
    )


def iterate(
    agent: AnyAgent,
    config: AgentConfig,
    budget: Budget,
    state: TrainState,
    collector: Recorder,
    feed: Feed,
    *,
    stopped: Collection[int] = (),
    restrain: Callable[[TrainState, TrainState, Rollout], TrainState] | None = None,
    limits: Limits | None = None,
) -> Iterator[Iteration]:
    """Train a stack of seeds. Each leaves the stack once it has used its budget, or is put into `stopped`.

    `restrain(before, after, rollout)` may take back a part of each update.
    """
    while True:
        acting = derive(state.seed, "act", state.updates)
        learning = derive(state.seed, "update", state.updates)
        progress = unchecked(Progress, fraction=seal(budget.fraction(state)), episodes=state.episodes)
        rehearsing = limits.rehearsing(progress) if limits else None
        gathering = _Gathering(
            collector.begin(
                explorer_of(state.agent), state.position, state.seed, state.steps, acting, rehearsing
            )
        )
        # A feed that draws on earlier rollouts does not wait, so another core can gather this one meanwhile.
        experience, prices = feed.draw(state, learning, gathering.rollout), state.prices
        if limits and experience is not None:
            prices, experience = limits.charged(prices, experience, key=learning, progress=progress)
        learned, metrics = _update(agent, config, state.agent, experience, learning, progress)
        position, rollout, ended = gathering.collected
        real = rollout.real.reshape(len(state.seed), rollout.reward[0].size)
        if real.size:  # a run from a log alone has no steps to take in, and counts its gradient steps
            feed.add(state, learning, rollout)
            learned = agent.observe(config, learned, rollout) if agent.observe else learned
        if limits:
            prices, of_prices = limits.steered(
                prices, rollout, _counted(rollout, ended, rehearsing), progress=progress
            )
            metrics = metrics and {**metrics, **of_prices}
        episodes, counts = _number(state, real.cumsum(axis=1) if ended else real, config.envs, ended)
        after = unchecked(
            TrainState,
            seed=state.seed,
            updates=seal(state.updates + 1),
            steps=seal(state.steps + (real.sum(axis=1) if real.size else config.rollout_size)),
            episodes=counts,
            agent=learned,
            position=position,
            fine_tuning=state.fine_tuning,
            prices=prices,
        )
        state = restrain(state, after, rollout) if restrain else after
        _check_numbers(state, {**metrics, **dict(named_arrays(learned))})
        finished = budget.is_spent(state)
        yield Iteration(state, rollout, metrics, episodes, finished)
        if stopped:
            finished = finished | np.isin(state.seed, list(stopped))
        if finished.all():
            return
        if finished.any():
            state = take(state, ~finished)


class _Gathering:
    """A rollout that has been begun, and is waited for once."""

    def __init__(self, finish: Callable[[], Collected]) -> None:
        self._finish = finish

    @derived
    def collected(self) -> Collected:
        return self._finish()

    def rollout(self) -> Rollout:
        return self.collected.rollout


def _update(
    agent: AnyAgent, config: AgentConfig, state: Any, experience: Any, key: Array, progress: Progress
) -> tuple[Any, Metrics]:
    if experience is None:
        return state, {}
    with np.errstate(all="ignore"):  # an overflow is reported once, by `_check_numbers`
        if not isinstance(experience, Rollout) or experience.rehearsal is None:
            return agent.update(config, state, experience, key=key, progress=progress)
        # Greedy actions would bias a policy gradient. A seed that has no others learns nothing this time.
        has_others = np.asarray((experience.real & ~experience.rehearsal).any(axis=(-2, -1)))
        unused = ~experience.real | (experience.rehearsal & has_others[:, None, None])
        learned, metrics = agent.update(
            config, state, replace(experience, idle=unused), key=key, progress=progress
        )
        return learned if has_others.all() else select(has_others, new=learned, old=state), metrics


def _counted(rollout: Rollout, ended: list[Ended], rehearsing: Array | None) -> Array:
    """For each seed, sums over the episodes whose costs count: of 1, of their length and of each cost."""
    assert rollout.cost is not None
    sums = np.zeros((len(rollout.cost), 2 + (costs := rollout.cost.shape[-1])))
    for member, time, env, _, length, info in sorted(ended):
        if (
            rehearsing is None
            or rollout.rehearsal is None
            or rollout.rehearsal[member, time, env] == rehearsing[member]
        ):
            sums[member] += np.array([1, length, *info[:costs]])
    return sums


def _number(state: TrainState, taken: Array, envs: int, ended: list[Ended]) -> tuple[list[Episode], Array]:
    if not ended:
        return [], state.episodes
    episodes, counts = [], state.episodes.tolist()
    for member, time, env, total, length, info in sorted(ended):
        counts[member] += 1
        step = int(state.steps[member] + taken[member, time * envs + env])
        episodes.append(Episode(int(state.seed[member]), counts[member], step, total, length, info))
    return episodes, seal(np.array(counts))


def _check_numbers(state: TrainState, arrays: Mapping[str, Array]) -> None:
    for name, array in arrays.items():
        if getattr(array, "shape", ())[:1] != state.seed.shape:
            raise RunError(
                f"The agent's {name} has the shape {np.shape(array)}, but its first axis must have an entry "
                f"for each of {len(state.seed)} seeds. Take a mean with x.mean(axis=-1), and not x.mean()."
            )
        if np.count_nonzero(finite := np.isfinite(array)) < array.size:
            member = np.argwhere(~finite)[0, 0]
            raise Diverged(
                f"Training diverged in update {state.updates[member]} of seed {state.seed[member]}, at step "
                f"{state.steps[member]:,}: {name} is NaN or infinite. Try a lower agent.learning_rate."
            )
