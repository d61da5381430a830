"""The C header agrees with `act`, compiles cleanly, tells the truth about its needs, and guards its names."""

import ctypes
import re
import subprocess
from copy import deepcopy
from dataclasses import replace
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl.core.errors import InputError
from purerl.core.nesting import leaf_columns
from purerl.deploy.c_header import export_c
from purerl.envs.spaces import gymnasium_space
from purerl.nn.modules import Activation, Chain, Constants, Dense, LayerNorm
from tests.slow.test_export import MEMORY, parts_of
from tests.support import habits, kinds
from tests.support.cli import cli, cli_json
from tests.support.make import experiment, final

pytestmark = pytest.mark.slow
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Wconversion", "-Wdouble-promotion", "-Wshadow", "-Werror"]
C, CPP = ["gcc", "-std=c99", *WARNINGS], ["g++", "-x", "c++", *WARNINGS]
TYPES = {"float": "f", "double": "d", "unsigned char": "B", "int": "i", "long": "l", "long long": "q"}
BOX, PENDULUM = spaces.Box(-2, 2, (3,)), partial(gymnasium.make, "Pendulum-v1")
NESTED = spaces.Dict(
    a=spaces.Tuple([spaces.Discrete(3, start=-1), BOX]),
    b=spaces.MultiDiscrete([2, 4]),
    c=spaces.MultiBinary(2),
    d=spaces.Box(0, 9, (2,), np.int32),
)


def run(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (0, ""), done.stderr
    return done.stdout


def anything(action=BOX, observation=BOX):
    return lambda: kinds.Anything(deepcopy(action), deepcopy(observation))


def trained(name, env, **changes):
    """After a few steps, with values that are far enough from their first ones to choose all sorts."""
    if name == "ppo":
        chosen = kinds.small(name, None, steps=48, agent__init="fan-in", **changes)
    else:
        chosen = experiment(
            name, steps=100, **changes | ({} if name == "q-learning" else {"agent__hidden": [16]})
        )
    policy, random = final(chosen, env).policy, np.random.default_rng(0)
    if name == "q-learning":
        return replace(policy, q=random.integers(4, size=policy.q.shape).astype(policy.q.dtype))
    name, network = next(iter(policy.model.networks.items()))
    noise = random.normal(0, 0.05, network.parameters.shape).astype(np.float32)
    return policy.with_networks(**{name: replace(network, parameters=network.parameters + noise)})


class Compiled:
    """A header behind a function with the signature that its first comment gives."""

    def __init__(self, policy, masks=False):
        self.text = export_c(policy, "p.h", masks=masks).read_text()
        parameters = re.search(r"void p_act\((.*)\)", self.text)[1]
        self.arguments = [
            re.fullmatch(r"(const )?(.+) (\*?)(\w+)", each).groups() for each in parameters.split(", ")
        ]
        names = ", ".join(name for *_, name in self.arguments)
        Path("act.c").write_text(f'#include "p.h"\nvoid act({parameters}) {{ p_act({names}); }}\n')
        Path("check.c").write_text('#include "p.h"\nint check(void) { return p_self_test(); }\n')
        run(*C, "-O2", "-shared", "-fPIC", "act.c", "check.c", "-o", "p.so", "-lm")
        self.library = ctypes.CDLL(str(Path("p.so").resolve()))
        sizes = {name.lower(): int(n) for name, n in re.findall(r"#define P_(\w+)_SIZE (\d+)", self.text)}
        self.arrays = {name: np.zeros(sizes.get(name, 1), TYPES[kind]) for _, kind, _, name in self.arguments}
        if "memory" in self.arrays:
            self.arrays["next_memory"] = self.arrays["memory"]

    def __call__(self, **inputs):
        for name in inputs.keys() & self.arrays.keys():
            self.arrays[name][:] = inputs[name]
        self.library.act(
            *(
                each.ctypes if name != "reward" else ctypes.c_float(each[0])
                for name, each in self.arrays.items()
            )
        )
        return [each.copy() for name, each in self.arrays.items() if name.startswith("action")]


def raw(observation):
    return np.concatenate([part.ravel() for part in parts_of(observation)], dtype=float)


def assert_agrees(policy, draw=None, masks=False):
    """On 1,000 observations in episodes of 20 steps, through which C carries its own memory."""
    compiled, random, memory = Compiled(policy, masks), np.random.default_rng(0), None
    (space := gymnasium_space(policy.spaces.observation)).seed(0)
    counts, got, expected = policy.spaces.action_counts, [], []
    for step in range(1000):
        observation, mask, reward = draw(random) if draw else space.sample(), None, random.normal(0, 5)
        if "mask" in compiled.arrays:
            mask = np.concatenate([random.permutation(n) <= random.integers(n) for n in counts])
        start = {"memory": 0, "reward": 0} if step % 20 == 0 else {"reward": reward}
        got.append(np.concatenate(compiled(observation=raw(observation), mask=mask, **start)))
        memory = None if "memory" in start else memory
        action, memory = purerl.step(policy, memory, observation, mask=mask, reward=reward)
        expected.append(raw(action))
    got, expected, decoder = np.array(got), np.array(expected), policy.decoder
    assert len(np.unique(expected, axis=0)) > 1
    action = gymnasium_space(policy.spaces.action).sample()
    for part, own in zip(parts_of(action), leaf_columns(policy.spaces.action), strict=True):
        span = decoder.high[own] - decoder.low[own] if decoder.bounded else np.ptp(expected[:, own], axis=0)
        assert (np.abs(got - expected)[:, own] <= 1e-5 * span * (part.dtype.kind == "f")).all()
    assert compiled.library.check() == 0
    run(*CPP, "-fsyntax-only", "check.c")
    assert_needs_are_true(compiled.text)


def assert_needs_are_true(text):
    found = re.findall(r"allow ([\d,]+) bytes, of which ([\d,]+)", text)
    (flash, constants), (stack, _) = ([int(n.replace(",", "")) for n in pair] for pair in found)
    for level in ("-O2", "-Os"):
        run(*C, level, "-fstack-usage", "-c", "act.c")
        code, data, zeros = map(int, run("size", "act.o").split()[6:9])
        frames = [line.split("\t")[1:] for line in Path("act.su").read_text().splitlines()]
        used = sum(int(size) for size, _ in frames)
        assert (data, zeros, {kind for _, kind in frames}) == (0, 0, {"static"})
        assert constants <= code <= flash
        assert used <= stack


@pytest.mark.parametrize(
    ("name", "env", "changes"),
    [
        ("ppo", PENDULUM, {}),
        ("ppo", anything(spaces.Discrete(4, start=-1)), {}),
        ("ppo", anything(), {"agent__activation": "sigmoid"}),
        ("ppo", anything(spaces.Box(-np.inf, np.inf, (2, 2), np.float64)), {"agent__activation": "relu"}),
        ("ppo", anything(), {"agent__levels": 5, "agent__normalize_observations": False}),
        ("ppo", anything(), {"agent__separate_heads": True}),
        ("ppo", anything(), {"agent__separate_heads": True, "agent__levels": 3}),
        ("ppo", anything(NESTED, NESTED), {}),
        ("ppo", anything(NESTED, NESTED), MEMORY),
        ("ppo", kinds.Valves, MEMORY | {"agent__memory_sees_reward": True}),
        ("ppo", kinds.Walk, MEMORY | {"agent__memory_sees_action": False}),
        ("ppo", anything(BOX, spaces.Box(0, 255, (2, 29, 28, 3), np.uint8)), {}),
        ("ppo", partial(kinds.Spot, beside="choice"), MEMORY),
        ("dqn", kinds.Walk, MEMORY),
        ("dqn", PENDULUM, {"agent__levels": 5}),
        ("sac", kinds.Valves, {}),
        ("td3", PENDULUM, MEMORY),
        ("tqc", PENDULUM, {}),
        ("q-learning", "Taxi-v4", {}),
        ("q-learning", "Blackjack-v1", {}),
        ("q-learning", PENDULUM, {"agent__levels": 3}),
    ],
)
def test_c_agrees_with_act_for_every_kind_of_policy(name, env, changes):
    assert_agrees(trained(name, env, **changes))


@pytest.mark.parametrize("name", ["ppo", "dqn", "q-learning"])
def test_c_obeys_a_mask_that_is_added_or_observed(name, tmp_path, monkeypatch):
    assert_agrees(trained(name, anything(spaces.MultiDiscrete([2, 3]))), masks=True)
    (other := tmp_path / "observed").mkdir()  # a library is loaded only once from one path
    monkeypatch.chdir(other)
    policy = trained(name, lambda: habits.Tour("MultiDiscrete"))
    (space := gymnasium_space(policy.spaces.observation)).seed(0)
    assert_agrees(policy, lambda random: space.sample() | {"action_mask": random.permutation(6) // 4})


def test_c_takes_doubles_where_floats_would_lose_the_signal():
    quick = {"steps": 4000, "agent__learning_rate": 0.01, "agent__rollout_steps": 32, "agent__gamma": 0.5}
    policy = final(experiment("ppo", **quick), lambda: habits.Reading(1.7e9, 30)).policy
    assert_agrees(policy, lambda random: 1.7e9 + random.uniform(0, 30, 1))
    assert "const double *observation" in Path("p.h").read_text()


def test_a_number_midway_between_two_points_of_a_table_goes_where_act_sends_it():
    policy = trained("q-learning", anything(spaces.Discrete(9), spaces.Box(-0.7, 0.7, (2,))))
    axis = policy.axes[0]
    assert_agrees(
        policy,
        lambda random: np.float32(axis.low + axis.spacing * random.integers(2 * axis.points, size=2) / 2),
    )


def test_both_targets_take_any_chain_of_the_librarys_modules():
    import onnxruntime

    policy = trained("ppo", anything())
    steps = Constants(size=2, start=0.5), Dense(inputs=5, outputs=6), LayerNorm(centre=False)
    layers = Chain(modules=(*steps, Activation(function="softmax"), Dense(inputs=6, outputs=6)))
    parameters = purerl.init_network(layers, 0).parameters
    policy = policy.with_networks(actor=replace(policy.model.actor, layers=layers, parameters=parameters))
    assert_agrees(policy)
    x = np.float32([[0.1, -1, 2], [1, 0, 0]])
    [actions] = onnxruntime.InferenceSession(purerl.export_onnx(policy, "p.onnx")).run(
        None, {"observation": x}
    )
    assert actions == pytest.approx(np.array([purerl.act(policy, each) for each in x]), abs=1e-5)


def test_the_self_test_notices_a_changed_weight():
    text = export_c(trained("ppo", PENDULUM), "p.h").read_text()
    Path("p.h").write_text(re.sub(r"(p_bias3\[1\] = \{\s+)\S+", r"\g<1>0.9f", text))
    Path("main.c").write_text('#include "p.h"\nint main(void) { return p_self_test() == 0; }\n')
    run(*C, "main.c", "-lm")
    assert run("./a.out") == ""


@pytest.mark.parametrize("compiler", [C, CPP])
def test_any_names_give_policies_that_share_a_program_of_two_files(compiler):
    keys = ["*/ oops /*", "a\nb\\", "??/", "größe", "a b", "a-b", "A_B", "", "int", "act", "weights1", "{0}"]
    space = spaces.Dict(dict.fromkeys(keys, spaces.Box(-1, 1, (1,))))
    policy = trained("ppo", anything(space, space))
    names = {"action.h": "action", "2 größe*.h": "policy_2_gr_e", "腕.h": "policy", "int.h": "int"}
    for name in names:
        export_c(policy, name)
    includes = "".join(f'#include "{name}"\n' for name in [*names, *names])
    tests = " + ".join(f"{prefix}_self_test()" for prefix in names.values())
    Path("other.c").write_text(f"{includes}int other(void) {{ return {tests}; }}\n")
    Path("main.c").write_text(f"{includes}int other(void);\nint main(void) {{ return other() + {tests}; }}\n")
    run(*compiler, "main.c", "other.c", "-lm")
    assert run("./a.out") == ""
    assert re.findall(r"#include.*", Path("int.h").read_text()) == ["#include <math.h>"]


def test_an_export_replaces_only_an_export_and_needs_no_extra(monkeypatch):
    monkeypatch.setattr("purerl.system.commands.find_spec", lambda name: None)
    policy = trained("ppo", PENDULUM)
    assert export_c(policy, "p.h").read_text() == export_c(policy, "p.h").read_text()
    Path("mine.h").write_text("/* Mine. */\n")
    for name, cause in [("mine.h", "not a header that purerl exported"), ("p.c", r"should end in \.h")]:
        with pytest.raises(InputError, match=cause):
            export_c(policy, name)
    with pytest.raises(InputError, match="has no masks"):
        export_c(policy, "p.h", masks=True)
    assert Path("mine.h").read_text() == "/* Mine. */\n"


def test_the_command_writes_either_target_or_both():
    assert "--c policy.h" in cli("export", "ant-ppo", code=2)[1]
    assert "a file of its own" in cli("export", "ant-ppo", "--c", "a.h", "--onnx", "a.h", code=2)[1]
    assert "should end in .h" in cli("export", "ant-ppo", "--c", "a.c", "--onnx", "a.onnx", code=2)[1]
    assert not list(Path().glob("a.*"))
    out, _ = cli("export", "ant-ppo", "--c", "swing.h")
    assert "void swing_act(const float *observation, float *action)" in out
    both = cli_json("export", "ant-ppo", "--c", "a.h", "--onnx", "a.onnx")
    assert sorted(map(str, Path().glob("a.*"))) == [both["c"], both["onnx"]]
