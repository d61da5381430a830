"""`auto` from end to end. Its recipes get less patience here, so that a race has several entrants."""

import json
import shlex
import time
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest

import purerl
from purerl.core.keys import episode_seeds
from purerl.runs.race import entries, recipes
from tests.support.cli import cli, cli_json, contents
from tests.support.make import experiment, interrupted

HERE, IN_THE_TRIAL = "tests.auto.test_races", 80


class Levers(gymnasium.Env):
    """Five steps, each of which pays for the action that the observation shows, unless told otherwise."""

    observation_space, action_space = gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2)
    steps = 0

    def __init__(self, pays="the action", sleep=0.0):
        self.pays, self.sleep = pays, sleep

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show(0), {}

    def show(self, action):
        self.shown = int(self.np_random.integers(2))
        return np.float32([action if self.pays == "luck, and shows the action" else self.shown])

    def step(self, action):
        Levers.steps += 1
        if self.sleep:
            time.sleep(self.sleep)
        reward = {"the action": action == self.shown, "nothing": 0}.get(self.pays, self.shown)
        self.t += 1
        return self.show(action), float(reward), self.t == 5, False, {}


class Broken(Levers):
    def step(self, action):
        if Levers.steps > 1500:
            raise ValueError("the belt has snapped")
        return super().step(action)


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    def line_up(*arguments, **options):
        return [
            replace(each, patience=2000, cycle=2000) for each in recipes.line_up(*arguments, **options)[:3]
        ]

    monkeypatch.setattr(entries, "line_up", line_up)
    Levers.steps = 0


def auto(env="Levers", **changes):
    return experiment("auto", f"{HERE}:{env}", **{"agent__lanes": 2, "agent__speed": 50_000} | changes)


def decisions(folder):
    return json.loads(Path(folder, "race/seed-0/race.json").read_text())


@pytest.mark.slow
def test_a_race_that_stalls_says_so_and_its_command_trains_the_same_policy():
    result = purerl.run(auto(), out="run", workers=1)
    [run] = result.runs
    assert (run.ended, run.score.mean_return, result.diagnosis) == ("stalled", 5, None)
    assert [each.ending is not None for each in run.race.tried] == [True] * 3
    assert "progress had stopped" in str(result)
    assert purerl.digest(purerl.load_policy("run")) == run.digest
    assert cli_json(*shlex.split(run.race.command)[1:])["runs"][0]["digest"] == run.digest
    assert not list(Path("run").rglob("buffers/*/*"))

    [again] = purerl.resume("run", workers=1, allow=[f"{HERE}:Levers"]).runs
    assert len(again.race.tried) == 6
    assert again.race.tried[:3] == run.race.tried


@pytest.mark.slow
def test_one_seed_gives_one_race_with_any_workers_and_after_an_interruption():
    chosen = auto(steps=12_000)
    [alone] = purerl.run(chosen, out="alone", workers=1).runs
    [shared] = purerl.run(chosen, out="shared", workers=2).runs
    interrupted(chosen, out="cut", past=0.6)
    assert purerl.load_policy("cut")  # a policy exists at every moment
    [resumed] = purerl.resume("cut", workers=1, allow=[f"{HERE}:Levers"]).runs
    assert len(alone.race.tried) > 2
    assert alone.ended == "budget"
    assert alone == shared == replace(resumed, from_step=0)
    assert decisions("alone") == decisions("shared") == decisions("cut")

    before = contents("alone")
    assert purerl.resume("alone", allow=[f"{HERE}:Levers"]).runs == (alone,)
    assert contents("alone") == before
    [longer] = purerl.resume("alone", steps=16_000, workers=1, allow=[f"{HERE}:Levers"]).runs
    assert 16_000 <= longer.steps < 16_000 + 2 * 1024


def test_the_folder_serves_the_other_commands_and_its_score_chose_nothing():
    result = purerl.run(auto(stop_at=5, seeds=2), out="run", workers=1)
    assert [run.ended for run in result.runs] == ["target"] * 2
    scores = purerl.evaluate_run("run", allow=[f"{HERE}:Levers"])
    assert [scores[seed].checksums for seed in (0, 1)] == [run.score.checksums for run in result.runs]
    choosing = purerl.evaluate(purerl.load_policy("run"), Levers, episodes=20).checksums
    assert result.runs[0].score.checksums == choosing[10:]
    assert purerl.compare(["run"]).groups[0].returns == (5, 5)
    assert purerl.plot("run", "plot.png", metric="eval_return").exists()
    [tuned] = purerl.run(auto(stop_at=5), start_from="run", out="more", workers=1).runs
    assert tuned.steps <= 1024


@pytest.mark.parametrize(
    ("pays", "cause"),
    [
        ("nothing", "No reward ever came"),
        ("luck", "no effect on any observation or reward"),
        ("luck, and shows the action", "no effect on any reward"),
    ],
)
def test_when_nothing_learns_it_names_the_cause(pays, cause):
    result = purerl.run(auto(steps=3000, env__kwargs={"pays": pays}), workers=1)
    assert result.diagnosis.startswith("Nothing was learned")
    assert cause in result.diagnosis


@pytest.mark.slow
def test_a_slow_simulator_has_one_lane_and_a_fifth_of_its_steps_are_evaluation():
    chosen = experiment("auto", f"{HERE}:Levers", steps=4000, agent__speed=100, eval__every=50)
    result = purerl.run(chosen, out="run", workers=1)
    assert (result.experiment.agent.lanes, result.runs[0].race.tried[0].words) == (1, "DQN")
    assert len(purerl.runs.disk.folder.Folder("run").evaluations.table("step")) > 5
    assert Levers.steps - result.runs[0].steps - IN_THE_TRIAL < Levers.steps / 5


@pytest.mark.slow
def test_a_measured_speed_and_the_lanes_are_stored():
    purerl.run(
        experiment("auto", f"{HERE}:Levers", time=1, env__kwargs={"sleep": 0.005}), out="run", workers=1
    )
    stored = purerl.runs.disk.folder.Folder("run").experiment().agent
    assert (stored.speed, stored.lanes) == (100, 1)


@pytest.mark.slow
def test_an_environment_that_allows_one_copy_gets_one():
    result = purerl.run("auto", "tests.support.habits:Licensed", steps=6000, workers=2)
    assert (result.experiment.env.copies, result.experiment.agent.lanes) == (1, 1)
    assert len(result.runs[0].race.tried) > 1


def test_a_fault_of_the_environment_ends_the_race():
    with pytest.raises(purerl.RunError, match="the belt has snapped"):
        purerl.run(auto("Broken"), workers=1)


def test_an_entrant_that_diverges_or_does_not_fit_only_drops_out(monkeypatch):
    wild = replace(recipes.PPO, changes={"learning_rate": 1e30, "optimizer": "sgd", "max_grad_norm": 0})
    monkeypatch.setattr(entries, "line_up", lambda *_, **__: [recipes.SAC, wild, recipes.PPO])
    [run] = purerl.run(auto(stop_at=5, agent__lanes=1), workers=1).runs
    assert [each.ending for each in run.race.tried] == ["did not fit", "diverged", None]
    assert run.reached


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agent__envs": 4}, "no effect"),
        ({"eval__episodes": 0}, "cannot be 0"),
        ({"episodes": 5}, "steps or in time"),
        ({"agent__lane": 3}, "Did you mean 'lanes'"),
        ({"env__copies": 1}, "several environments"),
    ],
)
def test_wrong_settings_are_refused_before_any_folder(changes, message):
    with pytest.raises(purerl.InputError, match=message):
        purerl.run(auto(**changes))
    assert not Path("runs").exists()


def test_only_run_takes_a_race():
    with pytest.raises(purerl.InputError, match="Name a preset"):
        purerl.train(auto())


def test_the_command_needs_only_an_environment():
    out, _ = cli("run", "--env", "CartPole-v1", "--stop-at", 475)
    assert "because the target was reached" in out
    assert "--env CartPole-v1 --seed 0 --steps" in out
    assert "--env" in cli("run", code=2)[1]


def test_a_resume_that_is_refused_changes_nothing():
    purerl.run(auto(time=0.5), out="run", workers=1)
    before, allow = contents("run"), [f"{HERE}:Levers"]
    with pytest.raises(purerl.InputError, match="no budget in steps"):
        purerl.resume("run", steps=2000, allow=allow)
    assert contents("run") == before
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace("[env.kwargs]", '[env.kwargs]\npays = "luck"'))
    with pytest.raises(purerl.InputError, match="no longer fits"):
        purerl.resume("run", allow=allow)
    assert Path("run/result.json").exists()


@pytest.mark.slow
def test_it_says_when_nothing_was_evaluated_or_nothing_beat_the_start():
    endless = experiment("auto", "Forever", time=0.5, env__kwargs={"limit": -1}, agent__speed=100)
    assert "No evaluation fitted in" in str(purerl.run(endless, workers=1))
    perfect = purerl.run(auto(stop_at=5), workers=1).out
    assert purerl.run(auto(time=0.001), start_from=perfect, workers=1).runs[0].race.command is None


def test_few_episodes_that_are_all_hard_do_not_hide_a_target():
    hard = {int(each) for each in episode_seeds(0, -1 - np.arange(5))}

    class Unlucky(Levers):
        def reset(self, *, seed=None, options=None):
            self.pays = "nothing" if seed in hard else "the action"
            return super().reset(seed=seed)

    [run] = purerl.run(experiment("auto", steps=4000, stop_at=4, agent__speed=100), Unlucky, workers=1).runs
    assert (run.ended, run.race.tried[0].best) == ("target", 0)
