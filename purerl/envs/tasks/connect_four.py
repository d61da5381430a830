"""Connect Four, for any number of boards at once. It is PettingZoo's `connect_four_v3`, move for move."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from purerl.core.games import TERMINATED, places_of, return_names, spaces_of
from purerl.core.records import Array
from purerl.core.simulator import Outcome
from purerl.core.spaces import Box, Choices, Game, Group, Spaces

HEIGHT, WIDTH = 6, 7


def _flags(*shape: int) -> Box:
    size = int(np.prod(shape))
    return Box(shape=shape, low=(0,) * size, high=(1,) * size, dtype="int8")


_SEAT = Spaces(
    observation=Group(
        kind="Dict", keys=("action_mask", "observation"), parts=(_flags(WIDTH), _flags(HEIGHT, WIDTH, 2))
    ),
    action=Choices(counts=(WIDTH,), starts=(0,)),
    masks="observed",
)
GAME = Game(players=("player_0", "player_1"), seats=(_SEAT, _SEAT), is_open=True)
"""A player sees which columns it may play, and then the board from the top: its stones, and the other's."""
_PLACES = places_of(GAME)
_MOVES, _ENDING, _REWARD = (np.array([place[field] for place in _PLACES]) for field in range(3))
_VIEW = np.array([place.view.start for place in _PLACES])


def has_four(stones: Array) -> Array:
    """A player's stones are bits, seven to a column, of which the top one stays empty."""
    found = np.zeros_like(stones)
    for step in (1, HEIGHT, HEIGHT + 1, HEIGHT + 2):  # up, the falling diagonal, across, the rising one
        pairs = stones & (stones >> step)
        found |= pairs & (pairs >> 2 * step)
    return np.asarray(found != 0)


class Boards:
    """A `Simulator`. A game is cut after `limit` moves."""

    envs = ()

    def __init__(self, count: int, limit: int = HEIGHT * WIDTH) -> None:
        self._rows, self._limit = np.zeros((count, spaces_of(GAME).features)), limit
        self._stones, self._heights = np.zeros((count, 2), np.int64), np.zeros((count, WIDTH), np.int64)

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array]:
        self._rows[slots], self._stones[slots], self._heights[slots] = 0, 0, 0
        masks = self._hand_over(slots, np.zeros(len(slots), np.int64), np.zeros(len(slots), bool))
        return self._rows[slots], masks

    def step(self, slots: Array, actions: Array) -> Outcome:
        rows, moves = self._rows, self._heights[slots].sum(axis=1)
        mover, other = moves % 2, 1 - moves % 2
        column = actions[np.arange(len(slots)), mover].astype(np.int64)
        if ((height := self._heights[slots, column]) == HEIGHT).any():
            raise ValueError("a stone was dropped into a full column")
        self._heights[slots, column] += 1
        self._stones[slots, mover] |= 1 << ((HEIGHT + 1) * column + height)
        cell = WIDTH + 2 * (WIDTH * (HEIGHT - 1 - height) + column)
        rows[slots, _VIEW[mover] + cell] = rows[slots, _VIEW[other] + cell + 1] = 1

        won = has_four(self._stones[slots, mover])
        over = won | (moves + 1 == HEIGHT * WIDTH)
        rows[slots, _REWARD[mover]], rows[slots, _REWARD[other]] = won, -1 * won
        rows[slots[:, None], _ENDING] = TERMINATED * over[:, None]
        masks = self._hand_over(slots, other, over)
        return Outcome(rows[slots], np.zeros(len(slots)), over, ~over & (moves + 1 >= self._limit), masks)

    def _hand_over(self, slots: Array, mover: Array, over: Array) -> Array:
        """Show whose turn it is, and return the masks. One who does not move is forbidden nothing."""
        is_next, has_room = mover[:, None] == np.arange(2), self._heights[slots] < HEIGHT
        moves = is_next & ~over[:, None]
        self._rows[slots[:, None], _MOVES] = moves
        for seat, start in enumerate(_VIEW):
            self._rows[slots, start : start + WIDTH] = has_room & is_next[:, seat, None]
        return np.asarray((has_room[:, None] | ~moves[..., None]).reshape(len(slots), -1))

    def info(self, slot: int) -> Mapping[str, Any]:
        return dict(zip(_NAMES, self._rows[slot, _REWARD].tolist(), strict=True))

    def picture(self, slot: int) -> Array:
        from PIL import Image, ImageDraw

        board = self._rows[slot, _PLACES[0].view][WIDTH:].reshape(HEIGHT, WIDTH, 2)
        pen = ImageDraw.Draw(image := Image.new("RGB", (60 * WIDTH, 60 * HEIGHT), "#264653"))
        for down, across in np.ndindex(HEIGHT, WIDTH):
            colour = ("white", "#e76f51", "#e9c46a")[int(board[down, across] @ (1, 2))]
            pen.circle((60 * across + 30, 60 * down + 30), 25, colour)
        return np.array(image)


_NAMES = return_names(GAME)
