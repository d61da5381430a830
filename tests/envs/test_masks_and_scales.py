"""Masks wherever they come from, numbers of any size, and scores that tell the truth."""

import subprocess
import sys

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl import InputError
from tests.support import envs, habits
from tests.support.make import experiment, final

QUICK = {"steps": 4000, "agent__learning_rate": 0.01, "agent__rollout_steps": 32, "agent__gamma": 0.5}


@pytest.mark.parametrize("name", ["ppo", "q-learning"])
@pytest.mark.parametrize("kind", habits.Tour.MASKS)
def test_a_mask_in_the_observation_is_obeyed(name, kind):
    grid = {"agent__grid_points": 2} if name == "q-learning" and kind == "Box" else {}
    policy = final(experiment(name, steps=500, **grid), lambda: habits.Tour(kind)).policy
    assert purerl.evaluate(policy, lambda: habits.Tour(kind)).mean_return == 6
    for stop, mask in enumerate(np.eye(6, dtype=int)):
        observation = {"visited": 5, "action_mask": mask}
        assert purerl.act(policy, observation) == purerl.act(policy, observation, key=stop) == stop
        assert purerl.Predictor(policy).predict(observation)[0] == stop


def test_of_stacked_masks_the_newest_counts():
    def stacked():
        return gymnasium.wrappers.FrameStackObservation(habits.Tour(), 3)

    assert purerl.evaluate(final("ppo", stacked, steps=1), stacked).mean_return == 6


def test_a_part_named_action_mask_must_fit_unless_masks_are_off():
    def odd():
        return envs.Shaped(spaces.Dict(action_mask=spaces.MultiBinary(3)), spaces.Discrete(2))

    with pytest.raises(InputError, match=r"3 entries.*env\.masks=false"):
        purerl.train("ppo", odd)
    assert final(experiment("ppo", env__masks=False, steps=1), odd).updates == 1


@pytest.mark.parametrize("name", ["ppo", "q-learning"])
@pytest.mark.parametrize("env", [envs.MaskInInfo, envs.MaskByMethod, habits.LateMask])
def test_a_policy_that_trained_with_masks_refuses_to_go_without(name, env):
    purerl.save_policy(final(name, env, steps=600).policy, "policy.safetensors")
    policy = purerl.load_policy("policy.safetensors")
    for use in (purerl.act, purerl.probabilities, lambda policy, x: purerl.Predictor(policy).predict(x)):
        with pytest.raises(InputError, match="trained with action masks"):
            use(policy, np.zeros(1, np.float32))
    assert purerl.act(policy, [0], mask=np.arange(policy.spaces.mask_size) == 1) == 1


@pytest.mark.parametrize("key", [[1, 0], np.array([True, False]), np.array([1, 1]), True, 0.5, "7"])
def test_what_is_no_key_is_refused(key):
    with pytest.raises(InputError, match="key should be an integer"):
        purerl.act(final("ppo", envs.Coin, steps=1), [0], key)


def test_a_generator_is_drawn_from_and_a_snapshot_stands_for_its_policy():
    snapshot = final("ppo", envs.Coin, steps=1)
    first, second = (
        [purerl.act(snapshot, [0], g) for g in [np.random.default_rng(3)] * 40] for _ in range(2)
    )
    assert first == second
    assert set(first) == {0, 1}
    assert purerl.value(snapshot, [0]) == purerl.value(snapshot.policy, [0])
    assert purerl.evaluate(snapshot.state, envs.Coin) == purerl.evaluate(snapshot.policy, envs.Coin)
    with pytest.raises(InputError, match="A str is not a policy"):
        purerl.act("runs/first", [0])


def test_a_rollout_of_another_width_than_the_config_is_refused():
    config, steps = purerl.PPOConfig(), np.zeros((128, 1))
    state = purerl.ppo_init(config, purerl.describe(spaces.Box(0, 1), spaces.Discrete(2)), 0)
    each = {"observation": steps[..., None], "next_observation": steps[..., None], "reward": steps}
    rollout = purerl.Rollout(
        **each, action=steps[..., None].astype(int), terminated=steps > 0, truncated=steps > 0
    )
    with pytest.raises(InputError, match="1 environments, but the config has envs=8"):
        purerl.ppo_update(config, state, rollout)


@pytest.mark.parametrize(
    ("env", "kwargs"),
    [
        *((habits.Spending, {"top": top}) for top in (2e6, 1e30, 1e-10)),
        (habits.Spending, {"top": 1e100, "dtype": "float64"}),
        (habits.Spending, {"top": 10**7, "dtype": "int64"}),
        *(
            (habits.Reading, {"base": base, "gap": gap})
            for base, gap in [(1.7e9, 30), (0, 1e-10), (0, 1e-60), (0, 1e60)]
        ),
    ],
    ids=str,
)
def test_wide_or_faint_numbers_learn_as_those_near_1_do(env, kwargs):
    policy = final(experiment("ppo", **QUICK), lambda: env(**kwargs)).policy
    assert purerl.evaluate(policy, lambda: env(**kwargs)).mean_return == 10


@pytest.mark.parametrize(
    ("top", "dtype"),
    [
        (np.inf, "f4"),
        (np.finfo("f4").max, "f4"),
        (float(np.finfo("f4").max), "f8"),
        (sys.float_info.max, "f8"),
    ],
)
def test_a_bound_at_the_limit_of_a_float_is_none(top, dtype):
    policy = final(
        "ppo", lambda: envs.Shaped(spaces.Discrete(2), spaces.Box(-top, top, (1,), dtype)), steps=1
    )
    assert 0 < abs(purerl.act(policy, 0, key=1)[0]) < 10


def test_q_learning_lays_its_grid_over_wide_bounds():
    policy = final("q-learning", lambda: envs.Shaped(spaces.Box(0, 9e9), spaces.Discrete(2)), steps=1).policy
    assert policy.state_of(np.array([[0], [4e9], [9e9]])).tolist() == [0, 4, 9]


def test_a_greedy_score_far_below_training_comes_with_the_sampled_one():
    result = purerl.run(
        experiment("ppo", f"{habits.__name__}:Blind", steps=3000, eval__episodes=50), workers=1
    )
    [told] = result.as_json()["runs"]
    assert told["eval_return"] == 0
    assert told["sampled_return"] == pytest.approx(4.5, abs=0.7)
    assert purerl.resume(result.out).as_json()["runs"] == [told]
    assert (
        "sampled_return"
        not in purerl.run(experiment("ppo", "Coin", steps=3000), workers=1).as_json()["runs"][0]
    )


def test_the_best_policy_is_not_scored_on_the_episodes_that_chose_it():
    tiny = {"agent__envs": 1, "agent__rollout_steps": 4, "agent__batch_size": 4, "agent__epochs": 1}
    chosen = experiment(
        "ppo", f"{habits.__name__}:Lottery", steps=120, seeds=8, eval__every=4, eval__episodes=3, **tiny
    )
    purerl.run(chosen, out="run", workers=1)
    for seed in (None, 0):
        scores = purerl.evaluate_run("run", best=True, seed=seed)
        assert (
            np.mean([score.mean_return for score in scores.values()]) < 0.45
        )  # 0.2, and over 0.6 when chosen


TOO_LARGE = """
import resource, types
resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9, 2 * 10**9))
import numpy as np, purerl
from gymnasium.spaces import Box, Discrete
from tests.support.envs import Shaped
wide = Box(0, 1, (1,))
wide._shape = (10**8,)
wide.low, wide.high = (np.broadcast_to(np.float32(bound), wide.shape) for bound in (0, 1))
two = Discrete(2)
for name, seen, done in [
    ("ppo", two, Discrete(500_000)), ("ppo", two, Discrete(90_000)), ("ppo", wide, two), ("ppo", two, wide),
    ("q-learning", Discrete(900_000), Discrete(4)),
]:
    try:
        env = Shaped(Discrete(2), done)
        env.observation_space = seen
        purerl.train(name, lambda: env)
    except purerl.InputError as error:
        print(error)
advised = purerl.configure(purerl.preset("q-learning"), {"agent.envs": 2, "steps": 4})
print(len(list(purerl.train(advised, lambda: Shaped(Discrete(900_000), Discrete(4))))))
"""


def test_what_is_too_large_is_refused_at_once_and_the_advice_works():
    lines = subprocess.check_output([sys.executable, "-c", TOO_LARGE], text=True).splitlines()
    expected = [
        "500,000 values",
        "GB of memory",
        "observation has 100,000,000",
        "action has 100,000,000",
        "envs=2",
        "2",
    ]
    assert [part in line for part, line in zip(expected, lines, strict=True)] == [True] * 6
