"""Playing a policy or a rule, and writing its steps as a table."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError
from purerl.core.games import places_of, seat_of
from purerl.core.records import Array, as_table, settings
from purerl.core.rollout import Rollout
from purerl.core.simulator import Outcome, Simulator
from purerl.core.spaces import Spaces
from purerl.data.chances import chance_of
from purerl.data.writing import write_table
from purerl.envs.adapters.fitted import Fitted
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.making import EnvFactory
from purerl.envs.source import Source
from purerl.envs.spaces import raw_rows
from purerl.learning.turns import no_open_turns, turns_of
from purerl.policies.lineup import is_sampled
from purerl.runs.players import Match, arrange
from purerl.runs.scores import as_behaviour, as_player, playing_changes
from purerl.runs.seats import Player
from purerl.system import files
from purerl.system.commands import command, require
from purerl.system.machine import one_thread
from purerl.system.text import Readable, Summary, score_text
from purerl.training.evaluate import play
from purerl.workers.evaluation import EVALUATED_AT_ONCE, plays_side_by_side

FIRST_EPISODE = 100_000_000
"""Far from the episodes that evaluations play, so that no policy is scored on the starts it learned from."""
Steps = dict[str, Array]


@settings
class Recording(Readable):
    """The table that `record_table` wrote."""

    file: str
    episodes: int
    steps: int
    mean_return: float
    has_probabilities: bool

    def as_json(self) -> dict[str, Any]:
        """The same as plain values."""
        return dict(as_table(self))

    def summary(self) -> Summary:
        wrote = f"Wrote {self.steps:,} steps of {self.episodes:,} episodes to {self.file}."
        earned = f"Their mean return is {score_text(self.mean_return)}."
        return Summary(
            (), (), [f"{wrote} {earned}", f"Try next: {command('check', '--data', Path(self.file))}"]
        )


def record_table(
    who: Player | str | Path,
    out: str | Path,
    *,
    env: str | EnvFactory | None = None,
    episodes: int | None = None,
    steps: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    best: bool = False,
    at: int | None = None,
    max_steps: int | None = None,
    changes: Mapping[str, Any] | None = None,
    run_seed: int | None = None,
    player: str | None = None,
    allow: Collection[str] = (),
) -> Recording:
    """Write so many `episodes` or `steps` to a new .csv, .npz or .parquet file, which `--data` reads.

    `who` is a policy, a rule, or what `evaluate_run` takes. The other arguments are as there.
    In a game, a row is one turn, and each player's turns are an episode. `player` keeps only one's.
    """
    path = _new_file(Path(out))
    asked = playing_changes(changes, seed=seed, sample=sample, episodes=episodes, max_steps=max_steps)
    if steps is not None and (steps < 1 or "eval.episodes" in asked):
        raise InputError("Give one budget, of at least 1: either steps or episodes.")
    if isinstance(who, str | PathLike):
        match = arrange(who, env, asked, best=best, at=at, run_seed=run_seed, allow=allow, first_only=True)
    else:
        if env is None:
            raise InputError("A policy or a rule does not say which environment to play in. Give env=.")
        sample = bool(asked.pop("eval.sample", False))
        match = arrange("random", env, asked, best=best, at=at, run_seed=run_seed, allow=allow)
        match = match._replace(players={0: as_player(who)})
    with one_thread(), borrowed_generators:
        played = list(_episodes(match, steps, player, sample=sample or match.config.sample))
    table = {name: np.concatenate([each[name] for each in played]) for name in played[0]}
    if "mask" in table and table["mask"].all():
        del table["mask"]
    write_table(_new_file(path), table)
    return Recording(
        file=str(path),
        episodes=(episodes := int(table["episode"][-1]) + 1),
        steps=len(table["reward"]),
        mean_return=table["reward"].sum() / episodes,
        has_probabilities="probability" in table,
    )


def _new_file(path: Path) -> Path:
    if path.is_file() or path.is_symlink():
        raise InputError(f"{path} exists, and a log is never overwritten. Remove it, or choose another name.")
    if path.suffix.lower() == ".parquet":
        require("parquet", "A Parquet file", "pyarrow")
    return files.output_file(path, ".csv", ".npz", ".parquet")


class _Tape:
    """A simulator that keeps what passes through it, in the environment's own terms."""

    def __init__(self, simulator: Simulator, spaces: Spaces) -> None:
        self._simulator, self._spaces = simulator, spaces
        self.steps: dict[str, list[Array]] = defaultdict(list)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._simulator, name)

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        observation, mask = self._simulator.reset(slots, seeds)
        self.steps.clear()
        self._seen, self._mask = observation.copy(), np.ones((len(slots), self._spaces.mask_size), bool)
        self._mask[:] = True if mask is None else mask
        return observation, mask

    def step(self, slots: Array, actions: Array) -> Outcome:
        row = {
            "episode": slots,
            "observation": self._seen[slots],
            "action": actions.reshape(len(slots), -1).copy(),
        }
        led = self._simulator.step(slots, actions)
        row |= {"reward": led.reward, "terminated": led.terminated, "truncated": led.truncated}
        for name, values in (row | {"next_observation": led.observation, "mask": self._mask[slots]}).items():
            self.steps[name].append(np.array(values))
        self._seen[slots], self._mask[slots] = led.observation, True if led.mask is None else led.mask
        return led


class _Watched(Behaviour):
    """Plays a policy, and keeps the chance of each of its actions."""

    def __init__(self, policy: Behaviour) -> None:
        self._policy, self.memory_size = policy, policy.memory_size
        self.chances: list[Array | None] = []

    @property
    def spaces(self) -> Spaces:
        return self._policy.spaces

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return self._policy.noise(generator, shape)

    def step(
        self, memory: Array, observation: Array, *, noise: Array | None = None, mask: Array | None = None
    ) -> tuple[Array, Array]:
        action, after = self._policy.step(memory, observation, noise=noise, mask=mask)
        self.chances.append(
            None
            if noise is None or self.spaces.game
            else chance_of(self._policy, memory, observation, noise, mask, action)
        )
        return action, after

    def rewarded(self, memory: Array, reward: Array) -> Array:
        return self._policy.rewarded(memory, reward)

    def for_env(self, action: Array) -> Array:
        return self._policy.for_env(action)


def _episodes(match: Match, steps: int | None, only: str | None, *, sample: bool) -> Iterator[Steps]:
    [(own_seed, player)] = match.players.items()
    source, policy = as_behaviour(player, match.source)
    real: Source = source._replace(spaces=source.fit.real, fit=None) if source.fit else source
    at_once = EVALUATED_AT_ONCE if plays_side_by_side(source) else 1
    seeds, sample = np.array([match.seed_of(own_seed)]), sample or is_sampled(policy)
    left, played, number, seats = steps or match.config.episodes, 0, 0, _recorded_seats(source, only)
    with real.guarded().open(at_once) as simulator:
        tape = _Tape(simulator, real.spaces)
        seen = Fitted(tape, source.fit) if source.fit else tape
        while left:
            watched, count = _Watched(policy), min(at_once, left)
            numbers, longest = FIRST_EPISODE + played + np.arange(count), match.config.max_steps
            for _ in play(seen, watched, seeds, numbers, max_steps=longest, sample=sample):
                pass
            table = {name: np.concatenate(own) for name, own in tape.steps.items()}
            known = [
                each[0, slots]
                for each, slots in zip(watched.chances, tape.steps["episode"], strict=True)
                if each is not None
            ]
            if known and not source.fit:
                table["probability"] = np.concatenate(known)
            for slot in range(count):
                whole = {name: values[table["episode"] == slot] for name, values in table.items()}
                whole["truncated"][-1] |= not whole["terminated"][-1]
                for spaces, own in _by_player(real.spaces, whole, seats):
                    if len(rows := np.arange(len(own["reward"]))[: left if steps else None]):
                        own = {name: values[rows] for name, values in own.items()}
                        own["episode"] = (
                            number + np.r_[0, (own["terminated"] | own["truncated"])[:-1].cumsum()]
                        )
                        own["truncated"][-1] |= not own["terminated"][-1]
                        left, number = left - len(rows) * bool(steps), own["episode"][-1] + 1
                        yield own | {
                            name: _raw(spaces, own[name]) for name in ("observation", "next_observation")
                        }
                left, played = left - (not steps), played + 1


def _raw(spaces: Spaces, features: Array) -> Array:
    raw = raw_rows(spaces.observation, features)
    return raw.astype(features.dtype) if raw.shape == features.shape and (raw == features).all() else raw


def _recorded_seats(source: Source, player: str | None) -> list[int]:
    if (game := source.spaces.game) is None:
        if player is not None:
            raise InputError("--player would have no effect, since this is no game of several players.")
        return []
    seats = [n for n in range(len(game.players)) if n not in source.seated]
    if player is not None and (seats := [seat_of(game, player)])[0] in source.seated:
        raise InputError(f"{player} is fixed, and so is part of the environment. Record it as a baseline.")
    if len({game.seats[seat] for seat in seats}) > 1:
        raise InputError(
            f"These players' spaces differ, so pick one, as with --player {game.players[seats[0]]}"
        )
    return seats


def _by_player(spaces: Spaces, steps: Steps, seats: list[int]) -> Iterator[tuple[Spaces, Steps]]:
    """A game's steps as the turns of each of these seats, and any other episode as it is."""
    if (game := spaces.game) is None:
        yield spaces, steps
        return
    rollout = Rollout(**{name: values[:, None] for name, values in steps.items() if name != "episode"})
    for seat in seats:
        place, own = places_of(game)[seat], game.seats[seat]
        parts = np.arange(place.action.start, place.action.stop)
        before = no_open_turns(
            (1,), features=spaces.features, parts=len(parts), flags=own.mask_size, memory=0
        )
        turns = turns_of(rollout, before, place, parts=parts, memory=slice(0))[0].columns
        table = {name: turns.get(name, turns["reward"]) for name in steps}
        table |= {name: table[name][:, place.view] for name in ("observation", "next_observation")}
        yield own, table | ({} if own.action_numbers else {"action": table["action"].astype(np.int64)})
