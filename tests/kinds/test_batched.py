"""Vector environments, and users' own simulators."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv
from gymnasium.wrappers.vector import NormalizeObservation, RecordEpisodeStatistics

import purerl
from purerl import InputError, RunError
from purerl.core.stacks import digest
from tests.support import kinds
from tests.support.kinds import Poles, Valves, Walk, digests, iterations, small, walks
from tests.support.make import (
    agent_config,
    agent_for,
    experiment,
    final,
    flat,
    interrupted,
    random_rollout,
    random_state,
)

every_mode = pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])


@every_mode
@pytest.mark.parametrize(("rows", "processes"), [(2, False), (4, True)])
def test_gymnasiums_vectorisers_train_to_the_bits_of_single_environments(mode, rows, processes):
    chosen = small("ppo", None, steps=72)
    assert digests(chosen, partial(walks, mode, rows, processes=processes)) == digests(chosen, Walk)


@every_mode
def test_rows_that_wait_for_the_others_lose_nothing(mode):
    chosen = experiment("reinforce", steps=60, agent__envs=3, agent__batch_size=8)
    vector = lambda: RecordEpisodeStatistics(walks(mode))  # noqa: E731
    *_, last = purerl.train(chosen, vector)
    assert last.digest == digests(chosen, Walk)[0]
    assert purerl.evaluate(last.policy, vector) == purerl.evaluate(last.policy, Walk)


@every_mode
def test_an_evaluation_logs_each_episodes_last_info(mode):
    chosen = small("ppo", "walks", steps=1, env__kwargs={"mode": mode}, env__info="t")
    score = purerl.evaluate(final(chosen).policy, chosen.env, episodes=9, sample=True)
    assert len(set(score.lengths)) > 1
    assert score.info == (("t", np.mean(score.lengths), np.std(score.lengths)),)


def test_mixed_actions_and_nested_masks_pass_through_a_vector():
    chosen = small("ppo", None, steps=48)
    assert digests(chosen, lambda: SyncVectorEnv([Valves] * 4)) == digests(chosen, Valves)


@every_mode
@pytest.mark.parametrize("name", ["ppo", "reinforce", "dqn"])
def test_rows_that_reset_themselves_give_true_transitions_and_true_last_observations(mode, name):
    sizes = {"agent__rollout_steps": 8, "agent__batch_size": 8, "agent__envs": 3}
    done = iterations(experiment(name, steps=150, env__info="t", **sizes), partial(walks, mode, 4, True))
    for rollout in (each.rollout for each in done):
        before, after = rollout.observation[rollout.real], rollout.next_observation[rollout.real]
        t = before[:, 1:].argmax(axis=1)
        assert np.array_equal(after[:, 0], before[:, 0])
        assert np.array_equal(after[:, 1:].argmax(axis=1), t + 1)
        assert np.array_equal(rollout.reward[rollout.real], t + 1)
        assert np.array_equal(rollout.t[rollout.real], t)
        assert np.array_equal(rollout.next_mask[rollout.real].argmin(axis=1), (t + 1) % 3)
    idle = sum(each.rollout.idle.sum() for each in done)
    assert (idle > 0) == (mode == "NextStep" and name == "ppo")
    episodes = [episode for each in done for episode in each.episodes]
    assert len(episodes) > 20
    assert all((e.total, e.info) == (e.length * (e.length + 1) / 2, (e.length,)) for e in episodes)


@pytest.mark.parametrize("name", ["ppo", "trpo", "actor-critic", "q-learning"])
def test_no_agent_learns_from_an_idle_step(name):
    batch = {"batch_size": 6} if name in ("ppo", "trpo") else {}
    config, random = agent_config(name=name, envs=2, rollout_steps=6, **batch), np.random.default_rng(0)
    state = random_state(config, spaces.Discrete(3), random)
    rollout = random_rollout(config, state.policy, random)
    ends = np.zeros((6, 2), bool)
    ends[[5, 2], [0, 1]] = True
    idle = np.roll(ends, 1, axis=0)  # the very first step is one

    def learned(action):
        steps = {
            "action": np.where(idle[..., None], action, rollout.action),
            "reward": rollout.reward * ~idle,
        }
        changed = replace(rollout, terminated=ends, truncated=ends & False, idle=idle, **steps)
        return agent_for(config).update(config, state, changed)[0].policy

    assert digest(learned(0)) == digest(learned(2))
    weights = (lambda policy: policy.q) if name == "q-learning" else (lambda policy: flat(policy))
    assert not np.array_equal(weights(learned(0)), weights(state.policy))


@pytest.mark.slow  # it starts processes
def test_rows_that_reset_themselves_repeat_their_bits_and_resume_with_a_notice(caplog):
    chosen = small("ppo", "walks", env__kwargs={"opaque": True, "rows": 2})
    kinds.assert_same_bits_in_any_company(chosen)
    interrupted(chosen)
    assert purerl.resume("run", workers=1, allow=[chosen.env.id]).runs[0].steps >= 240
    assert "3 episodes in progress start afresh" in caplog.text
    assert "set agent.envs=4" in caplog.text


def test_seeded_rows_resume_exactly():
    kinds.assert_resumes_exactly(small("ppo", "walks"))


def test_a_users_simulator_trains_like_the_task_that_it_batches_and_resumes_exactly():
    assert digests(small("ppo", None), Poles) == digests(small("ppo", None), "purerl/CartPole-v1")
    assert purerl.check(Poles).random_returns == purerl.check("purerl/CartPole-v1").random_returns
    kinds.assert_resumes_exactly(small("ppo", "Poles"))


def test_a_simulator_that_draws_from_the_global_generator_still_repeats():
    class Dice(Poles):
        def step(self, slots, actions):
            return super().step(slots, actions)._replace(reward=np.random.random(len(slots)))

    chosen = small("ppo", None, steps=72)
    assert digests(chosen, Dice, seeds=2)[1] == digests(chosen, Dice, seed=1)[1]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"reward": np.array([0, np.nan])}, "Environment 1 of seed 0.*reward is NaN"),
        ({"reward": 1.0}, r"rewards should be numbers of shape \(2,\)"),
        ({"observation": np.zeros((4, 2))}, r"shape \(2, 4\)"),
        ({"observation": np.full((2, 4), np.inf)}, "infinite at index 0"),
        ({"mask": np.zeros((2, 2))}, "allows no action"),
        ({"mask": np.array([[0, -np.inf]] * 2)}, "only 0 and 1"),
    ],
)
def test_a_simulators_faults_are_named(fault, cause):
    class Faulty(Poles):
        def step(self, slots, actions):
            return super().step(slots, actions)._replace(**fault if len(slots) == 2 else {})

    with pytest.raises(RunError, match=cause):
        digests(small("ppo", None), Faulty)


class Hidden:
    """It passes everything on to a vector environment, but for what tells its kind and its mode."""

    def __init__(self, vector):
        self.vector = vector

    def __getattr__(self, name):
        if name == "autoreset_mode":
            raise AttributeError(name)
        return getattr(self.vector, name)


def without_a_mode():
    vector = walks(opaque=True)
    vector.metadata, vector.env = {}, Hidden(vector.env)
    return vector


@pytest.mark.parametrize(
    ("env", "changes", "cause"),
    [
        (lambda: AsyncVectorEnv([lambda: gymnasium.wrappers.NormalizeReward(Walk())]), {}, "from the rows"),
        (without_a_mode, {}, "does not say when it resets"),
        (lambda: AsyncVectorEnv([Walk], shared_memory=False), {}, "shared_memory=True"),
        (
            lambda: NormalizeObservation(gymnasium.make_vec("CartPole-v1", 2)),
            {},
            "Remove NormalizeObservation",
        ),
        (walks, {"env__wrappers": "gymnasium.wrappers:FlattenObservation"}, "inside the function"),
        (type("Bare", (purerl.Simulator,), {}), {}, "needs the attribute observation_space"),
    ],
)
def test_what_would_go_wrong_in_silence_is_refused(env, changes, cause):
    with pytest.raises(InputError, match=cause):
        purerl.train(experiment("ppo", **changes), env)


def test_gymnasium_still_has_the_fault_that_is_refused_without_shared_memory():
    vector = AsyncVectorEnv(
        [partial(gymnasium.make, "CartPole-v1", max_episode_steps=1)], shared_memory=False
    )
    rewards = []
    for _ in range(2):
        vector.reset(seed=0)
        rewards += vector.step([0])[1].tolist()
    vector.close()
    assert rewards == [1, 0]
