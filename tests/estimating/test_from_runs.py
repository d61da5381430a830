"""The estimate with which a run from a log ends."""

from pathlib import Path

import pytest

import purerl
from tests.support.cli import cli_json
from tests.support.make import ENVS, experiment


def test_a_run_from_a_log_ends_with_the_estimate_that_the_command_gives():
    purerl.record_table("random", "log.csv", env=f"{ENVS}:Coin", episodes=100)
    chosen = experiment("offline", steps=160, agent__gamma=0.5, agent__hidden=[16], agent__learning_rate=0.01)
    result = purerl.run(chosen, data="log.csv", out="run", workers=1)
    assert result.runs[0].estimate.estimate == pytest.approx(10, abs=1e-3)
    assert "that it held back" in str(result)
    assert cli_json("estimate", "run", "--data", "log.csv") == result.runs[0].estimate.as_json()
    assert "estimate" in Path("run/result.json").read_text()
    purerl.run(chosen, f"{ENVS}:Coin", data="log.csv", out="all", workers=1)
    with pytest.raises(purerl.InputError, match="all of this log"):
        purerl.estimate("all", "log.csv")
