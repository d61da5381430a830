"""Games through the commands that users call."""

import csv
from pathlib import Path

import numpy as np
import pytest

import purerl
from purerl import InputError
from purerl.envs.tasks.connect_four import Boards
from purerl.workers.rating import Rival, rated_tally
from tests.games.test_laws import tiny
from tests.support import games
from tests.support.cli import cli, cli_json
from tests.support.make import experiment

NIM, PERFECT = "tests.support.games:Nim", "tests.support.games:perfect_nim"
QUICK = {"agent__envs": 32, "agent__rollout_steps": 16, "agent__batch_size": 128, "agent__hidden": [32]}


@pytest.fixture(scope="module")
def nim(tmp_path_factory):
    chosen = experiment("self-play", NIM, steps=12_000, eval__episodes=40, agent__learning_rate=0.01, **QUICK)
    return purerl.run(chosen, out=tmp_path_factory.mktemp("nim") / "run", workers=1)


@pytest.mark.slow
def test_self_play_finds_perfect_play_and_says_that_its_score_is_a_rating(nim):
    policy = purerl.load_policy(nim)
    for sticks in (1, 2, 3, 5, 6, 7):
        seen = {"observation": sticks, "action_mask": np.int8(np.arange(1, 4) <= sticks)}
        assert purerl.act(policy, seen, player="first") == sticks % 4
    assert purerl.value(policy, seen, player="first") > 0.3
    assert "rating" in str(nim)
    assert nim.runs[0].score.mean_return > 0.5
    with (nim.out / "episodes.csv").open() as file:
        assert all(
            float(row["return_first"]) == -float(row["return_second"]) != 0 for row in csv.DictReader(file)
        )
    with pytest.raises(InputError, match="say for whom"):
        purerl.act(policy, seen)


def test_a_match_counts_by_seat_and_a_repeated_game_is_no_evidence(nim):
    told = cli_json("eval", nim.out, "--opponent", PERFECT, "--episodes", 40, "--allow", NIM)
    first, second = told["seats"].values()
    assert (first["wins"], second["losses"], told["wins"], told["draws"], told["losses"]) == (
        1,
        1,
        0.5,
        0,
        0.5,
    )
    assert (first["games"], first["distinct"]) == (20, 1)
    assert first["intervals"]["wins"][0] < 0.25
    random = purerl.match(nim, allow=[NIM])
    assert random.overall.intervals["wins"][0] > 0.8


def test_a_person_plays_and_survives_typing_errors(nim):
    typed, said = iter(["", "7", "two", " 2 ", "\x1b[2J", "3", "1", "1", "1", "1"]), []
    returns = purerl.play(
        nim, "second", ask=lambda prompt: said.append(prompt) or next(typed), say=said.append, allow=[NIM]
    )
    assert returns == {"first": 1, "second": -1}
    assert "Your move, of 1, 2, 3: " in said
    assert sum("not one of the legal moves" in line for line in said) == 4
    assert said[-1].startswith("You lose.")
    assert "\x1b" not in "".join(said)
    assert purerl.play(nim, ask=lambda prompt: "Q", say=said.append, allow=[NIM]) is None


def test_a_recorded_game_has_each_players_turns_and_can_be_cloned(nim):
    made = purerl.record_table(games.perfect_nim, "nim.csv", env=NIM, episodes=30, player="first")
    assert (made.episodes, made.steps, made.mean_return) == (30, 90, 1)
    assert purerl.record_table(nim, "both.csv", episodes=5, allow=[NIM]).episodes == 10
    *_, clone = purerl.train("bc", data="nim.csv", steps=64)
    assert clone.steps >= 64
    assert purerl.watch(nim, "nim.gif", allow=[NIM]).steps == 5


@pytest.mark.slow
def test_hidden_play_settles_at_the_equilibrium_and_is_always_sampled():
    chosen = experiment("self-play", "tests.support.games:Pennies", steps=40_000, time=None, **QUICK)
    *_, last = purerl.train(chosen)
    for player in ("even", "odd"):
        assert purerl.probabilities(last.policy, [0], player=player)[0] == pytest.approx(0.4, abs=0.07)
    assert {purerl.act(last.policy, [0], player="odd") for _ in range(60)} == {0, 1}
    assert len({purerl.act(last.policy, [0], 5, player="odd") for _ in range(20)}) == 1
    purerl.save_policy(last.policy, "p.safetensors")
    assert purerl.match("p.safetensors", last.policy, env=games.Pennies, episodes=40).overall.distinct > 2


@pytest.mark.slow
def test_a_team_with_unequal_spaces_learns_to_signal():
    chosen = experiment(
        "team",
        "tests.support.games:Signal",
        steps=12_000,
        agent__learning_rate=0.01,
        env__info="words",
        **QUICK,
    )
    result = purerl.run(chosen, workers=1)
    told = {name: mean for name, mean, _ in result.runs[0].score.info}
    assert told["return_speaker"] + told["return_driver"] == pytest.approx(result.runs[0].score.mean_return)
    assert (told["return_driver"] > -0.2, told["words"]) == (True, 1)
    assert "sum over the players" in str(result)


@pytest.mark.parametrize(
    ("game", "competes", "is_open"),
    [("Nim", True, True), ("Pennies", True, False), ("Signal", False, False), ("Pair", False, False)],
)
def test_check_finds_the_kind_of_game_and_auto_follows_it(game, competes, is_open):
    found = purerl.check(env := f"tests.support.games:{game}")
    assert (found.habits.competes, found.spaces.game.is_open) == (competes, is_open)
    result = purerl.run(experiment("auto", env, steps=1000, eval__episodes=4), workers=1)
    assert result.runs[0].is_rating == competes == (result.runs[0].race is None)
    assert purerl.load_policy(result).samples == (competes and not is_open)


def test_a_fixed_player_may_be_a_rule_or_a_stored_policy_that_must_not_change(nim):
    def against(who):
        return purerl.run(tiny("self-play", "Nim", env__fixed={"first": who}), workers=1)

    assert set(against(PERFECT).runs[0].score.returns) == {-1}
    purerl.save_policy(purerl.load_policy(nim), "rival.safetensors")
    result = against("rival.safetensors")
    with pytest.raises(InputError, match="first was fixed"):
        purerl.load_policy(result).of("first")
    Path("rival.safetensors").unlink()
    purerl.save_policy(next(purerl.train(tiny("self-play", "Nim"))).policy, "rival.safetensors")
    with pytest.raises(InputError, match="no longer holds"):
        purerl.resume(result, steps=200, allow=[NIM])


def test_a_settings_file_cannot_call_any_function_as_a_player():
    Path("game.toml").write_text(
        'steps = 8\nagent.name = "ppo"\nenv.id = "purerl/ConnectFour-v0"\nenv.fixed.player_0 = "os:system"'
    )
    assert "standard library" in cli("run", "game.toml", code=2)[1]


@pytest.mark.parametrize(
    ("preset", "env", "changes", "cause"),
    [
        ("dqn", NIM, {}, "Use 'team'"),
        ("self-play", "CartPole-v1", {}, "needs a game"),
        ("team", "CartPole-v1", {"game.critic": "own"}, "no effect"),
        ("team", NIM, {"env.fixed.frist": "random"}, "Did you mean 'first'"),
        ("team", NIM, {"env.fixed": {"first": "random", "second": "random"}}, "none is left"),
        ("team", "tests.support.games:Signal", {"game.groups": "speaker+driver"}, "spaces differ"),
        ("team", NIM, {"game.groups": "first+first"}, "twice"),
    ],
)
def test_what_cannot_work_is_refused_with_its_cause(preset, env, changes, cause):
    with pytest.raises(InputError, match=cause):
        purerl.train(purerl.configure(purerl.preset(preset), changes), env)


def test_a_rating_is_the_mean_of_the_leads_over_the_rivals_and_their_ratings(nim):
    policy, asked = purerl.load_policy(nim), []

    def play(opponents, episodes, first):
        [(seat, opponent)] = opponents.items()
        asked.append((seat, first))
        lead = (0.2 if isinstance(opponent, purerl.Seat) else 1.0) * (1 if seat else -1)
        return np.tile([0, lead, -lead], (1, episodes, 1))

    tally = rated_tally(
        policy, [Rival(policy=policy, rating=0.9, steps=1)], 8, ["return_first", "return_second"], play
    )
    assert tally[..., 0].mean() == pytest.approx((1 + 0.2 + 0.9) / 2)
    assert asked == [(1, 0), (0, 2), (1, 4), (0, 6)]


@pytest.mark.parametrize(
    ("columns", "winner"),
    [
        ("0101010", 0),
        ("0011223", 0),
        ("01122323363", 0),
        ("065544343303", 1),
        ("000000111", None),
        ("010100601", None),
    ],
)
def test_connect_four_knows_its_lines(columns, winner):
    boards, slot = Boards(1), np.arange(1)
    boards.reset(slot, slot)
    endings = [bool(boards.step(slot, np.full((1, 2), int(column))).terminated[0]) for column in columns]
    assert endings == [False] * (len(columns) - 1) + [winner is not None]
    assert list(boards.info(0).values()) == {0: [1, -1], 1: [-1, 1], None: [0, 0]}[winner]


def test_a_rule_that_draws_gets_new_numbers_at_each_step_and_the_same_from_a_seed():
    def coin(observation):
        return np.random.randint(2)

    for name in ("a.npz", "b.npz"):
        purerl.record_table(coin, name, env="CartPole-v1", steps=200)
    assert 0.35 < np.load("a.npz")["action"].mean() < 0.65
    assert np.array_equal(np.load("a.npz")["action"], np.load("b.npz")["action"])


def test_the_shipped_player_of_connect_four_beats_random_play_from_both_seats():
    assert purerl.match("connect-four", episodes=100).overall.wins >= 0.98
