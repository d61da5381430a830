"""Policies that remember."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl import InputError
from purerl.core.keys import episode_seeds
from purerl.core.stacks import take
from tests.support import kinds
from tests.support.kinds import Anything, Cue, Valves, Walk, iterations, walks
from tests.support.make import experiment, final, flat, with_parameters

SIZES = {"agent__memory": 3, "agent__memory_steps": 4, "agent__hidden": [3]}
STILL = {"agent__learning_rate": 1e-30, "agent__normalize_observations": False, "agent__init": "fan-in"}
small = partial(kinds.small, "ppo-memory", **SIZES)


def first_steps(env, **changes):
    """A policy that does not change, and three of its rollouts."""
    done = iterations(small(None, steps=72, **STILL, **changes), env)
    return take(done[0].state.agent, 0), [take(each.rollout, 0) for each in done[:3]]


@pytest.fixture(scope="module")
def trained():
    return final(experiment("ppo-memory", steps=4000, agent__memory=8), Cue).policy


def test_it_learns_what_no_policy_without_memory_can(trained):
    assert purerl.evaluate(trained, Cue, episodes=30).mean_return == 1


@pytest.mark.parametrize("env", [Valves, Cue, partial(walks, opaque=True)], ids=["mixed", "cut", "idle"])
def test_memory_is_cleared_at_each_reset_and_carried_across_rollouts(env):
    _, rollouts = first_steps(env, agent__memory_sees_reward=True)
    memory, after, age, reward, real = (
        np.concatenate([getattr(each, name) for each in rollouts])
        for name in ("memory", "next_memory", "age", "reward", "real")
    )
    goes_on = (age[1:] > 0) & real[1:]
    assert (age == 0)[1:].any()
    assert not memory[age == 0].any()
    assert np.array_equal(memory[1:][goes_on], after[:-1][goes_on])
    assert after[real][:, -6:].all()  # also where the episode ended
    assert np.allclose(after[real][:, 0], np.log1p(reward[real]))


def test_learning_sees_the_outputs_and_values_that_acting_one_step_at_a_time_gave():
    state, (_, rollout, _) = first_steps(Valves, agent__memory_sees_reward=True)
    policy, zeros = state.policy, np.zeros(rollout.reward.shape)
    samples = purerl.samples_of(policy, rollout, advantage=zeros, target=zeros)
    greedy = [
        policy.step(rollout.memory[t], rollout.observation[t], mask=rollout.mask[t])[0] for t in range(8)
    ]
    by_sequence = policy.model.actor.distribution(samples.old_outputs).greedy().reshape(3, 8, 2)
    assert np.allclose(by_sequence.swapaxes(0, 1), greedy, atol=1e-6)
    values = purerl.forward(policy.model.critic, samples.x)[0].reshape(3, 8).T
    assert np.allclose(values, purerl.state_values(policy, rollout), atol=1e-6)


def test_the_value_after_a_time_limit_is_that_of_the_whole_episode_and_one_more_step():
    state, (rollout, *_) = first_steps(Cue)
    policy = state.policy
    seen = np.concatenate([rollout.observation[:4], rollout.next_observation[3:4]])
    last_actions = np.concatenate([np.zeros((1, 3, 2)), np.eye(2)[rollout.action[:4, :, 0]]])
    rows = np.concatenate([seen, last_actions, np.zeros((5, 3, 7))], axis=-1)  # no memory is stored
    picking, cell, layers = policy.model.critic.layers.modules
    longer = purerl.Chain(modules=(picking, replace(cell, steps=5), layers))
    values = purerl.forward(replace(policy.model.critic, layers=longer), rows.swapaxes(0, 1).reshape(15, -1))[
        0
    ]
    assert rollout.truncated[3].all()
    assert np.allclose(purerl.state_values(policy, rollout, after=True)[3], values[4::5, 0], atol=1e-6)


def test_a_batch_holds_whole_sequences_and_its_first_ratios_are_one():
    state, (_, rollout, _) = first_steps(partial(walks, opaque=True))
    numbers = np.arange(24.0).reshape(3, 8).T
    samples = purerl.samples_of(state.policy, rollout, advantage=numbers, target=numbers)
    batches = list(purerl.minibatches(samples, 16, 0))
    used = np.concatenate([batch.target[batch.weight > 0] for batch in batches])
    assert rollout.idle.any()
    assert sorted(used) == sorted(numbers[rollout.real]) != used.tolist()
    assert (batches[0].target.reshape(4, 4) % 4 == np.arange(4)).all()
    now = purerl.policy_forward(state.policy.model.actor, batches[0])
    assert np.allclose(now.log_prob, batches[0].old_log_prob, atol=1e-6)


@pytest.mark.parametrize("env", [Valves, Walk, partial(Anything, spaces.Box(-1, 1, (2,)))])
def test_ppos_gradient_flows_back_through_time_with_masks_and_every_head(env):
    state, (_, rollout, _) = first_steps(env)
    policy = with_parameters(state, flat(state.policy).astype(float)).policy
    samples = purerl.samples_of(policy, rollout, advantage=rollout.reward - 0.5, target=rollout.reward)
    config, actor, critic = purerl.PPOConfig(entropy_bonus=0.1), policy.model.actor, policy.model.critic
    loss = partial(purerl.ppo_loss, config, clip=np.array(0.2), penalty=np.ones(()))
    for net, of in ((actor, loss), (critic, partial(purerl.value_loss, config))):
        assert purerl.check_gradient(lambda at: of(replace(net, parameters=at), samples), net.parameters)  # noqa: B023


@pytest.mark.slow  # it starts processes
def test_the_bits_depend_on_nothing_but_the_seed():
    chosen = small("Valves", agent__memory_sees_reward=True)
    kinds.assert_same_bits_in_any_company(chosen)
    kinds.assert_resumes_exactly(chosen)


def test_step_plays_an_episode_as_evaluation_does_with_a_stored_policy():
    purerl.save_policy(first_steps(Valves, agent__memory_sees_reward=True)[0].policy, "policy.safetensors")
    policy, env, memory, rewards = purerl.load_policy("policy.safetensors"), Valves(), None, [None]
    observation, info = env.reset(seed=int(episode_seeds(0, np.array([-1]))[0]))
    for _ in range(7):
        action, memory = purerl.step(
            policy, memory, observation, mask=info["action_mask"], reward=rewards[-1]
        )
        observation, reward, _, _, info = env.step(action)
        rewards.append(reward)
    assert purerl.evaluate(policy, Valves, episodes=1, seed=0).mean_return == sum(rewards[1:]) > 0
    with pytest.raises(InputError, match="reward="):
        purerl.step(policy, memory, observation, mask=info["action_mask"])


def test_a_predictor_carries_each_environments_memory_and_clears_it_where_an_episode_starts(trained):
    predictor, blank = purerl.Predictor(trained), np.zeros((2, 1))
    _, state = predictor.predict(np.array([[-1], [1]]), deterministic=True)
    for _ in range(3):
        actions, state = predictor.predict(blank, state, np.zeros(2, bool), True)
    assert actions.tolist() == [0, 1]
    _, [memories] = predictor.predict(blank, state, np.array([True, False]), True)
    assert np.array_equal(memories[0], purerl.step(trained, None, blank[0])[1])
    assert np.array_equal(memories[1], purerl.step(trained, state[0][1], blank[0])[1])


def test_step_takes_any_policy_and_whatever_has_no_memory_names_step(trained):
    plain, x = final("ppo", Cue, steps=1).policy, np.ones(1)
    action, memory = purerl.step(plain, None, x, 3)
    assert action == purerl.act(plain, x, 3) == purerl.step(plain, memory, x, 3)[0]
    for function in (purerl.act, purerl.value, purerl.probabilities):
        with pytest.raises(InputError, match=r"purerl\.step"):
            function(trained, x)
    with pytest.raises(InputError, match="memory should be None"):
        purerl.step(trained, x, x)


def test_a_run_can_start_from_a_policy_with_memory(trained):
    assert purerl.evaluate(final("ppo", Cue, steps=1, start_from=trained).policy, Cue).mean_return == 1


@pytest.mark.parametrize("name", ["trpo", "actor-critic"])
def test_other_agents_with_fixed_rollouts_can_remember(name):
    chosen = experiment(name, steps=1, agent__rollout_steps=64, **SIZES)
    before = purerl.init_learner(
        chosen.agent, purerl.describe(Cue.observation_space, Cue.action_space), purerl.derive(0, "init")
    )
    moved = final(chosen, Cue).policy.model.actor.weights[1][1] - before.policy.model.actor.weights[1][1]
    assert 0 < np.abs(moved).max() < 1


@pytest.mark.parametrize(
    ("name", "changes", "advice"),
    [
        ("ppo-memory", {"agent__rollout_steps": 100, "agent__memory_steps": 16}, "agent.rollout_steps=112"),
        ("ppo-memory", {"agent__batch_size": 100, "agent__memory_steps": 16}, "agent.batch_size=112"),
        ("ppo-memory", {"agent__separate_heads": True}, "separate_heads=false"),
        ("reinforce", {"agent__memory": 8}, "ppo-memory"),
        ("ppo", {"agent__memory_steps": 8}, "agent.memory is 0"),
    ],
)
def test_settings_that_do_not_fit_a_memory_are_refused(name, changes, advice):
    with pytest.raises(InputError, match=advice):
        purerl.train(experiment(name, **changes), Cue)
