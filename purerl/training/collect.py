"""Acting in environments for one rollout."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Protocol

import numpy as np

from purerl.core.agent import AgentConfig, Behaviour
from purerl.core.keys import EPISODE_SEEDS, Key, episode_seeds, generators
from purerl.core.readings import NO_READINGS, Readings
from purerl.core.records import Array, field_names, fields_of, seal, unchecked
from purerl.core.rollout import Rollout
from purerl.core.simulator import SelfResetting, Simulator, SlotError, VoidStep
from purerl.training.episodes import ALL, Episodes, Position, Which, join_positions

NOISE_BLOCK = 256
REHEARSE_EVERY = 4


class Ended(NamedTuple):
    """An episode that ended during a rollout. These sort in the order in which they are numbered."""

    member: int
    time: int
    env: int
    total: float
    length: int
    info: tuple[float | None, ...]


class Collected(NamedTuple):
    position: Position
    rollout: Rollout
    ended: list[Ended]


class Collects(Protocol):
    """A `Collector`, or several that share out the environments."""

    def start(
        self, policy: Behaviour, seeds: Array, position: Position | None, trail: Array | None, catch_up: bool
    ) -> tuple[Position, int]: ...

    def begin(
        self,
        policy: Behaviour,
        position: Position,
        seeds: Array,
        steps: Array,
        key: Key,
        rehearsing: Array | None = None,
    ) -> Callable[[], Collected]:
        """Begin a rollout. What comes back waits for it, or gathers it if nobody else does."""

    def attributes(self, seeds: Array, position: Position) -> list[Counter[str]]: ...


def noise_stream(policy: Behaviour, key: Key, *, steps: int, envs: int) -> Iterator[Array]:
    """Each step's noise `[seeds, envs, K]`, drawn in blocks from each seed's own generator."""
    random = generators(key)
    for done in range(0, steps, NOISE_BLOCK):
        shape = min(NOISE_BLOCK, steps - done), envs
        yield from np.array([policy.noise(generator, shape) for generator in random]).swapaxes(0, 1)


class Collector:
    """Steps the environments numbered `envs`, of each of `seeds`. `simulator` has a slot for each pair.

    Nothing in a result depends on which other seeds or environments share the collector.
    """

    def __init__(
        self,
        simulator: Simulator,
        config: AgentConfig,
        seeds: Sequence[int],
        envs: range,
        readings: Readings = NO_READINGS,
        fingerprint: Callable[[int, bool], Mapping[str, int]] = lambda slot, at_a_reset: {},
        numbers_of: Callable[[Mapping[str, Any]], Array] | None = None,
    ) -> None:
        """`numbers_of` picks from each step's `info` what the rollout is to keep."""
        self._numbers_of = numbers_of
        self.simulator, self._config, self._envs, self._readings = simulator, config, envs, readings
        self._idle = simulator.idle if isinstance(simulator, SelfResetting) else None
        self._seeds, self._fingerprint = np.array(seeds), fingerprint
        self._slots = np.arange(len(seeds) * len(envs)).reshape(len(seeds), len(envs))

    def start(
        self, policy: Behaviour, seeds: Array, position: Position | None, trail: Array | None, catch_up: bool
    ) -> tuple[Position, int]:
        """Begin the first episodes, or replay those of `position` from their seeds and the `trail`.

        Episodes that do not arrive where they were begin afresh. Their number is returned too. To
        `catch_up` is first to repeat the reset of every earlier episode.
        """
        first, slots = episode_seeds(seeds, np.array(self._envs)), self._slots_of(seeds).ravel()
        own_seeds = first if position is None else position.seed
        now = Episodes.unstarted(self.simulator, slots, own_seeds, policy, self._readings)
        try:
            earlier = (now.seed - first.ravel()) % EPISODE_SEEDS // self._config.envs
            for number in range(earlier.max() if catch_up and not self._idle else 0):
                behind = earlier > number
                self.simulator.reset(
                    slots[behind], (first.ravel()[behind] + number * self._config.envs) % EPISODE_SEEDS
                )
            now.reset(ALL)
            if position is None or trail is None:
                return now.position(), 0
            if self._idle:
                return now.position(), slots.size
            lost = now.replay(policy, position, trail)
            if lost.size:
                now.reset(lost)
        except VoidStep:
            return self.start(policy, seeds, position, trail, False)
        except SlotError as error:
            age = now.age[np.searchsorted(slots, error.slot)]
            raise error.placed(self._name(error.slot), age, "before training") from error
        return now.position(), lost.size

    def attributes(self, seeds: Array, position: Position) -> list[Counter[str]]:
        """For each seed, each attribute's checksum, summed over its environments."""
        sums = [Counter[str]() for _ in seeds]
        for (member, env), slot in np.ndenumerate(self._slots_of(seeds)):
            sums[member].update(self._fingerprint(int(slot), position.age[member, env] == 0))
        return sums

    def begin(
        self,
        policy: Behaviour,
        position: Position,
        seeds: Array,
        steps: Array,
        key: Key,
        rehearsing: Array | None = None,
    ) -> Callable[[], Collected]:
        return partial(self.collect, policy, position, seeds, steps, key, rehearsing)

    def collect(
        self,
        policy: Behaviour,
        position: Position,
        seeds: Array,
        steps: Array,
        key: Key,
        rehearsing: Array | None = None,
    ) -> Collected:
        """One rollout for `seeds`, which are some of the collector's. `steps` only places an error.

        A seed that is `rehearsing` plays some of its episodes greedily.
        """
        config, shape, slots = self._config, position.age.shape, self._slots_of(seeds)
        now = Episodes(self.simulator, slots.ravel(), position, self._readings)
        log = _Log(config.rollout_steps, now.age.size)
        ended: list[Ended] = []
        playing = np.ones(now.age.size, bool)
        live: Which = ALL
        greedy = self._rehearsals(seeds, now, rehearsing)
        try:
            for t, noise in enumerate(
                noise_stream(policy, key, steps=config.rollout_steps, envs=config.envs)
            ):
                action = now.choose(policy, noise[:, self._envs.start : self._envs.stop], greedy)[live]
                log.write(t, live, observation=now.observation[live], action=action, age=now.age[live])
                if now.masked:
                    log.write(t, live, mask=now.mask[live])
                if now.memory.size:
                    log.write(t, live, memory=now.memory[live])
                idle = self._idle(now.slots[live]) if self._idle else None
                reward, terminated, truncated = now.step(live, policy.for_env(action), idle)
                if idle is not None:
                    log.write(t, live, idle=idle)
                    now.begin_anew(playing.nonzero()[0][idle])
                log.write(
                    t, live, next_observation=now.observation[live], reward=reward, terminated=terminated,
                    truncated=truncated,
                )  # fmt: skip
                if now.masked:
                    log.write(t, live, next_mask=now.mask[live])
                if now.memory.size:
                    log.write(t, live, next_memory=now.memory[live])
                if self._numbers_of:
                    infos = map(self.simulator.info, now.slots[live].tolist())
                    log.write(t, live, info=np.array([self._numbers_of(info) for info in infos]))
                if self._readings.costs:
                    log.write(t, live, cost=now.cost)
                if greedy is not None:
                    log.write(t, live, rehearsal=greedy[live])
                if config.whole_episodes:
                    log.write(t, live, valid=playing[live])
                if np.count_nonzero(done := terminated | truncated):
                    over = playing.nonzero()[0][done]
                    ended += [self._ended(now, index, t) for index in over.tolist()]
                    now.seed[over] = (now.seed[over] + config.envs) % EPISODE_SEEDS
                    now.reset(over)
                    greedy = self._rehearsals(seeds, now, rehearsing)
                    if config.whole_episodes:
                        playing[over] = False
                        if not (live := playing.nonzero()[0]).size:
                            break
        except SlotError as error:
            index = int(np.searchsorted(now.slots, error.slot))
            context = f"after {steps[index // shape[1]] + t * config.envs:,} steps of training"
            raise error.placed(self._name(error.slot), now.age[index], context) from error
        return Collected(now.position(), log.rollout(t + 1, shape), ended)

    def _rehearsals(self, seeds: Array, now: Episodes, rehearsing: Array | None) -> Array | None:
        """Which rows play without noise. The environments take turns, by the number of their episode."""
        if rehearsing is None:
            return None
        number = now.seed - episode_seeds(seeds, np.zeros(len(self._envs), np.int64)).ravel()
        turn, env = np.divmod(number % EPISODE_SEEDS, self._config.envs)
        return np.asarray(((turn + env) % REHEARSE_EVERY == 0) & rehearsing.repeat(len(self._envs)))

    def _slots_of(self, seeds: Array) -> Array:
        return self._slots if len(seeds) == len(self._seeds) else self._slots[np.isin(self._seeds, seeds)]

    def _ended(self, now: Episodes, index: int, t: int) -> Ended:
        member, env = divmod(index, len(self._envs))
        info = now.info(index)
        return Ended(member, t, self._envs[env], float(now.total[index]), int(now.age[index]), info)

    def _name(self, slot: int) -> str:
        member, env = divmod(slot, len(self._envs))
        return f"Environment {self._envs[env]} of seed {self._seeds[member]}"


class _Log:
    """A rollout being written. What is never written stays as padding: zeros, or all-true masks."""

    def __init__(self, steps: int, count: int) -> None:
        self._shape = steps, count
        self._arrays: dict[str, Array] = {}

    def write(self, t: int, which: Which, **rows: Array) -> None:
        for name, row in rows.items():
            if name not in self._arrays:
                self._arrays[name] = _blank(name, self._shape + row.shape[1:], row.dtype)
            self._arrays[name][t, which] = row

    def rollout(self, steps: int, shape: tuple[int, ...]) -> Rollout:
        arrays: dict[str, Any] = dict.fromkeys(field_names(Rollout))
        for name, array in self._arrays.items():
            by_seed = array[:steps].reshape((steps, *shape, *array.shape[2:])).swapaxes(0, 1)
            arrays[name] = seal(
                by_seed if by_seed.flags.c_contiguous and steps == len(array) else by_seed.copy()
            )
        return unchecked(Rollout, **arrays)


def join(parts: Sequence[Collected]) -> Collected:
    """The results of collectors with neighbouring environments, as a single collector would give them."""
    steps = max(part.rollout.reward.shape[1] for part in parts)
    rollouts, arrays = [fields_of(part.rollout) for part in parts], {}
    for name in rollouts[0]:
        if (like := next((each[name] for each in rollouts if each[name] is not None), None)) is None:
            continue
        widths = [each["reward"].shape[2] for each in rollouts]
        joined = _blank(name, (len(like), steps, sum(widths), *like.shape[3:]), like.dtype)
        for each, (start, end) in zip(rollouts, pairwise(accumulate(widths, initial=0)), strict=True):
            if each[name] is not None:
                joined[:, : each[name].shape[1], start:end] = each[name]
        arrays[name] = seal(joined)
    ended = [episode for part in parts for episode in part.ended]
    return Collected(join_positions([part.position for part in parts]), Rollout(**arrays), ended)


def _blank(name: str, shape: tuple[int, ...], dtype: np.dtype[np.generic]) -> Array:
    return np.ones(shape, dtype) if name.endswith("mask") else np.zeros(shape, dtype)
