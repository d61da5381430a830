"""OpenSpiel's games, each as a `Joint`. Its chance nodes are played from the episode's seed."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
import pyspiel

from purerl.core.errors import InputError, suggestion
from purerl.envs.games.joint import Joint


class Spiel(Joint):
    """A player sees its information state where the game has one, and otherwise its observation."""

    def __init__(self, text: str, *, masks: bool = True) -> None:
        if (name := text.partition("(")[0]) not in (names := pyspiel.registered_names()):
            raise InputError(f"OpenSpiel has no game {name!r}. {suggestion(name, names)}")
        try:
            self._rules = pyspiel.load_game(text)
        except pyspiel.SpielError as error:
            raise InputError(f"OpenSpiel cannot load {text!r}: {error}") from None
        kind = self._rules.get_type()
        if kind.dynamics == kind.Dynamics.MEAN_FIELD:
            raise InputError(f"{name} is a mean-field game, which has a population in the place of players.")
        if not (kind.provides_information_state_tensor or kind.provides_observation_tensor):
            raise InputError(f"{name} gives its players no numbers to see.")
        if not masks:
            raise InputError("OpenSpiel's games take only legal moves, so env.masks cannot be false.")
        self._sight = "information_state" if kind.provides_information_state_tensor else "observation"
        shape = getattr(self._rules, f"{self._sight}_tensor_shape")()
        own = (
            gymnasium.spaces.Box(-np.inf, np.inf, tuple(shape)),
            gymnasium.spaces.Discrete(self._rules.num_distinct_actions()),
        )
        self._in_turn = kind.dynamics == kind.Dynamics.SEQUENTIAL
        is_open = self._in_turn and kind.information == kind.Information.PERFECT_INFORMATION
        self.is_constant_sum = kind.utility in (kind.Utility.ZERO_SUM, kind.Utility.CONSTANT_SUM)
        players = {f"player_{seat}": own for seat in range(self._rules.num_players())}
        super().__init__(players, masks=True, is_open=is_open)

    def _begin(self, seed: int | None, options: Any) -> None:
        self._position, self._chance = self._rules.new_initial_state(), random.Random(seed)
        self._settle()

    def _move(self, actions: Sequence[Any]) -> None:
        position = self._position
        if position.is_simultaneous_node():
            position.apply_actions(
                [each if position.legal_actions(seat) else 0 for seat, each in enumerate(actions)]
            )
        else:
            position.apply_action(actions[position.current_player()])
        self._settle()

    def _settle(self) -> None:
        position = self._position
        while position.is_chance_node():
            outcomes, chances = zip(*position.chance_outcomes(), strict=True)
            position.apply_action(self._chance.choices(outcomes, chances)[0])
        for seat, total in enumerate(position.returns()):
            if total != self._returns[seat]:
                self._pay(seat, total - self._returns[seat])
        if position.is_terminal():
            for seat in self._seats.values():
                self._end(seat, terminated=True)
            return
        sees = getattr(position, f"{self._sight}_tensor")
        for seat, place in enumerate(self._places):
            self._row[place.view] = sees(seat)
            if legal := position.legal_actions(seat):
                self._call(seat)
                flags = self._allowed()[place.mask]
                flags[:], flags[legal] = False, True

    def words(self, seat: int) -> tuple[str, Mapping[int, str]] | None:
        position, kind = self._position, self._rules.get_type()
        names = {move: position.action_to_string(seat, move) for move in position.legal_actions(seat)}
        if self.game.is_open:
            return str(position), names
        if kind.provides_information_state_string:
            return position.information_state_string(seat), names
        return (position.observation_string(seat), names) if kind.provides_observation_string else None
