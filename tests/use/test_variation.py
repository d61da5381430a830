"""Training across an environment's arguments, and scoring over a grid of them."""

from pathlib import Path

import pytest
from PIL import Image

import purerl
from tests.support.cli import cli_json
from tests.support.kinds import assert_resumes_exactly, assert_same_bits_in_any_company
from tests.support.make import experiment, final
from tests.support.use import HERE, small
from tests.support.work import copy_the_coin, rows


def varied(**changes):
    return small("Weighed", **{"env__vary__mass": "0.5..2", "env__info": "mass,legs"} | changes)


def test_each_episode_draws_its_arguments_evenly_and_is_made_with_them():
    episodes = rows(purerl.run(varied(env__vary__legs="2..4"), workers=1).out / "episodes.csv")
    masses = sorted(float(row["mass"]) for row in episodes)
    assert len(set(masses)) == len(masses) > 300
    assert [masses[0], masses[len(masses) // 2], masses[-1]] == pytest.approx([0.5, 1.25, 2], abs=0.1)
    assert {float(row["legs"]) for row in episodes} == {2, 3, 4}
    assert {round(float(row["return"]) / float(row["mass"]), 4) for row in episodes} == {0, 1, 2, 3}


@pytest.mark.slow
def test_variation_has_the_same_bits_in_any_company_and_after_a_resume():
    assert_same_bits_in_any_company(varied(steps=400))
    assert_resumes_exactly(varied(steps=400))


def test_a_game_varies_too():
    def digest(**changes):
        sizes = {"agent__envs": 2, "agent__rollout_steps": 16, "agent__batch_size": 16}
        return final(experiment("team", "tests.support.games:Nim", steps=64, **sizes, **changes)).digest

    assert (
        digest(env__vary__sticks=[5, 5]) == digest(env__kwargs__sticks=5) != digest(env__vary__sticks=[5, 9])
    )


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env__vary__mass": "2..1"}, "range such as"),
        ({"env__vary__mas": "1..2"}, "Did you mean 'mass'"),
        ({"env__vary__wide": [False, True]}, "wide"),
        ({"env__kwargs__mass": 1.0}, "cannot vary"),
    ],
)
def test_what_cannot_vary_is_refused_before_anything_is_written(changes, message):
    with pytest.raises(purerl.InputError, match=message):
        purerl.run(varied(**changes), out="run", workers=1)
    assert not Path("run").exists()


def test_a_grid_scores_each_combination_and_names_the_worst():
    purerl.run(varied(steps=3000), out="run", workers=1)
    grid = {"env.kwargs.mass": [1, 4], "env.kwargs.sign": [1, -1]}
    found = purerl.evaluate_grid("run", grid, against=copy_the_coin, plot="grid.png", episodes=5)
    assert [cell.value for cell in found.cells] == [cell.baseline.value for cell in found.cells]
    assert [cell.value for cell in found.cells] == [3, -3, 12, -12]
    assert "The worst case is -12.0, with mass = 4, sign = -1." in str(found)
    assert Image.open("grid.png").width > 400


@pytest.mark.slow
def test_the_commands_vary_and_draw_a_grid_without_replacing_a_picture():
    cli_json("run", "ppo", "--env", f"{HERE}:Weighed", "--vary", "mass=1,2", "--steps", 1, "--out", "run")
    Path("grid.png").write_text("mine")
    found = cli_json("eval", "run", "--grid", "env.kwargs.mass=0,1", "--allow", f"{HERE}:Weighed")
    assert (found["worst"]["score"], found["plot"]) == (0, "grid-2.png")
    assert Path("grid.png").read_text() == "mine"


def test_an_environment_that_walks_through_its_data_cannot_be_made_anew():
    with pytest.raises(purerl.InputError, match=r"loses .*Days\.day"):
        purerl.run(small("Days", env__vary__pay="1..2"), workers=1)
