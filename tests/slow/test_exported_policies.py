"""ONNX agrees with `act` on masks, on wide and faint numbers, on released policies and with replay."""

import json

import numpy as np
import pytest

import purerl
from tests.conftest import ROOT
from tests.support import envs, habits
from tests.support.make import experiment, final

pytestmark = pytest.mark.slow
QUICK = {"steps": 4000, "agent__learning_rate": 0.01, "agent__rollout_steps": 32, "agent__gamma": 0.5}
STORED = ROOT / "tests/fixtures/format-1"


class Exported:
    def __init__(self, policy):
        import onnxruntime

        self.session = onnxruntime.InferenceSession(purerl.export_onnx(policy, "policy.onnx"))
        self.inputs = {each.name: each.type for each in self.session.get_inputs()}

    def __call__(self, observations, **others):
        dtype = np.float64 if "double" in self.inputs["observation"] else np.float32
        return self.session.run(None, {"observation": np.array(observations, dtype), **others})[0]


@pytest.mark.parametrize(
    ("base", "gap", "kind"),
    [(0, 1, "float"), (0, 1e-10, "float"), (1000, 30, "float"), (1.7e9, 30, "double"), (0, 1e-60, "double")],
)
def test_the_input_is_float64_only_where_float32_would_lose_the_signal(base, gap, kind):
    model = Exported(final(experiment("ppo", **QUICK), lambda: habits.Reading(base, gap)))
    assert model.inputs == {"observation": f"tensor({kind})"}
    assert model([[base], [base + gap]]).tolist() == [0, 1]


def test_a_wide_action_is_stretched_as_act_stretches_it():
    snapshot = final(experiment("ppo", **QUICK), lambda: habits.Spending(2e6))
    assert Exported(snapshot)([[0], [1]]) == pytest.approx(
        np.array([purerl.act(snapshot, [x]) for x in (0, 1)]), rel=1e-4
    )


@pytest.mark.parametrize("name", ["ppo", "q-learning", "dqn"])
def test_masks_are_required_if_they_were_given_and_read_if_they_are_observed(name):
    model = Exported(final(name, envs.MaskInInfo, steps=600))
    with pytest.raises(ValueError, match="mask"):
        model([[0]])
    assert model([[0]] * 4, mask=np.eye(4, dtype=bool)).tolist() == [0, 1, 2, 3]
    model = Exported(final(name, lambda: habits.Tour("MultiDiscrete"), steps=600))
    assert model([[5, *mask] for mask in np.eye(6)]).tolist() == [0, 1, 2, 3, 4, 5]


@pytest.mark.parametrize(
    ("name", "env", "changes"),
    [
        *((name, "MatrixAction", {}) for name in ("sac", "td3", "tqc")),
        ("dqn", "ManyChoices", {}),
        ("dqn", "Pendulum-v1", {"agent__levels": 5}),
    ],
)
def test_an_agent_with_a_buffer_exports(name, env, changes):
    policy = final(experiment(name, env, steps=600, **changes)).policy
    observations = np.random.default_rng(0).random((40, policy.spaces.features), np.float32)
    expected = np.array([purerl.act(policy, each) for each in observations])
    assert Exported(policy)(observations) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize(
    "name", ["separate-heads", "separate-gaussians", "wide-action", "rounded-observation", "masks"]
)
def test_a_released_policy_exports_the_actions_that_it_took(name):
    then = json.loads((STORED / "actions.json").read_text())[name]
    model = Exported(STORED / name)
    assert model.inputs == {"observation": "tensor(float)"}
    assert model([each["observation"] for each in then]) == pytest.approx(
        np.array([each["greedy"] for each in then]), abs=1e-4
    )
