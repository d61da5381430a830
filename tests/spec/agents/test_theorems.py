"""On small random MDPs, the agents agree with the exact answers."""

from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings

import purerl
from purerl import Rollout, check_gradient
from tests.support.make import agent_config, flat, randoms, with_parameters

STATES, ACTIONS, GAMMA = 2, 2, 0.7


def random_mdp(random, states=STATES):
    """Transition probabilities `[s, a, s′]` and rewards `[s, a]`."""
    return random.dirichlet(np.ones(states), (states, ACTIONS)), random.normal(size=(states, ACTIONS))


@pytest.mark.parametrize(
    ("baseline", "discount", "unbiased"), [(False, True, True), (True, True, True), (False, False, False)]
)
@settings(max_examples=5)
@given(randoms)
def test_reinforce_with_gamma_t_is_the_gradient_of_the_return_with_or_without_a_baseline(
    baseline, discount, unbiased, random
):
    (moves, rewards), horizon, one_hot = random_mdp(random), 3, np.eye(STATES)
    plain = {
        "normalize_observations": False,
        "normalize_rewards": False,
        "normalize_advantages": False,
        "max_grad_norm": 0,
    }
    config = agent_config(
        name="reinforce", baseline=baseline, discount_gradient=discount, gamma=GAMMA, hidden=[3],
        init="fan-in", optimizer="sgd", learning_rate=horizon, batch_size=horizon, **plain,
    )  # fmt: skip
    both = purerl.describe(spaces.Discrete(STATES), spaces.Discrete(ACTIONS))
    state = purerl.reinforce_init(config, both, int(random.integers(1000)), dtype=np.float64)
    start, split = flat(state.policy), state.policy.model.actor.layers.count

    pi, expected = state.policy.probabilities(one_hot), np.zeros(split)
    for later, taken in product(
        product(range(STATES), repeat=horizon - 1), product(range(ACTIONS), repeat=horizon)
    ):
        s, a = np.array([0, *later]), np.array(taken)
        episode = Rollout(
            observation=one_hot[s][:, None],
            action=a[:, None, None],
            reward=rewards[s, a][:, None],
            next_observation=one_hot[np.roll(s, -1)][:, None],
            terminated=(np.arange(horizon) == horizon - 1)[:, None],
            truncated=np.zeros((horizon, 1), bool),
        )
        step = flat(purerl.reinforce_update(config, state, episode)[0].policy) - start
        expected += pi[s, a].prod() * moves[s[:-1], a[:-1], s[1:]].prod() * step[:split]

    def exact_return(actor):
        pi, value = (
            with_parameters(state, np.r_[actor, start[split:]]).policy.probabilities(one_hot),
            np.zeros(STATES),
        )
        for _ in range(horizon):
            value = (pi * (rewards + GAMMA * moves @ value)).sum(axis=1)
        return value[0], expected

    assert bool(check_gradient(exact_return, start[:split])) is unbiased


@settings(max_examples=5)
@given(randoms)
def test_q_learning_converges_to_value_iteration(random):
    moves, rewards = random_mdp(random, 4)  # state 3 is the end, and its row stays unlearned
    exact = np.zeros((4, ACTIONS))
    for _ in range(200):
        exact = rewards + GAMMA * moves[..., :3] @ exact[:3].max(axis=1)

    config = purerl.QConfig(gamma=GAMMA, learning_rate=0.3, schedule=purerl.Linear())
    state = purerl.q_init(config, purerl.describe(spaces.Discrete(4), spaces.Discrete(ACTIONS)), 0)
    for update in range(300):
        s, a = random.integers(3, size=(1, 600)), random.integers(ACTIONS, size=(1, 600))
        reached = (random.random((1, 600, 1)) > moves[s, a].cumsum(axis=-1)).sum(axis=-1)
        steps = Rollout(
            observation=np.eye(4)[s],
            action=a[..., None],
            reward=rewards[s, a],
            next_observation=np.eye(4)[reached % 3],  # an ending looks like state 0, but has no future
            terminated=reached == 3,
            truncated=random.random(s.shape) < 0.3,
        )
        progress = purerl.Progress(fraction=np.array(update / 300), episodes=np.array(0))
        state, _ = purerl.q_update(config, state, steps, progress=progress)
    assert np.allclose(state.policy.q[:3], exact[:3], atol=0.04)
