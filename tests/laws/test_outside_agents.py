"""Agents from outside the package get all that purerl's own get."""

import inspect
import json
import os
import re
import runpy
import shutil
import subprocess
import sys
import typing
from dataclasses import is_dataclass, replace
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl import InputError
from tests.conftest import ROOT
from tests.support.cli import cli, cli_json
from tests.support.make import agent_config, experiment, final, interrupted, random_rollout, random_state

SMALL = {"hidden": [16], "learning_rate": 0.02, "envs": 8}
NOTEBOOK = """
from dataclasses import replace
import numpy as np
import purerl as rl

@rl.settings
class Config(rl.PPOConfig):
    rollout_steps: int = 32
    memory: int = 2

@rl.record
class State(rl.PPOState):
    past: tuple[rl.Network, ...]

def init(config, spaces, key):
    state = rl.ppo_init(config, spaces, key)
    fields = {name: getattr(state, name) for name in ("policy", "optimizer", "running_return", "penalty")}
    return State(**fields, past=(state.policy.model.critic,) * config.memory)

def update(config, state, rollout, *, key, progress):
    state, metrics = rl.ppo_update(config, state, rollout, key=key, progress=progress)
    metrics["oldest"] = state.past[0].parameters.sum(axis=-1)
    return replace(state, past=(*state.past[1:], state.policy.model.critic)), metrics

AGENT = rl.Agent(config=Config, state=State, init=init, update=update)
constant = {"env.id": "purerl/CartPole-v0", "agent.name": AGENT, "agent.schedule": "constant", "seeds": 2}
chosen = rl.configure(rl.preset("ppo"), constant)
whole = rl.run(chosen, steps=1500, out="whole", workers=1)
rl.run(chosen, steps=700, out="run", workers=2)
resumed = rl.resume("run", steps=1500, agent=AGENT, workers=1)
assert [each.digest for each in resumed.runs] == [each.digest for each in whole.runs]
assert open("run/metrics.csv").read() == open("whole/metrics.csv").read()
"""


@pytest.fixture
def examples():
    for name in ("a2c", "quadratic_ppo"):
        shutil.copy(ROOT / f"examples/{name}.py", ".")
    yield
    for name in ("a2c", "quadratic_ppo"):
        sys.modules.pop(name, None)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [("a2c", {"rollout_steps": 4}), ("quadratic_ppo", {"rollout_steps": 8, "batch_size": 32, "epochs": 2})],
)
def test_each_example_keeps_the_laws(name, settings):
    agent = runpy.run_path(str(ROOT / f"examples/{name}.py"))["AGENT"]
    assert len(purerl.check_agent(agent, SMALL | settings, steps=5000)) == 7


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings", "steps"),
    [
        ("n_step_sarsa", {"envs": 1}, 8000),
        ("prioritised_replay", SMALL | {"rollout_steps": 8, "batch_size": 32}, 3000),
    ],
)
def test_sarsa_and_prioritised_replay_take_under_60_lines_and_keep_the_laws(name, settings, steps):
    example = ROOT / f"examples/{name}.py"
    assert len(example.read_text("utf-8").splitlines()) < 60
    assert len(purerl.check_agent(runpy.run_path(str(example))["AGENT"], settings, steps=steps)) == 6


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ddpg", "expected_sarsa"])
def test_the_examples_with_replay_keep_the_laws(name):
    agent = runpy.run_path(str(ROOT / f"examples/{name}.py"))["AGENT"]
    kept = purerl.check_agent(agent, SMALL | {"rollout_steps": 8, "batch_size": 32}, steps=3000)
    assert "a time limit is not an ending" in kept


def test_a_changed_loss_takes_under_30_lines_and_has_the_gradient_that_it_claims():
    example, random = ROOT / "examples/quadratic_ppo.py", np.random.default_rng(0)
    assert len(example.read_text("utf-8").splitlines()) < 30
    config = agent_config(name="ppo", hidden=[3], rollout_steps=2, batch_size=16)
    policy = random_state(config, spaces.Discrete(3), random).policy
    advantage, actor = random.normal(size=(2, 8)), policy.model.actor
    batch = purerl.samples_of(
        policy, random_rollout(config, policy, random), advantage=advantage, target=advantage
    )
    loss = runpy.run_path(str(example))["quadratic_loss"]
    assert purerl.check_gradient(
        lambda at: loss(config, replace(actor, parameters=at), batch, clip=0.2, penalty=0),
        1.1 * actor.parameters,
    )


def leaks_across_seeds(config, state, rollout, **options):
    return purerl.ppo_update(
        config, state, replace(rollout, reward=rollout.reward - rollout.reward.mean()), **options
    )


def draws_on_its_own(config, state, rollout, *, key, progress):
    return purerl.ppo_update(config, state, rollout, key=np.random.randint(2**31), progress=progress)


def ends_at_a_time_limit(config, state, rollout, **options):
    return purerl.ppo_update(config, state, replace(rollout, terminated=rollout.done), **options)


@pytest.mark.parametrize(
    ("update", "law"),
    [
        (leaks_across_seeds, "alone as among others"),
        (draws_on_its_own, "is pure"),
        (ends_at_a_time_limit, "time limit"),
    ],
)
def test_the_laws_name_what_a_faulty_agent_breaks(update, law):
    agent = purerl.Agent(config=purerl.PPOConfig, state=purerl.PPOState, init=purerl.ppo_init, update=update)
    with pytest.raises(AssertionError, match=f"Broken: [^:]*{law}"):
        purerl.check_agent(agent, SMALL | {"rollout_steps": 8, "batch_size": 32, "epochs": 1}, steps=1000)


@pytest.mark.slow
def test_an_agent_in_the_current_folder_trains_and_its_policy_needs_no_code(examples):
    options = ["--env", "CartPole-v1", "--set", "agent.name=a2c:AGENT", "--set", "agent.gae_lambda=0.8"]
    ran = cli_json("run", "ppo", *options, "--steps", 3000, "--seeds", 2, "--workers", 2, "--out", "run")
    chosen = experiment(
        "ppo", "CartPole-v1", agent__name="a2c:AGENT", agent__gae_lambda=0.8, steps=3000, seeds=2
    )
    interrupted(chosen, "broken")
    assert [run.digest for run in purerl.resume("broken", workers=1).runs] == [
        run["digest"] for run in ran["runs"]
    ]
    swept = purerl.sweep(
        purerl.configure(chosen, {"steps": 200}),
        {"agent.name": ["a2c:AGENT", "quadratic_ppo:AGENT", "trpo"]},
        workers=1,
    )
    assert (len(swept.comparison.groups), swept.failed) == (3, ())
    del sys.modules["a2c"]
    Path("a2c.py").write_text("raise SystemExit('it was imported')")
    assert purerl.digest(purerl.load_policy("run")) == ran["runs"][0]["digest"]
    assert purerl.evaluate_run("run")[0].mean_return == ran["runs"][0]["eval_return"]
    assert purerl.compare(["run", "broken"]).pairs[0].probability == 0.5


def test_an_outside_agent_can_have_separate_heads(examples):
    changes = {"agent__name": "a2c:AGENT", "agent__separate_heads": True, "steps": 200}
    assert final(experiment("ppo", "MatrixAction", **changes)).policy.heads == 6


@pytest.mark.slow
def test_a_record_from_a_script_gets_workers_and_resumes_with_a_tuple_of_networks():
    Path("notebook.py").write_text(NOTEBOOK)
    done = subprocess.run([sys.executable, "notebook.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert len(purerl.evaluate_run("run")) == 2
    with pytest.raises(InputError, match=r"defined in a script or a notebook.*agent="):
        purerl.resume("run", steps=3000)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"agent__name": "a2c:AGNET"}, "Did you mean 'AGENT'"),
        ({"agent__name": "a2c:a2c_update"}, "is no purerl.Agent"),
        ({"agent__name": "nowhere:AGENT"}, "no module 'nowhere'"),
        ({"agent__name": "a2c:AGENT", "agent__gae_lamda": 1}, "Did you mean 'gae_lambda'"),
    ],
)
def test_a_wrong_name_or_setting_is_refused(examples, changes, cause):
    with pytest.raises(InputError, match=cause):
        purerl.train(experiment("ppo", "CartPole-v1", **changes))


@pytest.mark.parametrize("name", ["this:AGENT", "run.smuggled:AGENT"])
def test_a_strangers_folder_cannot_run_code_as_its_agent(name):
    purerl.run("cartpole-ppo", steps=1, out="run", workers=1)
    Path("run/smuggled.py").write_text("raise SystemExit('it ran')")
    config = Path("run/config.toml")
    config.write_text(config.read_text().replace('name = "ppo"', f'name = "{name}"'))
    with pytest.raises(InputError, match="as its agent, which a settings file may not call"):
        purerl.resume("run", steps=9000)
    assert len(purerl.evaluate_run("run")) == 1
    assert "this" not in sys.modules


def own_types(hint):
    if inspect.isclass(hint) and hint.__module__.startswith("purerl"):
        yield hint
    for part in (*typing.get_args(hint), *filter(None, [typing.get_origin(hint)])):
        for each in part if isinstance(part, list) else [part]:
            yield from own_types(each)


def test_every_type_in_a_public_signature_or_record_is_public():
    public = [getattr(purerl, name) for name in purerl.__all__]
    described = [
        each for each in public if inspect.isfunction(each) or (inspect.isclass(each) and is_dataclass(each))
    ]
    used = {
        kind
        for each in described
        for hint in typing.get_type_hints(each).values()
        for kind in own_types(hint)
    }
    assert {kind.__name__ for kind in used if kind not in public} == set()


OWN_POLICY = """
from typing import Literal
import purerl as rl

@rl.record
class Timid(rl.NetworkPolicy):
    kind: Literal["timid"] = "timid"

    def decide(self, outputs, noise, mask):
        return super().decide(outputs, noise, mask) / 2

def init(config, spaces, key):
    state = rl.ppo_init(config, spaces, key)
    policy = Timid(**rl.fields_of(state.policy) | {"kind": "timid"})
    return rl.PPOState(**rl.fields_of(state) | {"policy": policy})

AGENT = rl.Agent(config=rl.PPOConfig, state=rl.PPOState, init=init, update=rl.ppo_update)
"""


@pytest.mark.slow
def test_a_policy_of_an_outside_type_loads_once_its_code_is_allowed():
    Path("timid.py").write_text(OWN_POLICY)
    ran = cli_json(
        "run",
        "ppo",
        "--env",
        "Pendulum-v1",
        "--set",
        "agent.name=timid:AGENT",
        "--steps",
        500,
        "--out",
        "run",
    )
    Path("elsewhere").mkdir()
    there = {"cwd": "elsewhere", "env": os.environ | {"PYTHONPATH": str(Path.cwd())}}
    advice = cli("eval", "../run", code=2, **there)[1]
    assert "damaged" not in advice
    allowed = re.search(r"--allow (\S*\w)", advice)[1]
    scored = json.loads(cli("eval", "../run", "--allow", allowed, "--json", **there)[0])
    assert scored["runs"][0]["mean_return"] == ran["runs"][0]["eval_return"]
