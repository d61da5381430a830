"""The agents with a buffer on tasks with memory, images and mixed actions, and on stored steps."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl import InputError, check_gradient
from purerl.core.stacks import map_arrays, take
from tests.support.kinds import Anything, Cue, Valves
from tests.support.make import AGENTS, experiment, final

BOX, IMAGE = spaces.Box(-1, 1, (2,)), spaces.Box(0, 255, (5, 5, 1), np.uint8)
MEMORY = {"memory": 2, "memory_steps": 4}
TINY = {"hidden": [3], "batch_size": 8, "rollout_steps": 8, "random_steps": 64, "updates_per_step": 0.25}


def drawn(name, env, **settings):
    """The settings, a state in float64 that stands still, and the last windows that it was given."""
    seen = []

    def update(config, state, windows, **options):
        seen.append((config, *take((state, windows), 0)))
        return state, {}

    agent = replace(AGENTS[name], update=update, init=partial(AGENTS[name].init, dtype=np.float64))
    changes = {f"agent__{key}": value for key, value in (TINY | settings | {"name": agent}).items()}
    final(experiment(name, steps=200, **changes), env)
    return seen[-1]


@pytest.mark.parametrize(
    ("name", "env", "settings"),
    [
        ("dqn", Anything, MEMORY),
        ("sac", Valves, {}),
        ("sac", Valves, MEMORY | {"actor_climbs": "minimum", "critics": 3}),
        ("td3", partial(Anything, BOX), MEMORY),
        ("tqc", partial(Anything, BOX, IMAGE), {"quantiles": 2, "encoder": "conv"}),
    ],
)
def test_every_loss_agrees_with_central_differences(name, env, settings):
    (config, state, windows), random = drawn(name, env, **settings), np.random.default_rng(0)
    batch, y = (
        next(purerl.each_batch(state.policy, purerl.n_step(windows, 0.9), 0)),
        random.normal(size=(8, 1)),
    )
    nets = {
        key: replace(net, parameters=net.parameters + 0.3 * random.normal(size=net.parameters.shape))
        for key, net in state.policy.model.networks.items()
    }
    losses = {
        "q": lambda net: purerl.dqn_loss(config, net, batch, target=y[:, 0]),
        "critics": lambda net: (purerl.tqc_critic_loss if name == "tqc" else purerl.critics_loss)(
            config, net, batch, target=y
        ),
        "actor": lambda net: (
            purerl.td3_loss(config, net, nets["critics"], batch)
            if name == "td3"
            else purerl.sac_loss(config, net, nets["critics"], batch, alpha=np.array([0.3]))[0]
        ),
    }
    for key, net in nets.items():
        loss = losses[key]
        assert check_gradient(lambda at: loss(replace(net, parameters=at)), net.parameters)  # noqa: B023


@pytest.mark.parametrize("n", [1, 3])
def test_a_sequence_from_the_buffer_has_the_values_that_acting_step_by_step_gave(n):
    still = {"normalize_observations": False, "normalize_rewards": False, "n_steps": n}
    _, state, windows = drawn("dqn", Anything, **MEMORY, **still)
    batch, policy = next(purerl.each_batch(state.policy, purerl.n_step(windows, 0.9), 0)), state.policy
    first = map_arrays(lambda each: each[0], windows)
    assert (np.diff(first.row.reshape(2, 4)) == 2).all()  # consecutive steps of one of two environments
    for x, observation, memory in (
        (batch.x, first.observation, first.memory),
        (batch.next_x, first.next_observation, first.next_memory),
    ):
        stepwise = policy.values(observation[None], memory[None], None)[0]
        assert purerl.forward(policy.q, x)[0].max(axis=-1) == pytest.approx(stepwise, abs=1e-5)


class CueThatEnds(Cue):
    def step(self, action):
        observation, reward, _, over, info = super().step(action)
        return observation, reward, over, False, info


def test_dqn_with_memory_learns_what_no_policy_without_it_can():
    chosen = experiment("dqn", steps=3000, agent__memory=8, agent__hidden=[16], agent__learning_rate=0.01)
    assert purerl.evaluate(final(chosen, CueThatEnds), Cue, episodes=30).mean_return == 1


def test_sac_learns_a_masked_choice_and_the_number_that_goes_with_it():
    chosen = experiment("sac-small", steps=2000, agent__gamma=0.5, agent__batch_size=32)
    assert purerl.evaluate(final(chosen, Valves), Valves, episodes=20).mean_return > 6.6


@pytest.mark.parametrize("name", ["dqn", "td3", "tqc"])
def test_the_others_name_an_agent_that_takes_mixed_actions(name):
    with pytest.raises(InputError, match=f"^{name} cannot.*'(sac|ppo)'"):
        purerl.train(name, Valves)


@pytest.mark.parametrize(
    ("name", "loss", "network"),
    [
        ("dqn", "loss", "q"),
        *(
            (name, *pair)
            for name in ("sac", "td3", "tqc")
            for pair in (("loss", "actor"), ("critic_loss", "critics"))
        ),
    ],
)
def test_a_replaced_loss_is_the_one_that_its_network_descends(name, loss, network):
    config, state, windows = drawn(name, Anything if name == "dqn" else partial(Anything, BOX))

    def level(config, net, *_, alpha=None, target=None):
        nothing = np.zeros(()), np.zeros_like(net.parameters)
        return nothing if alpha is None else (nothing, np.zeros(()))

    before = state.policy.model.networks
    after = AGENTS[name].update(config, state, windows, **{loss: level})[0].policy.model.networks
    assert [key for key in before if after[key] == before[key]] == [network]


@pytest.mark.parametrize("columns", [np.zeros(3), {"cost": np.zeros(3)}])
def test_columns_of_another_form_are_named(columns):
    agent = replace(AGENTS["dqn"], annotate=lambda *_: columns)
    with pytest.raises(purerl.RunError, match="annotate should give a dict"):
        final("dqn", Anything, agent=agent, steps=1)


def test_the_chance_of_a_combination_is_the_product_of_its_parts_chances():
    actions = spaces.Tuple([spaces.MultiDiscrete([2, 3]), BOX])
    head = purerl.sac_init(purerl.SACConfig(), purerl.describe(BOX, actions), 0).policy.model.actor.head
    outputs = np.tile(np.log([0.2, 0.8, 0.1, 0.3, 0.6, 1, 1, 1, 1]), (4, 1))
    drawn, _ = head.distribution(outputs).draw(np.zeros((4, 2)))
    assert drawn[:, 2:] == pytest.approx(np.tile(np.outer([0.2, 0.8], [0.1, 0.3, 0.6]).ravel(), (4, 1)))


def test_the_values_of_a_stacks_steps_are_those_of_each_seeds_own():
    policy = purerl.sac_init(purerl.SACConfig(hidden=(8,)), purerl.describe(BOX, BOX), np.arange(2)).policy
    steps = np.random.default_rng(0).normal(size=(2, 3, 4, 2))
    each = [take(policy, seed).values(steps[seed], None, None) for seed in range(2)]
    assert policy.values(steps, None, None) == pytest.approx(np.array(each), abs=1e-6)


def test_the_lowest_critic_is_found_for_each_sample_of_a_stack():
    q = np.random.default_rng(0).normal(size=(2, 5, 3))
    assert np.array_equal(np.vecdot(purerl.lowest_critic(q), q), q.min(axis=-1))
