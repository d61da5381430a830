"""What scores a game's policy, and what must not."""

import pytest
from gymnasium.spaces import Dict, Discrete, MultiBinary

import purerl
from purerl.runs.prepare import chosen_run
from purerl.runs.race.entries import admit_race
from tests.support.games import Nim
from tests.support.make import experiment


class Taxed(Nim):
    """The winner gets 0, and the loser −2."""

    def move(self, player, action):
        return {name: reward - 1 for name, reward in super().move(player, action).items()}


class Long(Nim):
    seen = Dict({"observation": Discrete(1000), "action_mask": MultiBinary(3)})


def trained(env=Nim, name="self-play", **changes):
    sizes = {"agent__envs": 8, "agent__batch_size": 64} if name != "auto" else {}
    return purerl.run(
        experiment(name, **{"steps": 600, "eval__episodes": 20} | sizes | changes), env, workers=1
    )


@pytest.mark.slow
def test_a_constant_in_the_rewards_does_not_move_a_rating():
    still = {"agent__learning_rate": 1e-12, "eval__every": 100, "eval__ratio": 9.0}
    assert trained(Taxed, **still).runs[0].score.returns == trained(**still).runs[0].score.returns


def test_a_game_that_pays_only_after_many_moves_is_seen_to_be_a_contest():
    assert purerl.check(lambda: Long(sticks=999)).methods == ("self-play",)


@pytest.mark.slow
def test_players_who_compete_are_not_scored_against_themselves():
    allowed = {"allow": ["tests.support.games:Nim"]}
    result = trained("tests.support.games:Nim")
    for score in (purerl.evaluate_run, lambda run, **options: purerl.versus(run, "random", **options)):
        with pytest.raises(purerl.InputError, match="Give them an opponent"):
            score(result, **allowed)
    with pytest.raises(purerl.InputError, match="chosen by a rating"):
        trained(test__episodes=3)
    fixed = {"env.fixed.second": "random"}
    assert list(purerl.match(result, changes=fixed, **allowed).seats) == ["first"]
    assert set(purerl.evaluate_run(result, changes=fixed, **allowed)[0].returns) == {-1, 1}


@pytest.mark.slow
def test_runs_against_other_fixed_players_are_other_tasks():
    runs = [trained(env__fixed__second=who) for who in ("random", "tests.support.games:perfect_nim")]
    with pytest.raises(purerl.InputError, match="different tasks"):
        purerl.compare(runs)


def test_auto_keeps_a_typed_setting_that_is_also_a_default():
    prepared = admit_race(*chosen_run("auto", Nim, {"game.openings": 0, "eval.episodes": 10}), 1)
    assert (prepared.experiment.game.openings, prepared.experiment.eval.episodes) == (0, 10)


def test_auto_trains_one_player_against_a_fixed_one_as_a_team():
    prepared = admit_race(*chosen_run("auto", Nim, {"env.fixed.second": "random"}), 1)
    assert prepared.experiment.agent.name == "auto"
