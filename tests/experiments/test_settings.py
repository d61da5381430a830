"""Presets, settings files and wrong input."""

from dataclasses import replace
from pathlib import Path

import pytest

import purerl
from purerl import InputError
from purerl.experiments.as_text import parse_grid, parse_value
from purerl.experiments.settings_files import experiment_from, to_toml
from tests.support.make import experiment, final


@pytest.mark.parametrize("name", purerl.presets())
def test_a_preset_reads_back_from_its_toml_and_trains(name):
    Path("my settings.toml").write_text(to_toml(purerl.preset(name)))
    assert experiment_from("my settings.toml") == purerl.preset(name)
    if name in ("auto", "bc", "dagger", "offline"):  # they need more than an environment, or than `train`
        return
    env = (
        "FrozenLake-v1"
        if name == "q-learning"
        else "purerl/ConnectFour-v0"
        if name == "self-play"
        else "Pendulum-v1"
        if "ant" in name or name.startswith(("sac", "td3", "tqc"))
        else "purerl/CartPole-v0"
    )
    assert final(name, env, steps=1).updates == 1


@pytest.mark.parametrize(
    "saved", [lambda text: "\ufeff" + text, lambda text: text.replace("\n", "\r\n"), str.rstrip]
)
def test_a_file_as_editors_save_it_is_the_same_experiment(saved):
    Path("a b.toml").write_bytes(saved(to_toml(purerl.preset("cartpole-q"))).encode())
    assert experiment_from("a b.toml") == purerl.preset("cartpole-q")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"steps = 5\n\n[agent\n", "line 3"),
        ("steps = 5".encode("utf-16"), "UTF-8"),
        (b"", "either steps or episodes"),
    ],
)
def test_a_broken_file_is_named_with_its_cause(data, cause):
    Path("broken.toml").write_bytes(data)
    with pytest.raises(InputError, match=f"broken.toml.*{cause}"):
        experiment_from("broken.toml")


@pytest.mark.parametrize(
    ("text", "value"),
    [
        *[
            ("1e6", 1e6),
            ("1_000_000", 10**6),
            (" 3e-4", 3e-4),
            (".5", 0.5),
            ("True", True),
            ("None", None),
            ("(3, 4)", [3, 4]),
            ("07", 7),
            ("2020-01-01", "2020-01-01"),
            ("false", False),
        ],
        *[
            ("[64, 64]", [64, 64]),
            ("[a,b:C]", ["a", "b:C"]),
            ("4x4", "4x4"),
            ("'7'", "7"),
            ("{a=1}", {"a": 1}),
        ],
    ],
)
def test_values_are_read_as_they_are_meant(text, value):
    assert (parse_value(text), type(parse_value(text))) == (value, type(value))


def test_a_grid_splits_only_at_the_outer_commas():
    assert parse_grid(["a=[1,2],[3]", "b=x, 1e-3"]) == {"a": [[1, 2], [3]], "b": ["x", 0.001]}


def test_numbers_in_any_spelling_give_the_same_experiment():
    assert (
        experiment("ppo", steps=1e6) == experiment("ppo", steps="1_000_000") == experiment("ppo", steps=10**6)
    )


def test_a_new_name_starts_its_table_afresh_in_any_order():
    expected = purerl.Momentum(beta=0.5)
    for name in ("agent__optimizer", "agent__optimizer__name"):
        assert (
            experiment("cartpole-reinforce", agent__optimizer__beta=0.5, **{name: "momentum"}).agent.optimizer
            == expected
        )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agent.gama": 0.9}, "agent.gama.*'gamma'"),
        ({"gamma": 0.9}, "'agent.gamma'"),
        ({"agnet.gamma": 0.9}, "agnet.gamma.*'agent.gamma'"),
        ({"agent.gamma.x": 1}, "agent.gamma is a single setting"),
        ({"agent.gamma": 1.5}, "agent.gamma = 1.5.*less than or equal to 1"),
        ({"agent.gamma": "0,9"}, "agent.gamma.*should be a number"),
        ({"agent.gamma": True}, "agent.gamma.*should be a number"),
        ({"agent.learning_rate": float("nan")}, "agent.learning_rate.*finite"),
        ({"agent.learning_rate": -1}, "agent.learning_rate.*greater than 0"),
        ({"agent.batch_size": 10**6}, "batch_size.*larger than the rollout"),
        ({"agent.optimizer": "adamm"}, "agent.optimizer.*'adam'"),
        ({"agent.optimizer.beta": 0.5}, "agent.optimizer.beta for adam"),
        ({"agent.name": "pppo"}, "'ppo'"),
        ({"agent.hidden": "64,64"}, r"agent.hidden.*\[64,64\]"),
        ({"agent.hidden": [10**6]}, "agent.hidden.*4096"),
        ({"agent.hidden": [4096] * 8, "agent.envs": 2}, "agent.hidden.*limit"),
        ({"agent.envs": 10**6}, "agent.envs.*4096"),
        ({"agent.rollout_steps": 10**9}, "rollout_steps.*limit"),
        ({"agent.rollout_steps": 10**5, "agent.hidden": [4096]}, "rollout would hold"),
        ({"agent.levels": 3}, "agent.levels"),
        ({"seeds": 10**9}, "seeds.*1000"),
        ({"seed": -1}, "seed"),
        ({"steps": 0.5}, "steps"),
        ({"steps": 5, "episodes": 5}, "one budget"),
        ({"env.id": ""}, "--env"),
        ({"env.id": "Acrobat-v1"}, "'Acrobot-v1'"),
        ({"env.id": "cartpole"}, "'CartPole-v1'"),
        ({"env.id": "./envs/mine.py:Env"}, "write mine:"),
        ({"env.id": "nowhere:Env"}, "no module 'nowhere'"),
        ({"env.id": "tests.support.envs:Coins"}, "'Coin'"),
        ({"env.id": "tests.support.envs:Coin", "env.kwargs.lenght": 3}, "env.kwargs.*'length'"),
        ({"env.kwargs.max_episode_steps": -3}, "max_episode_steps"),
        ({"env.wrappers": "gymnasium.wrappers:ClipActon"}, "'ClipAction'"),
        ({"env.info": "=1+1"}, "env.info.*start with a letter"),
    ],
)
def test_wrong_input_names_the_setting_and_the_fix_before_any_work(changes, message):
    with pytest.raises(InputError, match=message):
        purerl.run(purerl.configure(experiment("ppo", "CartPole-v1"), changes))
    assert not Path("runs").exists()


def test_another_environment_keeps_the_arguments_and_wrappers():
    chosen = experiment("ppo", "Coin", env__kwargs__max_episode_steps=4, env__wrappers="a:B")
    assert purerl.configure(chosen, {"env.id": "other"}).env == replace(chosen.env, id="other")


def test_configure_says_what_it_takes():
    with pytest.raises(InputError, match=r"purerl.preset\('ppo'\)"):
        purerl.configure("ppo", {})
