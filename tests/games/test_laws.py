"""What holds of every game, whatever the order of its turns and departures."""

from contextlib import chdir
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np
import pytest
from hypothesis import example, given, settings, strategies as st

import purerl
from purerl.agents import ppo
from tests.laws.test_combinations import by_resume, by_run, by_train, kinds, small
from tests.support import games
from tests.support.make import experiment
from tests.support.presented import Kind, Task

HALF = settings(max_examples=settings().max_examples // 2)


@pytest.mark.slow
@HALF
@given(kinds, st.booleans(), st.sampled_from([games.AloneAtOnce, games.AloneInTurns]))
@example(Kind("nested", "mixed", True, True), True, games.AloneInTurns)
@example(Kind("an image", "a choice", False, False), False, games.AloneAtOnce)
def test_a_game_of_one_player_has_the_digest_of_the_plain_environment(kind, memory, game):
    chosen = small("ppo", kind, memory)
    (digest, score), (expected, plain) = by_train(chosen, game), by_train(chosen, Task)
    assert (digest, score.returns) == (expected, plain.returns)


@pytest.mark.slow
@HALF
@given(st.sampled_from([games.LedgerInTurns, games.LedgerAtOnce]), st.integers(1, 9), st.integers(0, 99))
def test_no_reward_is_lost_or_counted_twice(game, rollout_steps, seed):
    """Each finished turn reaches the agent once, with the rewards and the ending that the game noted."""
    given_turns, totals = [], []

    def noting(config, state, rollout, **options):
        real = rollout.real
        fields = (
            rollout.observation,
            rollout.reward,
            rollout.terminated,
            rollout.truncated,
            rollout.next_observation,
        )
        given_turns.extend(zip(*(each[real] for each in fields), strict=True))
        return state, {}

    sizes = {"agent__envs": 2, "agent__rollout_steps": rollout_steps, "agent__batch_size": 1}
    chosen = experiment("team", steps=60, seed=seed, agent__hidden=[], game__critic="own", **sizes)
    chosen = replace(chosen, algorithm=replace(ppo.AGENT, update=noting))
    for last in purerl.train(chosen, game):
        totals += last.returns.tolist()
    names = [tuple(map(int, seen[:3])) for seen, *_ in given_turns]
    assert len(set(names)) == len(names)
    books = {seed: _played_out(game(), seed) for _, seed, _ in names}
    for name, (_, reward, terminated, truncated, after) in zip(names, given_turns, strict=True):
        book = books[name[1]]
        assert reward == book.owed[name]
        assert (terminated, truncated) == {None: (0, 0), False: (1, 0), True: (0, 1)}[book.endings.get(name)]
        assert after[:3].tolist() == [*name[:2], name[2] + 1]
    whole = [book for book in books.values() if all(name in names for name in book.owed if name[2] >= 0)]
    assert len(whole) >= len(totals) > 0
    assert set(totals) <= {sum(book.owed.values()) for book in whole}


def _played_out(game, seed):
    game.reset(seed=seed)
    while game.agents:
        if isinstance(game, games.Turns):
            game.step(None if game.is_done(game.agent_selection) else 0)
        else:
            game.step(dict.fromkeys(game.agents, 0))
    return game


def tiny(preset, env, **changes):
    sizes = {"envs": 3, "rollout_steps": 8, "batch_size": 8, "epochs": 1, "hidden": [4]}
    changes = {f"agent__{key}": value for key, value in sizes.items()} | changes
    env = env if "/" in env else f"tests.support.games:{env}"
    return experiment(
        preset, env, steps=96, eval__episodes=4, eval__every=24, eval__ratio=None, time=None, **changes
    )


CASES = [
    ("self-play", "Nim", {}),
    ("self-play", "purerl/ConnectFour-v0", {}),
    ("self-play", "Pennies", {"agent__memory": 4, "agent__memory_steps": 4}),
    ("team", "Signal", {}),
    ("team", "Pair", {"env__copies": 1, "agent__envs": 1}),
    ("team", "LedgerInTurns", {"agent__memory": 4, "agent__memory_steps": 4, "game__critic": "own"}),
    ("team", "LedgerAtOnce", {"env__fixed": {"1": "random"}, "game__groups": "none"}),
]


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "env", "changes"), CASES)
def test_a_game_resumes_exactly_and_gives_the_same_in_a_stack(preset, env, changes):
    chosen = tiny(preset, env, **changes)
    digest, score = by_run(chosen)
    with TemporaryDirectory() as folder, chdir(folder):
        assert by_resume(chosen) == (digest, score)
    assert {each.seed: each.digest for each in purerl.train(chosen, seeds=2)}[0] == digest


@pytest.mark.slow
@pytest.mark.parametrize(("preset", "env", "changes"), [CASES[0], CASES[-1]])
def test_workers_change_nothing(preset, env, changes):
    chosen = tiny(preset, env, **changes)
    assert by_run(chosen, workers=2) == by_run(chosen)


@pytest.mark.parametrize("memory", [0, 4])
def test_the_critic_sees_the_whole_state_and_the_actor_does_not(memory):
    *_, last = purerl.train(
        tiny("team", "Signal", agent__memory=memory, agent__memory_steps=4 if memory else 16)
    )
    policy = last.policy.members[1]
    rows, held = np.zeros((4, 1, policy.spaces.features)), np.zeros((4, 1, policy.memory_size), np.float32)
    x, other = (policy.inputs(each, held)[:, 0] for each in (rows, rows + np.array([0, 0, 1, 1])))
    for network, differs in ((policy.model.actor, False), (policy.model.critic, True)):
        assert (purerl.forward(network, x)[0] != purerl.forward(network, other)[0]).any() == differs
