"""The laws that every agent keeps. A new agent gets them by adding a row to `AGENTS`."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings

import purerl
from purerl.agents import agent_named, agents
from purerl.core.stacks import named_arrays, take
from purerl.experiments.overrides import from_table
from tests.support import envs, make
from tests.support.make import ACTIONS, final, random_rollout, random_state, randoms


class Row(NamedTuple):
    settings: dict
    """Small, and able to learn the probes in a few thousand steps."""
    has_values: bool = True
    bootstraps: bool = True
    continuous: bool = True


NET = {"hidden": [16], "learning_rate": 0.02, "envs": 8}
BATCHED = NET | {"rollout_steps": 8, "batch_size": 21}  # 64 steps leave a last batch of one
EPISODIC = NET | {"rollout_steps": 200, "batch_size": 12}
AGENTS = {
    "ppo": Row({"name": "ppo", "epochs": 3, **BATCHED}),
    "ppo-kl": Row({"name": "ppo", "objective": "kl-penalty", "epochs": 3, **BATCHED}),
    "ppo-classic": Row(
        {"name": "ppo", "whole_episodes": True, "estimator": "monte-carlo", "epochs": 1, **EPISODIC},
        bootstraps=False,
    ),
    "trpo": Row({"name": "trpo", "critic_epochs": 3, **BATCHED}),
    "reinforce": Row({"name": "reinforce", **EPISODIC}, has_values=False, bootstraps=False),
    "reinforce-baseline": Row({"name": "reinforce", "baseline": True, **EPISODIC}, bootstraps=False),
    "actor-critic": Row({"name": "actor-critic", **NET}),
    "q-learning": Row({"name": "q-learning", "envs": 8}, continuous=False),
}


def rows(wanted=lambda row: True):
    return pytest.mark.parametrize(
        "row", [pytest.param(row, id=name) for name, row in AGENTS.items() if wanted(row)]
    )


def experiment(row, steps, /, **changes):
    return purerl.configure(from_table({"steps": steps, "agent": row.settings}), changes)


def test_every_agent_has_a_row():
    assert {row.settings["name"] for row in AGENTS.values()} == set(agents())


@rows()
@settings(max_examples=6)
@given(randoms)
def test_an_update_is_pure_a_stack_equals_a_loop_and_float32_stays_float32(row, random):
    space, extra = ACTIONS[random.choice(list(ACTIONS) if row.continuous else list(ACTIONS)[:2])]
    config = make.agent_config(**row.settings | extra | {"rollout_steps": 5})
    state = random_state(config, space, random, (3,), np.float32)
    rollout, keys = random_rollout(config, state.policy, random, (3,), masked=True), np.arange(3)
    before, update = pickle.loads(pickle.dumps((state, rollout))), agent_named(config.name).update
    new, metrics = update(config, state, rollout, key=keys)
    assert (state, rollout) == before
    assert new != state
    assert update(config, state, rollout, key=keys)[0] == new
    assert [a.dtype for _, a in named_arrays(new)] == [a.dtype for _, a in named_arrays(state)]
    for i in range(3):
        alone, own_metrics = update(config, take(state, i), take(rollout, i), key=i)
        assert alone == take(new, i)
        assert own_metrics == {name: values[i] for name, values in metrics.items()}


@rows()
@pytest.mark.parametrize("budget", [{"steps": 700}, {"episodes": 25}])
def test_a_seed_trains_the_same_alone_as_among_others(row, budget):
    grid = (
        {"agent.grid": [{"points": 3, "low": -0.2, "high": 0.2}] * 4}
        if "grid" in dir(experiment(row, 1).agent)
        else {}
    )
    chosen = experiment(row, 1, **budget, **grid, env="purerl/CartPole-v0")
    together = {snapshot.seed: snapshot for snapshot in purerl.train(chosen, seed=4, seeds=3)}
    assert together == {seed: final(chosen, seed=seed) for seed in (4, 5, 6)}
    assert len({snapshot.digest for snapshot in together.values()}) == 3


@rows()
def test_it_names_the_coin_and_never_takes_a_masked_action(row):
    policy = final(experiment(row, 4000, **{"agent.gamma": 0.5}), envs.MaskInInfo).policy
    assert purerl.evaluate(policy, envs.MaskInInfo).mean_return == 10


@rows(lambda row: row.continuous)
def test_it_names_the_coin_with_continuous_actions(row):
    policy = final(experiment(row, 5000, **{"agent.gamma": 0.5}), envs.MatrixAction).policy
    assert purerl.evaluate(policy, envs.MatrixAction).mean_return == 10


@rows(lambda row: row.has_values)
def test_it_learns_discounted_values_in_the_environments_own_units(row):
    policy = final(experiment(row, 3000, **{"agent.gamma": 0.5}), envs.TwoSteps).policy
    assert [purerl.value(policy, state) for state in (0, 1)] == pytest.approx([1.5, 3], abs=0.05)


@rows(lambda row: row.bootstraps)
def test_a_time_limit_is_not_an_ending(row):
    policy = final(experiment(row, 6000, **{"agent.gamma": 0.9}), envs.Forever).policy
    assert purerl.value(policy, np.ones(1, np.float32)) == pytest.approx(10, abs=0.2)


@rows()
def test_it_is_stored_whole_and_resumes_exactly(row, monkeypatch):
    monkeypatch.setattr("purerl.workers.journal.REPORT_SECONDS", 0)
    chosen = experiment(row, 900, seeds=2, **{"env.id": f"{make.ENVS}:MaskInInfo", "eval.every": 300})

    def interrupt(status):
        if status.fraction > 0.4:
            raise KeyboardInterrupt

    unbroken = purerl.run(chosen, out="unbroken", workers=1)
    with pytest.raises(KeyboardInterrupt):
        purerl.run(chosen, out="broken", workers=1, watch=interrupt)
    resumed = purerl.resume("broken", workers=1)
    assert all(0 < run.from_step < 900 for run in resumed.runs)
    assert tuple(replace(run, from_step=0) for run in resumed.runs) == unbroken.runs
    for log in ("episodes.csv", "metrics.csv", "evaluations.csv"):
        assert Path("broken", log).read_text() == Path("unbroken", log).read_text()
    assert purerl.load_policy("broken", 1, best=True) == purerl.load_policy("unbroken", 1, best=True)
    assert purerl.load_policy("broken", 1) == final(chosen, seed=1, seeds=1).policy
