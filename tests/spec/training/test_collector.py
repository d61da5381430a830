"""The collector and the recorder, against playing one environment at a time."""

from dataclasses import replace
from itertools import count
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, strategies as st

import purerl
from purerl import RunError
from purerl.core.records import fields_of
from purerl.core.stacks import take
from purerl.training.collect import join, noise_stream
from purerl.training.episodes import join_positions
from purerl.training.evaluate import tally
from purerl.training.trail import Recorder
from tests.support.collecting import ByHand, collector_for, configs, rollouts, seed_lists
from tests.support.counters import Counters, Lots, seen


@given(configs, seed_lists, st.booleans())
def test_a_rollout_is_what_each_environment_plays_on_its_own(config, seeds, masks):
    hands = [[ByHand(config, seed, env, masks) for env in range(config.envs)] for seed in seeds]
    for update, (position, rollout, ended) in enumerate(
        rollouts(collector_for(config, seeds, masks=masks), seeds, 3)
    ):
        arrays, expected, longest = {n: a for n, a in fields_of(rollout).items() if a is not None}, [], 0
        for member, env in np.ndindex(len(seeds), config.envs):
            steps, episodes = (hand := hands[member][env]).rollout(seeds[member] + update)
            expected, longest = expected + [(member, *each) for each in episodes], max(longest, len(steps))
            assert arrays.keys() == steps[0].keys()
            for name, array in arrays.items():
                np.testing.assert_equal(array[member, : len(steps), env], [step[name] for step in steps])
                assert (array[member, len(steps) :, env] == name.endswith("mask")).all()
            now = take(position, (member, env))
            assert (now.seed, now.age, now.total) == (hand.seed, hand.age, hand.total)
            assert now.observation.tolist() == seen(hand.seed, hand.age, hand.sum)
        assert (sorted(ended), rollout.reward.shape[1]) == (sorted(expected), longest)


@given(configs.filter(lambda config: config.envs > 1), seed_lists, st.booleans())
def test_collectors_that_share_out_the_environments_give_what_one_gives(config, seeds, masks):
    shares = [
        rollouts(collector_for(config, seeds, envs, masks), seeds, 2)
        for envs in (range(1), range(1, config.envs))
    ]
    for whole, *parts in zip(
        rollouts(collector_for(config, seeds, masks=masks), seeds, 2), *shares, strict=True
    ):
        joined = join(parts)
        assert (joined.position, joined.rollout, sorted(joined.ended)) == (*whole[:2], sorted(whole.ended))
        assert join_positions([part.position for part in parts]) == whole.position


def test_a_share_that_saw_no_mask_allows_everything():
    config = purerl.AgentConfig(envs=2, rollout_steps=3)
    parts = [
        next(rollouts(collector_for(config, [0], range(env, env + 1), bool(env)), [0], 1)) for env in range(2)
    ]
    mask = join(parts).rollout.mask
    assert (mask[:, :, 0].all(), mask[:, :, 1:].tolist()) == (True, parts[1].rollout.mask.tolist())


@pytest.mark.parametrize("steps", [1, 255, 256, 257, 600])
def test_noise_is_each_seeds_own_stream_however_it_is_cut_into_blocks(steps):
    found = np.array(list(noise_stream(Lots(), np.array([3, 4]), steps=steps, envs=2)))
    np.testing.assert_equal(
        found, np.stack([np.random.default_rng(k).random((steps, 2, 3)) for k in (3, 4)], 1)
    )


@given(configs, seed_lists, st.integers(1, 5), st.booleans(), st.sampled_from([1, 2, 64]))
def test_a_trail_brings_new_environments_to_where_the_old_ones_were(config, seeds, times, catch_up, pieces):
    with mock.patch("purerl.training.trail.MOST_PIECES", pieces):
        first = Recorder(collector_for(config, seeds), {})
        *_, (position, _, _) = rollouts(first, seeds, times)
        trails = first.keep()()
        assert [len(trails[seed]) for seed in seeds] == position.age.max(axis=1).tolist()
        second = Recorder(collector_for(config, seeds), trails)
        assert second.restore(Lots(), position, np.array(seeds), catch_up=catch_up) == (position, 0)
        old, new = (each.collector.simulator.resets for each in (first, second))
        assert new == (old if catch_up else [own[-1:] for own in old])
        later = [list(rollouts(each, seeds, 2, position, times)) for each in (first, second)]
        assert later[0] == later[1]
        np.testing.assert_equal(first.keep()(), second.keep()())


def stopped_midway(steps=2):
    """Three environments whose episodes are all `steps` old."""
    config = purerl.AgentConfig(envs=3, rollout_steps=steps)
    for seed in count():
        recorder = Recorder(collector_for(config, [seed]), {})
        position = next(rollouts(recorder, [seed], 1)).position
        if (position.age == steps).all():
            return Recorder(collector_for(config, [seed]), recorder.keep()()), position, np.array([seed])


@pytest.mark.parametrize("field", ["observation", "total", "mask"])
@pytest.mark.parametrize("change", [1, -1])
def test_an_episode_that_arrives_elsewhere_starts_afresh_alone(field, change):
    recorder, position, seeds = stopped_midway()
    moved = getattr(position, field).copy()
    entry = (
        (0, 1, int(moved[0, 1].argmax() if change < 0 else moved[0, 1].argmin()))
        if moved.ndim == 3
        else (0, 1)
    )
    moved[entry] = moved[entry] + change
    now, lost = recorder.restore(Lots(), replace(position, **{field: moved}), seeds)
    assert (lost, now.age.tolist(), now.seed.tolist()) == (1, [[2, 0, 2]], position.seed.tolist())
    assert (now.total[0, 1], now.observation[0, 1, 1]) == (0, 0)
    assert next(rollouts(recorder, seeds, 1, position)).rollout.age[0, 0].tolist() == [2, 0, 2]


def test_a_replay_takes_no_action_that_is_now_forbidden_and_steps_past_no_ending():
    recorder, position, seeds = stopped_midway()
    [trail] = recorder.keep()().values()
    forbidden = trail.copy()
    forbidden[0, :, 0] = position.seed[0] % 3
    for envs in ([2], [0, 1, 2]):
        wrong = np.where(np.isin(np.arange(3), envs)[:, None], forbidden, trail)
        now, lost = Recorder(recorder.collector, {int(seeds[0]): wrong}).restore(Lots(), position, seeds)
        assert (lost, np.flatnonzero(now.age == 0).tolist()) == (len(envs), envs)
    longer = Recorder(
        collector_for(purerl.AgentConfig(envs=3), seeds, masks=False),
        {int(seeds[0]): np.zeros((9, 3, 1), int)},
    )
    assert longer.restore(Lots(), replace(position, age=position.age + 7), seeds)[1] == 3


def test_losing_the_oldest_episode_does_not_lose_those_that_began_later():
    recorder, position, seeds = stopped_midway()
    [trail] = recorder.keep()().values()
    forbidden = np.full_like(trail, position.seed[0, 0] % 3)
    older = Recorder(recorder.collector, {int(seeds[0]): np.concatenate([forbidden, trail])})
    now, lost = older.restore(Lots(), replace(position, age=np.array([[4, 2, 2]])), seeds)
    assert (lost, now.age.tolist()) == (1, [[0, 2, 2]])


def test_an_episode_is_replayed_up_to_the_stated_length_and_no_further():
    recorder, position, seeds = stopped_midway()
    for limit, kept, lost in ((2, 2, 0), (1, 0, 3)):
        with (
            mock.patch("purerl.training.episodes.LONGEST_REPLAY", limit),
            mock.patch("purerl.training.trail.LONGEST_REPLAY", limit),
        ):
            assert recorder.restore(Lots(), position, seeds)[1] == lost
            again, *_ = stopped_midway()
            assert len(again.keep()()[int(seeds[0])]) == kept
    now, lost = recorder.restore(Lots(), position, seeds, replay=False)
    assert (now.age.any(), lost) == (False, 0)


@given(configs, seed_lists, st.integers(1, 30))
def test_a_void_step_is_played_again_and_leaves_no_trace(config, seeds, calls):
    plain, troubled = (Recorder(collector_for(config, seeds), {}) for _ in range(2))
    troubled.collector.simulator.void_at(calls)
    assert list(rollouts(troubled, seeds, 4)) == list(rollouts(plain, seeds, 4))
    np.testing.assert_equal(troubled.keep()(), plain.keep()())


def test_attributes_are_summed_over_each_seeds_environments():
    config, seeds = purerl.AgentConfig(envs=2), [1, 5, 6]
    collector = collector_for(
        config, seeds, fingerprint=lambda slot, fresh: {"slot": slot, "fresh": int(fresh)}
    )
    position = replace(
        take(next(rollouts(collector, seeds, 1)).position, slice(1, 3)), age=np.array([[0, 1], [1, 2]])
    )
    assert collector.attributes(np.array([5, 6]), position) == [
        {"slot": 5, "fresh": 1},
        {"slot": 9, "fresh": 0},
    ]
    assert collector_for(config, seeds).attributes(np.array([5, 6]), position) == [{}, {}]


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (1, r"on reset \(step 0 of an episode\), before training: on purpose"),
        (2, "at step 1 of an episode, after 200 steps of training"),
        (3, "at step 2 of an episode, after 205 steps of training"),
    ],
)
@pytest.mark.parametrize("env", [3, 4])
def test_a_fault_is_placed_at_its_seed_its_environment_and_its_step(calls, message, env):
    collector = collector_for(purerl.AgentConfig(envs=5, rollout_steps=4), [3, 7, 9], range(3, 5))
    collector.simulator.fail_at(4 + env - 3, calls)
    with pytest.raises(RunError, match=f"^Environment {env} of seed 9 failed {message}"):
        next(rollouts(collector, [3, 7, 9], 1))


def test_a_fault_in_a_replay_or_an_evaluation_or_an_info_is_placed_too():
    recorder, position, seeds = stopped_midway()
    recorder.collector.simulator.fail_at(1, 3)
    with pytest.raises(RunError, match=r"Environment 1 .* at step 2 of an episode, before training"):
        recorder.restore(Lots(), position, seeds)
    (simulator := Counters(6)).fail_at(5, 3)
    with pytest.raises(
        RunError, match="Environment 2 of seed 8 failed at step 2 of an episode, during evaluation"
    ):
        tally(simulator, Lots(), np.array([4, 8]), episodes=3, at_once=3, max_steps=9)
    collector, hand = collector_for(config := purerl.AgentConfig(rollout_steps=9), [0]), ByHand(config, 0, 0)
    collector.simulator.told = lambda slot: {"sum": [1, 2]}
    with pytest.raises(
        RunError, match=f"at step {hand.rollout(0)[1][0][3]} of an episode.*should be a single number"
    ):
        next(rollouts(collector, [0], 1))
