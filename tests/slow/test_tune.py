"""Searching settings, which needs the tune extra."""

import json
import os
import shutil
import signal
import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from PIL import Image

import purerl
from purerl import InputError, RunError
from tests.conftest import ROOT
from tests.slow.test_cluster import cluster  # noqa: F401
from tests.support.cli import cli, cli_json, start
from tests.support.make import AGENTS
from tests.support.work import HERE, Paid, rows, small

pytestmark = pytest.mark.slow
RATES = {"agent.learning_rate": "1e-7..1e-1", "agent.hidden": [[4], [8, 8]]}


def slow_learner():
    return small(steps=640, agent__learning_rate=1e-9, agent__init="fan-in")


def test_a_search_finds_better_settings_and_reports_them_from_fresh_seeds(monkeypatch):
    monkeypatch.setattr("purerl.workers.journal.REPORT_SECONDS", 0)
    seen = []
    result = purerl.tune(slow_learner(), trials=14, space=RATES, out="a?b%20c", workers=1, watch=seen.append)
    states = [trial.state for trial in result.trials]
    assert len(states) == len(rows(result.out / "trials.csv")) == 14
    assert 0 < min(trial.steps for trial in result.trials if trial.state == "pruned") < 640
    leader = result.finalists[0]
    [untuned] = [each for each in result.finalists if each.name == "untuned"]
    assert leader.returns == (10,) * 5
    assert result.gain == 10 - untuned.mean_return > 0
    assert purerl.evaluate_run(result.out / "finalists" / leader.name).keys() == set(range(1000, 1005))
    assert max(result.importances, key=result.importances.get) == "agent.learning_rate"
    assert Image.open(result.out / "importance.png").width > 500
    assert len({status.fraction for status in seen}) > 50
    again = purerl.run(result.out / "best.toml", workers=1)
    assert (again.experiment, again.runs[0].score.mean_return) == (result.best, 10)


def test_a_diverging_or_impossible_trial_is_a_bad_score():
    wild = small(steps=128, agent__optimizer="sgd", agent__max_grad_norm=0)
    space = {"agent.learning_rate": [1e-2, 1e38], "agent.batch_size": [16, 64], "agent.envs": [2, 4]}
    result = purerl.tune(wild, lambda: Paid(), trials=12, space=space, seeds=1, workers=1)
    errors = " ".join(trial.error for trial in result.trials if trial.state == "failed")
    assert "diverged" in errors
    assert "larger than the rollout" in errors
    assert result.best.agent.learning_rate == 1e-2
    with pytest.raises(RunError, match=r"No trial finished.*diverged"):
        purerl.tune(wild, trials=2, space={"agent.learning_rate": "1e37..1e38"}, workers=1)


def test_a_killed_search_loses_no_finished_trial():
    command = ["tune", "ppo", "--env", f"{HERE}:Paid", "--steps", 3000, "--trials", 7, "--out", "search"]
    command += ["--seeds", 1, "--finalists", 1, "--workers", 2]
    process = start(*command)
    said = [line for line, _ in zip((x for x in process.stderr if "] Trial" in x), range(2), strict=False)]
    process.send_signal(signal.SIGKILL)
    process.communicate()
    assert not Path("search/best.toml").exists()
    trials = {trial["number"]: trial for trial in cli_json(*command)["trials"]}
    assert len(trials) == 7
    for line in said:
        assert trials[int(line.split()[2])]["score"] == pytest.approx(float(line.split()[-1]), rel=1e-4)
    assert len({json.dumps(trial["changes"]) for trial in trials.values()}) == 7
    with pytest.raises(InputError, match="holds a search with other settings"):
        purerl.tune("ppo", Paid, out="search")


def test_trials_run_on_a_cluster(cluster):  # noqa: F811
    cluster.worker("one")
    options = {"trials": 3, "space": RATES, "seeds": 1, "finalists": 1}
    remote = purerl.tune(slow_learner(), cluster=cluster.address, **options)
    local = purerl.tune(slow_learner(), workers=1, **options)
    assert (remote.trials, remote.finalists) == (local.trials, local.finalists)


@pytest.mark.parametrize("name", AGENTS)
def test_every_agent_has_a_space_of_its_own_that_leaves_fixed_settings_alone(name):
    env = f"{HERE}:{'Dial' if name in ('sac', 'td3', 'tqc') else 'Paid'}"
    env, fixed = "purerl/ConnectFour-v0" if name == "self-play" else env, purerl.preset(name).agent.gamma
    result = purerl.tune(name, env, steps=100, trials=1, seeds=1, changes={"agent.gamma": fixed}, workers=1)
    assert "agent.learning_rate" in result.trials[0].changes
    assert not {"agent.gamma", "agent.initial_log_std"} & result.trials[0].changes.keys()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"space": {"agent.learning_rat": "1e-4..1e-2"}}, "Did you mean 'learning_rate'"),
        ({"space": {"agent.gamma": "0.9..2"}}, "less than or equal to 1"),
        ({"space": {"agent.gamma": "0.99..0.9"}}, "LOW..HIGH"),
        ({"space": {"agent.gamma": [0.9]}}, "two values or more"),
        ({"space": {"agent.kl_target": "0.01..0.1"}}, "would have no effect"),
        ({"space": {"seed": [1, 2]}}, "cannot be searched"),
        ({"space": RATES, "changes": {"agent.hidden": [3]}}, "in the search space"),
        ({"space": {"env.wrappers": [[], [f"{HERE}:DoubledAndPaid"]]}}, "may change the reward"),
        ({"space": {"env.options.tip": [0, 5]}}, "may change the reward"),
        ({"space": {"env.kwargs": [{}, {"pay": 5}]}}, "may change the reward"),
        ({"space": {"env.kwargs.max_episode_steps": [3, 5]}}, "--set eval.kwargs.max_episode_steps="),
        ({"space": {"env.kwargs.pay": [1, 5]}, "changes": {"env.copies": 1}}, "scored on one task"),
        ({"trials": 0}, "should be from 1"),
    ],
)
def test_a_wrong_search_is_refused_before_a_folder_is_made(options, message):
    with pytest.raises(InputError, match=message):
        purerl.tune(small(), out="search", **options)
    assert not Path("search").exists()


@pytest.mark.parametrize(
    "changes",
    [
        {"env.id": "subprocess:getoutput", "env.kwargs.cmd": "touch ran"},
        {"agent.learning_rate": 0.5, "agent.hidden": [4]},
    ],
)
def test_a_stored_trial_outside_the_search_space_is_refused(changes):
    options = {"trials": 1, "space": RATES, "seeds": 1, "out": "search", "workers": 1}
    purerl.tune(small(), **options)
    shutil.rmtree("search/finalists")
    with closing(sqlite3.connect("search/tune.db")) as stored, stored:
        edit = "update trial_user_attributes set value_json = ? where key = 'changes'"
        stored.execute(edit, [json.dumps(changes)])
    with pytest.raises(InputError, match=r"tune\.db is damaged or was edited: trial 0"):
        purerl.tune(small(), **options)
    assert not Path("ran").exists()


def test_a_released_search_carries_on():
    shutil.copytree(ROOT / "tests/fixtures/search-2", "search")
    before = {int(row["trial"]): float(row["eval_return"]) for row in rows("search/trials.csv")}
    stored = Path("search/tune.json")
    stored.write_text(stored.read_text().replace(r"keep_every_episodes = 0\n", ""))  # as if it were new
    options = {"trials": 3, "finalists": 1, "seeds": 1, "steps": 300, "changes": {"agent.hidden": [4]}}
    result = purerl.tune("sac", "Pendulum-v1", out="search", workers=1, **options)
    assert 0 < len(before) < len(result.trials) == 3
    assert before.items() < {(trial.number, trial.score) for trial in result.trials}


def test_a_search_starts_from_one_copy_though_its_origin_trains_on():
    purerl.run(small(steps=1, agent__init="fan-in"), out="origin", workers=1)
    first = purerl.load_policy("origin")
    idle = {"agent.learning_rate": "1e-12..1e-11"}
    options = {"space": idle, "seeds": 1, "start_from": "origin", "out": "search", "workers": 1}
    purerl.tune(small(steps=64, agent__learning_rate=1e-12), trials=1, **options)
    assert purerl.resume("origin", steps=3000, workers=1).runs[0].score.mean_return == 10
    result = purerl.tune(small(steps=64, agent__learning_rate=1e-12), trials=3, **options)
    assert result.gain == 0
    assert max(trial.score for trial in result.trials) < 10
    copies = Path("search/finalists").glob("*/start/seed-0.safetensors")
    assert [purerl.load_policy(copy) for copy in copies] == [first] * 3


@pytest.mark.parametrize(("changes", "pay"), [({}, 1), ({"eval.kwargs.pay": 2}, 2)])
def test_an_argument_that_multiplies_the_reward_is_no_gain(changes, pay):
    options = {"trials": 4, "seeds": 1, "changes": changes, "workers": 1}
    result = purerl.tune(small(steps=3000), space={"env.kwargs.pay": [10, 100]}, **options)
    assert result.gain == 0
    assert {trial.score for trial in result.trials} == {10 * pay}
    assert {finalist.returns for finalist in result.finalists} == {(10 * pay,)}


def test_a_searched_time_limit_is_scored_with_the_registered_one():
    space = {"env.kwargs.max_episode_steps": [5, 9], "env.kwargs.g": "1.0..2.0"}
    result = purerl.tune("ppo", "Pendulum-v1", trials=1, seeds=1, steps=1, space=space, workers=1)
    assert result.best.eval.kwargs == {"max_episode_steps": 200, "g": 10}


def test_wrappers_that_only_observe_can_be_searched():
    space = {"env.wrappers": [[], [f"{HERE}:Doubled"]]}
    result = purerl.tune(small(steps=1), trials=2, seeds=1, space=space, workers=1)
    assert [trial.state for trial in result.trials] == ["finished"] * 2


@pytest.mark.parametrize("room", [100, 20_000, 60_000, "trials"])
def test_a_full_disk_is_named_and_the_search_carries_on(room):
    resource = pytest.importorskip("resource")
    command = ["tune", "cartpole-ppo", "--steps", 1, "--seeds", 1, "--finalists", 1, "--out", "search"]
    command += ["--workers", 1, "--trials"]
    if room == "trials":
        cli(*command, 1)
        room = 20_000
    limit = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (room, room))
    _, said = cli(*command, 2, code=1, preexec_fn=limit, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})
    assert "Error: Cannot write to search: " in said
    assert "Traceback" not in said
    assert len(cli_json(*command, 2)["trials"]) == 2
