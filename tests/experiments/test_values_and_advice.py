"""Values arrive as they were meant, and advice works when it is followed."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import purerl
from purerl import InputError, RunError
from purerl.experiments.as_text import parse_value
from tests.support.envs import Coin
from tests.support.kinds import Spot
from tests.support.make import experiment

SMALL = {"steps": 1, "agent__envs": 2, "agent__batch_size": 32, "eval__episodes": 1}


def small(env=None, **changes):
    return experiment("cartpole-ppo", env, **SMALL | changes)


def received(**kwargs):
    seen = {}

    class Base(Coin):
        def __init__(self, flag=True, word="yes", typed: "bool | None" = None, other=None):
            super().__init__()
            seen.update(flag=flag, word=word, typed=typed, other=other)

    class Passing(Base):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)

    chosen = purerl.configure(small(), {f"env.kwargs.{name}": value for name, value in kwargs.items()})
    purerl.train(chosen, Passing, seed=1)
    return seen


@pytest.mark.parametrize("text", ["FALSE", "no", "No", "off", "n", "'false'"])
def test_every_spelling_of_false_is_false(text):
    seen = received(flag=parse_value(text), typed=parse_value(text))
    assert seen["flag"] is seen["typed"] is False


def test_text_stays_text_and_a_flag_takes_no_other_word(caplog):
    assert received(word=parse_value("no"))["word"] == "no"
    assert not caplog.text
    assert received(other=parse_value("no"))["other"] == "no"
    assert "counts as true" in caplog.text
    with pytest.raises(InputError, match="flag = 'flase': should be true or false"):
        received(flag="flase")


def test_commas_separate_names():
    assert small(env__info=parse_value("a, b")).env.info == purerl.EnvConfig(info="a,b").info == ("a", "b")
    assert [each.name for each in small(env__wrappers="a:B,c:D").env.wrappers] == ["a:B", "c:D"]


@dataclass
class Size:
    width: int


class Point(NamedTuple):
    x: int


@pytest.mark.parametrize("value", [Size(3), Point(3), {"inner": [Size(3)]}])
def test_an_argument_keeps_its_type_or_is_refused_where_it_cannot_be_saved(value):
    assert repr(received(other=value)["other"]) == repr(value)
    with pytest.raises(InputError, match=r"env\.kwargs\.length\S* cannot be saved"):
        purerl.run(small("Coin", env__kwargs__length=value))
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    "call",
    [
        lambda: purerl.run(small("Pendulum-v1", env__masks=False)),
        lambda: purerl.run(small(), workers=2, cluster="127.0.0.1:1"),
        lambda: purerl.sweep(small(), {"log.every": [1, 2]}),
    ],
)
def test_a_setting_with_no_effect_is_refused(call):
    with pytest.raises(InputError, match="no effect"):
        call()


def test_advice_to_add_a_wrapper_keeps_the_others():
    own = [{"name": "gymnasium.wrappers:ClipReward", "kwargs": {"min_reward": -0.5, "max_reward": 1}}]
    chosen = small(env__wrappers=[*own, "gymnasium.wrappers:RecordEpisodeStatistics"])
    with pytest.raises(InputError, match="--set") as error:
        purerl.train(chosen, wordy := lambda: Spot(beside="words"))
    key, _, text = shlex.split(str(error.value).partition("--set")[2])[0].partition("=")
    advised = purerl.configure(chosen, {key: parse_value(text)})
    assert advised.env.wrappers[:-1] == chosen.env.wrappers
    purerl.train(advised, wordy)


@pytest.mark.parametrize(
    ("name", "advice"),
    [
        ("MiniGrid-DoorKey-5x5-v0", "as in minigrid:MiniGrid-DoorKey-5x5-v0"),
        ("Unheard-v0", "put that module's name in front"),
        ("AtlasPyBulletEnv-v0", "write gym:AtlasPyBulletEnv-v0"),
        ("HopperMuJoCoEnv-v0", "write gym:HopperMuJoCoEnv-v0"),
        ("gym:AtlasPyBulletEnv-v0", 'gym==0.23.1 "setuptools<81"'),
        ("needs_old_tools:Env", 'pip install "setuptools<81"'),
    ],
)
def test_an_id_that_is_not_found_says_how_to_reach_it(name, advice, monkeypatch):
    Path("minigrid.py").touch()
    Path("needs_old_tools.py").write_text("raise ModuleNotFoundError('gone', name='pkg_resources')")
    with pytest.raises(InputError, match=advice):
        purerl.train("ppo", name)


@pytest.mark.slow
def test_an_id_that_is_swapped_for_another_task_says_so(caplog):
    purerl.train("ppo", "HalfCheetahPyBulletEnv-v0")
    assert "episodes end on a fall" in caplog.text
    assert "gym:HalfCheetahPyBulletEnv-v0" in caplog.text


def test_a_step_of_three_values_is_told_the_five():
    class Short(Coin):
        def step(self, action):
            return super().step(action)[:3]

    with pytest.raises(RunError, match=r"returned 3 values.*reward, terminated, truncated, info"):
        next(purerl.train(small(), Short))


def test_a_run_that_would_fail_again_is_not_told_to_resume():
    failing = small("Faulty", steps=500, env__kwargs__fault="nan")
    with pytest.raises(RunError, match="NaN"):
        purerl.run(failing, out="run")
    for call in (
        purerl.compare,
        lambda _: purerl.evaluate_run("run"),
        lambda _: purerl.run(failing, out="run"),
    ):
        with pytest.raises(InputError, match=r"error\.txt has the cause") as error:
            call(["run"])
        assert "resume" not in str(error.value)
    assert "NaN" in Path("run/error.txt").read_text()


def test_an_environment_that_refuses_to_render_is_wrong_input(monkeypatch):
    class Textual(Coin):
        def __init__(self, render_mode=None):
            super().__init__()
            assert render_mode in (None, "ansi")

    monkeypatch.setattr("tests.support.envs.Coin", Textual)
    purerl.run(small("Coin"), out="run")
    with pytest.raises(InputError, match="does not render"):
        purerl.watch("run", "film.gif")


def test_grid_values_of_any_script_name_their_folders(monkeypatch):
    class City(Coin):
        def __init__(self, city):
            super().__init__()

    monkeypatch.setattr("tests.support.envs.Coin", City)
    grid = {"env.kwargs.city": ["東京", "दिल्ली", "a/b", "a:b"], "agent.activation": "relu"}
    result = purerl.sweep(small("Coin"), grid, out="-s", workers=1)
    cities = [group.name.partition(",")[0] for group in result.comparison.groups]
    assert cities == ["city=東京", "city=दिल्ली", "city=a_b", "city=a_b"]
    assert shlex.split(result.command)[2].startswith("./-s/")
    assert len(list(Path("-s").glob("*/result.json"))) == 4


def test_a_score_keeps_its_digits():
    from purerl.system.text import score_text

    texts = ["0.965", "0.05", "500.0", "-3318.2", "123456.7", "0.0", "1e-07", "0.99996"]
    assert [score_text(float(text)) for text in texts] == texts
    assert score_text(np.float32(109 / 3)) == "36.333"
