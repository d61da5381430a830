"""The rules of a race, on made-up scores."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, strategies as st

import purerl
from purerl.experiments.experiment import RaceConfig
from purerl.runs.race.recipes import Recipe, line_up, rough_speed
from purerl.runs.race.referee import Mark, News, Race, Rules, allowance, choice, filled, judged
from tests.support.make import randoms


def recipe(name, seconds=0.01, **more):
    return Recipe(
        name=name, words=name, preset=name, changes={}, cycle=50, patience=100, seconds=seconds, **more
    )


def played(rules, curves, random=None, most=3000):
    """The race to its end, or to a time on its clock. With `random`, the entrants report in any order."""
    race, steps = filled(Race(seed=0), rules), {}
    while race.running and race.reached_by is None and race.clock < 40:
        going = [
            each for each in race.running if steps.get(each, 0) < min(most, allowance(race, rules, each))
        ]
        if not going:
            break
        number = random.choice(going) if random else min(going, key=lambda each: steps.get(each, 0))
        steps[number] = steps.get(number, 0) + (10 * int(random.integers(1, 20)) if random else 10)
        race = judged(race, rules, {each: news_of(race, rules, each, curves, n) for each, n in steps.items()})
    return race


def news_of(race, rules, number, curves, steps):
    curve, budget = curves[race.entrants[number].recipe.name], allowance(race, rules, number)
    marks = []
    for step in range(10, min(steps, budget) + 1, 10):
        marks.append(Mark(step=step, score=curve(step), error=0, length=20))
        if marks[-1].score >= 100:
            return News(step, marks, "reached")
    return News(min(steps, budget), marks, "spent" if steps >= budget else None)


def rising(top, by):
    return lambda step: top * min(1, step / by)


@given(
    randoms,
    st.integers(1, 4),
    st.lists(st.tuples(st.integers(0, 130), st.integers(10, 300)), min_size=3, max_size=3),
)
def test_the_order_of_the_news_decides_nothing(random, lanes, shapes):
    curves = {name: rising(*shape) for name, shape in zip("abc", shapes, strict=True)}
    recipes = recipe("a", 0.01), recipe("b", 0.003), recipe("c", 0.02)
    rules = Rules(recipes=recipes, lanes=lanes, step_seconds=0.001, rounds=1)
    assert played(rules, curves, random) == played(rules, curves)


def test_the_first_to_the_target_on_the_races_clock_wins_and_not_the_first_in_steps():
    rules = Rules(recipes=(recipe("a", 0.1), recipe("b", 0.01)), lanes=2, step_seconds=0)
    race = played(rules, {"a": rising(100, 20), "b": rising(100, 90)})
    assert (race.reached_by, choice(race)[1].step) == (1, 90)
    assert race.clock == pytest.approx(0.3 + 90 * 0.01)


def test_one_that_stalls_or_falls_behind_makes_room_and_a_leader_that_gains_goes_on():
    rules = Rules(recipes=tuple(map(recipe, "abcd")), lanes=2, step_seconds=0, rounds=1)
    curves = {"a": rising(90, 600), "b": rising(5, 10), "c": lambda step: step / 30, "d": rising(10, 10)}
    race = played(rules, curves)
    ends = [(each.ending, each.steps) for each in race.entrants]
    assert ends[1:] == [("stalled", 100), ("fell behind", 100), ("stalled", 100)]
    assert ends[0][0] == "stalled"
    assert 2 * 600 < ends[0][1] <= 4 * 600
    assert choice(race)[0] == 0


def test_a_later_round_has_new_seeds_and_twice_the_time():
    rules = Rules(recipes=(recipe("a"),), lanes=1, step_seconds=0, rounds=3)
    race = played(rules, {"a": rising(1, 10)})
    assert [(each.seed, each.recipe.cycle, each.steps) for each in race.entrants] == [
        (0, 50, 100),
        (1000, 100, 200),
        (2000, 200, 400),
    ]


def test_a_long_horizon_is_passed_over_where_episodes_are_short():
    recipes = recipe("a"), recipe("b", shortest=21), recipe("c", shortest=20)
    race = played(
        Rules(recipes=recipes, lanes=1, step_seconds=0, rounds=1), dict.fromkeys("abc", rising(1, 10))
    )
    assert [each.recipe.name for each in race.entrants] == ["a", "c"]


@given(randoms, st.integers(1, 3), st.integers(1, 15).map(lambda n: 60 * n))
def test_a_budget_is_used_up_and_never_passed(random, lanes, steps):
    rules = Rules(recipes=(recipe("a"), recipe("b")), lanes=lanes, step_seconds=0, steps=steps)
    race = played(rules, {"a": rising(3, 10), "b": rising(5, 200)}, random)
    assert sum(each.steps for each in race.entrants) == steps


@pytest.mark.parametrize(("with_memory", "winner"), [(50, 0), (50.5, 0), (60, 1)])
def test_a_memory_must_lead_clearly(with_memory, winner):
    rules = Rules(recipes=(recipe("ppo"), recipe("ppo-memory")), lanes=2, step_seconds=0, steps=200)
    race = played(rules, {"ppo": rising(50, 100), "ppo-memory": rising(with_memory, 100)})
    assert choice(race)[0] == winner


def box(size, bound=1):
    return spaces.Box(-bound, bound, (size,))


@pytest.mark.parametrize(
    ("seen", "action", "settings", "first"),
    [
        (box(8), spaces.Discrete(2), {}, ["ppo", "dqn"]),
        (box(8), spaces.Discrete(2), {"speed": 100}, ["dqn", "ppo"]),
        (spaces.Discrete(50), spaces.Discrete(2), {}, ["q-learning", "ppo-memory"]),
        (spaces.Discrete(50), spaces.Discrete(2), {"memory": 8}, ["ppo-memory", "dqn"]),
        (box(3), box(1), {}, ["sac-small"]),
        (box(8), box(1), {}, ["sac", "ppo"]),
        (box(8), box(1, np.inf), {}, ["ppo"]),
    ],
)
def test_the_spaces_and_the_speed_decide_what_comes_first(seen, action, settings, first):
    recipes = line_up(purerl.describe(seen, action), RaceConfig(**settings), None)
    assert [each.name for each in recipes][: len(first)] == first


def test_a_given_discount_holds_for_every_recipe():
    both = purerl.describe(box(8), box(1))
    assert {each.changes["gamma"] for each in line_up(both, replace(RaceConfig(), gamma=0.5), None)} == {0.5}


@pytest.mark.parametrize(("seconds", "speed"), [(1e-6, 50_000), (9e-5, 50_000), (2e-4, 10_000), (0.012, 100)])
def test_a_speed_is_too_coarse_for_noise_to_change(seconds, speed):
    assert rough_speed(seconds, purerl.describe(box(4), box(1))) == speed
