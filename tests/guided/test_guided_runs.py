"""Runs with a log, a teacher, or a policy that has to be cloned."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl import InputError
from tests.support.cli import cli, cli_json
from tests.support.envs import Coin, MaskInInfo
from tests.support.kinds import Cue
from tests.support.make import ENVS, experiment, final, interrupted

SMALL = {"agent__hidden": [16], "agent__batch_size": 32, "agent__learning_rate": 0.01}
COIN = f"{ENVS}:Coin"


def naming(seen):
    return int(seen[0])


@pytest.fixture
def log():
    purerl.record_table("random", "log.csv", env=COIN, episodes=60)
    return "log.csv"


@pytest.mark.slow
def test_a_log_alone_gives_a_policy_that_beats_it_and_plays_in_the_environment(log):
    result = cli_json("run", "--data", log, "--steps", 320, "--set", "agent.gamma=0.5", "--out", "run")
    assert result["runs"][0]["eval_return"] is None
    assert purerl.evaluate_run("run", env=COIN)[0].mean_return == 10
    assert purerl.act(purerl.load_policy("run"), {"observation_0": 1, "note": "unused"}) == 1
    assert "60" in cli("check", "--data", log)[0]


def test_resume_takes_its_own_log_from_anywhere_and_refuses_another(log):
    chosen = experiment("offline", steps=320, **SMALL)
    [unbroken] = purerl.run(chosen, data=log, workers=1).runs
    interrupted(chosen, data=log)
    Path(log).rename("moved.csv")
    purerl.record_table("random", log, env=COIN, episodes=60, seed=1)
    with pytest.raises(InputError, match="does not hold the data"):
        purerl.resume("run")
    assert purerl.resume("run", data="moved.csv").runs[0].digest == unbroken.digest


def test_a_table_from_python_must_be_given_again():
    table = {"observation_0": np.arange(100) % 2, "action": np.arange(100) % 2}
    interrupted(experiment("bc", steps=320, **SMALL), data=table)
    with pytest.raises(InputError, match="Give it again"):
        purerl.resume("run")
    assert purerl.resume("run", data=table).runs[0].steps == 320


def test_cloning_keeps_masks_and_can_remember():
    purerl.record_table(lambda seen, mask: int(np.argmax(mask)), "masked.csv", env=MaskInInfo, episodes=20)
    assert final(experiment("bc", steps=32, **SMALL), data="masked.csv").policy.spaces.masks == "given"
    cues = np.random.default_rng(0).integers(2, size=200)
    table = {
        "episode": np.arange(800) // 4,
        "observation_0": np.outer(2 * cues - 1, [1, 0, 0, 0]).ravel(),
        "action": np.outer(cues, [0, 0, 0, 1]).ravel(),
    }
    remembering = experiment("bc", steps=320, agent__memory=8, **SMALL)
    assert purerl.evaluate(final(remembering, Cue, data=table).policy, Cue, episodes=20).mean_return == 1


def test_dagger_keeps_its_teacher_and_that_teachers_memory_across_a_resume():
    teacher = final(experiment("ppo-memory", steps=1, agent__memory=4), Cue).policy
    chosen = experiment("dagger", "tests.support.kinds:Cue", steps=300, agent__rollout_steps=10, **SMALL)
    [unbroken] = purerl.run(chosen, teacher=teacher, workers=1).runs
    interrupted(chosen, teacher=teacher)
    assert purerl.resume("run", workers=1).runs[0].digest == unbroken.digest


def test_a_settings_file_may_not_name_just_any_function_as_its_teacher():
    Path("s.toml").write_text(f'steps = 1\nenv = "{COIN}"\nteacher = "os:remove"\n[agent]\nname = "dagger"\n')
    with pytest.raises(InputError, match="may not call"):
        purerl.run("s.toml")
    with pytest.raises(InputError, match="may not call"):
        purerl.run(
            replace(
                purerl.configure(purerl.runs.prepare.load_experiment("s.toml"), {"seed": 1}),
                env=purerl.EnvConfig(id=COIN),
            )
        )


@pytest.mark.slow
def test_auto_races_a_learner_of_the_log_beside_one_that_mixes_it_in(log):
    [run] = purerl.run(experiment("auto", COIN, steps=2000, agent__lanes=2), data=log, workers=1).runs
    assert [each.words for each in run.race.tried] == ["DQN", "Implicit Q-learning on the log"]
    assert cli_json(*shlex.split(run.race.command)[1:])["runs"][0]["digest"] == run.digest


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("bc", {"env": Coin}, "--data FILE"),
        ("dagger", {"env": Coin}, "--teacher"),
        ("dagger", {"env": Coin, "teacher": "random"}, "nothing to teach"),
        ("dqn", {"env": Coin, "teacher": naming}, "asks no teacher"),
        ("dqn", {"data": "log.csv"}, "overrate"),
        ("ppo", {"env": Coin, "data": "log.csv"}, "only from its own steps"),
        ("offline", {"data": "log.csv", "episodes": 5}, "plays no episodes"),
        ("offline", {"data": "log.csv", "stop_at": 5}, "need evaluations"),
        ("offline", {"data": {"observation_0": range(50), "action": [0, 1] * 25}}, "no rewards"),
        (
            "offline",
            {
                "data": {
                    "episode": range(50),
                    "observation_0": range(50),
                    "action": [0, 1] * 25,
                    "reward": range(50),
                }
            },
            "terminated",
        ),
        ("offline", {"env": "Pendulum-v1", "data": "log.csv"}, "observation"),
    ],
)
def test_what_does_not_go_together_is_refused_before_a_folder_is_made(log, name, options, message):
    with pytest.raises(InputError, match=message):
        purerl.run(name, **options)
    assert not Path("runs").exists()


class Dial(Coin):
    """The same, named by a number."""

    action_space = spaces.Box(-3, 5, (1,))

    def named(self, action):
        return int(action[0] > 1)


@pytest.mark.parametrize(
    ("name", "env", "changes"),
    [
        ("ppo", Coin, {"agent__hidden": [5]}),
        ("ppo", Dial, {"agent__separate_heads": True}),
        ("ppo", Dial, {"agent__levels": 4, "agent__memory": 3}),
        ("dqn", Coin, {}),
        ("q-learning", Coin, {}),
        ("reinforce", Dial, {"agent__activation": "tanh"}),
        ("sac", Dial, {}),
        ("td3", Dial, {}),
    ],
)
def test_any_agent_starts_as_good_as_a_policy_of_another_kind(name, env, changes, monkeypatch):
    monkeypatch.setattr("purerl.workers.cloning.GRADIENT_STEPS", 15)
    monkeypatch.setattr("purerl.workers.cloning.FEWEST_STEPS", 600)
    coins = np.arange(200) % 2
    table = {"observation_0": coins, "action": coins if env is Coin else 0.1 + 1.7 * coins}
    stored = final(experiment("bc", steps=160, **SMALL), data=table).policy
    first = next(purerl.train(experiment(name, steps=100, **changes), env, start_from=stored))
    assert purerl.evaluate(first.policy, env).mean_return == 10


def test_a_minari_id_cannot_be_a_path():
    with pytest.raises(InputError, match="no id of Minari"):
        purerl.run("bc", data="minari:../their/data")


def test_cloning_that_stopped_by_itself_says_so_and_cannot_be_made_longer(log):
    result = purerl.run(experiment("bc", agent__patience=1, **SMALL), data=log, out="run", workers=1)
    assert "stopped by itself" in str(result)
    assert purerl.resume("run").runs[0].estimate == result.runs[0].estimate != None  # noqa: E711
    with pytest.raises(InputError, match="stopped by itself"):
        purerl.resume("run", steps=10**6)
    with pytest.raises(InputError, match="need an environment"):
        purerl.sweep(experiment("bc", data__file=log), {"agent.batch_size": [8, 16]})


def test_one_long_log_gives_an_estimate_for_its_whole_length_and_statistics_of_all_its_rows():
    seen, action = np.random.default_rng(0).integers(2, size=(2, 2000))
    table = {
        "observation_0": seen,
        "observation_1": np.arange(2000) > 1000,
        "action": action,
        "reward": 1.0 * (seen == action),
    }
    start = final(experiment("bc", steps=32, **SMALL), data=table).policy
    [run] = purerl.run(
        experiment("offline", steps=320, agent__gamma=0.5, **SMALL), data=table, out="run", workers=1
    ).runs
    assert (run.estimate.estimate, run.estimate.logged) == pytest.approx(
        (2000, table["reward"].sum()), rel=0.01
    )
    cloned = next(purerl.train(experiment("offline", **SMALL), data=table, start_from=start)).policy
    assert cloned.observations.mean[1] == pytest.approx(599 / 1600, abs=0.1)


def test_a_run_that_goes_on_reads_the_table_alike_and_exports_its_names():
    coins = np.arange(100) % 2
    table = {"side": coins, "call": np.where(coins, "heads", "tails"), "won": np.ones(100)}
    named = {"data__observation": "side", "data__action": "call", "data__reward": "won"}
    purerl.run(
        experiment("bc", steps=32, data__choices={"call": "tails,heads"}, **named, **SMALL),
        data=table,
        out="old",
    )
    new = purerl.run(
        experiment("dagger", COIN, steps=128), data=table, teacher=naming, start_from="old", workers=1
    )
    header = purerl.export_c(purerl.load_policy(new.out), "coin.h").read_text()
    assert all(word in header for word in ("side", "call", "1 is", "heads"))
