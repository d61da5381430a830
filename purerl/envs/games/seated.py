"""Games in which some moves are made for the policy: by fixed players, or at random in an opening."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.games import places_of
from purerl.core.records import Array
from purerl.core.simulator import Outcome, Simulator
from purerl.core.spaces import Spaces
from purerl.policies.lineup import Seating
from purerl.policies.random_policy import RandomPolicy


class _Played:
    """A game's simulator, whose slots each have a generator that their episode's seed has started."""

    def __init__(self, simulator: Simulator, spaces: Spaces) -> None:
        self._simulator, self._spaces = simulator, spaces
        self._random: dict[int, np.random.Generator] = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self._simulator, name)

    def _start(self, slots: Array, seeds: Array, stream: int) -> None:
        for slot, seed in zip(slots.tolist(), seeds.tolist(), strict=True):
            self._random[slot] = np.random.default_rng([seed, stream])

    def _flags(self, mask: Array | None, rows: int) -> Array:
        return np.ones((rows, self._spaces.mask_size), bool) if mask is None else mask


class Seated(_Played):
    """`players` make the moves of their seats, whatever is asked for. The reward is that of the others."""

    def __init__(self, simulator: Simulator, spaces: Spaces, players: Mapping[int, Behaviour]) -> None:
        super().__init__(simulator, spaces)
        assert spaces.game
        places, self._players = places_of(spaces.game), Seating(spaces, players, as_played=True)
        self._taken = [places[seat] for seat in players]
        self._rewards = [
            place.reward
            for seat, place in enumerate(places)
            if seat not in players and spaces.game.players[seat] not in spaces.game.fixed
        ]
        # Opponents may be seated beside fixed players, and must not draw the same numbers.
        self._stream = 3 if spaces.game.players[min(players)] in spaces.game.fixed else 1
        self._seen: dict[int, tuple[Array, Array, Array]] = {}

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        self._start(slots, seeds, self._stream)
        rows, mask = self._simulator.reset(slots, seeds)
        return rows, self._noted(
            slots, rows, mask, np.zeros((len(slots), self._players.memory_size), np.float32)
        )

    def step(self, slots: Array, actions: Array) -> Outcome:
        rows, mask, memory = map(np.array, zip(*map(self._seen.get, slots.tolist()), strict=True))
        noise = np.concatenate([self._players.noise(self._random[slot], (1,)) for slot in slots.tolist()])
        chosen, memory = self._players.step(memory, rows, noise=noise, mask=mask)
        own, actions = self._players.for_env(chosen), actions.copy()
        for place in self._taken:
            actions[:, place.action] = own[:, place.action]
        led = self._simulator.step(slots, actions)
        return led._replace(
            reward=led.observation[:, self._rewards].sum(axis=1),
            mask=self._noted(slots, led.observation, led.mask, memory),
        )

    def _noted(self, slots: Array, rows: Array, mask: Array | None, memory: Array) -> Array | None:
        """The mask that is passed on forbids nothing to the seats that are taken."""
        each = zip(rows.copy(), self._flags(mask, len(slots)), memory, strict=True)
        self._seen.update(zip(slots.tolist(), each, strict=True))
        if mask is not None:
            mask = mask.copy()
            for place in self._taken:
                mask[:, place.mask] = True
        return mask


class WithOpenings(_Played):
    """Half of its games begin with up to `longest` random moves. One that those end begins again without."""

    def __init__(self, simulator: Simulator, spaces: Spaces, longest: int) -> None:
        super().__init__(simulator, spaces)
        self._longest, self._policy = longest, RandomPolicy(spaces=spaces)

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        rows, given = self._simulator.reset(slots, seeds)
        rows, mask = rows.copy(), self._flags(given, len(slots)).copy()
        self._start(slots, seeds, 2)
        random = [self._random[slot] for slot in slots.tolist()]
        left = np.array([each.integers(1 - self._longest, self._longest + 1) for each in random])
        noise = np.array([self._policy.noise(each, (self._longest,)) for each in random])
        while (which := np.flatnonzero(left > 0)).size:
            left[which] -= 1
            chosen = self._policy.choose(rows[which], noise=noise[which, left[which]], mask=mask[which])
            led = self._simulator.step(slots[which], self._policy.for_env(chosen))
            rows[which], mask[which] = led.observation, self._flags(led.mask, len(which))
            if (over := which[led.terminated | led.truncated]).size:
                rows[over], again = self._simulator.reset(slots[over], seeds[over])
                mask[over], left[over] = self._flags(again, len(over)), 0
        return rows, None if given is None and mask.all() else mask
