"""Environments as people write them."""

import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings

import purerl
from purerl import InputError, RunError
from purerl.envs.adapters.values import flattener
from purerl.envs.adapters.wrappers import AnyGym
from purerl.envs.spaces import gymnasium_space, record_of
from purerl.runs.disk.folder import Folder
from tests.support import envs
from tests.support.make import ENVS, action_spaces, experiment, final, flat, observation_spaces

TINY = {
    "steps": 48,
    "agent__envs": 3,
    "agent__rollout_steps": 8,
    "agent__batch_size": 23,
    "agent__hidden": [4],
}


def mean_return(policy, env):
    """Through `act` alone, as a user's own loop would."""
    total = 0
    for seed in range(20):
        (observation, info), done = env.reset(seed=seed), False
        while not done:
            mask = env.action_masks() if hasattr(env, "action_masks") else info.get("action_mask")
            observation, reward, done, _, info = env.step(purerl.act(policy, observation, mask=mask))
            total += reward
    return total / 20


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "kwargs"),
    [
        *((name, {}) for name in ("Offsets", "MatrixAction", "OneBuffer", "FarFromZero", "Nested")),
        *((name, {}) for name in ("ManyChoices", "Switches", "MaskInInfo", "MaskByMethod")),
        ("FarFromZero", {"base": 1e9}),
        ("FarFromZero", {"base": 0.0, "gap": 1e-6}),
    ],
)
def test_the_general_preset_learns_the_coin_in_30000_steps(name, kwargs):
    purerl.run(experiment("ppo", name, steps=30_000, env__kwargs=kwargs), out="run", workers=1)
    assert mean_return(purerl.load_policy("run"), getattr(envs, name)(**kwargs)) >= 9.5


def test_an_overwritten_buffer_gives_the_same_bits_as_copies():
    assert final("ppo", envs.OneBuffer, steps=2000) == final("ppo", envs.Coin, steps=2000)


@given(observation_spaces)
def test_any_space_is_flattened_as_gymnasium_does_and_survives_as_a_record(space):
    record, sample = record_of(space, "It"), (space.seed(0), space.sample())[1]
    assert np.array_equal(flattener(record)(sample), spaces.flatten(space, sample))
    assert gymnasium_space(record) == space


@pytest.mark.slow
@settings(max_examples=60)
@given(observation_spaces, action_spaces)
def test_any_pair_of_spaces_trains_saves_and_acts(observation_space, action_space):
    policy = final(experiment("ppo", **TINY), lambda: envs.Shaped(observation_space, action_space)).policy
    purerl.save_policy(policy, "policy.safetensors")
    assert purerl.load_policy("policy.safetensors") == policy
    for key in (None, 1):
        assert action_space.contains(purerl.act(policy, observation_space.sample(), key))


@pytest.mark.parametrize(
    ("observation_space", "action_space", "cause"),
    [
        (spaces.Box(0, 255, (256, 256, 3), np.uint8), spaces.Discrete(2), "image.*131,072"),
        (spaces.Dict(mission=spaces.Text(9)), spaces.Discrete(2), r"\['mission'\] is text"),
        (spaces.Graph(spaces.Discrete(2), None), spaces.Discrete(2), "graph"),
        (spaces.Dict({(0, 1): spaces.Discrete(2)}), spaces.Discrete(2), "keys must be"),
        (spaces.Tuple([]), spaces.Discrete(2), "empty"),
        (spaces.Sequence(spaces.Discrete(2)), spaces.Discrete(2), "sequence"),
    ],
)
def test_other_spaces_are_refused_at_the_start(observation_space, action_space, cause):
    with pytest.raises(InputError, match=cause):
        purerl.train("ppo", lambda: envs.Shaped(observation_space, action_space))


@pytest.mark.parametrize("env", ["Pendulum-v1", "CartPole-v1"])
def test_an_agent_that_cannot_handle_a_space_names_one_that_can(env):
    with pytest.raises(InputError, match="'ppo'"):
        purerl.train("q-learning", env)


@pytest.mark.slow
@pytest.mark.parametrize("env", [envs.Forever, envs.OldForever])
def test_a_task_that_is_only_cut_short_is_worth_ten_under_either_api(env):
    policy = final(experiment("ppo", agent__gamma=0.9, steps=30_000), env).policy
    assert purerl.value(policy, np.ones(1, np.float32)) == pytest.approx(10, abs=0.05)


@pytest.mark.parametrize("with_info", [True, False])
def test_an_observation_that_looks_like_a_pair_with_info_is_not_taken_for_one(with_info):
    observation, env = (1, {"a": 0}), envs.OldForever()
    env.observation_space = spaces.Tuple([spaces.Discrete(2), spaces.Dict(a=spaces.Discrete(2))])
    env.reset = lambda: (observation, {"b": 2}) if with_info else observation
    assert AnyGym(env).reset(seed=0) == (observation, {"b": 2} if with_info else {})


def test_every_form_of_id_gives_the_same_run():
    Path("beside_me.py").write_text(f"from {ENVS} import Coin as MyCoin\n")
    limited = {"env__kwargs": {"length": 1000, "max_episode_steps": 10}, **TINY}
    expected = final(experiment("ppo", "beside_me:MyCoin", **limited), workers=2)
    assert final(experiment("ppo", f"{ENVS}:TestCoin-v0", **TINY)) == expected
    assert final(experiment("ppo", **TINY), lambda: gymnasium.make("TestCoin-v0"), workers=2) == expected


def test_wrappers_apply_in_order_with_their_arguments():
    wrappers = ["gymnasium.wrappers:TimeAwareObservation"]
    wrappers.append({"name": "gymnasium.wrappers:FrameStackObservation", "kwargs": {"stack_size": 3}})
    policy = final(experiment("ppo", "purerl/CartPole-v0", env__wrappers=wrappers, **TINY), workers=2).policy
    assert policy.spaces.observation.shape == (3, 5)


def test_masks_can_be_switched_off():
    with pytest.raises(RunError, match="a masked action was taken"):
        final(experiment("ppo", "MaskInInfo", env__masks=False, **TINY))


@pytest.mark.parametrize(
    ("observation", "mask", "cause"),
    [
        ([0.0], [0, 0, 0, 0], "allows no action"),
        ([0.0], [1, 1], "has 2 entries"),
        ([0.0], [0, 1, 2, 3], "only 0 and 1"),
        ([np.nan], [1] * 4, "NaN"),
        ([[0.0]], [1] * 4, "shape"),
    ],
)
def test_act_refuses_what_does_not_fit(observation, mask, cause):
    with pytest.raises(InputError, match=cause):
        purerl.act(final(experiment("ppo", "MaskInInfo", **TINY)).policy, observation, mask=mask)


@pytest.mark.parametrize("value", [9, 12, 10.5])
def test_a_discrete_observation_outside_its_space_is_refused(value):
    with pytest.raises(InputError, match="outside its space"):
        purerl.act(final(experiment("ppo", "Offsets", **TINY)).policy, value)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("nan", "the observation is NaN"),
        ("inf", "the reward is infinite"),
        ("shape", r"the observation has shape \(3,\)"),
        ("rewards", "the reward should be one number"),
        ("none", "the observation is not numbers"),
        ("raise", "(?s)the gearbox fell off.*Traceback.*envs.py"),
    ],
)
def test_a_fault_stops_the_run_at_its_step_and_the_last_good_checkpoint_stays(fault, cause):
    chosen = experiment("ppo", "Faulty", **TINY | {"steps": 1000}, env__kwargs={"fault": fault, "after": 20})
    with pytest.raises(
        RunError, match="Environment 0 of seed 0 failed at step 7 of an episode, after 78 steps"
    ) as error:
        purerl.run(chosen, out="run")
    assert error.match(cause)
    assert Folder("run").checkpoints(chosen)[0].state.steps == 72


@pytest.mark.parametrize("workers", [1, 2])
def test_a_diverging_update_stops_the_run(workers, capfd):
    wild = {"agent__optimizer": "sgd", "agent__learning_rate": 1e12, "agent__max_grad_norm": 0}
    with pytest.raises(RunError, match=r"diverged in update 1 of seed 0, at step 24: \S+ is NaN or infinite"):
        purerl.run(experiment("ppo", "Pendulum-v1", **TINY, **wild), out="run", workers=workers)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("estimator", ["gae", "monte-carlo"])
def test_a_last_batch_of_one_and_advantages_with_no_spread_give_no_nan(estimator):
    def nothing_pays():
        return gymnasium.wrappers.TransformReward(envs.Forever(), lambda _: 0.0)

    snapshot = final(experiment("ppo", agent__estimator=estimator, **TINY), nothing_pays)
    assert np.isfinite([*flat(snapshot.policy), *snapshot.metrics.values()]).all()
    assert snapshot.metrics["policy_loss"] == 0


@pytest.mark.slow
@pytest.mark.parametrize(("name", "changes"), [("ppo", TINY), ("reinforce", {"steps": 200})])
def test_the_digest_is_the_same_for_one_two_or_three_workers(name, changes):
    env = "MaskByMethod" if name == "ppo" else "CartPole-v1"
    one, two, three = (
        list(purerl.train(experiment(name, env, **changes), seeds=2, workers=n)) for n in (1, 2, 3)
    )
    assert one == two == three


def test_a_worker_that_cannot_start_is_named_as_the_cause(monkeypatch):
    monkeypatch.setattr("sys.executable", "no-such-python")
    with pytest.raises(RunError, match="Cannot start a worker process"):
        purerl.run(experiment("ppo", "Coin", steps=1), workers=2)


def test_habits_that_gymnasium_tolerates_train_repeatably(caplog):
    changes = {
        "env__kwargs__max_episode_steps": 14,
        "env__wrappers": f"{ENVS}:Peeking",
        "env__info": "absent",
    }
    first, second = (
        purerl.run(experiment("ppo", f"{ENVS}:TestQuirky-v0", **TINY, **changes)) for _ in range(2)
    )
    assert first.runs == second.runs
    assert set(first.runs[0].score.lengths) == {14}
    assert "Closing the environment failed" in caplog.text
    assert "env.info names 'absent'" in caplog.text


def test_a_mask_may_be_a_property():
    assert final(experiment("ppo", "MaskByProperty", **TINY)) == final(
        experiment("ppo", "MaskInInfo", **TINY)
    )


def test_a_function_must_make_a_new_environment_each_time():
    shared = envs.Coin()
    with pytest.raises(InputError, match=r"share state.*env.copies=1"):
        final("ppo", lambda: shared)
    with pytest.raises(InputError, match="a function that makes"):
        purerl.evaluate(purerl.load_policy("ant-ppo"), shared)


def test_a_constructor_that_exits_is_a_failure():
    with pytest.raises(RunError, match="SystemExit"):
        purerl.train("ppo", sys.exit)


def test_a_matrix_of_numbers_is_no_image():
    assert purerl.describe(spaces.Box(-1, 1, (50, 40)), spaces.Discrete(2)).features == 2000


def test_a_budget_in_episodes_that_never_end_is_pointed_out(caplog):
    def interrupt(status):
        if status.steps > 300:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        purerl.run(
            experiment("q-learning", "Forever", episodes=1, env__kwargs__limit=0, eval__max_steps=9),
            watch=interrupt,
        )
    assert "may never be used up" in caplog.text
