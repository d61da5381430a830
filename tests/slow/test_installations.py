"""purerl in environments of their own: fresh, beside old Gyms, and beside Stable-Baselines3."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

pytestmark = pytest.mark.slow

OLD_TASK = """
import gym, numpy as np

class Forever(gym.Env):
    observation_space = gym.spaces.Dict(x=gym.spaces.Box(0, 1, (1,)), n=gym.spaces.MultiDiscrete([2, 3]))
    action_space = gym.spaces.Discrete(2)
    def seed(self, seed=None):
        self.seeded = True
    def reset(self):
        assert self.seeded
        return {"x": np.ones(1, np.float32), "n": np.array([1, 2])}
    def step(self, action):
        return self.reset(), 1.0, False, {}

gym.register("Forever-v0", entry_point=Forever, max_episode_steps=5)
"""
OLD_CHECK = """
import gym, purerl
def last(*args, **changes):
    *_, snapshot = purerl.train(purerl.configure(purerl.preset("ppo"), changes), *args, workers=2)
    return snapshot
policy = last("old_task:Forever-v0", steps=30_000, **{"agent.gamma": 0.9}).policy
print(gym.__version__, round(purerl.value(policy, {"x": [1.0], "n": [1, 2]}), 1))
wrapped = last("gym:Pendulum-v1", steps=2000, **{"env.wrappers": "gym.wrappers:TimeAwareObservation"})
made = last(lambda: gym.wrappers.TimeAwareObservation(gym.make("Pendulum-v1")), steps=2000)
print(wrapped.digest == made.digest)
"""


@pytest.fixture(autouse=True)
def _outside_the_checkout(_in_a_folder_of_its_own, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    monkeypatch.delenv("VIRTUAL_ENV", raising=False)


def call(*command):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def installed(*requirements):
    """The bin folder of a new environment."""
    call("uv", "venv", "--python", sys.executable, "env")
    call("uv", "pip", "install", "--python", "env", *requirements)
    return Path("env/bin").resolve()


@pytest.fixture
def wheel():
    shutil.copytree(ROOT, "source", ignore=shutil.ignore_patterns(".*", "build", "*.egg-info"))
    call("uv", "build", "--wheel", "source", "--out-dir", "dist")
    shutil.rmtree("source")
    return next(Path("dist").resolve().glob("*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_a_fresh_installation_trains_cartpole_and_says_how_to_get_the_ant(origin, request):
    source = request.getfixturevalue("wheel") if origin == "wheel" else f"git+{ROOT.as_uri()}"
    purerl = installed(source) / "purerl"
    assert json.loads(call(purerl, "run", "cartpole-ppo", "--json"))["runs"][0]["eval_return"] >= 475
    ant = subprocess.run([purerl, "watch", "ant-ppo", "--video", "ant.gif"], capture_output=True, text=True)
    assert ant.returncode == 2
    assert "[bullet]" in ant.stderr
    assert (source.name if origin == "wheel" else source) in ant.stderr
    assert {path.name for path in Path("env").glob("lib/*/site-packages/*")}.isdisjoint(
        {"cli", "tests", "pybullet_data"}
    )


def check_the_main_job(tools):
    """Train, resume, score, plot and film, through the real command."""
    purerl = tools / "purerl"
    ran = json.loads(call(purerl, "run", "cartpole-ppo", "--seeds", 2, "--out", "run", "--json"))
    assert min(run["eval_return"] for run in ran["runs"]) >= 475
    assert "digest" in call(purerl, "resume", "run", "--steps", 160_000)
    assert "greedy return" in call(purerl, "eval", "run")
    assert "--seeds" in call(purerl, "run", "--help")
    call(purerl, "plot", "run")
    call(purerl, "watch", "run", "--video", "film.gif", "--max-steps", 10)
    assert Path("plot.png").stat().st_size > 1000 < Path("film.gif").stat().st_size


def test_the_main_job_runs_at_the_lowest_declared_versions(wheel):
    """The requirements come from the source, since uv lowers only those that it is given directly."""
    tools = installed("--resolution", "lowest-direct", "-r", ROOT / "pyproject.toml")
    call("uv", "pip", "install", "--python", "env", "--no-deps", wheel)
    assert call(tools / "python", "-c", "import pydantic; print(pydantic.VERSION)").strip() == "2.10.3"
    check_the_main_job(tools)


def from_conda_forge(*packages):
    """The Python of a new conda environment."""
    if not shutil.which("micromamba"):
        assert not os.environ.get("CI"), "CI must not skip this test: install micromamba"
        pytest.skip("micromamba is not installed")
    place = Path("conda").resolve()
    call("micromamba", "create", "-y", "-p", place, "--override-channels", "-c", "conda-forge", *packages)
    return place / "bin/python"


def test_the_main_job_runs_on_the_newest_python(wheel):
    python = from_conda_forge("python>=3.14")
    call("uv", "pip", "install", "--python", python, wheel)
    check_the_main_job(python.parent)


def test_conda_forges_pybullet_runs_the_ant_with_no_compiler(wheel):
    python = from_conda_forge("python=3.13", "pybullet")
    call("uv", "pip", "install", "--python", python, "--only-binary", ":all:", f"{wheel}[bullet]")
    scored = json.loads(call(python.parent / "purerl", "eval", "ant-ppo", "--episodes", 2, "--json"))
    assert scored["runs"][0]["mean_return"] > 2500


def test_mypy_finds_a_wrong_call_in_a_users_code(wheel):
    python = installed(wheel) / "python"
    Path("user.py").write_text(
        "import purerl\npurerl.preset('ppo').agent.gamma + 1\npurerl.PPOConfig(gama=1)\npurerl.preset(3)\n"
    )
    found = subprocess.run(
        [sys.executable, "-m", "mypy", "--python-executable", python, "user.py"],
        capture_output=True,
        text=True,
    )
    assert [line.split(":")[1] for line in found.stdout.splitlines() if ": error:" in line] == ["3", "4"]


def check_old_gym(python, version):
    Path("old_task.py").write_text(OLD_TASK)
    assert call(python, "-c", OLD_CHECK).split() == [version, "10.0", "True"]


def test_gym_0_26_beside_numpy_2():
    check_old_gym(sys.executable, "0.26.2")


def test_gym_0_23_and_pybullets_own_old_api(wheel):
    tools = installed(wheel, "gym==0.23.1", "setuptools<81", "pybullet", "pygame-ce")
    check_old_gym(tools / "python", "0.23.1")
    options = ["run", "ppo", "--steps", 1, "--set", "eval.episodes=1", "--json"]
    old, ours = (
        json.loads(call(tools / "purerl", *options, "--env", name))["runs"][0]
        for name in ("gym:AntBulletEnv-v0", "AntPyBulletEnv-v0")
    )
    assert (old["steps"], old["episodes"]) == (ours["steps"], ours["episodes"])


def test_stable_baselines3_evaluates_a_policy_through_the_adapter(wheel):
    call(sys.executable, "-m", "venv", "--without-pip", "env")
    call(
        sys.executable,
        "-m",
        "pip",
        "--python",
        "env/bin/python",
        "install",
        "--no-compile",
        wheel,
        "-r",
        ROOT / "benchmarks/peers/sb3.txt",
    )
    script = """
import purerl
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
*_, last = purerl.train("cartpole-ppo")
envs = make_vec_env("CartPole-v1", 3, seed=0)
for deterministic in (True, False):
    print(evaluate_policy(purerl.Predictor(last.policy), envs, 6, deterministic)[0])
"""
    assert all(float(score) >= 475 for score in call("env/bin/python", "-c", script).split()[-2:])


def test_gym_ids_reach_pybulletgym_where_it_is_installed():
    """It is not on PyPI, so a module of that name stands in for it."""
    Path("old_task.py").write_text(OLD_TASK)
    Path("pybulletgym.py").write_text(
        "import gym\ngym.register('AntPyBulletEnv-v0', entry_point='old_task:Forever')"
    )
    script = "import purerl; print(next(purerl.train('ppo', 'gym:AntPyBulletEnv-v0')).policy.spaces.features)"
    assert call(sys.executable, "-c", script).split() == ["6"]


def test_mypy_accepts_the_example_agents_and_finds_a_wrong_config_or_state():
    Path("user.py").write_text(
        "import purerl as rl\n"
        "rl.Agent(config=rl.PPOConfig, state=rl.PPOState, init=rl.ppo_init, update=rl.ppo_update)\n"
        "rl.Agent(config=rl.TRPOConfig, state=rl.PPOState, init=rl.ppo_init, update=rl.ppo_update)\n"
        "rl.Agent(config=rl.PPOConfig, state=rl.Learner, init=rl.init_learner, update=rl.ppo_update)\n"
        "rl.Agent(config=rl.QConfig, state=rl.QState, init=rl.q_init, update=rl.trpo_update)\n"
    )
    files = ["user.py", ROOT / "examples/a2c.py", ROOT / "examples/quadratic_ppo.py"]
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", *files]
    found = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"MYPYPATH": str(ROOT)})
    errors = {tuple(line.split(":")[:2]) for line in found.stdout.splitlines() if ": error:" in line}
    assert errors == {("user.py", line) for line in "345"}, found.stdout
