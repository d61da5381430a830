"""A policy from a table acts on its rows and plays in environments, and what is recorded reads back."""

import json
from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces as gs
from scipy.stats import norm

import purerl
from purerl import DataConfig, InputError, read_data, record_table
from tests.support.cli import cli


class Strict(gymnasium.Env):
    """Three steps, which pay the action and refuse any that is not allowed."""

    observation_space = gs.Discrete(4)

    def __init__(self, actions, mask=None):
        self.action_space, self.mask = actions, mask
        self.info = {} if mask is None else {"action_mask": np.array(mask)}

    def reset(self, *, seed=None, options=None):
        self.t = 0
        return 0, self.info

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.mask is None or self.mask[action]
        self.t += 1
        return (
            self.t,
            float(np.hstack([action] if np.isscalar(action) else action).sum()),
            self.t == 3,
            False,
            self.info,
        )


def policy_for(table, **options):
    return purerl.ppo_init(purerl.PPOConfig(), read_data(DataConfig(**options), table).spaces, 0).policy


def test_a_row_is_taken_by_its_names_and_a_text_is_returned():
    table = {"sky": ["sun", "rain"], "temp": [18.5, 21.0], "action": ["heat", "idle"]}
    purerl.save_policy(policy_for(table, observation="sky,temp"), "policy.safetensors")
    policy, row = purerl.load_policy("policy.safetensors"), {"Temp": 19, "sky": "Sun", "other": None}
    chances = purerl.probabilities(policy, row)
    assert np.array_equal(chances, purerl.probabilities(policy, ([19], 1)))
    assert purerl.act(policy, row) == ["heat", "idle"][chances.argmax()]
    assert purerl.digest(policy) == purerl.digest(
        replace(policy, spaces=replace(policy.spaces, columns=None))
    )
    with pytest.raises(InputError, match="no 'temp'"):
        purerl.act(policy, {"sky": "sun"})
    with pytest.raises(InputError, match="sky is 'snow'"):
        purerl.value(policy, row | {"sky": "snow"})


@pytest.mark.parametrize(
    ("logged", "actions", "mask", "returns"),
    [
        ([0.9, 3.5], gs.Box(-1, 1, (1,)), None, (2.7, 3)),
        ([1, 2], gs.Discrete(4), None, (3, 6)),
        ([1, 2], gs.Discrete(4), [1, 0, 1, 1], (6, 6)),
        ([0, 2], gs.Discrete(2), None, (0, 3)),
    ],
)
def test_a_policy_from_a_table_gives_an_environment_only_its_own_actions(logged, actions, mask, returns):
    policy = policy_for({"observation": [0, 2], "action": logged})
    score = purerl.evaluate(policy, lambda: Strict(actions, mask), sample=True)
    assert returns[0] - 1e-6 <= min(score.returns) <= max(score.returns) <= returns[1]


@pytest.mark.parametrize(
    ("logged", "actions"),
    [([1, 2], gs.Discrete(2)), (["heat", "idle"], gs.Discrete(2)), ([0.5, 100], gs.Box(-1, 1, (1,)))],
)
def test_actions_that_mean_something_else_are_refused(logged, actions):
    with pytest.raises(InputError, match=r"does not have the spaces|data\.choices"):
        purerl.evaluate(policy_for({"observation": [0, 2], "action": logged}), lambda: Strict(actions))


@pytest.mark.parametrize("suffix", ["csv", "npz", pytest.param("parquet", marks=pytest.mark.slow)])
def test_a_recording_loses_nothing(suffix):
    record_table("random", f"log.{suffix}", env=lambda: Strict(gs.Discrete(3), [1, 0, 1]), steps=5)
    log = read_data(DataConfig(file=f"log.{suffix}"))
    assert (log.observation.ravel().tolist(), log.final_observation.tolist()) == ([0, 1, 2, 0, 1], [[3], [2]])
    assert (log.terminated.tolist(), log.probability.tolist()) == ([True, False], [0.5] * 5)
    assert log.mask.tolist() == [[True, False, True]] * 5
    assert np.array_equal(log.reward, log.action[:, 0])


def test_recorded_steps_are_the_environments_own_in_every_format():
    for name in ("log.csv", "log.npz"):
        record_table("random", name, env="CartPole-v1", episodes=12)
    log = read_data(DataConfig(file="log.csv"))
    assert (log.sha256, log.episodes) == (read_data(DataConfig(file="log.npz")).sha256, 12)
    after = np.roll(log.observation, -1, axis=0)
    after[log.borders[1:] - 1] = log.final_observation
    np.testing.assert_allclose(purerl.cartpole_step(log.observation, log.action[:, 0])[0], after, atol=1e-5)


def test_a_sampled_numbers_density_is_in_the_environments_units():
    actions = gs.Box(-2, 2, (1,))
    policy = purerl.ppo_init(purerl.PPOConfig(), purerl.describe(gs.Discrete(4), actions), 0).policy
    record_table(policy, "log.npz", env=lambda: Strict(actions), episodes=20, sample=True)
    with np.load("log.npz") as table:
        action, chance, seen = table["action"], table["probability"], table["observation"][:, 0]
    mean, log_std = policy.outputs(np.eye(4)[seen]).T
    pi = norm(2 * mean, 2 * np.exp(log_std))
    expected = np.select([action == 2, action == -2], [pi.sf(2), pi.cdf(-2)], pi.pdf(action))
    np.testing.assert_allclose(chance, expected, rtol=1e-4)


def test_a_greedy_policy_has_no_probabilities_and_plays_a_built_in_task():
    policy = policy_for({"observation": np.eye(3), "action": [-3.5, 0, 9]})
    assert not record_table(policy, "log.npz", env="Pendulum-v1", steps=5).has_probabilities
    with np.load("log.npz") as table:
        assert table["action"].tolist() == [2] * 5


def test_the_command_records_a_rule_and_overwrites_nothing():
    Path("leaning.py").write_text("def push(observation):\n    return int(observation[2] > 0)\n")
    cli("record", "leaning:push", "--env", "CartPole-v1", "--episodes", "2", "--out", "log.csv")
    log, before = read_data(DataConfig(file="log.csv")), Path("log.csv").read_bytes()
    assert np.array_equal(log.action[:, 0], log.observation[:, 2] > 0)
    assert json.loads(json.dumps(purerl.check_data("log.csv").as_json()))["episodes"] == 2
    with pytest.raises(InputError, match="never overwritten"):
        record_table("random", "log.csv", env="CartPole-v1")
    assert Path("log.csv").read_bytes() == before


MIXED = gs.Tuple([gs.Box(0, 3, (1,)), gs.Discrete(2)])


@pytest.mark.parametrize(
    ("name", "actions", "volume"),
    [
        ("random", MIXED, 6),
        ("sac", MIXED, 6),
        ("ppo", gs.MultiDiscrete([2, 3]), 6),
        ("q-learning", gs.Discrete(3), 3),
    ],
)
def test_inverse_probabilities_average_to_the_size_of_the_action_space(name, actions, volume):
    player = name
    if name != "random":
        agent = purerl.agent_named(name)
        config = agent.config(noise_correlations=(0,)) if name == "sac" else agent.config()
        player = agent.init(config, purerl.describe(gs.Discrete(4), actions), 0).policy
        player = replace(player, epsilon=0.0) if name == "sac" else player
    record_table(player, "log.npz", env=lambda: Strict(actions), steps=600, sample=name != "random")
    assert np.mean(1 / read_data(DataConfig(file="log.npz")).probability) == pytest.approx(volume, rel=0.25)
