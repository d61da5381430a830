"""Under its default settings, each agent converges to values that are known in closed form."""

from dataclasses import replace
from statistics import NormalDist

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import purerl
from tests.support.make import AGENTS, experiment, final


class Lottery(gymnasium.Env):
    """One step, which pays N(0, 100²)."""

    observation_space = action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.float32([0]), {}

    def step(self, action):
        return np.float32([0]), 100 * self.np_random.standard_normal(), True, False, {}


class Idle(Lottery):
    """No reward, and no end but a time limit."""

    def step(self, action):
        return np.float32([0]), 0.0, False, self.np_random.random() < 0.01, {}


class Stairs(gymnasium.Env):
    """Four steps, which pay 1, 2, 3 and 4 whatever is done."""

    observation_space = spaces.Discrete(5)

    def __init__(self, action_space):
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.t, {}

    def step(self, action):
        self.t += 1
        return self.t, float(self.t), self.t == 4, False, {}


@pytest.mark.slow
def test_tqc_learns_quantiles():
    policy = final("tqc", Lottery, steps=6000).policy
    rows = np.float32([[0, *purerl.act(policy, [0])]])  # most of its steps took actions near this one
    learned = policy.reward_scale * purerl.forward(policy.critics, rows)[0].reshape(-1, 10).mean(axis=0)
    assert learned == pytest.approx([NormalDist(0, 100).inv_cdf(k / 20) for k in range(1, 20, 2)], abs=12)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "n"), [("sac", 1), ("sac", 3), ("tqc", 3), ("sac", 6)])
def test_the_soft_value_is_the_same_for_any_n(name, n):
    """With α held at 1, Q = γH / (1 − γ), and the widest squashed Gaussian has H = 0.683."""
    held = {"agent__temperature": 1, "agent__temperature_speed": 0, "agent__gamma": 0.8}
    small = {"agent__hidden": [16], "agent__batch_size": 32, "agent__learning_rate": 0.01}
    plain = {"agent__dropped": 0} if name == "tqc" else {}
    trained = final(experiment(name, steps=2000, agent__n_steps=n, **held, **small, **plain), Idle)
    assert purerl.value(trained, [0]) == pytest.approx(0.8 * 0.683 / 0.2, rel=0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "steps"),
    [
        ("q-learning", 4000),
        ("actor-critic", 20_000),
        ("ppo", 20_000),
        ("trpo", 40_000),
        ("dqn", 4000),
        ("td3", 1500),
    ],
)
def test_values_converge_to_the_discounted_return(name, steps):
    actions = spaces.Box(-1, 1, (1,)) if name == "td3" else spaces.Discrete(2)
    trained, gamma = final(name, lambda: Stairs(actions), steps=steps), purerl.preset(name).agent.gamma
    exact = [sum(gamma**k * paid for k, paid in enumerate(range(t + 1, 5))) for t in range(4)]
    assert [purerl.value(trained, t) for t in range(4)] == pytest.approx(exact, rel=0.03)


@pytest.mark.slow
def test_sacs_values_converge_to_the_return_and_the_entropy_after_the_first_step():
    trained = final("sac", lambda: Stairs(spaces.Box(-1, 1, (1,))), steps=1500)
    bonus = trained.policy.reward_scale * trained.metrics["temperature"] * trained.metrics["entropy"]
    exact = [t + 1 + sum(0.995**k * (t + 1 + k + bonus) for k in range(1, 4 - t)) for t in range(4)]
    assert [purerl.value(trained, t) for t in range(4)] == pytest.approx(exact, rel=0.03)


def gradient_steps(changes, **budget):
    """The step at which each update began, and how many batches it had."""
    counts = []

    def update(config, state, windows, **options):
        counts.append(windows.reward.shape[1])
        return state, {}

    chosen = experiment(
        "sac", agent__name=replace(AGENTS["sac"], update=update), agent__hidden=[2], **changes
    )
    steps = final(chosen, "purerl/Pendulum-v1", **budget).steps
    return steps - 128 * len(counts), counts


@pytest.mark.parametrize("budget", [{"steps": 4000}, {"episodes": 20}])
def test_the_warm_up_follows_any_budget_unless_the_pace_is_set(budget):
    waited, counts = gradient_steps({}, **budget)
    assert 0 < waited <= 1000
    assert sum(counts) > 2000
    waited, counts = gradient_steps({"agent__random_steps": 2500, "agent__updates_per_step": 0.125}, **budget)
    assert (waited, set(counts)) == (2560, {16})
