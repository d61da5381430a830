"""A game's policy against an opponent, from each of its seats."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np

from purerl.analysis.statistics import proportion
from purerl.core.errors import InputError
from purerl.core.records import Array, settings
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.making import EnvFactory
from purerl.policies.lineup import Lineup
from purerl.runs.players import arrange, players_of
from purerl.runs.scores import as_behaviour, as_player, playing_changes
from purerl.runs.seats import Player, on_seats
from purerl.system.machine import one_thread
from purerl.system.text import Readable, Summary, score_text
from purerl.training.evaluate import Score, independent_draws, scores_of
from purerl.workers.evaluation import tally_stack
from purerl.workers.rating import leads_in

GAMES = 200
OUTCOMES = ("wins", "draws", "losses")


@settings
class Results:
    """The games from one seat, or from all. A win is a higher return than the mean of the other players'."""

    games: int
    distinct: int
    wins: float
    draws: float
    losses: float
    intervals: Mapping[str, tuple[float, float]]
    """A 95% interval for each of those three shares. A game that is only played again does not narrow it."""
    mean_return: float

    def row(self) -> list[str]:
        shares = (
            f"{getattr(self, name):.1%} ({low:.0%} to {high:.0%})"
            for name, (low, high) in self.intervals.items()
        )
        return [str(self.games), str(self.distinct), *shares, score_text(self.mean_return)]


@settings
class MatchResult(Readable):
    """What `match` found, in all and for each seat."""

    opponent: str
    overall: Results
    seats: Mapping[str, Results]

    def as_json(self) -> dict[str, Any]:
        """The same as plain values."""
        seats = {name: vars(each) for name, each in self.seats.items()}
        return vars(self.overall) | {"opponent": self.opponent, "seats": seats}

    def summary(self) -> Summary:
        rows = [[name, *each.row()] for name, each in (*self.seats.items(), ("all", self.overall))]
        sentences = [f"The opponent was {self.opponent}. In brackets are 95% intervals."]
        return Summary(["seat", "games", "distinct", *OUTCOMES, "return"], rows, sentences)


def match(
    run_dir: str | Path,
    opponent: Player | str | Path = "random",
    *,
    episodes: int | None = None,
    seed: int | None = None,
    sample: bool = False,
    best: bool = False,
    at: int | None = None,
    max_steps: int | None = None,
    env: str | EnvFactory | None = None,
    changes: Mapping[str, Any] | None = None,
    run_seed: int | None = None,
    allow: Collection[str] = (),
) -> MatchResult:
    """Play 200 games, or so many `episodes`, shared among the seats. `opponent` takes all the other seats.

    It is `"random"`, a rule, a policy, or the name of a rule, a run or a policy file. The other arguments are
    as for `evaluate_run`. Of several seeds, the lowest plays.
    """
    asked = {"eval.episodes": GAMES} | playing_changes(
        changes, episodes=episodes, seed=seed, sample=sample, max_steps=max_steps
    )
    met = arrange(run_dir, env, asked, best=best, at=at, run_seed=run_seed, allow=allow, first_only=True)
    [(own_seed, player)] = met.players.items()
    if (game := met.source.spaces.game) is None or len(game.players) < 2:
        raise InputError(
            "--opponent needs a game of several players. To compare with a baseline, use --against."
        )
    if isinstance(opponent, str | PathLike):
        [rival] = players_of(opponent, best=False, at=None, run_seed=None, first_only=True)[0].values()
    else:
        rival = as_player(opponent)
    source, behaviour = as_behaviour(player, met.source)
    source = source._replace(seated={}, from_a_library=source.from_a_library and not callable(rival))
    own = player.seats if isinstance(player, Lineup) else range(len(game.players))
    seats = [seat for seat in own if seat not in met.source.seated]
    config, played = replace(met.config, episodes=-(-met.config.episodes // len(seats))), {}
    for seat in seats:
        others = on_seats(rival, game, set(range(len(game.players))) - {seat})
        with one_thread(), borrowed_generators:
            tally = tally_stack(
                source._replace(opponents=others),
                config,
                behaviour,
                np.array([met.seed_of(own_seed)]),
                skip=met.skip + seat * config.episodes,
            )
        lead = leads_in(tally[0], source.info, game, seat)
        played[game.players[seat]] = scores_of(tally, source.info)[0], np.sign(lead)
    return MatchResult(
        opponent=fspath(opponent)
        if isinstance(opponent, str | PathLike)
        else getattr(opponent, "__name__", "a policy"),
        overall=_results(list(played.values())),
        seats={name: _results([each]) for name, each in played.items()},
    )


def _results(played: list[tuple[Score, Array]]) -> Results:
    signs, distinct = (
        np.concatenate([each for _, each in played]),
        [score.distinct or 0 for score, _ in played],
    )
    draws = sum(independent_draws(score) for score, _ in played)
    shares = {name: float(np.mean(signs == sign)) for name, sign in zip(OUTCOMES, (1, 0, -1), strict=True)}
    return Results(
        games=len(signs),
        distinct=sum(distinct),
        **shares,
        intervals={
            name: np.clip(proportion(np.full(draws, share))[1:], 0, 1).tolist()
            for name, share in shares.items()
        },
        mean_return=float(np.mean([each for score, _ in played for each in score.returns])),
    )
