"""Policies on other settings, baselines, and one against the other."""

from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import purerl
from purerl import InputError, RunError
from tests.support.cli import cli_json
from tests.support.envs import MaskByMethod, MaskInInfo
from tests.support.work import HERE, Dial, Paid, Weather, copy_the_coin, digests, rows, small

RULE = f"{HERE}:copy_the_coin"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return purerl.run(small(), out=tmp_path_factory.mktemp("run"), workers=1).out


def test_other_settings_reach_the_environment_in_eval_and_watch(trained):
    changes = {"env.kwargs.pay": 3, "env.options.tip": 0.5}
    assert purerl.evaluate_run(trained, changes=changes)[0].mean_return == 35
    assert purerl.watch(trained, "film.gif", changes=changes).total_return == 35
    with pytest.raises(InputError, match=r"agent\.gamma would have no effect"):
        purerl.evaluate_run(trained, changes={"agent.gamma": 0.5})


def test_a_policy_file_and_a_baseline_need_an_environment(trained):
    purerl.save_policy(purerl.load_policy(trained), "policy.safetensors")
    for what in ("policy.safetensors", RULE):
        assert purerl.evaluate_run(what, env=f"{HERE}:Paid")[0].mean_return == 10
        assert purerl.watch(what, "film.gif", env=Paid).total_return == 10
        with pytest.raises(InputError, match="--env"):
            purerl.evaluate_run(what)
        with pytest.raises(InputError, match="is no run"):
            purerl.evaluate_run(what, env=Paid, best=True)


def test_held_out_arguments_touch_only_the_evaluations():
    result = purerl.run(small(eval__kwargs__pay=100), out="run", workers=1)
    assert digests(result) == digests(purerl.run(small(), workers=1))
    assert max(float(row["return"]) for row in rows("run/episodes.csv")) == 10
    assert result.runs[0].score.mean_return == purerl.evaluate_run("run")[0].mean_return == 1000
    assert purerl.evaluate_run("run", changes={"env.kwargs.pay": 2})[0].mean_return == 20
    with pytest.raises(InputError, match=r"With eval\.kwargs.*Did you mean 'pay'"):
        purerl.run(small(eval__kwargs__pai=100))


def test_options_reach_training_and_are_refused_where_nothing_reads_them():
    assert min(next(purerl.train(small(env__options__tip=100))).returns) >= 1000
    with pytest.raises(InputError, match=r"env\.options would have no effect"):
        purerl.train(purerl.configure(purerl.preset("cartpole-ppo"), {"env.options.low": 0}))


def test_baselines_play_a_policys_episodes(trained):
    policy = purerl.load_policy(trained)
    returns = purerl.evaluate(policy, Weather, seed=3).returns
    assert purerl.evaluate(copy_the_coin, Weather, seed=3).returns == returns
    assert np.abs(np.subtract(purerl.evaluate("random", Weather, seed=3).returns, returns)).max() < 0.11
    assert 4 < purerl.evaluate("random", Paid, episodes=100).mean_return < 6


def test_a_rule_plays_the_built_in_tasks_episodes_too():
    policy = next(purerl.train("cartpole-ppo")).policy
    as_rule = purerl.evaluate(lambda seen: purerl.act(policy, seen), "purerl/CartPole-v1")
    assert as_rule == purerl.evaluate(policy, "purerl/CartPole-v1")


def test_a_rule_gets_the_mask_that_a_policy_would():
    class Both(MaskByMethod):
        def reset(self, **arguments):
            return super().reset(**arguments)[0], {"action_mask": None}

    assert purerl.evaluate(lambda _, mask: np.flatnonzero(mask)[0], Both).lengths == (10,) * 10


def test_a_rule_gets_the_mask_and_its_faults_are_its_own():
    assert purerl.evaluate(lambda _, mask: np.flatnonzero(mask)[0], MaskInInfo).lengths == (10,) * 10
    assert purerl.evaluate(lambda seen: 9 * seen[0] - 4, Dial).mean_return == 10
    for action in (2, 0.5, None, "left", [0, 1]):
        with pytest.raises(InputError, match=r"returned .* no action of Discrete\(2\)"):
            purerl.evaluate(lambda _, action=action: action, Paid)
    with pytest.raises(RunError, match=r"(?s)^The rule <lambda> failed.*IndexError"):
        purerl.evaluate(lambda seen: seen[5], Paid)
    with pytest.raises(InputError, match="Did you mean 'copy_the_coin'"):
        purerl.evaluate_run(f"{HERE}:copy_coin", env=Paid)


def test_pairing_shows_a_lead_far_smaller_than_the_episodes_spread(trained):
    result = purerl.versus(trained, "random", env=Weather)
    interval = stats.ttest_rel(result.leads[0].score.returns, result.baseline.returns).confidence_interval()
    assert (result.low, result.high) == pytest.approx(interval, rel=1e-4)
    assert result.verdict.startswith("The policy beats the baseline")
    assert purerl.versus(trained, trained).verdict.startswith("Too close to call")
    flipped = purerl.versus(trained, "random", changes={"env.kwargs.flipped": True}, episodes=5)
    assert flipped.verdict.startswith("The baseline beats the policy")
    interval = stats.ttest_rel(flipped.leads[0].score.returns, flipped.baseline.returns).confidence_interval()
    assert (flipped.low, flipped.high) == pytest.approx(interval, rel=2e-3)


@pytest.mark.slow
def test_the_commands_take_a_start_a_target_and_a_baseline(trained):
    [run] = cli_json(
        "run", "ppo", "--env", f"{HERE}:Paid", "--from", trained, "--stop-at", 9, "--out", "new",
        "--set", "log.keep_every=100", "--workers", 1,
    )["runs"]  # fmt: skip
    assert (run["reached"], run["steps_to_target"]) == (True, 1024)
    versus = cli_json("eval", "new", "--at", 0, "--against", RULE, "--set", "env.kwargs.pay=2")
    assert (versus["baseline"]["mean_return"], versus["difference"]) == (20, 0)
    assert Path("new/start/seed-0.safetensors").exists()


def test_compare_looks_past_observation_wrappers_only():
    stack = {"name": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 2}}
    variants = {
        "plain": {},
        "stacked": {"env__wrappers": [stack]},
        "doubled": {"env__wrappers": [f"{HERE}:Doubled"]},
        "paid": {"env__wrappers": [f"{HERE}:DoubledAndPaid"]},
        "tipped": {"env__options__tip": 1},
        "held-out": {"eval__kwargs__pay": 2},
    }
    for name, changes in variants.items():
        purerl.run(small(steps=64, **changes), out=name, workers=1)
    comparison = purerl.compare(["plain", "stacked", "doubled"])
    assert len(comparison.groups) == 3
    assert "FrameStackObservation" in comparison.notes[0]
    for other in ("paid", "tipped", "held-out"):
        with pytest.raises(InputError, match="different tasks"):
            purerl.compare(["stacked", other])


def test_a_match_says_where_it_was_played_and_gives_the_winners_interval(trained):
    lost = purerl.versus(trained, "random", changes={"env.kwargs.flipped": True}, episodes=20)
    assert f"Both played in {HERE}:Paid with flipped=true." in str(lost)
    assert lost.high < 0
    assert "lead: -" not in lost.verdict


def test_a_run_from_a_policy_says_that_its_environment_is_another(trained, caplog):
    caplog.set_level("INFO", "purerl")
    purerl.run(purerl.configure(small(), {"env.kwargs.pay": 2}), start_from=trained, out="run", workers=1)
    assert f"trained in {HERE}:Paid. This run trains in {HERE}:Paid with pay=2." in caplog.text
