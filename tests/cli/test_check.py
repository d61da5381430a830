"""`purerl check`, as a real process."""

import json

import pytest

from tests.support.cli import cli


@pytest.mark.slow
def test_check_prints_what_it_found_and_a_command_that_works():
    env = "tests.support.habits:OneBoard"
    found = json.loads(cli("check", env, "--set", "env.kwargs.length=4", "--json")[0])
    assert found["command"] == f"purerl run --env {env} --set env.kwargs.length=4 --set env.copies=1"
    assert "share state" in found["summary"]["Copies"]
    assert found["summary"]["Actions"] == "Discrete(2)"
    cli(*found["command"].split()[1:], "--steps", 1)
