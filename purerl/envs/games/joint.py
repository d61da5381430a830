"""What the adapters of games share: the row that shows every player, and its checks."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import gymnasium
import numpy as np

from purerl.core.errors import InputError
from purerl.core.games import TERMINATED, TRUNCATED, places_of, return_names, spaces_of, whole_state
from purerl.core.records import Array
from purerl.core.spaces import Game, Spaces
from purerl.envs.adapters.singles import reward_of
from purerl.envs.adapters.values import flattener, mask_for
from purerl.envs.spaces import GameSpace, describe, gymnasium_space, in_double, record_of


class Joint(gymnasium.Env[Array, Any]):
    """A game as one environment. Its reward is the sum of its players', and so is any number in its `info`.

    A subclass steps the game in `_begin` and `_move`, and tells of each player with the methods below.
    """

    def __init__(
        self,
        spaces: Mapping[Any, tuple[Any, Any]],
        *,
        masks: bool,
        state: Any = None,
        is_open: bool | None = False,
    ) -> None:
        """`spaces` has each player's observation space and action space."""
        players, self._reads_masks = tuple(map(str, spaces)), masks
        if not players or len(set(players)) < len(players) or not "".join(players).isprintable():
            raise InputError(f"A game needs players with printable names that differ, not {players!r:.200}.")
        seats = tuple(_described(name, *own, masks=masks) for name, own in spaces.items())
        whole = None if state is None else describe(state, gymnasium.spaces.Discrete(1))
        self.game = Game(players=players, seats=seats, state=whole.features if whole else 0, is_open=is_open)
        self.observation_space = GameSpace(self.game)
        self.action_space = gymnasium_space(spaces_of(self.game).action)
        self._seats = {player: seat for seat, player in enumerate(spaces)}
        self._places, self._state = places_of(self.game), whole_state(self.game)
        self._flatten = [
            flattener(own.observation, f"observation of {name}")
            for name, own in zip(players, seats, strict=True)
        ]
        self._flatten_state = None if state is None else flattener(in_double(record_of(state, "")), "state")
        self._names, self._mask_size = return_names(self.game), spaces_of(self.game).mask_size

    def _begin(self, seed: int | None, options: Any) -> None:
        raise NotImplementedError

    def _move(self, actions: Sequence[Any]) -> None:
        """There is an action for each seat."""
        raise NotImplementedError

    def words(self, seat: int) -> tuple[str, Mapping[int, str]] | None:
        """What a player knows and what its moves are called, if the game can say that."""
        return None

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Array, dict[str, Any]]:
        self._row, self._returns = np.zeros(self._state.stop), [0.0] * len(self._seats)
        self._has_lost_a_player = False
        self._clear()
        self._begin(seed, options)
        if not self._movers:
            raise ValueError("nobody is to move")
        return self._row, self._told()

    def step(self, action: Any) -> tuple[Array, float, bool, bool, dict[str, Any]]:
        self._row = self._row.copy()
        self._row[: 3 * len(self._seats)] = 0
        self._clear()
        self._move(action)
        over = not self._movers
        return self._row, self._reward, over and not self._is_cut, over and self._is_cut, self._told()

    def _clear(self) -> None:
        self._movers, self._reward, self._is_cut = 0, 0.0, False
        self._info: dict[str, Any] = {}

    def _told(self) -> dict[str, Any]:
        self._info.update(zip(self._names, self._returns, strict=True))
        return self._info

    def _show(self, seat: int, observation: Any) -> None:
        self._row[self._places[seat].view] = self._flatten[seat](observation)

    def _show_state(self, state: Any) -> None:
        assert self._flatten_state
        self._row[self._state] = self._flatten_state(state)

    def _call(self, seat: int, mask: Any = None) -> None:
        """This player is to move, on the observation that has been shown."""
        place, spaces = self._places[seat], self.game.seats[seat]
        self._row[place.moves], self._movers = 1, self._movers + 1
        if spaces.masks == "observed" or (mask is not None and self._reads_masks and spaces.mask_size):
            try:
                flags = mask_for(spaces, self._row[place.view], mask)
            except ValueError as error:
                raise ValueError(f"for {self.game.players[seat]}, {error}") from None
            self._allowed()[place.mask] = flags

    def _allowed(self) -> Array:
        """The mask of the whole action."""
        if "action_mask" not in self._info:
            self._info["action_mask"] = np.ones(self._mask_size, bool)
        mask: Array = self._info["action_mask"]
        return mask

    def _pay(self, seat: int, reward: Any) -> None:
        if reward := reward_of(reward):
            self._row[self._places[seat].reward] += reward
            self._returns[seat] += reward
            self._reward += reward

    def _end(self, seat: int, *, terminated: bool) -> None:
        self._row[self._places[seat].ending] = TERMINATED if terminated else TRUNCATED
        self._is_cut, self._has_lost_a_player = self._is_cut or not terminated, True

    def _note(self, info: Any) -> None:
        for name, value in info.items() if info else ():
            if isinstance(value, Real | np.bool_):
                self._info[name] = self._info.get(name, 0) + float(value)


def _described(player: object, observation: Any, action: Any, *, masks: bool) -> Spaces:
    try:
        return describe(observation, action, masks=masks)
    except InputError as error:
        raise InputError(f"For {player}: {error}") from None
