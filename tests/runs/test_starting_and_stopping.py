"""Runs that are given a function, that start from a policy, that stop at a target, and that keep policies."""

import json
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import purerl
from purerl import InputError
from purerl.experiments.settings_files import to_toml
from tests.support.cli import contents
from tests.support.make import experiment, final
from tests.support.work import HERE, Paid, digests, interrupted, rows, small

run = partial(purerl.run, workers=1)
resume = partial(purerl.resume, workers=1)
TINY_REPLAY = {"steps": 1024, "agent__hidden": [8], "agent__batch_size": 16, "eval__episodes": 2}


def paying(pay):
    return lambda: Paid(pay)


def test_a_function_trains_resumes_and_evaluates_as_in_train():
    interrupted(small(), paying(2))
    before = contents("cut")
    with pytest.raises(InputError, match=r"Give it again from Python.*env="):
        resume("cut")
    with pytest.raises(InputError, match="Give it again from Python"):
        purerl.evaluate_run("cut")
    for other in (paying(3), lambda: Paid(flipped=True), partial(Paid, 2), Paid):
        with pytest.raises(InputError, match="not the same function"):
            resume("cut", other)
    assert contents("cut") == before
    result = resume("cut", paying(2))
    assert digests(result) == [final(small(), paying(2)).digest]
    assert purerl.evaluate_run("cut", env=paying(2))[0] == result.runs[0].score


def test_evaluating_with_another_function_says_so(caplog):
    run(small(), paying(2), out="run")
    assert purerl.evaluate_run("run", env=paying(3))[0].mean_return == 30
    assert "not the same function" in caplog.text


def test_an_importable_class_needs_no_repeating():
    result = run("ppo", Paid, steps=1000, seeds=2)
    assert result.experiment.env.id == f"{HERE}:Paid"
    assert purerl.evaluate_run(result)[1] == result.runs[1].score


def test_a_start_brings_its_shape_and_normalisers_and_best_is_for_the_new_task():
    old = run(small(agent__hidden=[5], agent__activation="relu"), out="old")
    flipped = small(env__kwargs__flipped=True, steps=128, log__keep_every=64)
    new = run(flipped, start_from="old", out="new")
    assert (new.experiment.agent.hidden, new.experiment.agent.activation) == ((5,), "relu")
    assert purerl.load_policy("new", at=0) == purerl.load_policy("old")
    assert purerl.load_policy("new").observations.count == old.runs[0].steps + 128
    origin = json.loads(Path("new/start/origin.json").read_text())
    assert origin == {"from": str(Path("old").resolve()), "digests": {"0": old.runs[0].digest}}
    first = rows("new/evaluations.csv")[0]
    assert (old.runs[0].score.mean_return, first["step"], first["eval_return"]) == (10, "0", "0.0")
    assert purerl.load_policy("new", best=True) == purerl.load_policy("new")
    assert digests(run("new/config.toml")) == digests(new)
    assert final(flipped, start_from=purerl.load_policy("old")).digest == new.runs[0].digest


@pytest.mark.slow
@pytest.mark.parametrize("copies", [None, 1])
def test_a_started_run_resumes_exactly_without_its_origin_or_its_companions(copies):
    run(experiment("reinforce", f"{HERE}:Paid", steps=200, agent__baseline=False, seeds=2), out="old")
    chosen = purerl.configure(small(seeds=3, log__keep_every=300, eval__every=200), {"env.copies": copies})
    whole = run(chosen, start_from="old", out="whole")
    alone = purerl.configure(chosen, {"seed": 1, "seeds": 1, "eval.episodes": 0})
    assert digests(run(alone, start_from="old")) == digests(whole)[1:2]
    interrupted(chosen, start_from="old", past=0.1)
    shutil.rmtree("old")
    assert digests(resume("cut")) == digests(whole)
    assert rows("cut/evaluations.csv") == rows("whole/evaluations.csv")
    kept = [
        {path.relative_to(out): purerl.load_policy(path) for path in Path(out).glob("kept/*/*")}
        for out in ("cut", "whole")
    ]
    assert kept[0] == kept[1]
    assert len(kept[0]) == 3 * 4


def actor_of(policy):
    return policy.model.actor.parameters


def test_a_missing_critic_learns_before_the_actor_moves():
    bare = final(experiment("reinforce", f"{HERE}:Paid", steps=200, agent__baseline=False)).policy
    snapshots = list(purerl.train(small(), start_from=bare))
    held = [each.steps for each in snapshots if np.array_equal(actor_of(each.policy), actor_of(bare))]
    assert held == [64, 128, 192, 256]
    assert snapshots[0].policy.model.critic != snapshots[1].policy.model.critic
    with_critic = next(purerl.train(small(), start_from=snapshots[-1].policy))
    assert not np.array_equal(actor_of(with_critic.policy), actor_of(snapshots[-1].policy))


@pytest.mark.parametrize(("name", "env"), [("sac", "Dial"), ("td3", "Dial"), ("dqn", "Paid")])
def test_a_replay_agent_fills_its_buffer_with_the_stored_policy(name, env):
    chosen = experiment(name, f"{HERE}:{env}", **TINY_REPLAY)
    stored = final(chosen).policy
    state = next(purerl.train(chosen, start_from=stored)).state
    assert state.policy.model == stored.model
    assert state.policy.epsilon == stored.epsilon < 1
    target = state.target if name == "dqn" else state.target_critics
    assert np.array_equal(
        target.parameters, stored.q.parameters if name == "dqn" else stored.critics.parameters
    )
    interrupted(chosen, start_from=stored)
    assert digests(resume("cut")) == [final(chosen, start_from=stored).digest]


def test_tqc_takes_sacs_actor_and_a_table_carries_on():
    stored = final(experiment("sac", f"{HERE}:Dial", **TINY_REPLAY)).policy
    unscaled = experiment("tqc", f"{HERE}:Dial", agent__normalize_rewards=False, **TINY_REPLAY)
    _, second, *_, last = purerl.train(unscaled, start_from=stored)  # its critics are in other units
    assert second.metrics
    assert second.policy.model.actor == stored.model.actor != last.policy.model.actor
    table = final("q-learning", Paid, steps=500).policy
    assert (next(purerl.train("q-learning", Paid, start_from=table)).policy.q > 1).any()


@pytest.mark.parametrize(
    ("chosen", "origin", "message"),
    [
        (small("Dial"), "old", "does not have the spaces"),
        (small(agent__init="fan-in"), "old", "agent.init would have no effect"),
        (small(), "absent", "no run folder absent"),
    ],
)
def test_a_start_that_does_not_fit_is_refused_before_a_folder_is_made(chosen, origin, message):
    run(small(steps=64), out="old")
    with pytest.raises(InputError, match=message):
        run(chosen, start_from=origin, out="new")
    assert not Path("new").exists()


def test_a_tuned_file_can_start_from_a_policy():
    tuned = small("Dial", agent__initial_log_std=0.123, steps=64)
    Path("best.toml").write_text(to_toml(tuned))
    old = run("best.toml")
    assert run("best.toml", start_from=old.out).experiment.start_from == str(old.out.resolve())


@pytest.mark.slow
def test_each_seed_stops_by_itself_and_resumes_to_the_same_place():
    chosen = small(seeds=4, eval__every=64, agent__learning_rate=3e-4, agent__init="fan-in", stop_at=9.5)
    whole = run(chosen, out="whole")
    assert len({each.steps for each in whole.runs}) > 1
    for each, entry in zip(whole.runs, whole.as_json()["runs"], strict=True):
        snapshots = purerl.train(replace(chosen, stop_at=None), seed=each.seed, seeds=1)
        assert each.digest == next(s for s in snapshots if s.steps == each.steps).digest
        if each.reached:
            assert each.reached.confirmation.mean_return >= 9.5
            assert (entry["steps_to_target"], entry["seconds_to_target"] > 0) == (each.steps, True)
    assert any(each.reached for each in whole.runs)
    interrupted(chosen, past=0.1)
    assert digests(resume("cut")) == digests(whole)
    assert rows("cut/metrics.csv") == rows("whole/metrics.csv")
    further = resume("cut", stop_at=11)
    assert digests(further) == digests(run(replace(chosen, stop_at=None)))
    assert "did not reach 11" in str(further)


def test_a_lucky_evaluation_does_not_end_a_run():
    lottery = small(eval__every=64, eval__episodes=1, stop_at=0.9)
    result = run(lottery, "tests.support.habits:Lottery", out="run")
    assert "1.0" in [row["eval_return"] for row in rows("run/evaluations.csv")[:-1]]
    assert (result.runs[0].reached, result.runs[0].steps) == (None, 1024)


def test_a_preset_evaluates_often_enough_to_stop_and_a_target_needs_evaluations():
    assert run("ppo", Paid, steps=20_000, stop_at=9, out="run").runs[0].steps < 5000
    with pytest.raises(InputError, match="Give a higher --stop-at"):
        resume("run", steps=30_000)
    for changes in ({"eval__every": 0}, {"eval__episodes": 0}):
        with pytest.raises(InputError, match="stop_at would have no effect"):
            run(small(**changes), stop_at=9)


def test_the_kept_policy_nearest_to_a_step_is_used():
    run(small(log__keep_every_episodes=30), out="run")
    policies = {each.steps: each.policy for each in purerl.train(small())}
    assert sorted(path.stem for path in Path("run/kept/seed-0").iterdir()) == [
        f"step-{step}" for step in (0, 320, 640, 960)
    ]
    assert purerl.load_policy("run", at=400) == policies[320]
    assert purerl.load_policy("run", at=10**6) == policies[1024]
    assert (
        purerl.evaluate_run("run", at=0)[0].mean_return
        == purerl.evaluate(purerl.load_policy("run/kept/seed-0/step-0.safetensors"), Paid).mean_return
    )
    run(small(steps=64), out="none")
    with pytest.raises(InputError, match=r"log\.keep_every"):
        purerl.evaluate_run("none", at=0)


def test_a_run_without_evaluations_trains_the_same():
    result = run(small(eval__episodes=0), out="run")
    assert digests(result) == digests(run(small())) == digests(resume("run"))
    assert result.as_json()["runs"][0]["eval_return"] is None
    assert not Path("run/evaluations.csv").exists()
    assert len(purerl.evaluate_run("run")[0].returns) == 10
    with pytest.raises(InputError, match="no evaluations"):
        purerl.compare("run")
