"""Each kind of task after a kill, and on third-party packages."""

import shlex
import signal
from pathlib import Path

import pytest

from tests.support.cli import cli, cli_json, finish, start, wait_for

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("preset", "env"), [("ppo", "Valves"), ("ppo", "walks"), ("ppo-memory", "Valves"), ("ppo", "Spot")]
)
def test_a_killed_run_resumes_to_the_bits_of_an_unbroken_one(preset, env):
    name = f"tests.support.kinds:{env}"
    shared = ["--workers", 1, "--allow", name]
    command = ["run", preset, "--env", name, "--steps", 8000, "--set", "log.checkpoint_seconds=0", *shared]
    process = start(*command, "--out", "killed")
    wait_for(Path("killed/checkpoints/seed-0/last.safetensors").exists)
    process.kill()
    finish(process, -signal.SIGKILL)
    [resumed], [unbroken] = cli_json("resume", "killed", *shared)["runs"], cli_json(*command)["runs"]
    assert resumed["digest"] == unbroken["digest"]


def test_the_advice_on_minigrids_mission_works():
    command = ["run", "ppo", "--env", "minigrid:MiniGrid-DoorKey-5x5-v0", "--steps", 1, "--workers", 1]
    command += ["--set", "eval.episodes=1"]
    _, refusal = cli(*command, "--set", "env.wrappers=minigrid.wrappers:RGBImgPartialObsWrapper", code=2)
    _, said = cli(*command, *shlex.split(refusal[refusal.index("--set") :]))
    assert "56 × 56 pixels with 3 channels" in " ".join(said.split())
