"""A run says what went wrong, and only then."""

import re
from pathlib import Path
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl.core.keys import episode_seeds
from purerl.experiments.as_text import parse_value
from purerl.runs.diagnosis import diagnose
from purerl.runs.disk.folder import Folder
from purerl.training.episodes import Position
from purerl.training.loop import first_state
from purerl.workers.job import Checkpoint
from tests.conftest import ROOT
from tests.support.make import AGENTS, experiment, final
from tests.support.work import HERE, SMALL, Dial, Paid, small

RISING = np.linspace(0, 100, 100)


def state_with(policy):
    none = np.zeros(0)
    position = Position(seed=none, age=none, total=none, observation=none, mask=none, memory=none)
    return first_state([0], SimpleNamespace(policy=policy), position)


def diagnosis_of(returns, evaluations, entropy=(0.6,) * 20, spread=1, actions=Paid.action_space):
    folder = Folder(".")
    folder.episodes.append(["seed", "step", "return"], [(0, 10 * i, x) for i, x in enumerate(returns)])
    folder.metrics.append(["seed", "step", "entropy"], [(0, 50 * i, x) for i, x in enumerate(entropy)])
    folder.evaluations.append(
        ["seed", "step", "eval_return", "eval_return_std"],
        [(0, 300 * i, x, spread) for i, x in enumerate(evaluations)],
    )
    policy = SimpleNamespace(spaces=purerl.describe(Paid.observation_space, actions))
    last = Checkpoint(state=state_with(policy), trail=np.zeros(0))
    text = diagnose(folder, small(), {0: last})
    for path, value in re.findall(r"--set (\S+)=([\d.e-]*\d)", text or ""):
        assert purerl.configure(small(), {path: parse_value(value)}) != small()
    return text


def test_a_fall_from_the_best_is_named_with_its_step():
    assert re.search(
        r"ended at 30, far below its best of 95 at step 300.*--best", diagnosis_of(RISING, [50, 95, 30])
    )


def test_entropy_that_went_early_is_named_if_better_had_been_seen():
    returns = np.concatenate([[0, 0, 100], np.zeros(10), np.full(87, 10)])
    assert "lost its entropy by step 100" in diagnosis_of(returns, [10], [0.6, 0.3, 0.1] + [0.001] * 17)


@pytest.mark.parametrize(("last", "is_lost"), [(-10, False), (-20, True)])
def test_the_entropy_of_nested_actions_counts_all_their_numbers(last, is_lost):
    """Eight parts lose 8 ln 10 = 18.4 nats when each σ falls to a tenth."""
    returns, half = np.concatenate([[0, 0, 100], np.zeros(10), np.full(87, 10)]), spaces.Box(-1, 1, (4,))
    text = diagnosis_of(returns, [10], [0, 0, 0] + [last] * 17, actions=spaces.Tuple([half, half]))
    assert ("lost its entropy" in (text or "")) == is_lost


@pytest.mark.parametrize(
    "logs",
    [
        (RISING, [50, 95, 90]),
        (RISING, [50, 95, 60], (0.6,) * 20, 60),
        (np.minimum(10 * RISING, 100), [100], [0.6, 0.3] + [0.001] * 18),
    ],
    ids=["a small dip", "a dip within chance", "sure and right"],
)
def test_nothing_is_said_that_the_logs_do_not_show(logs):
    assert diagnosis_of(*logs) is None


def test_real_runs_say_it_in_their_result():
    assert purerl.run(small(), workers=1).diagnosis is None
    unpaid = purerl.run(small(env__kwargs__pay=0, seeds=2), workers=1)
    assert "Seed 0 (and so did 1 more) saw no reward" in unpaid.as_json()["diagnosis"]
    noise = purerl.run(small("Weather"), workers=1)
    assert re.search("no better than random.*--steps 5000", str(noise))


class Tunnel(gymnasium.Env):
    """Either mouth pays 1. Steps that are held for a while find one, and a fair coin's seldom do."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.place = self.t = 0
        return np.float32([0]), {}

    def step(self, action):
        self.place, self.t = self.place + 2 * int(action) - 1, self.t + 1
        is_out = abs(self.place) == 6
        return np.float32([self.place / 6]), float(is_out), is_out, self.t == 10, {}


class Stall(Dial):
    """Every push costs, and nothing is ever found."""

    def step(self, action):
        observation, _, *rest = super().step(action)
        return observation, -float(action[0] ** 2) - self.rent, *rest


def test_a_good_start_is_not_taken_for_random_play():
    result = purerl.run(experiment("dqn", steps=1500, agent__hidden=[8]), Tunnel, workers=1)
    assert purerl.evaluate("random", Tunnel, episodes=50).mean_return < 0.3
    assert (result.runs[0].score.mean_return, result.diagnosis) == (1, None)


@pytest.mark.parametrize("rent", [0, 1])
def test_a_policy_that_only_learned_to_do_nothing_is_named(rent):
    stall = type("Stall", (Stall,), {"rent": rent})
    result = purerl.run(experiment("ppo", steps=3000, agent__gamma=0, **SMALL), stall, workers=1)
    expected = f"no better than doing nothing.*an action of 0 gets {-10 * rent}\\. .*noise_correlation=0.9"
    assert re.search(expected, result.diagnosis)


def test_a_run_that_went_well_plays_no_baseline():
    resets = []

    class Counted(Paid):
        def reset(self, *, seed=None, options=None):
            resets.append(seed)
            return super().reset(seed=seed)

    purerl.run(small(), Counted, workers=1)
    assert resets.count(episode_seeds(0, np.array([-1]))[0]) == 1


def test_a_replay_agent_that_never_learned_says_so():
    chosen = experiment("dqn", steps=40, agent__hidden=[4], agent__random_steps=1000)
    assert "took no gradient step" in purerl.run(chosen, Paid, workers=1).diagnosis


def test_a_gap_to_held_out_data_is_not_blamed_on_greedy_play():
    result = purerl.run(small(eval__kwargs={"flipped": True}), workers=1)
    assert re.search("scores 0.0 on the held-out data.*far below the .* of its training", str(result))
    assert "greedy actions" not in str(result)
    assert result.as_json()["runs"][0]["training_return"] > 8


def test_greedy_play_is_still_blamed_where_sampled_play_is_better_there():
    blind = experiment("ppo", "tests.support.habits:Blind", steps=1000, eval__kwargs={"length": 10}, **SMALL)
    told = str(purerl.run(blind, workers=1))
    assert ("with sampled ones" in told, "held-out" in told) == (True, False)


def test_a_results_page_holds_a_folders_name_as_text():
    assert "&lt;b&gt;" in purerl.run(small(steps=64), out="<b>", workers=1)._repr_html_()


def test_the_docs_explain_every_logged_number():
    purerl.run(
        small(steps=64, agent__objective="kl-penalty", agent__separate_heads=True), out="run", workers=1
    )
    names = {name for log in Folder("run").logs for name in log.columns()}
    for name, agent in AGENTS.items():
        replay = (
            {"agent__hidden": [4], "agent__batch_size": 4}
            if issubclass(agent.config, purerl.ReplayConfig)
            else {}
        )
        chosen = experiment(name, f"{HERE}:Paid", steps=300, game=None, time=None, **replay)
        names |= final(chosen, Dial if name in ("sac", "td3", "tqc") else Paid).metrics.keys()
    page = Path(ROOT, "docs/logs.md").read_text("utf-8")
    assert {name for name in names if f"`{name}`" not in page} == set()
