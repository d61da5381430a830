"""A score, an interval or a target claims no more than its episodes show."""

import json
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from scipy import stats

import purerl
from purerl import InputError
from tests.support import carrying
from tests.support.carrying import Ledger, always_sell
from tests.support.cli import cli
from tests.support.make import experiment
from tests.support.work import SMALL, interrupted, rows, small

EVERY = {"eval__every": 64}


def ledger(env=f"{carrying.HERE}:Ledger", *, copies=None, **changes):
    chosen = experiment("ppo", env, **{"steps": 256, **SMALL, **changes})
    return purerl.configure(chosen, {"env.copies": copies}) if copies else chosen


def run(chosen, env=None, out="run"):
    return purerl.run(chosen, env, out=out, workers=1)


@pytest.mark.slow
def test_one_fixed_episode_counts_once_and_has_no_interval(caplog):
    result = run(ledger(env__kwargs={"pages": 1}, stop_at=-99, **EVERY))
    entry = result.as_json()["runs"][0]
    assert (entry["distinct"], entry["confirmed_distinct"]) == (1, 1)
    assert "10 episodes, only 1 of them distinct" in str(result)
    assert "fresh" not in str(result)
    found = json.loads(cli("eval", "run", "--against", f"{carrying.HERE}:always_sell", "--json")[0])
    assert (found["distinct"], found["low"], found["high"], found["runs"][0]["low"]) == (1, None, None, None)
    assert "only 1 distinct episode" in found["verdict"]
    assert purerl.evaluate_run("run", best=True)[0].repeated == 10
    assert "repeat one that chose its best policy" in caplog.text


def test_an_interval_rests_on_the_distinct_episodes():
    env, changes = f"{carrying.HERE}:Ledger", {"env.kwargs.pages": 10}
    found = purerl.versus(f"{carrying.HERE}:always_buy", always_sell, env=env, changes=changes)
    gaps = 8 * Ledger.ENTRIES[:10, 0].astype(float)
    expected = stats.t.interval(0.95, 9, gaps.mean(), stats.sem(gaps))
    assert (found.distinct, (found.low, found.high)) == (10, pytest.approx(expected, rel=1e-3))
    assert "100 paired episodes, 10 of them distinct" in found.verdict


def test_a_librarys_fixed_episode_is_known_to_repeat_the_choosing_ones():
    frozen = {"env__kwargs": {"is_slippery": False}, "steps": 64}
    run(experiment("ppo", "FrozenLake-v1", **SMALL, **frozen))
    score = purerl.evaluate_run("run", best=True)[0]
    assert (score.distinct, score.repeated) == (1, 10)
    assert purerl.evaluate("random", "CartPole-v1").distinct == 10


@pytest.mark.parametrize("turned_by", ["reset", "last step"])
def test_the_best_policy_plays_the_data_after_that_which_chose_it(turned_by, caplog):
    run(ledger(env__kwargs={"turned_by": turned_by}, env__info="page"))
    score = purerl.evaluate_run("run", best=True)[0]
    assert (score.info[0][:2], score.distinct, score.repeated) == (("page", 14.5), 10, 0)
    assert "repeat" not in caplog.text


@pytest.mark.parametrize("kwargs", [{}, {"turned_by": "last step", "length": 30}], ids=str)
@pytest.mark.parametrize("name", ["ppo", "dqn"])
def test_an_only_copy_is_scored_as_a_new_one_and_trains_as_if_it_were_not(name, kwargs):
    sizes = {"agent__hidden": [4], "agent__batch_size": 8, "agent__rollout_steps": 8}
    chosen = experiment(
        name, f"{carrying.HERE}:Ledger", steps=256, env__copies=1, env__kwargs=kwargs, **sizes
    )
    [seldom] = run(chosen, out="seldom").runs
    [often] = run(purerl.configure(chosen, {"eval.every": 50})).runs
    assert (often.digest, often.score) == (seldom.digest, seldom.score)
    assert often.score == purerl.evaluate_run("run")[0]


def test_an_only_copy_whose_state_is_out_of_reach_is_not_rewound():
    world, counts = {"wear": 0}, []

    class Machine(Ledger):
        def step(self, action):
            world["wear"] += 1
            counts.append(self.page)
            observation, reward, *rest = super().step(action)
            return observation, reward - world["wear"], *rest

    purerl.run(ledger(copies=1, eval__episodes=0), Machine, workers=1)
    probed = len(counts) - 256
    counts.clear()
    run(ledger(copies=1, **EVERY), Machine)
    assert counts[probed:] == sorted(counts[probed:])


class Flattering(Ledger):
    """The first ten pages pay 1, and so do those from the 50th on."""

    def step(self, action):
        observation, _, over, cut, info = super().step(action)
        return observation, float(over and not 10 <= self.page < 50), over, cut, info


@pytest.mark.slow
@pytest.mark.parametrize("copies", [None, 1])
def test_each_confirmation_plays_data_that_none_before_it_did(copies):
    chosen = ledger(f"{__name__}:Flattering", copies=copies, steps=640, stop_at=1, env__info="page", **EVERY)
    [whole] = run(chosen).runs
    assert (whole.steps, whole.reached.confirmation.info[0][1]) == (3 * 64, np.mean(range(50, 70)))
    interrupted(chosen, past=0.15)
    [resumed] = purerl.resume("cut", workers=1).runs
    assert (resumed.steps, resumed.reached.confirmation) == (whole.steps, whole.reached.confirmation)


def target_entries(result):
    entry = result.as_json()["runs"][0]
    return entry["reached"], entry["steps_to_target"], entry["seconds_to_target"]


def test_a_lower_target_is_not_given_the_steps_of_the_higher_one():
    [first] = run(small(stop_at=9.5, **EVERY)).runs
    lower = purerl.resume("run", stop_at=1, workers=1)
    assert target_entries(lower) == (True, None, None)
    assert f"reached 9.5 after {first.steps:,} steps" in str(lower)
    assert target_entries(purerl.resume("run")) == (True, None, None)


def test_a_finished_run_does_not_miss_a_target_that_it_had_passed():
    run(small(**EVERY))
    assert float(rows("run/evaluations.csv")[-1]["eval_return"]) == 10
    passed = purerl.resume("run", stop_at=9, workers=1)
    assert target_entries(passed) == (None, None, None)
    assert "did not reach" not in str(passed)
    assert target_entries(purerl.resume("run", stop_at=11, workers=1)) == (False, None, None)
    assert target_entries(purerl.resume("run", stop_at=9, steps=2000, workers=1)) == (True, None, None)


def test_a_target_that_is_set_in_time_has_true_steps_but_no_seconds_that_were_never_counted():
    chosen = small(agent__learning_rate=3e-4, agent__init="fan-in", seed=1, **EVERY)
    [direct] = run(replace(chosen, stop_at=9.5)).runs
    interrupted(chosen, past=0.01)
    assert target_entries(purerl.resume("cut", stop_at=9.5, workers=1)) == (True, direct.steps, None)


@pytest.mark.parametrize("name", ["=1+1", "step", "line\nbreak"])
def test_a_metric_that_would_spoil_the_log_is_refused_at_the_first_update(name):
    ppo, updates = purerl.agent_named("ppo"), []

    def update(config, state, rollout, **others):
        updates.append(1)
        return state, {name: np.zeros(1)}

    with pytest.raises(InputError, match=r"agent's metric.*should start with a letter"):
        purerl.run(ledger(), agent=replace(ppo, update=update), out="run", workers=1)
    assert len(updates) == 1


class Die(gymnasium.Env):
    """One roll, and one more point half of the time for action 1."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return 0, {}

    def step(self, action):
        return 0, float(self.np_random.integers(6) + action * self.np_random.integers(2)), True, False, {}


def eager(observation):
    return 1


def test_episodes_that_are_equal_by_chance_all_count():
    found = purerl.versus(f"{__name__}:eager", lambda _: 0, env=Die, episodes=400)
    assert found.distinct == 12
    assert found.high - found.low == pytest.approx(2 * 1.966 * 0.5 / 20, rel=0.02)
