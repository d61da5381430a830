"""Limits on costs, and the numbers that are read from `info`."""

import json
from dataclasses import replace
from math import exp
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st
from PIL import Image

import purerl
from purerl.core.agent import START
from purerl.core.readings import Readings
from purerl.core.stacks import take
from purerl.learning import limits
from purerl.learning.cost_critic import blame_in_rollout, init_cost_critic
from purerl.runs.prepare import load_experiment
from tests.support.cli import cli
from tests.support.kinds import assert_resumes_exactly, assert_same_bits_in_any_company, iterations
from tests.support.make import final, randoms
from tests.support.use import HERE, Offers, always, best_return, small
from tests.support.work import rows

LIMIT = {"env__limits__cost": 4}


def limited(name="ppo", env="Offers", **changes):
    return small(env, name, **LIMIT | changes)


@given(st.lists(st.none() | st.floats(-9, 9), min_size=1, max_size=6))
def test_an_episode_gives_the_sum_the_mean_the_maximum_and_the_last_value(values):
    readings, tally = Readings(["x.sum", "x.mean", "x.max", "x"]), np.zeros((1, 2, 3))
    for value in values:
        info = {} if value is None else {"x": value}
        tally = readings.tallied(tally, np.array([readings.of_step(info)]))
    known = [each for each in values if each is not None]
    expected = (sum(known), np.mean(known), max(known)) if known else (None,) * 3
    assert readings.of_episode(tally[0], info) == pytest.approx((*expected, values[-1]))


def test_a_result_says_which_value_of_an_episode_it_shows():
    result = purerl.run(small("Offers", env__info="t,t.sum,t.mean,t.max"), workers=1)
    assert [mean for _, mean, _ in result.runs[0].score.info] == [20, 210, 10.5, 20]
    assert all(f"t ({how})" in str(result) for how in ("last step", "sum", "mean", "maximum"))
    assert {row["t.sum"] for row in rows(result.out / "episodes.csv")} == {"210.0"}


@given(randoms)
def test_the_controller_equals_a_naive_loop(random):
    state, recent, earlier, integral, lagged = limits.init_controller(()), [0, 0], [0, 0], 0, 0
    for _ in range(12):
        count, beats, gain = int(random.integers(3)), random.uniform(0, 2), random.uniform(0.2, 1)
        total = count * random.uniform(0, 30)
        state = limits.controlled(
            state, np.array([count, 0, total]), budget=10, beats=np.array(beats), gain=np.array(gain)
        )
        recent = [x * exp(-2 * beats) + new for x, new in zip(recent, (count, total), strict=True)]
        earlier = [x * exp(-beats / 4) + new for x, new in zip(earlier, (count, total), strict=True)]
        error = (recent[1] / recent[0] - 9.5) / max(9.5, earlier[1] / earlier[0]) if recent[0] else 0
        error = min(error, 2)
        integral = min(max(integral + gain * 0.4 * error * beats, 0), 8)
        level = max(integral + gain * (error + 0.3 * max(error - lagged, 0)), 0)
        lagged += (error - lagged) * (1 - exp(-beats))
        assert state.level == pytest.approx(level, abs=1e-9)


def test_the_cost_critic_finds_the_discounted_sum_and_then_blames_no_step_of_a_steady_cost():
    [first, *_] = iterations(limited(steps=64))
    rollout, key = first.rollout, np.array([0])
    critic = init_cost_critic(first.state.agent.policy.spaces, key)
    for _ in range(600):
        critic, delta = blame_in_rollout(
            critic, rollout, np.full(rollout.reward.shape, 0.1), gamma=0.5, key=key, progress=START
        )
    assert purerl.value(take(critic.model, 0), [0.5]) == pytest.approx(0.2, abs=0.01)
    assert np.abs(delta).max() < 0.01


@pytest.mark.slow
@pytest.mark.parametrize(("name", "steps"), [("ppo", 200_000), ("dqn", 50_000), ("sac-small", 40_000)])
def test_it_earns_nine_tenths_of_the_best_that_the_budget_allows(name, steps):
    dial = name == "sac-small"
    chosen = load_experiment(
        name,
        {"env.id": f"{HERE}:Offers", "env.kwargs.dial": dial, "env.limits.cost": 4, "steps": steps},
    )
    result = purerl.run(chosen, workers=1)
    score = purerl.evaluate(purerl.load_policy(result), chosen.env, episodes=1000, seed=99)
    assert score.is_within_limits
    assert score.mean_return > 0.9 * best_return(4, dial=dial)


def test_units_change_nothing():
    def prices(pay, toll):
        chosen = limited(steps=3000, env__kwargs={"pay": pay, "toll": toll}, env__limits__cost=4 * toll)
        return [each.metrics["cost_price"][0] * toll / pay for each in iterations(chosen)]

    assert prices(1, 1)[-1] > 0
    assert prices(1024, 2**-10) == pytest.approx(prices(1, 1), rel=0.02)


def test_each_limit_has_its_own_price_and_a_slack_one_has_none():
    *_, last = iterations(limited(steps=2000, env__limits__high=19))
    assert last.metrics["cost_price"] > 0
    assert last.metrics["high_price"] == 0


def test_a_sixth_value_is_the_cost():
    assert final(limited(env="SixValues")).digest == final(limited()).digest != final(small("Offers")).digest


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_limits_hold_to_the_same_bits_in_any_company_and_after_a_resume(name):
    own = {"agent__hidden": [4], "agent__envs": 2, "agent__random_steps": 100} if name == "dqn" else {}
    chosen = limited(name, steps=600, eval__every=0, eval__episodes=2, **own)
    assert_same_bits_in_any_company(chosen)
    assert_resumes_exactly(chosen)


@pytest.mark.slow
def test_a_policy_within_the_limit_is_chosen_over_a_better_one_beyond_it():
    result = purerl.run(limited(steps=12_000, eval__every=500), workers=1)
    evaluations = rows(result.out / "evaluations.csv")
    [run] = result.runs
    assert run.score.is_within_limits
    assert max(float(row["eval_return"]) for row in evaluations) > 1.5 * run.score.mean_return
    assert purerl.digest(purerl.load_policy(result)) == run.digest
    assert "of 4" in str(result)
    assert "bounds the mean over episodes" in str(result)
    assert Image.open(result.out / "curve.png").size == (800, 900)
    free = purerl.run(small("Offers", steps=2000, env__info="cost.sum"), workers=1)
    assert free.runs[0].score.mean_return > run.score.mean_return
    assert [group.over for group in purerl.compare([free, result]).ranking] == [0, 1]


def test_a_limit_that_nothing_keeps_is_said_first_and_meets_no_target():
    result = purerl.run(limited(env__kwargs={"fee": 1.0}, stop_at=-1.0), workers=1)
    assert str(result).startswith("The policy breaks a limit: cost is ")
    assert not result.runs[0].reached
    assert result.as_json()["runs"][0]["within_limits"] is False


@pytest.mark.slow
def test_a_race_keeps_the_limit():
    changes = {"env.limits.cost": 4, "steps": 20_000, "agent.speed": 10_000, "agent.lanes": 1}
    result = purerl.run(purerl.configure(purerl.preset("auto"), changes), Offers, workers=1)
    assert result.runs[0].score.is_within_limits
    assert result.runs[0].score.mean_return > 0.5 * best_return(4, dial=False)


@pytest.mark.slow
def test_a_search_puts_a_trial_within_the_limit_first():
    space = {"agent.learning_rate": [1e-9, 1e-2]}
    found = purerl.tune(
        limited(steps=16_000, eval__every=500), space=space, trials=2, finalists=1, seeds=1, workers=1
    )
    assert not found.finalists[0].over
    over = purerl.Trial(number=0, changes={}, state="finished", score=9.0, excess=0.1)
    assert over.merit < replace(over, score=1.0, excess=0).merit


def test_a_rule_is_held_to_a_limit_too():
    out, _ = cli(
        "eval", f"{HERE}:{always.__name__}", "--env", f"{HERE}:Offers", "--limit", "cost=4", "--json"
    )
    assert json.loads(out)["runs"][0]["limits"] == {"cost": {"mean": 20, "budget": 4, "kept": False}}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"env.limits.cots": 1}, "Did you mean 'cost'"),
        ({"env.limits.cost": "much"}, "should be a number"),
        ({"eval.episodes": 0}, "cannot be 0"),
        ({"eval.metric": "hihg.sum"}, "Did you mean 'high'"),
        ({"data.file": "log.csv"}, "no costs|log"),
        ({"env.id": "purerl/ConnectFour-v0"}, "--limit does not go with a game"),
    ],
)
def test_a_limit_that_cannot_work_is_refused_before_anything_is_written(changes, message):
    with pytest.raises(purerl.InputError, match=message):
        purerl.run(purerl.configure(limited(), changes), out="run", workers=1)
    assert not Path("run").exists()


@pytest.mark.slow
def test_the_last_score_has_none_of_the_days_that_chose_the_policy():
    result = purerl.run(limited(env="Days", steps=4000, env__limits__cost=30, env__info="day"), workers=1)
    for score in (result.runs[0].score, purerl.evaluate_run(result)[0]):
        assert score.info[1][1] == 40 + (len(score.returns) - 1) / 2


def test_fine_tuning_says_that_a_limit_does_not_come_along(caplog):
    purerl.run(small("Offers", steps=64), start_from=purerl.run(limited(steps=64), workers=1), workers=1)
    assert "add --limit cost=4" in caplog.text
