"""The libraries of games, as they really are."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import purerl
from purerl.core.games import places_of
from purerl.envs.adapters.generators import borrowed_generators
from purerl.envs.source import source_of
from purerl.policies.random_policy import RandomPolicy
from tests.games.test_laws import tiny
from tests.laws.test_combinations import by_resume, by_run
from tests.support.cli import cli, cli_json

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::DeprecationWarning")]
TIC_TAC_TOE = "pettingzoo.classic.tictactoe_v3:env"


def steps(env, seed):
    """Rows and masks of one random game, each with the actions that led to it."""
    source, slot, random = source_of(env), np.arange(1), np.random.default_rng(seed)
    policy = RandomPolicy(spaces=source.spaces)
    with borrowed_generators, source.guarded().open(1) as simulator:
        row, mask = simulator.reset(slot, np.array([seed]))
        yield None, row, mask, False, {}
        for _ in range(10_000):
            action = policy.for_env(policy.choose(row, noise=policy.noise(random, (1,)), mask=mask))
            row, _, terminated, truncated, mask = simulator.step(slot, action)
            yield action, row, mask, bool(terminated[0]), dict(simulator.info(0))
            if terminated[0] or truncated[0]:
                return


@pytest.mark.parametrize("seed", range(40))
def test_connect_four_is_pettingzoos_move_for_move(seed):
    ours, theirs = (list(steps(env, seed)) for env in ("purerl/ConnectFour-v0", "classic/connect_four-v3"))
    assert len(ours) == len(theirs)
    for (_, row, mask, ended, info), (_, expected, allowed, over, told) in zip(ours, theirs, strict=True):
        assert (ended, {name: told[name] for name in info}) == (over, info)
        if not ended:  # there each player is last shown the board as the one who is to move
            assert np.array_equal(row, expected)
            assert np.array_equal(mask, allowed)


@pytest.mark.parametrize(
    "name", ["classic/texas_holdem-v4", "classic/rps-v2", "sisl/multiwalker-v10", "mpe/simple_tag-v4"]
)
def test_each_player_gets_what_pettingzoos_own_loop_gives_it(name):
    import mpe2  # noqa: F401
    import pettingzoo

    played = list(steps(lambda: pettingzoo.make("aec", name), 3))
    env, returns = pettingzoo.make("aec", name), {}
    places = dict(
        zip(
            env.possible_agents,
            places_of(source_of(lambda: pettingzoo.make("aec", name)).spaces.game),
            strict=True,
        )
    )
    actions = iter([action for action, *_ in played[1:]])
    env.reset(seed=3)
    for player in env.agent_iter():
        _, reward, terminated, truncated, _ = env.last()
        returns[f"return_{player}"] = returns.get(f"return_{player}", 0) + reward
        space = env.action_space(player)
        own = None if terminated or truncated else next(actions)[0, places[player].action].astype(space.dtype)
        env.step(own if own is None or space.shape else int(own[0]))
    assert {key: played[-1][-1][key] for key in returns} == pytest.approx(returns, rel=1e-4)


@pytest.mark.parametrize(
    ("env", "competes", "is_open"),
    [
        (TIC_TAC_TOE, True, True),
        ("classic/leduc_holdem-v4", True, False),
        ("pettingzoo.classic.rps_v2:env", True, False),
        ("openspiel:goofspiel(num_cards=4)", True, False),
        ("openspiel:pig(winscore=10)", True, True),
        ("mpe2.simple_speaker_listener_v4:parallel_env", False, False),
        ("mpe2.simple_spread_v4:env", False, False),
        ("mpe/simple_tag-v4", True, False),
        ("lbforaging:Foraging-8x8-2p-2f-coop-v3", False, False),
    ],
)
def test_a_librarys_game_is_understood_trained_and_opened_again(env, competes, is_open):
    found = purerl.check(env)
    assert (found.habits.competes, found.spaces.game.is_open) == (competes, is_open)
    chosen = purerl.configure(tiny("self-play" if competes else "team", "Nim"), {"env.id": env})
    result = purerl.run(chosen, workers=1)
    assert purerl.match(result, episodes=4).overall.games >= 4
    if found.habits.repeats:
        assert by_resume(chosen) == by_run(chosen)


def test_a_person_sees_the_board_or_their_own_cards_only():
    for env, shown in ((TIC_TAC_TOE, "0 1 2\n3 4 5\n6 7 8"), ("openspiel:kuhn_poker", "0 (Pass), 1 (Bet)")):
        out = cli_json("run", "self-play", "--env", env, "--steps", 100, "--set", "eval.episodes=4")["out"]
        Path("typed").write_text("x\n0\n")
        with Path("typed").open() as file:
            assert shown in "".join(cli("play", out, stdin=file))


@pytest.mark.parametrize(
    ("env", "player", "memory"), [("Pennies", "odd", 0), ("Signal", "driver", 4), ("Nim", "second", 0)]
)
def test_an_export_plays_one_player_and_samples_where_act_does(env, player, memory):
    import onnxruntime

    sampled = {"game__play": "sampled"} if env == "Signal" else {}
    remembers = {"agent__memory": memory, "agent__memory_steps": 4} if memory else {}
    *_, last = purerl.train(tiny("self-play", env, **sampled, **remembers))
    purerl.export_c(last.policy, "p.h", player=player)
    Path("main.c").write_text('#include "p.h"\nint main(void) { return p_self_test(); }\n')
    subprocess.run(
        ["gcc", "-std=c99", "-Wall", "-Wextra", "-Werror", "main.c", "-lm", "-o", "main"], check=True
    )
    subprocess.run(["./main"], check=True)
    model = onnxruntime.InferenceSession(purerl.export_onnx(last.policy, "p.onnx", player=player))
    assert ("noise" in [each.name for each in model.get_inputs()]) == (env != "Nim")
    if env == "Pennies":
        noise = np.random.default_rng(0).random((20_000, 2), np.float32)
        [actions] = model.run(None, {"observation": np.zeros((len(noise), 1), np.float32), "noise": noise})
        assert actions.mean() == pytest.approx(
            purerl.probabilities(last.policy, [0], player=player)[1], abs=0.015
        )
