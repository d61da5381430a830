"""Starting from a policy, and playing baselines, with memory, images, mixed actions and batches."""

import pytest

import purerl
from tests.support.kinds import Cue, Spot, Valves, walks
from tests.support.make import experiment

SMALL = {
    "steps": 64,
    "agent__envs": 2,
    "agent__rollout_steps": 32,
    "agent__batch_size": 32,
    "agent__epochs": 1,
}


@pytest.mark.parametrize(
    ("name", "env", "changes"),
    [("ppo-memory", Cue, {"agent__memory": 5}), ("ppo", Spot, {}), ("ppo", Valves, {}), ("ppo", walks, {})],
)
def test_any_kind_of_policy_is_taken_over_whole(name, env, changes):
    old = purerl.run(
        experiment(name, **SMALL, **changes, agent__hidden=[6], eval__episodes=0), env, workers=1
    )
    chosen = experiment("ppo", **SMALL, log__keep_every=64, eval__episodes=1)
    new = purerl.run(chosen, env, start_from=old.out, workers=1)
    assert purerl.load_policy(new.out, at=0) == purerl.load_policy(old.out) != purerl.load_policy(new.out)


@pytest.mark.parametrize("env", [Valves, walks])
def test_a_rule_plays_a_policys_episodes(env):
    policy = next(purerl.train(experiment("ppo", **SMALL), env)).policy
    as_rule = purerl.evaluate(lambda seen, mask: purerl.act(policy, seen, mask=mask), env, episodes=3)
    assert as_rule == purerl.evaluate(policy, env, episodes=3)
    assert len(purerl.evaluate("random", env, episodes=3).returns) == 3
