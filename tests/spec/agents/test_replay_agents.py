"""The agents with a buffer: each update against a naive loop from its paper, and each loss's gradient."""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings, strategies as st

import purerl
from purerl import InputError, check_gradient
from purerl.core.stacks import map_arrays
from tests.support import naive_replay as naive
from tests.support.make import AGENTS, agent_config, experiment, random_windows, randoms

BOX = spaces.Box(-1, 1, (2,))
few = settings(max_examples=max(2, settings().max_examples // 10))


def begun(name, random, **chosen):
    """A small agent in float64, whose networks and targets all differ, after it has seen one rollout."""
    changes = {f"agent__{key}": value for key, value in chosen.items()}
    config, name = experiment(name, agent__hidden=[3], **changes).agent, name.removesuffix("-paper")
    agent = AGENTS[name]
    both = purerl.describe(spaces.Box(-1, 1, (3,)), spaces.Discrete(3) if name == "dqn" else BOX)
    state = agent.init(config, both, 0, dtype=np.float64)

    def shaken(net):
        return replace(net, parameters=net.parameters + 0.4 * random.normal(size=net.parameters.shape))

    policy = state.policy.with_networks(**{n: shaken(net) for n, net in state.policy.model.networks.items()})
    targets = {name: shaken(net) for name, net in vars(state).items() if name.startswith("target")}
    observation, never = 5 + 2 * random.normal(size=(4, 2, 3)), np.zeros((4, 2), bool)
    rollout = purerl.Rollout(
        observation=observation,
        next_observation=observation[::-1],
        action=np.zeros((4, 2, 1)),
        reward=1 + 2 * random.normal(size=(4, 2)),
        terminated=never,
        truncated=never,
    )
    return config, agent.observe(config, replace(state, policy=policy, **targets), rollout), rollout


def two_updates(config, state, random):
    """Yields each new state with what made it. Three batches each, so the actor's turns straddle them."""
    for key, fraction in enumerate((0.1, 0.6)):
        batches = random_windows(state.policy, random)
        progress = purerl.Progress(fraction=np.array(fraction), episodes=np.array(0))
        state, metrics = AGENTS[config.name].update(config, state, batches, key=key, progress=progress)
        rate = config.learning_rate * np.interp(fraction, (getattr(config.schedule, "after", 0.9), 1), (1, 0))
        yield state, (batches, key, rate, config.tau), fraction, metrics


def assert_close(found, wanted):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=1e-8)


@few
@given(randoms)
def test_dqn_equals_a_naive_loop(random):
    config, state, rollout = begun("dqn", random)
    plain, epsilon = naive.DQN(rollout, state.policy.q.parameters, state.target.parameters, (3, 3, 3)), 1
    for state, arguments, fraction, metrics in two_updates(config, state, random):  # noqa: B020
        plain.update(*arguments)
        assert_close([state.policy.q.parameters, state.target.parameters], [plain.q.theta, plain.target])
        assert metrics["epsilon"] == pytest.approx(epsilon)
        schedule = config.epsilon_schedule
        epsilon = max(schedule.floor, 1 - (1 - schedule.floor) * fraction / schedule.until)
        assert state.policy.epsilon == pytest.approx(epsilon)
    x = rollout.observation[0, 0].astype(np.float32)
    assert_close(
        purerl.q_values(state, x), plain.scale * plain.values(plain.q.theta, (x - plain.mean) / plain.std)
    )


def twins(kind, state, rollout, outputs, quantiles=1):
    critics = (each.parameters.reshape(2, -1) for each in (state.policy.critics, state.target_critics))
    return kind(rollout, state.policy.model.actor.parameters, *critics, (3, 3, outputs), (5, 3, quantiles))


def assert_same_networks(state, plain):
    assert_close(state.policy.model.actor.parameters, plain.actor.theta)
    assert_close(state.policy.critics.parameters, np.ravel([each.theta for each in plain.critics]))
    assert_close(state.target_critics.parameters, np.ravel(plain.targets))


@few
@given(randoms)
def test_td3_equals_a_naive_loop(random):
    config, state, rollout = begun("td3", random)
    plain = twins(naive.TD3, state, rollout, 2)
    plain.target_actor = state.target_actor.parameters
    for state, arguments, *_ in two_updates(config, state, random):  # noqa: B020
        plain.update(*arguments)
        assert_same_networks(state, plain)
        assert_close(state.target_actor.parameters, plain.target_actor)
    x = (rollout.observation[0, 0] - plain.mean) / plain.std
    values = [plain.q(each.theta, x, plain.act(plain.actor.theta, x)) for each in plain.critics]
    assert purerl.value(state, rollout.observation[0, 0]) == pytest.approx(
        plain.scale * np.mean(values), rel=1e-5
    )


@pytest.mark.parametrize("name", ["sac", "tqc"])
@few
@given(randoms)
def test_sac_and_tqc_equal_a_naive_loop(name, random):
    config, state, rollout = begun(name, random)
    plain = twins(getattr(naive, name.upper()), state, rollout, 4, getattr(config, "quantiles", 1))
    plain.log_alpha = naive.Adam(np.log([config.temperature]), 0, 0, 0)
    for state, arguments, fraction, _ in two_updates(config, state, random):  # noqa: B020
        plain.optimism = 0.5 * (1 - fraction / 0.7)
        plain.update(*arguments, aim=2 * config.target_entropy)
        assert_same_networks(state, plain)
        assert_close(state.log_temperature.parameters, plain.log_alpha.theta)


@few
@given(randoms)
def test_dqn_paper_is_the_first_papers_algorithm(random):
    config, state, rollout = begun("dqn-paper", random, optimizer="adam", target_every=4)
    plain = naive.DQN(rollout, state.policy.q.parameters, state.target.parameters, (3, 3, 3))
    plain.as_in_its_paper()
    for state, arguments, *_ in two_updates(config, state, random):  # noqa: B020
        plain.update(*arguments)
        assert_close([state.policy.q.parameters, state.target.parameters], [plain.q.theta, plain.target])


@pytest.mark.parametrize("name", ["sac", "td3", "tqc"])
@few
@given(randoms)
def test_a_paper_preset_is_its_papers_algorithm(name, random):
    config, state, rollout = begun(
        f"{name}-paper", random, **{"critics": 2, "quantiles": 5} if name == "tqc" else {}
    )
    plain = twins(
        getattr(naive, name.upper()),
        state,
        rollout,
        2 if name == "td3" else 4,
        getattr(config, "quantiles", 1),
    )
    plain.as_in_its_paper()
    plain.log_alpha, plain.optimism, plain.dropped, plain.kappa = naive.Adam(np.zeros(1), 0, 0, 0), 0, 2, 1
    plain.target_actor = name == "td3" and state.target_actor.parameters
    assert (config.n_steps, config.recency, config.updates_per_step, config.rollout_size) == (1, 0, 1, 1)
    for state, arguments, *_ in two_updates(config, state, random):  # noqa: B020
        plain.update(*arguments, **{} if name == "td3" else {"aim": -2})
        assert_same_networks(state, plain)


def test_td3_explores_with_its_own_noise_and_not_that_of_its_targets():
    config, state, _ = begun(
        "td3", random := np.random.default_rng(0), exploration_std=0.03, noise_correlations=[0]
    )
    policy = purerl.td3_update(config, state, random_windows(state.policy, random))[0].policy
    actions = policy.choose(np.full((4000, 3), 5.0), noise=policy.noise(random, (4000, 1))[:, 0])
    assert actions.std(axis=0) == pytest.approx(0.03, rel=0.05)


@pytest.mark.parametrize("name", ["dqn", "sac", "td3", "tqc"])
@few
@given(randoms)
def test_every_loss_agrees_with_central_differences(name, random):
    config, state, _ = begun(name, random)
    steps, y = purerl.n_step(random_windows(state.policy, random), 0.9), random.normal(size=(4, 3))
    batch, networks = next(purerl.each_batch(state.policy, steps, 0)), state.policy.model.networks

    def holds(net, loss):
        return check_gradient(lambda at: loss(replace(net, parameters=at)), net.parameters)

    if name == "dqn":
        assert holds(networks["q"], lambda net: purerl.dqn_loss(config, net, batch, target=y[:, 0]))
        return
    actor, critics = networks.values()
    loss, y = (purerl.tqc_critic_loss, 2 * y) if name == "tqc" else (purerl.critics_loss, y[:, :1])
    assert holds(critics, lambda net: loss(config, net, batch, target=y))
    if name == "td3":
        assert holds(actor, lambda net: purerl.td3_loss(config, net, critics, batch))
    else:
        assert holds(
            actor, lambda net: purerl.sac_loss(config, net, critics, batch, alpha=np.array([0.3]))[0]
        )


@pytest.mark.parametrize("name", ["dqn", "sac", "td3", "tqc"])
@given(randoms)
@settings(max_examples=2)
def test_the_metrics_are_the_loss_and_the_target_in_the_environments_units(name, random):
    """With no future and a rate of nearly 0, the target is the reward, and the networks stand still."""
    config, state, _ = begun(name, random, learning_rate=1e-12, gamma=0)
    windows = random_windows(state.policy, random)
    batches, (_, metrics) = purerl.n_step(windows, 0), AGENTS[name].update(config, state, windows)
    assert metrics["q_value"] == pytest.approx(batches.reward.mean())
    x, y = (
        state.policy.inputs(batches.observation).reshape(12, 3),
        batches.reward.ravel() / state.policy.reward_scale,
    )
    if name == "dqn":
        q = purerl.forward(state.policy.q, x)[0][np.arange(12), batches.action.ravel()]
        assert metrics["value_loss"] == pytest.approx(np.mean((q - y) ** 2))
    elif name != "tqc":
        q = purerl.forward(state.policy.critics, np.hstack([x, batches.action.reshape(12, 2)]))[0].T
        assert metrics["value_loss"] == pytest.approx(((q - y) ** 2).mean(axis=1).sum())
    if name in ("sac", "tqc"):
        noise = np.random.default_rng(0).standard_normal((2, 12, 2))[1]
        outputs = purerl.forward(
            state.policy.model.actor, state.policy.inputs(batches.next_observation).reshape(12, 3)
        )[0]
        assert metrics["entropy"] == pytest.approx(
            -purerl.SquashedGaussian(outputs=outputs).draw(noise)[1].mean()
        )
        assert metrics["temperature"] == pytest.approx(config.temperature)


@pytest.mark.parametrize("name", ["dqn", "sac"])
@few
@given(randoms, st.sampled_from([2.0**-10, 2.0**20]))
def test_the_scale_of_the_rewards_changes_only_the_values(name, random, scale):
    config, state, rollout = begun(name, random)
    blank = replace(
        state, policy=replace(state.policy, returns=map_arrays(np.zeros_like, state.policy.returns))
    )
    batches, agent = random_windows(state.policy, random), AGENTS[name]
    plain, scaled = (
        agent.update(
            config,
            agent.observe(config, blank, replace(rollout, reward=k * rollout.reward)),
            replace(batches, reward=k * batches.reward),
        )[0]
        for k in (1, scale)
    )
    assert scaled.policy.model == plain.policy.model
    assert purerl.value(scaled, np.ones(3)) == pytest.approx(scale * purerl.value(plain, np.ones(3)))


def test_dqn_holds_its_random_actions_for_a_heavy_tailed_time():
    policy = begun("dqn", np.random.default_rng(0), longest_hold=4)[1].policy
    noise = policy.noise(np.random.default_rng(0), (20_000, 2))
    for own in noise.swapaxes(0, 1):
        holds = np.diff(np.flatnonzero((own[1:] != own[:-1]).all(axis=1)))
        chances = 1 / np.arange(1, 5) ** 2
        assert np.bincount(holds)[1:] / len(holds) == pytest.approx(chances / chances.sum(), abs=0.015)
    actions = replace(policy, epsilon=0.3).choose(np.ones((20_000, 3)), noise=noise[:, 0])
    assert np.mean(actions != policy.choose(np.ones((1, 3)))) == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize("name", ["sac", "td3"])
def test_an_actor_is_passed_over_until_learning_begins(name):
    config, state, _ = begun(name, random := np.random.default_rng(0))
    learned = AGENTS[name].update(config, state, random_windows(state.policy, random))[0]
    x, noise = random.normal(size=(2, 3)), state.policy.noise(random, (1, 2))[0]
    other = replace(state.policy, model=learned.policy.model)
    assert np.array_equal(state.policy.choose(x, noise=noise), other.choose(x, noise=noise))
    pi = other.model.actor.head.distribution(other.outputs(x))
    assert np.array_equal(learned.policy.choose(x, noise=noise), pi.sample(noise[:, :2]))
    assert np.array_equal(other.choose(x), pi.greedy())


@pytest.mark.parametrize(
    ("name", "actions", "advice"),
    [
        ("dqn", BOX, "'sac'"),
        ("dqn", spaces.MultiBinary(14), "10,000 actions.*'ppo'"),
        ("sac", spaces.Discrete(2), "^sac needs.*'dqn'"),
        ("td3", spaces.Box(0, np.inf), "finite bounds.*'ppo'"),
    ],
)
def test_an_agent_that_cannot_take_the_actions_names_one_that_can(name, actions, advice):
    with pytest.raises(InputError, match=advice):
        AGENTS[name].init(agent_config(name=name), purerl.describe(BOX, actions), 0)


def on_a_goal_task(name, **chosen):
    config, number = agent_config(name=name, hidden=[3], **chosen), spaces.Box(-1, 1, (1,))
    both = purerl.describe(
        spaces.Dict(achieved_goal=number, desired_goal=number, z=number), spaces.Discrete(3)
    )
    return config, purerl.dqn_init(config, both, 0, dtype=np.float64)


@pytest.mark.parametrize("relabel", [0.8, 0])
@few
@given(randoms)
def test_the_normalisers_see_what_relabelling_will_show(relabel, random):
    (config, state), rollout = on_a_goal_task("dqn", relabel=relabel), begun("dqn", random)[2]
    state, batches = AGENTS["dqn"].observe(config, state, rollout), random_windows(state.policy, random)
    seen, rewards = rollout.observation.reshape(8, 3), rollout.reward.ravel()
    if relabel:
        seen = np.vstack(
            [seen, np.column_stack([seen[:, 0], rollout.next_observation[..., 0].ravel(), seen[:, 2]])]
        )
        rewards = np.append(rewards, purerl.n_step(batches, config.gamma).reward)
    policy = purerl.dqn_update(config, state, batches)[0].policy
    assert_close([policy.observations.mean, policy.observations.variance], [seen.mean(0), seen.var(0)])
    assert policy.reward_scale == pytest.approx(10 * np.sqrt(np.mean(rewards**2)))
    assert ("n_steps" in config.without_effect(policy.spaces)) == bool(relabel)


@pytest.mark.parametrize(
    ("reward", "wild", "bounded"), [(-1, 1e4, 0), (-1, -1e4, -10), (2, 1e4, 20), (2, -1e4, 0), (-1, -3, -3.7)]
)
@pytest.mark.parametrize(("relabel", "scaled"), [(0.8, False), (0.8, True), (0, False)])
def test_with_relabelling_no_target_passes_what_the_rewards_allow(reward, wild, bounded, relabel, scaled):
    config, state = on_a_goal_task("dqn", relabel=relabel, tau=0, gamma=0.9, normalize_rewards=scaled)
    parameters = np.zeros_like(state.target.parameters)
    parameters[-3:] = wild / (
        10 * abs(reward) if scaled else 1
    )  # the target network says this of every action
    batches = random_windows(state.policy, np.random.default_rng(0))
    one_step = {"length": np.ones((3, 4), int), "terminated": np.zeros((3, 4), bool)}
    batches = replace(batches, reward=np.full((3, 4, 1), reward), **one_step)
    _, metrics = purerl.dqn_update(
        config, replace(state, target=replace(state.target, parameters=parameters)), batches
    )
    assert metrics["q_value"] == pytest.approx(bounded if relabel else reward + 0.9 * wild)
