"""The policies of a game's players, as one policy for the whole game."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.games import own_mask, places_of, seat_of, side_by_side
from purerl.core.records import Array, derived, fields_of, record
from purerl.core.spaces import Game, Spaces
from purerl.policies.actions import decoder
from purerl.policies.network_policy import NetworkPolicy
from purerl.policies.random_policy import RandomPolicy


def is_sampled(policy: object) -> bool:
    """Whether it draws its actions even where others take their greedy ones."""
    return bool(getattr(policy, "samples", False))


class Seating(Behaviour):
    """Asks the player of each seat that is to move, and shows it only its own observation.

    With `as_played`, noise goes only to those who always sample. Only `stacked` players have a stack's axes.
    """

    def __init__(
        self,
        spaces: Spaces,
        players: Mapping[int, Behaviour],
        *,
        as_played: bool = False,
        stacked: bool = False,
    ) -> None:
        assert spaces.game
        self._spaces, self._players, self._as_played, self._stacked = spaces, players, as_played, stacked
        self.places, self.samples = places_of(spaces.game), as_played
        whole, random = decoder(spaces, 0), np.random.default_rng(0)
        assert whole.order is not None
        self.columns = [np.sort(whole.order[place.action]) for place in self.places]
        """Each seat's parts of a chosen action. As for any Tuple, all choices stand before all numbers."""
        noises = side_by_side([each.noise(random, (1,)).shape[-1] for each in players.values()])
        self._noises = dict(zip(players, noises, strict=True))
        memories = side_by_side([each.memory_size for each in players.values()])
        self.memories = dict(zip(players, memories, strict=True))
        self.memory_size, self._nothing = memories[-1].stop, whole(np.zeros(whole.order.size))

    @property
    def spaces(self) -> Spaces:
        return self._spaces

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return np.concatenate([each.noise(generator, shape) for each in self._players.values()], axis=-1)

    def step(
        self, memory: Array, observation: Array, *, noise: Array | None = None, mask: Array | None = None
    ) -> tuple[Array, Array]:
        if observation.ndim > 2 and not self._stacked:  # an evaluation is a stack of one
            noise, mask = (None if each is None else each[0] for each in (noise, mask))
            actions, memory = self.step(memory[0], observation[0], noise=noise, mask=mask)
            return actions[None], memory[None]
        actions, memory = np.zeros((*observation.shape[:-1], len(self._nothing))), memory.copy()
        for seat, player in self._players.items():
            place, remembered = self.places[seat], memory[..., self.memories[seat]]
            if player.memory_size:  # one who left may come back, as a new player
                remembered[observation[..., place.ending] > 0] = 0
            moves = observation[..., place.moves] > 0
            if not (rows := np.flatnonzero(moves.reshape(-1, moves.shape[-1]).any(axis=0))).size:
                continue
            draws, flags = (
                noise is not None and (is_sampled(player) or not self._as_played),
                own_mask(place, mask),
            )
            chosen, after = player.step(
                remembered[..., rows, :],
                observation[..., rows, place.view].astype(player.spaces.row_dtype, copy=False),
                noise=noise[..., rows, self._noises[seat]] if draws and noise is not None else None,
                mask=None if flags is None else flags[..., rows, :],
            )
            actions[..., rows[:, None], self.columns[seat]] = chosen * moves[..., rows, None]
            if player.memory_size:
                remembered[..., rows, :] = np.where(moves[..., rows, None], after, remembered[..., rows, :])
        return actions, memory

    def for_env(self, action: Array) -> Array:
        whole = np.empty(action.shape)
        whole[...] = self._nothing
        for seat, player in self._players.items():
            own = action[..., self.columns[seat]]
            if isinstance(player, NetworkPolicy | RandomPolicy) and not player.decoder.numbers:
                own = own.astype(np.int64)
            whole[..., self.places[seat].action] = player.for_env(own).reshape((*own.shape[:-1], -1))
        return whole


@record
class Seat(NetworkPolicy):
    """One player's policy, on that player's own observations."""

    kind: Literal["seat"] = "seat"  # type: ignore[assignment]
    appended: tuple[float, ...]
    """What its networks take after the observation: who it is, and a blank for the state of the whole."""
    samples: bool = False

    def inputs(self, observation: Array, memory: Array | None = None, starts: Array | bool = True) -> Array:
        if not self.appended:
            return super().inputs(observation, memory, starts)
        rows = np.empty((*observation.shape[:-1], observation.shape[-1] + len(self.appended)))
        rows[..., : observation.shape[-1]], rows[..., observation.shape[-1] :] = observation, self._appended
        return super().inputs(rows, memory, starts)

    @derived
    def action_dtype(self) -> np.dtype[Any]:
        """That of its own draws. Beside the other players' they are all float64."""
        head = self.model.actor.head
        noise = head.noise(np.random.default_rng(0), (1,))
        return self.decide(np.zeros((1, head.outputs), self.model.dtype), noise, None).dtype

    @derived
    def _appended(self) -> Array:
        return np.array(self.appended)


@record
class Lineup(Behaviour):
    """A policy for each group of seats. The seats of fixed players are in no group."""

    kind: Literal["lineup"] = "lineup"
    spaces: Spaces
    members: tuple[NetworkPolicy, ...]
    groups: tuple[tuple[int, ...], ...]
    competes: bool = False
    samples: bool = False
    """Its greedy form would be easy to exploit, so it is always played by sampling."""

    @property
    def game(self) -> Game:
        assert self.spaces.game
        return self.spaces.game

    @derived
    def seats(self) -> dict[int, Seat]:
        seats = {}
        for member, group in zip(self.members, self.groups, strict=True):
            learned = member.spaces
            for seat in group:
                own = self.game.seats[seat]
                own = replace(own, masks=learned.masks) if own.masks == "none" else own
                appended = (*(float(each == seat) for each in group[: learned.told]), *[0.0] * learned.unseen)
                fields: dict[str, Any] = fields_of(member) | {"kind": "seat", "spaces": own}
                seats[seat] = Seat(**fields, appended=appended, samples=self.samples)
        return dict(sorted(seats.items()))

    def of(self, player: object) -> Seat:
        """One player's policy. None stands for the only one that learned."""
        names = [self.game.players[seat] for seat in self.seats]
        if player is None and len(names) > 1:
            raise InputError(
                f"This policy plays a game, so say for whom, as in player={names[0]!r} or "
                f"--player {names[0]}. Its players are {', '.join(names)}."
            )
        if (seat := seat_of(self.game, names[0] if player is None else player)) not in self.seats:
            raise InputError(f"{player} was fixed, so it learned no policy. These did: {', '.join(names)}.")
        return self.seats[seat]

    @derived
    def seating(self) -> Seating:
        return Seating(self.spaces, self.seats, stacked=True)

    @derived
    def memory_size(self) -> int:
        return self.seating.memory_size

    @property
    def in_digest_order(self) -> object:
        return [member.in_digest_order for member in self.members]

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self.seating.noise(generator, shape)

    def step(
        self, memory: Array, observation: Array, *, noise: Array | None = None, mask: Array | None = None
    ) -> tuple[Array, Array]:
        return self.seating.step(memory, observation, noise=noise, mask=mask)

    def for_env(self, action: Array) -> Array:
        return self.seating.for_env(action)
