"""The laws that every agent keeps. A new agent gets them by adding a row to `AGENTS`."""

import pickle
from contextlib import nullcontext
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings

import purerl
from purerl import agents
from purerl.core.stacks import named_arrays, take
from purerl.experiments.overrides import from_table
from purerl.laws.agents import LAWS, NotApplicable, Subject
from tests.support import make
from tests.support.make import ACTIONS, agent_for, final, random_rollout, random_state, randoms

VALUES = "its values are discounted and in the units of the reward"
TIME_LIMIT, CONTINUOUS = "a time limit is not an ending", "it learns a continuous action"
CHOICE = "it learns a choice and obeys masks"


class Row(NamedTuple):
    settings: dict
    """Small, and able to learn the probes in a few thousand steps."""
    exempt: tuple = ()
    """The laws that must not apply to it."""


NET = {"hidden": [16], "learning_rate": 0.02, "envs": 8}
BATCHED = NET | {"rollout_steps": 8, "batch_size": 21}  # 64 steps leave a last batch of one
EPISODIC = NET | {"rollout_steps": 200, "batch_size": 12}
REPLAY = NET | {"rollout_steps": 8, "batch_size": 32, "tau": 0.3}
REPLAY |= {"learning_rate": 0.01, "schedule": "linear", "buffer_size": 2500}
AGENTS = {
    "ppo": Row({"name": "ppo", "epochs": 3, **BATCHED}),
    "ppo-kl": Row({"name": "ppo", "objective": "kl-penalty", "epochs": 3, **BATCHED}),
    "self-play": Row({"name": "self-play", "epochs": 3, **BATCHED}),
    "ppo-classic": Row(
        {"name": "ppo", "whole_episodes": True, "estimator": "monte-carlo", "epochs": 1, **EPISODIC},
        (TIME_LIMIT,),
    ),
    "trpo": Row({"name": "trpo", "critic_epochs": 3, **BATCHED}),
    "reinforce": Row({"name": "reinforce", **EPISODIC}, (VALUES, TIME_LIMIT)),
    "reinforce-baseline": Row({"name": "reinforce", "baseline": True, **EPISODIC}, (TIME_LIMIT,)),
    "reinforce-bootstrap": Row({"name": "reinforce", "baseline": True, "bootstrap": True, **EPISODIC}),
    "actor-critic": Row({"name": "actor-critic", **NET}),
    "dqn": Row({"name": "dqn", **REPLAY}, (CONTINUOUS,)),
    **{name: Row({"name": name, **REPLAY, "least_updates": 0}, (CHOICE,)) for name in ("sac", "td3", "tqc")},
    "q-learning": Row({"name": "q-learning", "envs": 8}, (CONTINUOUS,)),
}


def rows(wanted=lambda row: True, quick=tuple(AGENTS)):
    marks = {name: [pytest.mark.slow] * (name not in quick) for name in AGENTS}
    return pytest.mark.parametrize(
        "row", [pytest.param(row, id=name, marks=marks[name]) for name, row in AGENTS.items() if wanted(row)]
    )


def experiment(row, steps, /, **changes):
    return purerl.configure(from_table({"steps": steps, "agent": row.settings}), changes)


def test_every_agent_has_a_row():
    assert {row.settings["name"] for row in AGENTS.values()} == set(agents.NAMES) - set(make.GUIDED)


@rows(lambda row: "buffer_size" not in row.settings)
@settings(max_examples=6)
@given(randoms)
def test_an_update_is_pure_a_stack_equals_a_loop_and_float32_stays_float32(row, random):
    space, extra = ACTIONS[
        random.choice(list(ACTIONS) if CONTINUOUS not in row.exempt else list(ACTIONS)[:2])
    ]
    config = make.agent_config(**row.settings | extra | {"rollout_steps": 5})
    state = random_state(config, space, random, (3,), np.float32)
    rollout, keys = random_rollout(config, state.policy, random, (3,), masked=True), np.arange(3)
    before, update = pickle.loads(pickle.dumps((state, rollout))), agent_for(config).update
    new, metrics = update(config, state, rollout, key=keys)
    assert (state, rollout) == before
    assert new != state
    assert update(config, state, rollout, key=keys)[0] == new
    assert [a.dtype for _, a in named_arrays(new)] == [a.dtype for _, a in named_arrays(state)]
    for i in range(3):
        alone, own_metrics = update(config, take(state, i), take(rollout, i), key=i)
        assert alone == take(new, i)
        assert own_metrics == {name: values[i] for name, values in metrics.items()}


@rows(quick=("ppo", "reinforce", "dqn", "sac"))
def test_a_seed_trains_the_same_alone_as_among_others_that_finish_at_other_times(row):
    grid = (
        {"agent.grid": [{"points": 3, "low": -0.2, "high": 0.2}] * 4}
        if "grid" in dir(experiment(row, 1).agent)
        else {}
    )
    env = {"env": "purerl/CartPole-v0"}
    if CHOICE in row.exempt:
        env = {"env.id": f"{make.ENVS}:Wanderer"}
    env |= {"agent.random_steps": 100} if "buffer_size" in row.settings else {}
    chosen = experiment(row, 1, episodes=25, **grid, **env)
    together = {snapshot.seed: snapshot for snapshot in purerl.train(chosen, seed=4, seeds=3)}
    assert together == {seed: final(chosen, seed=seed) for seed in (4, 5, 6)}
    assert len({snapshot.digest for snapshot in together.values()}) == 3


@rows(quick=("ppo", "dqn", "sac"))
@pytest.mark.parametrize("law", LAWS)
def test_it_keeps_each_law_that_applies_to_it(row, law):
    subject = Subject(
        agents.agent_named(row.settings["name"]), row.settings, 6000 if law in (VALUES, TIME_LIMIT) else 3200
    )
    with pytest.raises(NotApplicable) if law in row.exempt else nullcontext():
        LAWS[law](subject)
