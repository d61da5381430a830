"""A person against a policy, in the terminal."""

import secrets
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.games import lead_of, places_of, return_names, seat_of
from purerl.core.nesting import leaf_names, packed
from purerl.core.records import Array
from purerl.core.spaces import Box, Choices, Spaces, leaves, plain
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.making import EnvFactory
from purerl.learning.encoders import image_axes
from purerl.policies.lineup import Seating
from purerl.runs.players import arrange
from purerl.runs.scores import playing_changes
from purerl.runs.seats import on_seats
from purerl.system.text import harmless, score_text
from purerl.training.evaluate import play as play_episodes

MARKS = "XOABCDEF"


class _Left(Exception):
    """The person has given up the game."""


def play(
    run_dir: str | Path,
    player: str | None = None,
    *,
    seed: int | None = None,
    best: bool = False,
    at: int | None = None,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
    ask: Callable[[str], str] = input,
    say: Callable[[str], object] = print,
) -> dict[str, float] | None:
    """One game in which a person is `player`, by default the first, and the run's policy plays the others.

    It returns each player's return, or None if the person quit. Each game is new, unless `seed` is given.
    `ask` reads a move and `say` shows text. The other arguments are as for `evaluate_run`.
    """
    asked = playing_changes(changes, seed=secrets.randbits(31) if seed is None else seed, sample=False)
    met = arrange(run_dir, env, asked, best=best, at=at, run_seed=run_seed, allow=allow, first_only=True)
    [policy], source = met.players.values(), met.source
    if (game := source.spaces.game) is None:
        raise InputError(f"{source.config.id} is no game of several players. To see the policy, use watch.")
    seat = seat_of(game, player or next(iter(game.fixed), game.players[0]))
    if (actions := game.seats[seat].action).kind != "Discrete":
        raise InputError(f"A person can play only moves that are one choice, and these are a {actions.kind}.")
    others = [each for each in range(len(game.players)) if each != seat]
    players = {each: source.seated.get(each) or on_seats(policy, game, [each])[each] for each in others}
    with borrowed_generators, source._replace(seated={}).guarded().checked(1) as simulator:
        words = getattr(simulator.envs[0].unwrapped, "words", lambda seat: None)
        person = _Person(game.seats[seat], lambda: words(seat), ask, lambda text: say(harmless(text)))
        everyone = Seating(source.spaces, players | {seat: person}, as_played=True)
        say(harmless(f"You are {game.players[seat]}. Type a move and press Enter, or q to quit."))
        seeds, longest = np.array([met.seed_of(0)]), met.config.max_steps
        try:
            *_, (now, _) = play_episodes(
                simulator, everyone, seeds, np.arange(1), max_steps=longest, sample=True
            )
        except _Left:
            return None
        person.show(now.observation[0, places_of(game)[seat].view], {})
        returns = dict(zip(game.players, map(simulator.info(0).__getitem__, return_names(game)), strict=True))
    lead = lead_of(np.array(list(returns.values())), seat)
    verdict = "You win." if lead > 0 else "You lose." if lead < 0 else "It is level."
    say(harmless(f"{verdict} " + ", ".join(f"{name}: {score_text(each)}" for name, each in returns.items())))
    return returns


class _Person(Behaviour):
    """Is shown only what its own player may know."""

    def __init__(
        self,
        spaces: Spaces,
        words: Callable[[], Any],
        ask: Callable[[str], str],
        say: Callable[[str], object],
    ) -> None:
        self._spaces, self._words, self._ask, self._say = spaces, words, ask, say

    @property
    def spaces(self) -> Spaces:
        return self._spaces

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.zeros((*shape, 0))

    def for_env(self, action: Array) -> Array:
        return action

    def show(self, features: Array, moves: Mapping[int, str]) -> None:
        said = self._words()
        self._say("\n" + (said[0].rstrip() if said else _drawn(self.spaces, features, moves)))

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        space = self.spaces.action
        assert isinstance(space, Choices)
        legal = space.starts[0] + (np.arange(space.counts[0]) if mask is None else np.flatnonzero(mask))
        names = said[1] if (said := self._words()) else {}
        moves = {move: names.get(move, "") for move in legal.tolist()}
        self.show(observation.ravel(), moves)
        listed = ", ".join(f"{move} ({name})" if name else str(move) for move, name in moves.items())
        known = {plain(name): move for move, name in moves.items() if name} | {
            str(move): move for move in moves
        }
        while True:
            try:
                typed = plain(self._ask(harmless(f"Your move, of {listed}: ")))
            except EOFError:
                raise _Left from None
            if typed in known:
                return np.full((*observation.shape[:-1], 1), known[typed])
            if typed in ("q", "quit", "exit"):
                raise _Left
            self._say(f"{typed!r:.40} is not one of the legal moves.")


def _drawn(spaces: Spaces, features: Array, moves: Collection[int]) -> str:
    space, lines = spaces.observation, []
    for name, leaf, [value] in zip(
        leaf_names(space, "observation"), leaves(space), packed(space, features[None]), strict=True
    ):
        if name == "observation['action_mask']":
            continue
        is_board = value.ndim >= 2 and (isinstance(leaf, Choices) or np.isin(value, (0, 1)).all())
        lines.append(_board(leaf, value, moves, spaces.mask_size) if is_board else f"{name}: {value}")
    return "\n".join(lines)


def _board(leaf: Box | Choices, value: Array, moves: Collection[int], actions: int) -> str:
    """Each plane has a mark. Where a move is a cell or a column, that shows its number."""
    _, height, width, _ = axes = image_axes(leaf.shape)
    planes = np.moveaxis(value.reshape(axes), 0, -1).reshape(height * width, -1)
    if planes.shape[1] > len(MARKS) or planes.max() > 1:
        return str(value)
    cells = [
        MARKS[cell.argmax()] if cell.any() else str(n) if actions == len(planes) and n in moves else "."
        for n, cell in enumerate(planes)
    ]
    cells += [str(n) if n in moves else "" for n in range(width)] if actions == width and moves else []
    size = max(map(len, cells))
    rows = (cells[start : start + width] for start in range(0, len(cells), width))
    return "\n".join(" ".join(cell.rjust(size) for cell in row) for row in rows)
