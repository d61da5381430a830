"""ONNX, TensorBoard, films and windows."""

from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings, strategies as st

import purerl
from purerl.envs.adapters.values import mask_for
from purerl.envs.spaces import gymnasium_space
from purerl.runs.disk.folder import Folder
from tests.support import envs, kinds
from tests.support.cli import cli
from tests.support.make import action_spaces, experiment, final, observation_spaces

pytestmark = pytest.mark.slow


def raw_numbers(space, observation):
    if isinstance(space, spaces.Dict | spaces.Tuple):
        keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
        return np.concatenate([raw_numbers(space[key], observation[key]).ravel() for key in keys])
    return np.asarray(observation, np.float32)


def run_onnx(path, **inputs):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path, full_check=True)
    return onnxruntime.InferenceSession(path).run(None, inputs)[0]


def assert_agrees(policy, space, random, masks):
    space.seed(0)
    observations = [space.sample() for _ in range(40)]
    inputs = {"observation": np.array([raw_numbers(space, each) for each in observations])}
    if masks := masks and policy.spaces.mask_size > 0:
        inputs["mask"] = random.random((40, policy.spaces.mask_size)) < 0.5
        inputs["mask"][:, np.cumsum(policy.spaces.action.counts) - 1] = True
    exported = run_onnx(str(purerl.export_onnx(policy, "policy.onnx", masks=masks)), **inputs)
    expected = np.array(
        [purerl.act(policy, x, mask=inputs["mask"][i] if masks else None) for i, x in enumerate(observations)]
    )
    assert (exported.shape, exported.dtype) == (expected.shape, expected.dtype)
    assert np.allclose(exported, expected, rtol=1e-5, atol=1e-4)


@settings(max_examples=80)
@given(
    observation_spaces,
    action_spaces,
    st.sampled_from(["tanh", "relu", "sigmoid"]),
    st.booleans(),
    st.booleans(),
)
def test_onnx_agrees_with_act_on_any_spaces(observation_space, action_space, activation, heads, masks):
    heads = heads and not isinstance(action_space, spaces.MultiDiscrete)
    changes = {"agent__activation": activation, "agent__separate_heads": heads, "agent__init": "fan-in"}
    chosen = experiment(
        "ppo", steps=1, agent__rollout_steps=4, agent__batch_size=8, agent__hidden=[5], **changes
    )
    policy = final(chosen, lambda: envs.Shaped(observation_space, action_space)).policy
    assert_agrees(policy, observation_space, np.random.default_rng(0), masks)


@pytest.mark.parametrize(
    ("name", "env", "changes"),
    [
        ("cartpole-q", "purerl/CartPole-v0", {}),
        ("cartpole-reinforce", "purerl/CartPole-v0", {}),
        ("q-learning", "Taxi-v4", {}),
        ("q-learning", "Blackjack-v1", {}),
        ("q-learning", "ManyChoices", {}),
        ("q-learning", "Pendulum-v1", {"agent__levels": 3}),
        ("ant-ppo-classic", None, {}),
        ("ant-ppo", None, {"agent__levels": 5, "agent__envs": 4}),
    ],
)
def test_onnx_agrees_with_act_for_every_kind_of_policy(name, env, changes):
    policy = final(experiment(name, env, steps=1000, **changes)).policy
    space = gymnasium_space(policy.spaces.observation)
    assert_agrees(
        policy, spaces.Box(-0.5, 0.5, (4,)) if "cartpole" in name else space, np.random.default_rng(0), True
    )


def session_of(policy):
    import onnx
    import onnxruntime

    onnx.checker.check_model(path := str(purerl.export_onnx(policy, "policy.onnx")), full_check=True)
    return onnxruntime.InferenceSession(path)


def parts_of(action):
    if isinstance(action, dict | tuple):
        return [
            leaf
            for part in (action.values() if isinstance(action, dict) else action)
            for leaf in parts_of(part)
        ]
    return [np.asarray(action)]


def assert_agrees_over_an_episode(policy, env):
    """The model carries its own memory, so a fault in that would grow."""
    session, (observation, info) = session_of(policy), env.reset(seed=1)
    shapes = {each.name: each.shape[1:] for each in session.get_inputs()}
    memory, reward, over = None, 0.0, False
    known = {"memory": np.zeros(shapes.get("memory", 0), np.float32)}
    while not over:
        mask = info.get("action_mask")
        known |= {
            "observation": raw_numbers(env.observation_space, observation),
            "reward": np.float32(reward),
        }
        known["mask"] = mask_for(policy.spaces, None, mask)
        outputs = session.run(None, {name: np.array([known[name]] * 2) for name in shapes})
        action, memory = purerl.step(policy, memory, observation, mask=mask, reward=reward)
        if "memory" in shapes:
            known["memory"] = outputs.pop()[1]
            assert np.allclose(
                known["memory"],
                memory[policy.sees_reward : policy.memory.inputs + policy.memory.size],
                atol=1e-4,
            )
        for exported, expected in zip(outputs, parts_of(action), strict=True):
            assert (exported.shape[1:], exported.dtype) == (expected.shape, expected.dtype)
            assert np.allclose(exported, expected, rtol=1e-5, atol=1e-4)
        observation, reward, terminated, truncated, info = env.step(action)
        over = terminated or truncated


MEMORY = {"agent__memory": 5, "agent__memory_steps": 4}
WIDE = {"steps": 1, "agent__init": "fan-in"}


@given(kinds.nested_action_spaces, st.booleans())
def test_onnx_gives_each_part_of_a_nested_action(space, remembers):
    policy = final(
        kinds.small("ppo", None, **WIDE, **MEMORY if remembers else {}), lambda: kinds.Anything(space)
    ).policy
    assert_agrees_over_an_episode(policy, kinds.Anything(space))


@pytest.mark.parametrize(
    ("env", "changes"),
    [
        (kinds.Valves, {}),
        (kinds.Valves, MEMORY | {"agent__memory_sees_reward": True}),
        (kinds.Walk, MEMORY | {"agent__memory_sees_action": False}),
        (partial(gymnasium.make, "Pendulum-v1"), MEMORY),
        (kinds.Spot, {}),
        (partial(kinds.Spot, True, "vector"), {}),
        (partial(kinds.Spot, beside="choice"), MEMORY),
    ],
)
def test_onnx_agrees_over_a_whole_episode_of_each_kind(env, changes):
    assert_agrees_over_an_episode(final(kinds.small("ppo", None, **WIDE, **changes), env).policy, env())


@pytest.mark.parametrize("shape", [(84, 84, 4), (3, 30, 41), (2, 29, 28, 3), (9, 9)])
def test_onnx_convolves_as_the_library_does(shape):
    env = partial(kinds.Anything, spaces.Box(-9, 9, (4,)), spaces.Box(0, 255, shape, np.uint8))
    assert_agrees_over_an_episode(final(kinds.small("ppo", None, **WIDE), env).policy, env())


def test_onnx_agrees_for_dqn_on_images_and_for_a_policy_from_a_vector_environment():
    assert_agrees_over_an_episode(final("dqn", kinds.Spot, steps=1).policy, kinds.Spot())
    assert_agrees_over_an_episode(final(kinds.small("ppo", "walks", **WIDE)).policy, kinds.Walk())


def test_watch_carries_the_memory_and_films_a_vectors_first_row():
    vector = {"id": "CartPole-v1", "num_envs": 3, "vectorization_mode": "sync"}
    chosen = kinds.small("ppo", None, env__id="gymnasium:make_vec", env__kwargs=vector, **WIDE, **MEMORY)
    purerl.run(chosen, out="run", workers=1)
    filmed = purerl.watch("run", "film.gif", allow=[chosen.env.id])
    played = purerl.evaluate(purerl.load_policy("run"), "CartPole-v1", episodes=1, seed=0)
    assert (filmed.steps,) == played.lengths


def test_the_export_command_writes_the_shipped_ant():
    cli("export", "ant-ppo", "--onnx", "ant.onnx")
    x = np.random.default_rng(0).normal(0, 0.3, (100, 28)).astype(np.float32)
    policy = purerl.load_policy("ant-ppo")
    assert np.allclose(run_onnx("ant.onnx", observation=x), [purerl.act(policy, row) for row in x], atol=1e-4)


def test_tensorboards_own_reader_finds_each_logged_value_once_even_after_resuming():
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    cli("run", "cartpole-ppo", "--steps", 4000, "--seeds", 2, "--tensorboard", "--out", "run")
    purerl.resume("run", steps=8000, workers=1)
    events = EventAccumulator("run/tensorboard/seed-1").Reload()
    for log, name in zip(Folder("run").logs, ("return", "eval_return", "entropy"), strict=True):
        logged = [(step, value) for seed, step, value in log.read("seed", "step", name) if seed == 1]
        assert np.allclose(
            [(each.step, each.value) for each in events.Scalars(f"{log.path.stem}/{name}")], logged
        )


def test_any_environment_that_renders_goes_to_an_mp4_or_a_window(monkeypatch):
    import imageio_ffmpeg

    purerl.run(experiment("ppo", "Pendulum-v1", steps=1), out="run", workers=1)
    filmed = purerl.watch("run", "a film.mp4", max_steps=9)
    assert imageio_ffmpeg.count_frames_and_secs(str(Path("a film.mp4")))[0] == 10
    monkeypatch.setenv("DISPLAY", "none")  # SDL's dummy driver stands in for a screen
    assert purerl.watch("run", max_steps=9) == filmed


def test_export_says_in_which_order_a_dicts_parts_go():
    purerl.run(experiment("ppo", "Nested", steps=1), out="run", workers=1)
    out, err = cli("export", "run", "--onnx", "model.onnx")
    assert "[batch, 7], in the order ['noise'] (4), ['inner'][0] (2), ['inner'][1] (1)" in out
    assert "mask" not in out + err


@pytest.mark.parametrize(
    ("name", "env", "changes"),
    [
        ("dqn", kinds.Walk, MEMORY),
        ("sac", kinds.Valves, {}),
        ("sac", kinds.Valves, MEMORY),
        ("td3", partial(gymnasium.make, "Pendulum-v1"), MEMORY),
        (
            "tqc",
            partial(kinds.Anything, spaces.Box(-9, 9, (2,)), spaces.Box(0, 255, (16, 16, 3), np.uint8)),
            {},
        ),
    ],
)
def test_onnx_agrees_for_replay_agents_of_each_kind_and_holds_no_float64(name, env, changes):
    import onnx

    policy = final(experiment(name, steps=400, agent__hidden=[8], **changes), env).policy
    assert_agrees_over_an_episode(policy, env())
    graph = onnx.shape_inference.infer_shapes(onnx.load(purerl.export_onnx(policy, "plain.onnx"))).graph
    types = {each.type.tensor_type.elem_type for each in graph.value_info}
    types |= {each.data_type for each in graph.initializer}
    assert types & {onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE} == {onnx.TensorProto.FLOAT}
