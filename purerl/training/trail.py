"""The actions of the episodes in progress, which with their seeds bring a simulator back to where it was."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.keys import Key
from purerl.core.records import Array
from purerl.core.simulator import VoidStep
from purerl.training.collect import Collected, Collects
from purerl.training.episodes import LONGEST_REPLAY, Position

MOST_PIECES = 64


class Recorder:
    """A collector that remembers each seed's trail: its latest actions, `[time, env, parts]`."""

    def __init__(self, collector: Collects, trails: Mapping[int, Array]) -> None:
        self.collector = collector
        self._trails, self._seeds = trails, list(trails)
        self._pieces: tuple[Array, ...] = ()
        self._age = np.zeros(0)
        self._restored: Position | None = None

    def begin(
        self,
        policy: Behaviour,
        position: Position,
        seeds: Array,
        steps: Array,
        key: Key,
        rehearsing: Array | None = None,
    ) -> Callable[[], Collected]:
        """Begin a rollout. What comes back waits for it."""
        if len(seeds) != len(self._seeds) or len(self._pieces) == MOST_PIECES:
            self._trails, self._seeds, self._pieces = self.keep()(), seeds.tolist(), ()
        position = self._restored or position
        pending = self.collector.begin(policy, position, seeds, steps, key, rehearsing)

        def finish() -> Collected:
            try:
                collected = pending()
            except VoidStep:
                self.restore(policy, position, seeds)
                return self.begin(policy, position, seeds, steps, key, rehearsing)()
            self._pieces += (collected.rollout.action,)
            self._age, self._restored = collected.position.age, None
            return collected

        return finish

    def restore(
        self,
        policy: Behaviour,
        position: Position,
        seeds: Array,
        *,
        replay: bool = True,
        catch_up: bool = False,
    ) -> tuple[Position, int]:
        """Bring the environments to `position`, or as near as they go. The next rollout starts from there.

        Also returns how many episodes had to start afresh.
        """
        trails = self.keep()() if replay else {}
        stacked = _stacked([trails[seed] for seed in seeds.tolist()]) if trails else None
        self._restored, lost = self.collector.start(policy, seeds, position, stacked, catch_up)
        return self._restored, lost

    def keep(self) -> Callable[[], Mapping[int, Array]]:
        """The trails as they are now, to be put together only if they are wanted."""
        return partial(_extended, self._trails, self._seeds, self._pieces, self._age)


def _extended(
    trails: Mapping[int, Array], seeds: Sequence[int], pieces: Sequence[Array], age: Array
) -> Mapping[int, Array]:
    """Each is as long as its seed's oldest episode, of those that are short enough to replay."""
    extended = dict(trails)
    for member, seed in enumerate(seeds if pieces else ()):
        before = [trails[seed]] if seed in trails else []
        joined = np.concatenate([*before, *(piece[member] for piece in pieces)])
        length = age[member].max(where=age[member] <= LONGEST_REPLAY, initial=0)
        extended[seed] = joined[len(joined) - length :].copy()
    return extended


def _stacked(trails: Sequence[Array]) -> Array:
    """Trails end together, so the short ones are padded in front."""
    longest = max(map(len, trails))
    return np.stack([np.pad(trail, ((longest - len(trail), 0), (0, 0), (0, 0))) for trail in trails])
