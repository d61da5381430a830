"""Our Ant against the stock one, and pybulletgym's names."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from PIL import Image

import purerl
from purerl import EnvConfig
from purerl.classic import figures
from purerl.envs.making import make_env
from tests.support.cli import cli_json
from tests.support.make import experiment, final, flat

pytestmark = pytest.mark.slow
SMALL = {
    "steps": 600,
    "agent__envs": 3,
    "agent__rollout_steps": 50,
    "agent__batch_size": 50,
    "eval__episodes": 1,
}


def opened(name, **kwargs):
    return closing(make_env(EnvConfig(id=name, kwargs=kwargs)))


@pytest.mark.parametrize("driver", ["random", "walking", "limp"])
def test_the_same_seed_and_actions_give_the_stock_ants_observations_and_rewards(driver):
    policy, random = purerl.load_policy("ant-ppo"), np.random.default_rng(0)
    with (
        opened("purerl/Ant-v0") as ours,
        opened("AntBulletEnv-v0") as stock,
        opened("purerl/Ant-v0", reward="report") as report,
    ):
        steps, over = 0, True
        while steps < 1000:
            if over:
                observation, expected, _ = (env.reset(seed=steps)[0] for env in (ours, stock, report))
                assert np.allclose(observation, expected, rtol=0, atol=1e-4)
            action = random.uniform(-1, 1, 8).astype(np.float32) * (driver == "random")
            action = purerl.act(policy, observation) if driver == "walking" else action
            (observation, reward, *ends, info), (expected, *theirs, _) = ours.step(action), stock.step(action)
            assert np.allclose([*observation, reward, *ends], [*expected, *theirs], rtol=0, atol=1e-4)
            alive, progress, *_ = stock.unwrapped.rewards
            assert report.step(action)[1] == pytest.approx(max(alive, 0) + progress, abs=1e-4)
            x, y, _ = stock.unwrapped.robot.body_real_xyz
            assert info["distance"] == pytest.approx(1000 - np.hypot(1000 - x, y))
            steps, over = steps + 1, any(ends)


@pytest.mark.parametrize("name", ["purerl:purerl/Ant-v0", "purerl/CartPole-v0", "purerl/CartPole-v1"])
def test_the_built_in_environments_pass_gymnasiums_checker(name):
    with closing(gymnasium.make(name)) as env:
        check_env(env.unwrapped)
        assert env.spec.max_episode_steps in (200, 500, 1000)


def test_batched_single_and_shared_out_ants_train_to_the_same_bits():
    chosen = experiment("ant-ppo", **SMALL)
    expected = final(chosen)
    assert final(chosen, "AntPyBulletEnv-v0", workers=2) == expected
    assert final(chosen, workers=3) == expected
    assert final(chosen, lambda: gymnasium.make("purerl/Ant-v0")) == expected


def test_an_ant_in_mid_stride_resumes_exactly(caplog):
    constant = SMALL | {"agent__schedule": "constant", "env__kwargs__max_episode_steps": 70}
    purerl.run(experiment("ant-ppo", **constant), out="run")
    assert (
        purerl.resume("run", steps=1200).runs[0].digest
        == final(experiment("ant-ppo", **constant), steps=1200).digest
    )
    assert "replay" not in caplog.text


def test_every_task_of_the_port_answers_to_pybulletgyms_name_on_a_private_quiet_engine():
    script = """
import gymnasium, pybullet, purerl, pybullet_envs_gymnasium, sys
real = pybullet.connect
def connect(mode, **options):
    assert mode == pybullet.DIRECT
    return real(mode, **options)
pybullet.connect = connect
names = [name.replace("BulletEnv", "PyBulletEnv") for name in gymnasium.registry if "BulletEnv" in name]
tiny = purerl.configure(purerl.preset("ppo"), {"agent.envs": 1, "agent.rollout_steps": 128})
trained = sum(next(purerl.train(tiny, name)).steps == 128 for name in names)
print("trained", trained, "of", len(names), file=sys.stderr)
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "trained 13 of 13" in done.stderr, done.stderr
    assert done.stdout == ""


def test_the_shipped_ant_walks_in_the_stock_environment_and_on_film():
    assert purerl.evaluate(purerl.load_policy("ant-ppo"), "AntBulletEnv-v0", episodes=3).mean_return >= 3700
    assert cli_json("eval", "ant-ppo", "--episodes", 2)["runs"][0]["mean_distance"] > 2 * 19.7
    purerl.watch("ant-ppo", "ant.gif", max_steps=8)
    assert Image.open("ant.gif").n_frames == 5


def test_ten_episodes_of_the_reports_ant_give_its_figures(monkeypatch):
    monkeypatch.setattr(figures, "STAGES", (1, 3000))
    monkeypatch.setattr(figures, "STEPS", 30)
    result = purerl.reproduce("ant", episodes=10, out="out")
    assert [path.stem for path in result.figures] == ["figure-16", "figure-17", "figure-18", "gaits"]
    with Image.open("out/gaits.gif") as film:
        assert (film.width, film.n_frames > 5) == (2 * figures.WIDTH, True)
    assert len(Path("out/distance.csv").read_text().splitlines()) == 1 + 5
    assert flat(purerl.load_policy("out/runs/ant")).shape == (
        8,
        (29 * 20 + 21 * 5) + (29 * 20 + 21),
    )
