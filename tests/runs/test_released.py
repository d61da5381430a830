"""What a release of purerl stored or documented keeps working. Never regenerate these fixtures."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium.spaces import flatten, unflatten

import purerl
from purerl.envs.spaces import gymnasium_space
from tests.conftest import ROOT
from tests.support.pages import run_examples

STORED = ROOT / "tests/fixtures/format-1"
ACTIONS = json.loads((STORED / "actions.json").read_text())
PLAYED = json.loads((STORED.with_name("format-2") / "actions.json").read_text())
PAGES = sorted(STORED.parent.glob("docs-*/*"))


@pytest.mark.parametrize("name", ACTIONS)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_released_policy_acts_as_it_did(name, saved_again):
    policy = purerl.load_policy(STORED / name)
    if saved_again:
        purerl.save_policy(policy, "again.safetensors")
        policy = purerl.load_policy("again.safetensors")
    for key, then in enumerate(ACTIONS[name]):
        found = [purerl.act(policy, then["observation"]), purerl.act(policy, then["observation"], key)]
        np.testing.assert_allclose(found, [then["greedy"], then["sampled"]], rtol=1e-5, atol=1e-6)
        assert then["value"] is None or purerl.value(policy, then["observation"]) == pytest.approx(
            then["value"], rel=1e-4
        )


@pytest.mark.parametrize("name", PLAYED)
@pytest.mark.parametrize("saved_again", [False, True])
def test_a_policy_of_format_2_acts_as_it_did(name, saved_again):
    policy, memory = purerl.load_policy(STORED.with_name("format-2") / name), None
    if saved_again:
        purerl.save_policy(policy, "again.safetensors")
        policy = purerl.load_policy("again.safetensors")
    seen, done = map(gymnasium_space, (policy.spaces.observation, policy.spaces.action))
    mask = np.ones(policy.spaces.mask_size, bool) if policy.spaces.masks == "given" else None
    for key, then in enumerate(PLAYED[name]):
        observation = unflatten(seen, np.array(then["features"]))
        sampled, _ = purerl.step(policy, memory, observation, key, mask=mask, reward=1.0)
        greedy, memory = purerl.step(policy, memory, observation, mask=mask, reward=1.0)
        found = [flatten(done, greedy), flatten(done, sampled)]
        np.testing.assert_allclose(found, [then["greedy"], then["sampled"]], rtol=1e-5, atol=1e-6)
        if then["value"] is not None:
            assert purerl.value(policy, observation, mask=mask) == pytest.approx(then["value"], rel=1e-4)


@pytest.mark.parametrize(
    "stored",
    [each.parent for each in sorted(STORED.parent.glob("format-*/*/config.toml"))],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_a_stored_run_opens_whole_and_resumes(stored, caplog):
    shutil.copytree(stored, "run")
    [recorded] = json.loads(Path("run/result.json").read_text())["runs"]
    assert purerl.digest(purerl.load_policy("run")) == recorded["digest"]
    assert purerl.evaluate_run("run")[0].mean_return == pytest.approx(recorded["eval_return"], rel=0.05)
    assert purerl.load_policy("run", best=True).spaces == purerl.load_policy("run").spaces
    assert purerl.compare(["run"]).groups[0].iqm == recorded["eval_return"]
    assert purerl.resume("run", steps=2 * recorded["steps"], workers=1).runs[0].from_step == recorded["steps"]
    assert Path("run/episodes.csv").read_text().startswith((stored / "episodes.csv").read_text())
    assert "dropped" not in caplog.text


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_the_released_manuals_examples_run(page):
    run_examples(page)


def test_a_stored_sac_keeps_its_pace_and_its_actors_weight_on_entropy():
    shutil.copytree(STORED.with_name("format-2") / "sac", "run")
    steps = json.loads(Path("run/result.json").read_text())["runs"][0]["steps"]
    config = purerl.resume("run", steps=2 * steps, workers=1).experiment.agent
    assert (config.random_steps, config.actor_entropy * config.temperature) == (None, pytest.approx(0.03))
    before, after = (
        np.genfromtxt(folder / "metrics.csv", delimiter=",", names=True, ndmin=1)["temperature"][-1]
        for folder in (STORED.with_name("format-2") / "sac", Path("run"))
    )
    assert 3 * after == pytest.approx(before, rel=0.3)
