"""An agent's setting that would do nothing."""

from pathlib import Path

import pytest

import purerl
from purerl import InputError
from tests.support.make import experiment


@pytest.mark.parametrize(
    ("preset", "changes", "cause"),
    [
        ("ppo", {"agent__kl_target": 0.02}, "kl_target would have no effect.*agent.target_kl"),
        ("ppo", {"agent__initial_log_std": -1}, "initial_log_std would have no effect.*discrete"),
        ("reinforce", {"agent__baseline": False, "agent__value_weight": 2}, "agent.baseline is false"),
        ("dqn", {"agent__relabel": 0.5}, "no achieved_goal"),
        ("ppo", {"env__copies": 1, "agent__envs": 4}, "agent.envs would have no effect"),
    ],
)
def test_a_setting_changed_to_no_effect_is_refused(preset, changes, cause):
    with pytest.raises(InputError, match=cause):
        purerl.run(experiment(preset, "CartPole-v1", **changes))


def test_so_is_one_in_a_file_but_a_runs_own_settings_always_run_again():
    Path("mine.toml").write_text('steps = 1\nenv = "CartPole-v1"\nagent.kl_target = 0.02\n')
    with pytest.raises(InputError, match="kl_target would have no effect"):
        purerl.run("mine.toml")
    first = purerl.run(
        experiment("cartpole-ppo-classic", agent__objective="unclipped", episodes=2), workers=1
    )
    assert purerl.run(first.out / "config.toml", workers=1).runs == first.runs
