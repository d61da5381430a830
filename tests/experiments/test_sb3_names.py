"""A name of Stable-Baselines3's leads to ours."""

import re

import pytest

import purerl
from purerl.experiments.overrides import SB3_NAMES, setting_paths
from tests.conftest import ROOT
from tests.support.make import AGENTS


@pytest.mark.parametrize(
    ("preset", "theirs", "ours"),
    [
        ("ppo", "agent.n_steps", "agent.rollout_steps"),
        ("ppo", "ent_coef", "agent.entropy_bonus"),
        ("sac", "agent.ent_coef", "agent.temperature"),
        ("trpo", "agent.target_kl", "agent.max_kl"),
        ("ppo", "agent.policy_kwargs.log_std_init", "agent.initial_log_std"),
        ("dqn", "exploration_fraction", "agent.epsilon_schedule.until"),
        ("td3", "total_timesteps", "steps"),
    ],
)
def test_the_error_offers_the_setting_of_this_agent(preset, theirs, ours):
    with pytest.raises(purerl.InputError, match=f"Stable-Baselines3's. Did you mean '{ours}'"):
        purerl.configure(purerl.preset(preset), {theirs: 1})


def test_every_name_that_is_offered_exists_and_is_in_the_guide():
    known = {*setting_paths(purerl.Experiment)}
    known |= {path for agent in AGENTS.values() for path in setting_paths(agent.config, "agent.")}
    guide = set(re.findall(r"`([\w.]+)", (ROOT / "docs/from-stable-baselines3.md").read_text("utf-8")))
    for theirs, ours in SB3_NAMES.items():
        assert {*ours.split()} <= known
        assert {theirs, *ours.split()} <= guide
