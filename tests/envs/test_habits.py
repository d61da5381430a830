"""Environments that draw from shared generators, carry state, share it, or cannot be copied."""

import random
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import purerl
from purerl import InputError
from tests.support import envs, habits
from tests.support.make import experiment, final, interrupted

SMALL = {
    "steps": 400,
    "agent__envs": 4,
    "agent__rollout_steps": 13,
    "agent__batch_size": 26,
    "agent__epochs": 2,
}
QUICK = {"steps": 4000, "agent__learning_rate": 0.01, "agent__rollout_steps": 32, "agent__gamma": 0.5}


def small(name, **changes):
    return experiment("ppo", f"{habits.__name__}:{name}", **SMALL | changes)


def outcome(result):
    logs = [(result.out / name).read_text() for name in ("episodes.csv", "metrics.csv")]
    return [(run.digest, run.score) for run in result.runs], logs


def caller_states():
    space = habits.Dice.action_space.np_random.bit_generator.state
    return random.getstate(), repr(np.random.get_state()), space


@pytest.mark.slow
@pytest.mark.parametrize(
    "kwargs",
    [
        *({"source": source} for source in [*habits.SOURCES, "a kept generator"]),
        *({"source": source, "seeding": "the episode's"} for source in ("np.random", "a class's space")),
        *({"source": source, "seeding": "entropy"} for source in ("np.random", "random")),
        *(
            {"source": source, "start": 30, "length": 35}
            for source in ("np.random", "random", "its own space")
        ),
    ],
    ids=str,
)
def test_a_seed_has_one_result_whatever_the_environment_draws_from(kwargs, caplog):
    chosen = small("Dice", env__kwargs=kwargs, seeds=2, eval__episodes=2)
    np.random.normal(), random.gauss(0, 1)  # each leaves half a pair waiting
    before, expected = caller_states(), outcome(purerl.run(chosen, workers=1))
    assert caller_states() == before
    np.random.normal(), random.random(), habits.Dice.action_space.sample()
    interrupted(purerl.configure(chosen, {"eval.every": 100}))
    assert outcome(purerl.resume("run", workers=1)) == expected
    assert final(chosen, seed=1, seeds=1).digest == expected[0][1][0]
    assert len({line.split(",")[3] for line in expected[1][0].splitlines()[1:]}) > 2
    assert "afresh" not in caplog.text
    assert "Not restored" not in caplog.text


@pytest.mark.parametrize("start", [0, 30])
def test_workers_do_not_change_what_it_draws(start):
    chosen = small("Dice", env__kwargs={"start": start, "length": 35})
    assert final(chosen, workers=2) == final(chosen)


def test_each_episode_draws_its_own_numbers_even_from_a_generator_that_the_constructor_made():
    policy = final(small("Dice")).policy
    for source in ("np.random", "a kept generator"):
        coins = []

        class Noting(habits.Dice):
            def step(self, action, coins=coins):
                coins.append(self.coin)
                return super().step(action)

        purerl.evaluate(policy, lambda source=source, kind=Noting: kind(source, length=40), episodes=3)
        assert len({tuple(each) for each in np.reshape(coins[-120:], (3, 40))}) == 3


def test_the_callers_own_draws_between_snapshots_are_theirs():
    np.random.seed(5), random.seed(5)
    drawn = [(np.random.normal(), random.random()) for _ in purerl.train(small("Dice"))]
    np.random.seed(5), random.seed(5)
    assert drawn == [(np.random.normal(), random.random()) for _ in drawn]


@pytest.mark.parametrize("env", ["CartPole-v1", f"{envs.__name__}:Coin"])
def test_a_well_behaved_environment_never_has_generators_switched(env, monkeypatch):
    snapshots = purerl.train(experiment("ppo", env, **SMALL))
    monkeypatch.delattr("purerl.envs.adapters.generators.Turns.give")
    assert len(list(snapshots)) == 8


@pytest.mark.parametrize("source", ["np.random", "random", "np_random", "a new generator", "its own space"])
def test_every_copy_gets_the_problem_that_the_first_drew(source):
    [run] = purerl.run(small("Doors", env__kwargs__source=source, **QUICK), out="run", workers=1).runs
    assert run.score.mean_return == purerl.evaluate_run("run", seed=7)[0].mean_return == 10


def test_a_user_can_build_that_problem_too():
    policy = final(small("Doors", **QUICK), workers=2).policy
    np.random.seed(0)
    assert purerl.act(policy, [0]) == habits.Doors().door


@pytest.mark.parametrize("moved_by", ["reset", "last step", "iterator"])
def test_an_evaluation_is_what_one_copy_plays_in_a_row(moved_by):
    chosen = small("Days", env__kwargs__moved_by=moved_by, eval__episodes=25, seeds=2)
    for run in purerl.run(chosen, out="run", workers=1).runs:
        assert run.score.returns == tuple(range(25))
    assert purerl.evaluate_run("run", episodes=100)[1].mean_return == 49.5


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("OneBoard", "share state"),
        ("NoisyBoard", "share state"),
        ("Licensed", "second copy.*FileExistsError"),
        ("OutOfReach", "another problem"),
    ],
)
def test_copies_that_do_not_work_side_by_side_are_found_before_training(name, cause):
    with pytest.raises(InputError, match=f"{cause}.*env.copies=1"):
        purerl.run(small(name))
    assert not Path("runs").exists()
    assert purerl.check(getattr(habits, name)).changes == {"env.copies": 1}


def test_the_test_of_copies_can_be_skipped():
    assert final(small("OutOfReach", env__copies="many")).steps == 416


@pytest.mark.slow
@pytest.mark.parametrize("name", ["OneBoard", "Licensed"])
def test_one_copy_trains_evaluates_and_resumes_alone(name):
    chosen = experiment("ppo", f"{habits.__name__}:{name}", env__copies=1, seeds=2, **QUICK | {"steps": 2000})
    assert (chosen.agent.envs, chosen.agent.rollout_steps) == (1, 256)
    expected = outcome(purerl.run(chosen, workers=2))
    assert [score.mean_return for _, score in expected[0]] == [10, 10]
    interrupted(purerl.configure(chosen, {"eval.every": 300}))
    assert outcome(purerl.resume("run", workers=1)) == expected
    assert purerl.evaluate_run("run")[1].mean_return == 10
    assert [each.seed for each in purerl.train(chosen, steps=1)] == [0, 1]


def test_one_copy_may_be_an_instance_that_the_caller_made():
    robot = envs.Coin()
    assert final(experiment("ppo", env__copies=1, steps=1), lambda: robot).steps == 1024


@pytest.mark.parametrize(("name", "workers"), [("Course", 1), ("Course", 2), ("Days", 1)])
def test_what_an_environment_counts_by_its_resets_is_resumed_exactly(name, workers, caplog):
    interrupted(small(name))
    assert outcome(purerl.resume("run", workers=workers)) == outcome(purerl.run(small(name), workers=1))
    assert not [each for each in caplog.records if each.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("name", "kwargs", "lost"),
    [
        ("Course", {"counts": "hits"}, "Course.progress['hits']"),
        ("Days", {"moved_by": "last step"}, "Days.day"),
    ],
)
def test_what_resuming_cannot_restore_is_named(name, kwargs, lost, caplog):
    interrupted(small(name, env__kwargs=kwargs))
    purerl.resume("run", workers=1)
    assert f"Not restored in the environment: {lost}." in caplog.text


def test_what_a_step_leaves_behind_is_not_taken_for_lost(caplog):
    interrupted(small("Blind", agent__rollout_steps=10, agent__batch_size=20))
    purerl.resume("run", workers=1)
    assert "Not restored" not in caplog.text


class Renamed(gymnasium.wrappers.NormalizeReward):
    pass


@pytest.mark.parametrize("wrapper", [gymnasium.wrappers.NormalizeObservation, Renamed])
def test_a_wrapper_that_keeps_statistics_is_refused(wrapper):
    def inside_a_factory():
        return gymnasium.wrappers.RecordEpisodeStatistics(wrapper(gymnasium.make("CartPole-v1")))

    with pytest.raises(InputError, match=r"Remove Normalize.*purerl normalises"):
        purerl.train("ppo", inside_a_factory)
    with pytest.raises(InputError, match="Remove Normalize"):
        purerl.run(experiment("ppo", "CartPole-v1", env__wrappers=f"{wrapper.__module__}:{wrapper.__name__}"))


def test_statistics_that_are_frozen_are_only_a_formula():
    def frozen():
        env = gymnasium.wrappers.NormalizeObservation(envs.Coin())
        env.update_running_mean = False
        return env

    assert final(experiment("ppo", steps=1), frozen).updates == 1


@pytest.mark.slow
def test_an_episode_without_an_end_takes_no_more_and_more_room(caplog):
    endless = {"env__kwargs__limit": 0, "eval__max_steps": 5, "agent__envs": 1, "agent__rollout_steps": 3000}
    endless |= {"agent__epochs": 1, "agent__batch_size": 3000, "agent__hidden": [], "eval__every": 0}
    last = Path("run/checkpoints/seed-0/last.safetensors")
    purerl.run(experiment("ppo", "Forever", steps=9000, **endless), out="run", workers=1)
    within_the_limit = last.stat().st_size
    purerl.resume("run", steps=15_000, workers=1)
    assert "afresh" not in caplog.text
    assert last.stat().st_size < within_the_limit - 8 * 8000
    assert purerl.resume("run", steps=18_000, workers=1).runs[0].steps == 18_000
    assert "longer than the 10,000 steps that a checkpoint keeps, so they start afresh" in caplog.text


def test_check_reports_a_plain_environment_in_few_steps():
    steps = []

    class Counted(envs.MaskInInfo):
        def step(self, action):
            steps.append(action)
            return super().step(action)

    found = purerl.check(Counted)
    assert (found.spaces.masks, found.habits.repeats, found.habits.draws) == ("given", True, False)
    assert (found.habits.copies, found.preset, found.changes) == ("independent", "auto", {})
    assert (found.steps, len(found.random_returns)) == (100, 10)
    assert np.mean(found.random_returns) == pytest.approx(5, abs=1.5)
    assert len(steps) <= 100 + 64


@pytest.mark.parametrize(
    ("env", "habit", "value"),
    [
        (habits.Dice, "draws", True),
        (habits.Days, "carried", ("Days.day",)),
        (envs.Unrepeatable, "repeats", False),
    ],
)
def test_check_finds_each_habit(env, habit, value):
    found = purerl.check(env).habits
    assert (getattr(found, habit), found.copies) == (value, "independent")
