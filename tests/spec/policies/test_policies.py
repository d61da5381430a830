"""From a policy's choice to an action, and from an observation to a table's row."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

import purerl
from purerl import Grid, InputError
from purerl.core.stacks import take
from purerl.policies.actions import decoder
from purerl.policies.random_policy import RandomPolicy
from tests.support.make import agent_config, agent_for, random_rollout, random_state, randoms

SEEN, TOP = spaces.Box(-1, 1, (3,)), float(np.finfo(np.float32).max)


def decoded(space, chosen, levels=0, **options):
    return decoder(replace(purerl.describe(SEEN, space), **options), levels)(np.array(chosen)).tolist()


@pytest.mark.parametrize(
    ("space", "chosen", "action"),
    [
        (spaces.Box(2, 10, (4,)), [-1, 0.5, 7, -7], [2, 8, 10, 2]),
        (spaces.Box(-3e9, -1e9, (2,), np.float64), [0, 0.5], [-2e9, -1.5e9]),
        (spaces.Box(0, 10, (3,), np.int32), [-0.5, 0.13, 0.09], [2, 6, 5]),
        (spaces.Box(-np.inf, np.inf, (3,)), [-5, 0.5, 1e300], [-5, 0.5, TOP]),
        (spaces.Box(-np.inf, np.inf, (1,)), [-1e300], [-TOP]),
        (spaces.Box(3, np.inf, (2,)), [-1, 2], [3, 5]),
        (spaces.Box(-TOP, -3, (2,)), [-1, 2], [-4, -3]),
        (spaces.Box(-np.inf, np.inf, (2,), np.int64), [2.6, 1e30], [3, 2**53]),
        (spaces.Discrete(3, start=-1), [2], 1),
        (spaces.MultiDiscrete([[2, 3]], start=[[5, -4]]), [1, 2], [[6, -2]]),
    ],
)
def test_a_choice_is_stretched_over_real_bounds_and_kept_within_them(space, chosen, action):
    assert decoded(space, chosen) == action


def test_levels_are_evenly_spaced_and_need_bounds():
    assert decoded(spaces.Box(2, 10, (3,)), [0, 1, 4], levels=5) == [2, 4, 10]
    assert decoder(purerl.describe(SEEN, spaces.Box(2, 10, (3,))), 5).counts == (5, 5, 5)
    assert [decoded(spaces.Box(2, 12, (1,)), [0.5], widest_action=widest) for widest in (10, 9.9)] == [
        [9.5],
        [2.5],
    ]
    for space, cause in (
        (spaces.Box(0, np.inf), "finite bounds"),
        (spaces.Discrete(3), "splits Box actions"),
    ):
        with pytest.raises(InputError, match=cause):
            decoded(space, [0], levels=3)
    with pytest.raises(ValueError, match="at least 2"):
        purerl.PPOConfig(levels=1)
    assert purerl.PPOConfig(levels=2).levels == 2


def test_a_random_policy_spreads_evenly_over_what_is_allowed():
    random, mask = np.random.default_rng(0), np.array([1, 0, 1, 0, 1], bool)
    policy = RandomPolicy(spaces=purerl.describe(SEEN, spaces.MultiDiscrete([3, 2])))
    assert policy.choose(None, noise=policy.noise(random, (4000,)), mask=mask).mean(0) == pytest.approx(
        [1, 1], abs=0.05
    )
    policy = RandomPolicy(spaces=purerl.describe(SEEN, spaces.Box(2, 10, (2,))))
    actions = policy.for_env(policy.choose(None, noise=policy.noise(random, (4000,))))
    assert np.histogram(actions, 4, (2, 10))[0] == pytest.approx(2000, rel=0.08)


def table_for(observation, action=None, **settings):
    both = purerl.describe(observation, action or spaces.Discrete(2))
    return purerl.q_init(purerl.QConfig(**settings), both, 0).policy


def test_every_combination_of_an_observations_parts_has_a_row_of_its_own():
    box = spaces.Box(np.float32([2, 7, 0]), np.float32([6, 7, 9]))
    parts = [spaces.Discrete(3, start=5), box, spaces.MultiBinary(2), spaces.MultiDiscrete([2, 1, 2])]
    policy = table_for(space := spaces.Tuple(parts), grid=(Grid(points=3), Grid(points=4), Grid(points=1)))
    values = product(
        (5, 6, 7),
        ([1, 7, 0], [4.9, 7, 9], [5.1, 7, 4]),
        product((0, 1), repeat=2),
        product((0, 1), (0,), (0, 1)),
    )
    rows = policy.state_of(np.array([spaces.flatten(space, each) for each in values]))
    assert (rows.tolist(), policy.q.shape) == (list(range(144)), (144, 2))
    assert table_for(spaces.Box(0, 9), grid_points=4).state_of(np.array([[1.4], [1.6], [99]])).tolist() == [
        0,
        1,
        3,
    ]


@pytest.mark.parametrize(
    ("observation", "settings", "cause"),
    [
        (spaces.Box(0, np.inf), {}, "cannot lay a grid on observation number 0"),
        (spaces.Box(0, 1, (2,)), {"grid": (Grid(points=2), Grid(points=2, low=3))}, "number 1, from 3 to 1"),
        (spaces.Box(0, 1, (2,)), {"grid": (Grid(points=2),)}, "1 entries for 2 Box numbers"),
        (spaces.Box(0, 1, (2,)), {"grid": (Grid(points=2),) * 3}, "3 entries for 2 Box numbers"),
        (spaces.Box(0, 1), {"grid_points": 5_000_001}, "10,000,000 entries"),
        (spaces.Discrete(500_001), {"envs": 4}, "agent.envs=3"),
    ],
)
def test_a_table_that_cannot_be_laid_out_is_refused(observation, settings, cause):
    with pytest.raises(InputError, match=cause):
        table_for(observation, **settings)


def test_a_table_may_be_as_large_as_the_limits_say():
    assert table_for(spaces.Box(0, 1), grid_points=5_000_000).q.size == 10_000_000
    assert table_for(spaces.Discrete(500_000), envs=4).q.size == 1_000_000


def test_exploring_is_among_the_allowed_combinations_and_ties_are_drawn_by_lot():
    policy = table_for(spaces.Discrete(1), spaces.MultiDiscrete([2, 3]))
    policy, x = replace(policy, q=np.array([[1.0, 9, 4, 4, 0, -2]]), epsilon=0.4), np.ones((8000, 1))
    mask = np.broadcast_to(np.array([1, 1, 1, 0, 1], bool), (8000, 5))
    expected = [0.1, 0, 0.4, 0.4, 0, 0.1]
    assert policy.probabilities(x, mask)[0] == pytest.approx(expected)
    chosen = policy.choose(x, noise=policy.noise(np.random.default_rng(0), (8000,)), mask=mask)
    assert np.bincount(policy.number_of(chosen)) / 8000 == pytest.approx(expected, abs=0.02)
    assert (policy.choose(x)[0].tolist(), policy.value(x)[0], policy.value(x, mask)[0]) == ([0, 1], 9, 4)


@given(randoms)
def test_separate_heads_act_as_so_many_policies_side_by_side(random):
    config = agent_config(name="ppo", separate_heads=True, hidden=[3], batch_size=8)
    policy = random_state(config, spaces.MultiDiscrete([3, 3]), random, (2,)).policy
    x, mask = (
        random.normal(size=(2, 5, 3)),
        random.permuted(np.tile([True, True, False], (2, 5, 2, 1)), axis=-1),
    )
    noise = policy.noise(random, (2, 5))
    flat = mask.reshape(2, 5, 6)
    chosen, chances = policy.choose(x, noise=noise, mask=flat), policy.probabilities(x, flat)
    values = np.zeros((2, 5))
    for seed, head in np.ndindex(2, 2):
        own, part = take(policy.apart, (seed, head)), np.s_[seed, :, 3 * head : 3 * head + 3]
        assert np.array_equal(
            own.choose(x[seed], noise=noise[part], mask=flat[part])[:, 0], chosen[seed, :, head]
        )
        assert np.array_equal(own.probabilities(x[seed], flat[part]), chances[part])
        values[seed] += own.value(x[seed]) / 2
    assert policy.value(x) == pytest.approx(values)


@given(randoms)
def test_separate_heads_learn_as_so_many_agents_and_report_their_mean(random):
    config = agent_config(
        name="ppo", separate_heads=True, hidden=[3], batch_size=4, epochs=1, envs=2, rollout_steps=4
    )
    state = random_state(config, spaces.Box(-1, 1, (2,)), random)
    rollout = random_rollout(config, state.policy, random)
    new, metrics = purerl.ppo_update(config, state, rollout, key=5)
    each = [
        purerl.ppo_update(
            config,
            take(replace(state, policy=state.policy.apart), head),
            replace(rollout, action=rollout.action[..., [head]]),
            key=5,
        )
        for head in range(2)
    ]
    assert [take(replace(new, policy=new.policy.apart), head) for head in range(2)] == [
        own for own, _ in each
    ]
    means = {name: np.mean([own[name] for _, own in each]) for name in each[0][1]}
    assert metrics == pytest.approx(means | {"first_head_entropy": float(each[0][1]["entropy"])})


@pytest.mark.parametrize(
    ("settings", "action", "cause"),
    [
        ({"name": "ppo", "separate_heads": True}, spaces.MultiDiscrete([2, 3]), "equally many"),
        ({"name": "ppo", "hidden": [4096] * 4}, spaces.Discrete(2), "50,000,000"),
        (
            {"name": "ppo", "hidden": [600, 600], "separate_heads": True, "init": "fan-in"},
            spaces.MultiBinary(140),
            "50,000,000",
        ),
        ({"name": "q-learning"}, spaces.Box(0, 1), "needs discrete actions"),
    ],
)
def test_a_policy_that_cannot_be_made_is_refused(settings, action, cause):
    config = agent_config(**settings)
    with pytest.raises(InputError, match=cause):
        agent_for(config).init(config, purerl.describe(SEEN, action), 0)


@pytest.mark.parametrize(
    ("settings", "action", "unused"),
    [
        ({"name": "ppo"}, SEEN, "kl_penalty kl_target min_std_schedule"),
        (
            {"name": "ppo", "min_std": 0.1, "objective": "unclipped", "epochs": 2},
            SEEN,
            "clip clip_schedule kl_penalty kl_target",
        ),
        (
            {
                "name": "ppo",
                "min_std": 0.1,
                "objective": "kl-penalty",
                "estimator": "monte-carlo",
                "epochs": 1,
                "hidden": [],
            },
            SEEN,
            "activation clip clip_schedule gae_lambda target_kl",
        ),
        ({"name": "trpo", "levels": 3}, SEEN, "initial_log_std min_std min_std_schedule noise_correlation"),
        ({"name": "trpo"}, spaces.Discrete(2), "initial_log_std min_std min_std_schedule noise_correlation"),
        ({"name": "reinforce", "min_std": 1}, SEEN, "bootstrap critic_learning_rate value_weight"),
        ({"name": "reinforce", "min_std": 1, "baseline": True}, SEEN, ""),
        ({"name": "trpo", "min_std": 1, "memory": 4}, SEEN, ""),
        ({"name": "q-learning"}, SEEN, ""),
        ({"name": "q-learning", "grid": [{"points": 2}] * 3}, SEEN, "grid_points"),
        ({"name": "sac"}, SEEN, "relabel"),
    ],
)
def test_each_agent_knows_which_of_its_settings_do_nothing(settings, action, unused):
    config = agent_config(**settings)
    recurrent = ["memory_sees_action", "memory_sees_reward", "memory_steps"] * (
        getattr(config, "memory", None) == 0
    )
    assert sorted(config.without_effect(purerl.describe(SEEN, action))) == sorted(unused.split() + recurrent)
