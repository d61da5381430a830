"""PettingZoo's two APIs, and Gymnasium environments with a tuple of players, each as a `Joint`."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from typing import Any

import gymnasium
import numpy as np

from purerl.core.errors import InputError
from purerl.envs.adapters.wrappers import AnyGym
from purerl.envs.games.joint import Joint
from purerl.envs.spaces import gymnasium_space, record_of


def is_pettingzoos(env: Any) -> bool:
    return callable(getattr(env, "observation_space", None)) and callable(getattr(env, "action_space", None))


def from_pettingzoo(env: Any, *, masks: bool) -> Joint:
    if not hasattr(env, "possible_agents"):
        raise InputError(f"{type(env).__name__} needs possible_agents, a list of all who may ever take part.")
    spaces = {name: (env.observation_space(name), env.action_space(name)) for name in env.possible_agents}
    state = getattr(env, "state_space", None)
    own = getattr(type(getattr(env, "unwrapped", env)), "state", None)
    if state is None and callable(own) and not own.__module__.startswith("pettingzoo."):
        env.reset(seed=0)  # it has a state, but declares no space for it
        with suppress(NotImplementedError):
            state = gymnasium.spaces.Box(-np.inf, np.inf, np.shape(env.state()), np.float64)
    if hasattr(env, "last"):
        return InTurns(env, spaces, masks=masks, state=state, is_open=None)
    return AllAtOnce(env, spaces, masks=masks, state=state)


class _Around(Joint):
    def __init__(self, env: Any, spaces: Mapping[Any, tuple[Any, Any]], **options: Any) -> None:
        super().__init__(spaces, **options)
        self.env, self.metadata = env, dict(getattr(env, "metadata", {}))

    def _seat(self, player: Any) -> int:
        if player not in self._seats:
            raise ValueError(f"{player!r} takes part, but is not among the possible_agents")
        return self._seats[player]

    def _show_any_state(self) -> None:
        """Some games have none once a player has left, as multiwalker. Then the last one stands."""
        if self.game.state:
            with suppress(AttributeError, LookupError) if self._has_lost_a_player else nullcontext():
                self._show_state(self.env.state())

    def render(self) -> Any:
        return self.env.render()

    def close(self) -> None:
        self.env.close()


def _mask_in(info: Any) -> Any:
    return info.get("action_mask") if info else None


class AllAtOnce(_Around):
    """The parallel API. All who are in `agents` move, and that list may shrink or grow."""

    def _begin(self, seed: int | None, options: Any) -> None:
        shown = self.env.reset(seed=seed, options=options)
        if not isinstance(shown, tuple) or len(shown) != 2:
            raise ValueError("reset() should return two dicts: the observations and the infos")
        self._tell(*shown, gone=set())

    def _move(self, actions: Sequence[Any]) -> None:
        taken = {player: actions[self._seats[player]] for player in self._called}
        observations, rewards, terminations, truncations, infos = self.env.step(taken)
        for player, reward in rewards.items():
            self._pay(self._seat(player), reward)
        gone = {player for flags in (terminations, truncations) for player, flag in flags.items() if flag}
        gone |= taken.keys() - set(self.env.agents)
        for player in gone & taken.keys():
            self._end(self._seats[player], terminated=terminations.get(player) or not truncations.get(player))
        self._tell(observations, infos, gone)

    def _tell(self, observations: Mapping[Any, Any], infos: Mapping[Any, Any], gone: set[Any]) -> None:
        self._called = [player for player in self.env.agents if player not in gone]
        for player, observation in observations.items():
            if player in self._seats and observation is not None:
                self._show(self._seats[player], observation)
                self._note(infos.get(player))
        for player in self._called:
            if observations.get(player) is None:
                raise ValueError(f"{player!r} is in agents, but has no observation")
            self._call(self._seat(player), _mask_in(infos.get(player)))
        self._show_any_state()


class InTurns(_Around):
    """The turn-based API. A player's rewards are those that `last()` gives it, paid as they accumulate."""

    def _begin(self, seed: int | None, options: Any) -> None:
        self.env.reset(seed=seed, options=options)
        self._paid: dict[Any, Any] = {}
        self._settle()

    def _move(self, actions: Sequence[Any]) -> None:
        self._paid.pop(self._mover, None)  # the sum starts anew with each of its turns
        self.env.step(actions[self._seats[self._mover]])
        self._settle()

    def _settle(self) -> None:
        """Those whose episode has ended take their last step, with None, until someone is really to move."""
        env = self.env
        while players := list(env.agents):
            owed, self._mover = env._cumulative_rewards, env.agent_selection
            for player in players:
                self._pay(self._seat(player), owed[player] - self._paid.get(player, 0))
                self._paid[player] = owed[player]
            observation, _, terminated, truncated, info = env.last()
            self._note(info)
            if observation is not None or not (terminated or truncated):
                self._show(self._seat(self._mover), observation)
            if not (terminated or truncated):
                self._call(self._seats[self._mover], _mask_in(info))
                for other in players:
                    if other != self._mover and (seen := env.observe(other)) is not None:
                        self._show(self._seats[other], seen)
                self._show_any_state()
                return
            self._end(self._seats[self._mover], terminated=terminated)
            self._show_any_state()
            del self._paid[self._mover]
            env.step(None)
            if self._mover in env.agents:
                raise ValueError(
                    f"{self._mover!r} is still in agents after its last step. For a player who is "
                    "terminated or truncated, step() should return self._was_dead_step(action)"
                )


def has_tuples(env: Any) -> bool:
    """Whether a Gym environment has as many observations as actions, as one with a tuple of players has."""
    spaces = [getattr(env, name, None) for name in ("observation_space", "action_space")]
    tuples: list[Any] = [
        space for space in spaces if any(kind.__name__ == "Tuple" for kind in type(space).__mro__)
    ]
    return len(tuples) == 2 and len(tuples[0].spaces) == len(tuples[1].spaces)


def lists_its_rewards(env: Any) -> bool:
    """Only a step can show that."""
    modern, actions = AnyGym(env), gymnasium_space(record_of(env.action_space, "The action"))
    actions.seed(0)
    with suppress(Exception):  # training meets the same fault, and says where
        modern.reset(seed=0)
        return bool(np.shape(modern.step(actions.sample())[1]) == (len(env.action_space.spaces),))
    return False


class Tupled(_Around):
    """Its endings, and a mask in its `info`, may also have an entry for each player."""

    def __init__(self, env: gymnasium.Env[Any, Any], *, masks: bool) -> None:
        pairs = zip(env.observation_space, env.action_space, strict=True)  # type: ignore[call-overload]
        super().__init__(env, {f"player_{seat}": pair for seat, pair in enumerate(pairs)}, masks=masks)

    def _begin(self, seed: int | None, options: Any) -> None:
        self._playing = np.ones(len(self._seats), bool)
        self._tell(*self.env.reset(seed=seed, options=options))

    def _move(self, actions: Sequence[Any]) -> None:
        observations, rewards, terminated, truncated, info = self.env.step(tuple(actions))
        for seat, reward in zip(self._seats.values(), rewards, strict=True):
            self._pay(seat, reward)
        ended = self._playing & np.logical_or(terminated, truncated)
        for seat in ended.nonzero()[0].tolist():
            self._end(seat, terminated=bool(np.broadcast_to(terminated, ended.shape)[seat]))
        self._playing = self._playing & ~ended
        self._tell(observations, info)

    def _tell(self, observations: Sequence[Any], info: Any) -> None:
        masks = _mask_in(info)
        self._note(info)
        for seat, observation in zip(self._seats.values(), observations, strict=True):
            self._show(seat, observation)
            if self._playing[seat]:
                self._call(seat, None if masks is None else masks[seat])
