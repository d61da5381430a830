"""`bc`, `dagger` and `iql`: finite differences, a naive loop, and what they converge to in closed form."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from scipy.stats import expectile

import purerl
from tests.support.make import GUIDED, experiment, final, random_windows, randoms
from tests.support.naive import Adam, count, gradient, network, smaller
from tests.support.naive_replay import Replayer, normed_relu, relu

BOX = spaces.Box(-1, 1, (2,))
ACTIONS = [BOX, spaces.Discrete(3), spaces.Tuple([spaces.Discrete(3), BOX])]
PRESETS = {"bc": "bc", "dagger": "dagger", "iql": "offline"}
few = settings(max_examples=3)


def begun(name, action, random):
    """In float64, with default settings but for its size, and with networks that all differ."""
    config, agent = experiment(PRESETS[name], agent__hidden=[3]).agent, GUIDED[name]
    state = agent.init(config, purerl.describe(spaces.Box(-1, 1, (3,)), action), 0, dtype=np.float64)

    def shaken(net):
        return replace(net, parameters=net.parameters + 0.4 * random.normal(size=net.parameters.shape))

    policy = state.policy.with_networks(**{n: shaken(net) for n, net in state.policy.model.networks.items()})
    others = {name: shaken(net) for name, net in vars(state).items() if name in ("target_critics", "learner")}
    seen, never = 5 + 2 * random.normal(size=(4, 2, 3)), np.zeros((4, 2), bool)
    rollout = purerl.Rollout(
        observation=seen,
        next_observation=seen,
        action=np.zeros((4, 2, 1)),
        reward=1 + 2 * random.normal(size=(4, 2)),
        terminated=never,
        truncated=never,
    )
    windows = replace(random_windows(policy, random), mask=None, next_mask=None)
    return config, agent.observe(config, replace(state, policy=policy, **others), rollout), rollout, windows


@pytest.mark.parametrize("action", ACTIONS)
@few
@given(randoms)
def test_each_loss_has_the_gradient_of_finite_differences(action, random):
    config, state, _, windows = begun("iql", action, random)
    steps, model = purerl.n_step(windows, 0.9), state.policy.model
    batch, weight = next(purerl.each_batch(state.policy, steps, 0, extra=steps.action)), random.random(4)

    def of_actor(theta):
        actor = replace(model.actor, parameters=theta)
        return purerl.imitation_loss(config, actor, batch, action=batch.extra, weight=weight)

    def of_value(theta):
        return purerl.iql_value_loss(config, replace(model.critic, parameters=theta), batch, q=batch.reward)[
            0
        ]

    assert purerl.check_gradient(of_actor, model.actor.parameters)
    assert purerl.check_gradient(of_value, model.critic.parameters)


def log_pi(theta, x, action):
    """For two numbers, a normal whose ln σ are the last two parameters. For one choice, a softmax."""
    if len(action) == 1:
        logits = network(theta, (3, 3, 3), x, relu)
        return logits[..., int(action[0])] - np.log(np.exp(logits).sum(-1))
    mean, log_std = network(theta, (3, 3, 2), x, relu), theta[..., -2:]
    return (-0.5 * ((action - mean) / np.exp(log_std)) ** 2 - log_std - 0.5 * np.log(2 * np.pi)).sum(-1)


def descend(optimizer, losses):
    """`losses(θ)` lists each sample's."""
    optimizer.step(gradient(lambda theta: np.mean(losses(theta), axis=0), optimizer.theta), 1e-3)


@pytest.mark.parametrize("name", ["bc", "dagger"])
@pytest.mark.parametrize("action", ACTIONS[:2])
@few
@given(randoms)
def test_cloning_equals_a_naive_loop(name, action, random):
    config, state, rollout, windows = begun(name, action, random)
    actor = Adam((state.learner if name == "bc" else state.policy.model.actor).parameters, 0, 0, 0)
    for batch in Replayer(rollout).each(windows, 0):
        descend(actor, lambda theta, batch=batch: [-log_pi(theta, x, a) for x, a, *_ in batch])
    if name == "bc":
        examples = purerl.Examples(
            **purerl.fields_of(windows), held_back=random_windows(state.policy, random, (1, 4))
        )
        learned = purerl.bc_update(
            config, state, replace(examples, held_back=replace(examples.held_back, mask=None))
        )[0]
    else:  # what the learner itself did is not what it learns
        asked = replace(windows, action=0 * windows.action, extras={"advice": windows.action})
        learned = purerl.dagger_update(config, state, asked)[0]
    found = learned.learner if name == "bc" else learned.policy.model.actor
    np.testing.assert_allclose(found.parameters, actor.theta, rtol=0, atol=1e-8)


@few
@given(randoms)
def test_iql_equals_a_naive_loop(random):
    config, state, rollout, windows = begun("iql", BOX, random)
    model, naive, size = state.policy.model, Replayer(rollout), count((5, 3, 1))
    naive.gamma, targets = 0.99, list(state.target_critics.parameters.reshape(2, size))
    actor, value = Adam(model.actor.parameters, 0, 0, 0), Adam(model.critic.parameters, 0, 0, 0)
    critics = [Adam(each, 0, 0, 0) for each in model.networks["critics"].parameters.reshape(2, size)]

    def q(theta, x, a):
        return network(theta, (5, 3, 1), np.r_[x, a], normed_relu)[..., 0]

    def v(theta, x):
        return network(theta, (3, 3, 1), x, normed_relu)[..., 0]

    def one_step(batch):
        low = [smaller(*(q(each, x, a) for each in targets)) for x, a, *_ in batch]
        gaps = np.array([own - v(value.theta, x) for own, (x, *_) in zip(low, batch, strict=True)])
        tilt = np.where(gaps < 0, 1 - config.expectile, config.expectile)
        descend(
            value,
            lambda theta: [
                t * (own - v(theta, x)) ** 2 for t, own, (x, *_) in zip(tilt, low, batch, strict=True)
            ],
        )
        for critic in critics:
            descend(
                critic,
                lambda theta: [
                    (q(theta, x, a) - r - d * v(value.theta, y)) ** 2 for x, a, r, d, y, *_ in batch
                ],
            )
        targets[:] = [old + config.tau * (new.theta - old) for old, new in zip(targets, critics, strict=True)]
        weights = np.minimum(np.exp(config.sharpness * gaps / np.sqrt(np.mean(gaps**2))), 100)
        descend(
            actor,
            lambda theta: [-w * log_pi(theta, x, a) for w, (x, a, *_) in zip(weights, batch, strict=True)],
        )

    for batch in naive.each(windows, 0):
        one_step(batch)
    learned = purerl.iql_update(config, state, windows)[0]
    found = [net.parameters for net in (*learned.policy.model.networks.values(), learned.target_critics)]
    wanted = [actor.theta, *(each.theta for each in critics), value.theta, *targets]
    np.testing.assert_allclose(np.concatenate(found), np.concatenate(wanted), rtol=0, atol=1e-8)


def test_cloning_converges_to_the_logs_frequencies_means_and_spreads():
    random = np.random.default_rng(0)
    state = random.integers(2, size=6000)
    table = {
        "episode": np.arange(6000) // 10,
        "observation_0": state,
        "action_0": np.where(random.random(6000) < np.where(state, 0.8, 0.3), "on", "off"),
        "action_1": 10 + 4 * state + random.normal(size=6000),
    }
    last = final(experiment("bc", agent__hidden=[16], agent__patience=4), data=table)
    assert last.steps < 5000  # it has stopped by itself
    for seen, chance in ((0, 0.3), (1, 0.8)):
        assert purerl.probabilities(last.policy, [seen])[1] == pytest.approx(chance, abs=0.04)
    drawn = [list(purerl.act(last.policy, {"observation_0": 1}, key).values())[1] for key in range(400)]
    assert (np.mean(drawn), np.std(drawn)) == pytest.approx((14, 1), abs=0.2)


def test_cloning_stops_before_it_learns_noise_by_heart():
    random = np.random.default_rng(0)
    table = {
        "episode": np.arange(300) // 5,
        "observation": random.normal(size=(300, 8)),
        "action": random.integers(2, size=300),
    }
    last = final(experiment("bc", agent__hidden=[32, 32], agent__patience=5), data=table)
    sure = [purerl.probabilities(last.policy, row).max() for row in table["observation"]]
    assert np.mean(sure) < 0.65
    assert last.metrics["policy_loss"] < 0.75 * np.log(2)  # the actor that went on has overfitted


def test_iql_converges_to_expectiles_and_picks_a_path_that_the_log_seldom_took():
    """At 0, action 0 pays 2.5 and ends, and action 1 leads through 1 and 2 to 3. There action 1 pays 5, and
    action 0 nothing. The log's own way from 3 is worth only 1.75.
    """
    random, rows = np.random.default_rng(0), []
    for episode, (first, *others, last) in enumerate(random.random((1500, 4)) < 0.35):
        way = [(episode, seen, action, 0.0, False) for seen, action in enumerate([first, *others])]
        rows += [*way, (episode, 3, last, 5.0 * last, True)] if first else [(episode, 0, first, 2.5, True)]
    table = dict(
        zip(("episode", "observation_0", "action", "reward", "terminated"), np.array(rows).T, strict=True)
    )
    table["observation_0"] = np.array(list("abcd"))[table["observation_0"].astype(int)]  # texts are one-hot
    chosen = experiment("offline", steps=1200, agent__hidden=[16], agent__learning_rate=0.005)
    policy = final(chosen, data=table).policy
    at_the_end = expectile([5] * 35 + [0] * 65, chosen.agent.expectile)
    assert [purerl.act(policy, {"observation_0": seen}) for seen in "ad"] == [1, 1]
    values = [purerl.value(policy, {"observation_0": seen}) for seen in "ad"]
    assert values == pytest.approx([0.99**3 * at_the_end, 5], rel=0.06)


def test_dagger_converges_to_its_teacher():
    def teacher(seen):
        return [np.clip(-1.5 * seen[1] - 0.1 * seen[2], -2, 2)]

    policy = final(
        experiment("dagger", "purerl/Pendulum-v1", steps=1500, agent__hidden=[16]), teacher=teacher
    ).policy
    for angle in np.linspace(2.2, 4, 7):
        seen = np.array([np.cos(angle), np.sin(angle), 0.5])
        assert purerl.act(policy, seen) == pytest.approx(teacher(seen), abs=0.1)
