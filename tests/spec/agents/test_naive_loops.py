"""Each agent's update equals a naive loop from its paper, over several updates, epochs and mini-batches.

Only the sizes are made small. Clipping, normalisers, Adam and the schedules are as they are by default.
"""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings, strategies as st

import purerl
from purerl.agents import agent_named
from purerl.core.agent import explorer_of
from tests.support import naive
from tests.support.make import agent_config, flat, random_rollout, random_state, randoms

SIZES = {"hidden": [2], "envs": 2, "rollout_steps": 4}
both_heads = pytest.mark.parametrize("choices", [3, 0], ids=["categorical", "gaussian"])
few = settings(max_examples=max(2, settings().max_examples // 15))


def far_from_standard(rollout, random, whole_episodes):
    """Observations with a mean, a spread and an outlier; rewards with a mean; and maybe padding."""
    shape = rollout.reward.shape
    after = 50 + [0.01, 1, 9] * rollout.next_observation
    after[0, 0, 0] = 51
    rollout = replace(
        rollout,
        observation=50 + [0.01, 1, 9] * rollout.observation,
        next_observation=after,
        reward=30 + 40 * rollout.reward,
        age=random.integers(50, size=shape),
    )
    if not whole_episodes:
        return rollout
    time, lengths = np.arange(shape[0])[:, None], np.array([shape[0], 3])
    valid, ends = time < lengths, time == lengths - 1
    fell = ends & [False, True]  # a time limit cuts the first episode, and the second ends just as one does
    return replace(rollout, valid=valid, terminated=fell, truncated=ends, reward=rollout.reward * valid)


def side_by_side(random, choices, is_hidden=False, **chosen):
    """Yields both agents after purerl's has made an update, for the test to make the naive one's."""
    config = agent_config(**SIZES | chosen)
    state = random_state(config, spaces.Discrete(3) if choices else spaces.Box(-1, 1, (2,)), random)
    state = replace(
        state, policy=replace(state.policy, spaces=replace(state.policy.spaces, hidden=is_hidden))
    )
    plain = naive.ActorCritic(flat(explorer_of(state)), config.hidden, choices, config.envs)
    for update, fraction in enumerate((0.2, 0.5)):
        rollout = random_rollout(config, explorer_of(state), random, masked=True)
        rollout = far_from_standard(rollout, random, config.whole_episodes)
        progress = purerl.Progress(fraction=np.array(fraction), episodes=np.array(0))
        state, metrics = agent_named(config.name).update(
            config, state, rollout, key=update, progress=progress
        )
        yield plain, rollout, update, config.learning_rate * (1 - fraction), metrics, state
        np.testing.assert_allclose(flat(explorer_of(state)), plain.theta, rtol=0, atol=1e-7)


@both_heads
@few
@given(randoms)
def test_ppo(choices, random):
    for plain, rollout, key, rate, *_ in side_by_side(random, choices, name="ppo", batch_size=3):
        naive.ppo(plain, rollout, key, rate=rate, size=3)


@both_heads
@pytest.mark.parametrize("hidden", [False, True], ids=["open", "hidden"])
@few
@given(randoms)
def test_self_play(choices, hidden, random):
    magnet, speed, chosen = None, 0.08 if hidden else 0.04, {"name": "self-play", "batch_size": 3}
    for plain, rollout, key, rate, _, state in side_by_side(random, choices, hidden, **chosen):
        after, calm = state.policy.model.actor.parameters, (1 + key / 100) ** -0.5
        if magnet is None:  # where it stood before its first move
            magnet = (after - speed * state.actor.parameters) / (1 - speed)
        naive.ppo(
            plain,
            rollout,
            key,
            rate=calm * rate,
            size=3,
            magnet=magnet,
            pull=0.6 * calm,
            uniform=0.025 * hidden,
        )
        magnet = magnet + speed * calm**2 * (plain.actor.theta - magnet)
        np.testing.assert_allclose(after, magnet, rtol=0, atol=1e-7)


@few
@given(randoms)
def test_ppo_with_steps_so_long_that_a_narrowing_clip_bites(random):
    chosen = {"learning_rate": 0.1, "clip_schedule": "linear", "epochs": 4, "batch_size": 4}
    for plain, rollout, key, rate, metrics, _ in side_by_side(random, 0, name="ppo", **chosen):
        naive.ppo(plain, rollout, key, rate=rate, size=4, epochs=4, epsilon=2 * rate)
        assert metrics["clip_fraction"] > 0


@few
@given(randoms)
def test_ppo_stops_after_the_epoch_that_passes_its_target_kl(random):
    chosen = {"learning_rate": 0.02, "target_kl": 0.004, "batch_size": 4}
    taken = [
        naive.ppo(plain, rollout, key, rate=rate, size=4, target_kl=0.004)[0]
        for plain, rollout, key, rate, *_ in side_by_side(random, 0, name="ppo", **chosen)
    ]
    assert min(taken) < 10


@few
@given(randoms)
def test_ppo_with_a_kl_penalty(random):
    beta, chosen = 1, {"objective": "kl-penalty", "learning_rate": 0.03, "epochs": 3, "batch_size": 4}
    for plain, rollout, key, rate, metrics, state in side_by_side(random, 3, name="ppo", **chosen):
        _, kl = naive.ppo(plain, rollout, key, rate=rate, size=4, epochs=3, beta=beta)
        assert (metrics["kl_penalty"], metrics["kl"]) == pytest.approx((beta, kl))
        beta *= 2 if kl > 0.015 else 0.5 if kl < 0.01 / 1.5 else 1
        assert state.penalty == beta


@few
@given(randoms)
def test_the_reports_ppo_on_whole_episodes(random):
    chosen = {"estimator": "monte-carlo", "whole_episodes": True, "epochs": 2, "batch_size": 4}
    for plain, rollout, key, rate, *_ in side_by_side(random, 3, name="ppo", **chosen):
        naive.ppo(plain, rollout, key, rate=rate, size=4, epochs=2, lam=None)


@both_heads
@pytest.mark.parametrize("baseline", [{}, {"baseline": True}], ids=["plain", "baseline"])
@few
@given(randoms)
def test_reinforce(choices, baseline, random):
    for plain, rollout, key, rate, metrics, _ in side_by_side(
        random, choices, name="reinforce", batch_size=4, **baseline
    ):
        old = plain.actor.theta
        naive.reinforce(plain, rollout, key, rate=rate, size=4)
        first = [sum(0.99**t * reward for t, reward in enumerate(rewards)) for rewards in rollout.reward.T]
        assert metrics["discounted_return"] == pytest.approx(np.mean(first))
        assert metrics["kl"] == pytest.approx(plain.mean_kl(old, plain.actor.theta, rollout), rel=1e-3)


@both_heads
@few
@given(randoms)
def test_actor_critic(choices, random):
    for plain, rollout, key, rate, *_ in side_by_side(random, choices, name="actor-critic"):
        naive.actor_critic(plain, rollout, key, rate=rate)


@both_heads
@pytest.mark.parametrize("bound", [{}, {"max_kl": 1.0}], ids=["default", "so wide that it backtracks"])
@few
@given(randoms)
def test_trpo(choices, bound, random):
    for plain, rollout, key, rate, _, state in side_by_side(
        random, choices, name="trpo", batch_size=3, **bound
    ):
        naive.trpo(plain, rollout, key, rate=rate, size=3, **bound)
        # The naive Hessian comes from differences, and ten rounds of conjugate gradients round differently.
        np.testing.assert_allclose(state.policy.model.actor.parameters, plain.actor.theta, rtol=0, atol=1e-4)
        plain.actor.theta = state.policy.model.actor.parameters


@given(randoms)
def test_q_learning(random):
    config = purerl.QConfig(envs=3, rollout_steps=4)
    state = purerl.q_init(config, purerl.describe(spaces.Discrete(3), spaces.Discrete(3)), 0)
    q = np.zeros((3, 3))
    for fraction in (0.1, 0.4, 0.8):
        rollout = random_rollout(config, state.policy, random, masked=True)
        one_hot = {
            name: np.eye(3)[getattr(rollout, name).argmax(-1)] for name in ("observation", "next_observation")
        }
        rollout = replace(rollout, **one_hot)
        progress = purerl.Progress(fraction=np.array(fraction), episodes=np.array(0))
        state, metrics = purerl.q_update(config, state, rollout, progress=progress)
        assert metrics["td_error"] == pytest.approx(naive.q_learning(q, rollout))
        np.testing.assert_allclose(state.policy.q, q, atol=1e-12)
        assert state.policy.epsilon == pytest.approx(max(1 - 1.9 * fraction, 0.05))


@both_heads
@given(st.booleans(), randoms)
def test_ppos_first_ratios_are_1_unless_the_statistics_have_moved(choices, normalised, random):
    config = agent_config(name="ppo", batch_size=4, epochs=1, normalize_observations=normalised, **SIZES)
    ratios = []
    state = random_state(config, spaces.Discrete(3) if choices else spaces.Box(-1, 1, (2,)), random)

    def noting(config, actor, batch, **weights):
        ratios.append(np.exp(purerl.policy_forward(actor, batch).log_prob - batch.old_log_prob))
        return purerl.ppo_loss(config, actor, batch, **weights)

    rollout = far_from_standard(random_rollout(config, state.policy, random), random, False)
    purerl.ppo_update(config, state, rollout, loss=noting)
    assert (ratios[0] == pytest.approx(1, abs=1e-12)) is not normalised
    assert ratios[1] != pytest.approx(1, abs=1e-12)


@pytest.mark.parametrize("name", ["ppo", "trpo", "actor-critic"])
def test_networks_start_orthogonal_with_the_usual_gains(name):
    config = agent_config(name=name)
    state = agent_named(name).init(config, purerl.describe(spaces.Box(0, 1, (3,)), spaces.Box(0, 1, (2,))), 0)
    theta = flat(state.policy)
    for sizes, gains in (((3, 64, 64, 2), (2**0.5, 2**0.5, 0.01)), ((3, 64, 64, 1), (2**0.5, 2**0.5, 1))):
        for inputs, outputs, gain in zip(sizes, sizes[1:], gains, strict=False):
            block, theta = np.split(theta, [(inputs + 1) * outputs])
            assert np.linalg.svd(block[:-outputs].reshape(inputs, outputs))[1] == pytest.approx(
                gain, rel=1e-5
            )
            assert not block[-outputs:].any()
        if outputs == 2:
            log_std, theta = np.split(theta, [2])
            assert log_std.tolist() == [-0.5, -0.5]
    assert not theta.size


@both_heads
@few
@given(randoms)
def test_reinforce_that_bootstraps_after_a_time_limit(choices, random):
    chosen = {"name": "reinforce", "batch_size": 4, "baseline": True, "bootstrap": True}
    for plain, rollout, key, rate, metrics, _ in side_by_side(random, choices, **chosen):
        naive.reinforce(plain, rollout, key, rate=rate, size=4, bootstrap=True)
        earned = 0.99 ** np.arange(len(rollout.reward)) @ rollout.reward
        assert metrics["discounted_return"] == pytest.approx(earned.mean())
