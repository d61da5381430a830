"""The collector, the recorder, evaluation and the loop, each against playing one environment at a time."""

from dataclasses import replace
from itertools import count
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import purerl
from purerl import RunError, derive
from purerl.core.records import fields_of
from purerl.core.stacks import map_arrays, take
from purerl.training.collect import Collector, join, noise_stream
from purerl.training.evaluate import Score, falls_far_below, score
from purerl.training.loop import Budget, first_state, iterate
from purerl.training.position import join_positions
from purerl.training.replay import Pace, Replay
from purerl.training.trail import Recorder
from tests.support.counters import SPACES, Counters, Lots, allowed, play_one, seen

configs = st.builds(
    purerl.AgentConfig, envs=st.integers(1, 3), rollout_steps=st.integers(1, 7), whole_episodes=st.booleans()
)
seed_lists = st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=3, unique=True).map(sorted)


def episode_seed(seed, number):
    return (seed * 1_327_217_885 + number) % 2**31


class ByHand:
    """One environment of one seed."""

    def __init__(self, config, seed, env, masks=True):
        self.config, self.env, self.masks = config, env, masks
        self.seeds = (episode_seed(seed, number) for number in count(env, config.envs))
        self.reset()

    def reset(self):
        self.seed, self.age, self.sum, self.total = next(self.seeds), 0, 0, 0

    def rollout(self, key):
        """Its steps as dicts, and its finished episodes as (time, env, return, length, info)."""
        config, steps, ended = self.config, [], []
        noise = np.random.default_rng(key).random((config.rollout_steps, config.envs, 3))[:, self.env]
        for t, lots in enumerate(noise):
            action = (lots * (allowed(self.seed, self.age) | (not self.masks))).argmax()
            step = {"observation": seen(self.seed, self.age, self.sum), "action": [action], "age": self.age}
            self.sum, reward, terminated, truncated = play_one(self.seed, self.age, self.sum, action + 10)
            self.age, self.total = self.age + 1, self.total + reward
            step |= {"reward": reward, "terminated": terminated, "truncated": truncated}
            step |= {"next_observation": seen(self.seed, self.age, self.sum)}
            step |= {"valid": True} if config.whole_episodes else {}
            masks = {"mask": allowed(self.seed, self.age - 1), "next_mask": allowed(self.seed, self.age)}
            steps.append(step | (masks if self.masks else {}))
            if terminated or truncated:
                ended.append((t, self.env, self.total, self.age, (self.sum if self.seed % 2 else None,)))
                self.reset()
                if config.whole_episodes:
                    break
        return steps, ended


def collector_for(config, seeds, envs=None, masks=True, **options):
    envs = envs or range(config.envs)
    return Collector(Counters(len(seeds) * len(envs), masks), config, seeds, envs, ["sum"], **options)


def rollouts(collector, seeds, times, position=None, first=0):
    seeds = np.array(seeds)
    if position is None:
        position, lost = getattr(collector, "collector", collector).start(Lots(), seeds, None, None, False)
        assert lost == 0
    for update in range(first, first + times):
        collected = collector.begin(Lots(), position, seeds, 100 * np.arange(len(seeds)), seeds + update)()
        position = collected.position
        yield collected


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
        score(simulator, Lots(), np.array([4, 8]), episodes=3, at_once=3, max_steps=9)
    collector, hand = collector_for(config := purerl.AgentConfig(rollout_steps=9), [0]), ByHand(config, 0, 0)
    collector.simulator.told = lambda slot: {"sum": [1, 2]}
    with pytest.raises(
        RunError, match=f"at step {hand.rollout(0)[1][0][3]} of an episode.*single numbers only"
    ):
        next(rollouts(collector, [0], 1))


@given(
    seed_lists,
    st.integers(1, 7),
    st.integers(1, 4),
    st.integers(0, 2),
    st.sampled_from([3, 9]),
    st.booleans(),
)
def test_an_evaluation_plays_its_own_episodes_however_many_go_at_once(
    seeds, episodes, at_once, skip, limit, sample
):
    options = {
        "at_once": at_once,
        "skip": skip,
        "max_steps": limit,
        "sample": sample,
        "info": ["sum", "absent"],
    }
    scores = score(
        simulator := Counters(len(seeds) * at_once), Lots(), np.array(seeds), episodes=episodes, **options
    )
    for member, (seed, found) in enumerate(zip(seeds, scores, strict=True)):
        played = []
        for number in range(skip, skip + episodes):
            own, age, total, rewards, done = episode_seed(seed, -1 - number), 0, 0, 0, False
            noise = np.random.default_rng(int(derive(seed, "evaluate", number))).random((limit, 3))
            while not done and age < limit:
                action = ((noise[age] if sample else np.arange(1, 4)) * allowed(own, age)).argmax()
                total, reward, *endings = play_one(own, age, total, action + 10)
                age, rewards, done = age + 1, rewards + reward, any(endings)
            played.append((rewards, age, not done, total if own % 2 else None))
        returns, lengths, cut, sums = zip(*played, strict=True)
        sums = [each for each in sums if each is not None]
        told = (np.mean(sums), np.std(sums)) if sums else (None, None)
        assert (found.returns, found.lengths, found.cut, len(found.info)) == (
            returns,
            lengths,
            sum(cut),
            bool(sums),
        )
        assert found.summary(["sum", "absent"]) == pytest.approx(
            {
                "eval_return": np.mean(returns),
                "eval_return_std": np.std(returns),
                "eval_length": np.mean(lengths),
            }
            | {"eval_cut": sum(cut), "eval_sum": told[0], "eval_sum_std": told[1]}
            | {"eval_absent": None, "eval_absent_std": None}
        )
        begun = [episode_seed(seed, -1 - number) for number in range(skip + episodes)]
        assert (
            simulator.resets[member] == begun
            if at_once == 1
            else sum(map(len, simulator.resets)) == episodes * len(seeds)
        )


@pytest.mark.parametrize(
    ("training", "evaluation", "far_below"),
    [
        ([100, 100], [74.9], True),
        ([100, 100], [75], False),
        ([-75, -75], [-100.1], True),
        ([-75, -75], [-100], False),
        ([100, 100], [200], False),
        ([100], [0], False),
        ([], [0], False),
        # The deviation is 12, so two standard errors of the gap are 2 · 12 · √(1/3 + 1/6) = 16.97.
        ([8, 20, 32], [3] * 6, True),
        ([8, 20, 32], [3.1] * 6, False),
    ],
)
def test_far_below_is_by_a_quarter_and_by_more_than_chance(training, evaluation, far_below):
    assert falls_far_below(Score(returns=evaluation, lengths=(), cut=0), training) is far_below


@purerl.record
class Diary:
    """A state that counts its updates, with a policy that never changes."""

    policy: object
    count: purerl.Frozen


def looped(config, seeds, budget, update, replay=None):
    calls = []

    def noting(config, state, experience, *, key, progress):
        calls.append((experience, key, progress))
        return replace(state, count=state.count + 1), update(state)

    functions = {"config": type(config), "state": Diary, "init": None, "update": noting}
    agent = purerl.Agent(**functions)
    if replay:
        agent = purerl.ReplayAgent(
            **functions, observe=lambda _, state, rollout: replace(state, count=state.count + 100)
        )
    collector = collector_for(config, seeds)
    position, _ = collector.start(Lots(), np.array(seeds), None, None, False)
    state = first_state(seeds, Diary(policy=Lots(), count=np.zeros(len(seeds))), position)
    return calls, iterate(agent, config, budget, state, Recorder(collector, {}), replay)


@given(configs, seed_lists, st.sampled_from([Budget("steps", 24), Budget("episodes", 5)]))
def test_the_loop_counts_each_seed_as_if_it_trained_alone_until_its_budget_is_used(config, seeds, budget):
    calls, iterations = looped(config, seeds, budget, lambda state: {"count": state.count})
    iterations = list(iterations)
    for seed in seeds:
        hands, steps, episodes = [ByHand(config, seed, env) for env in range(config.envs)], 0, 0
        for update, (iteration, (_, key, progress)) in enumerate(zip(iterations, calls, strict=True)):
            if (used := steps if budget.unit == "steps" else episodes) >= budget.total:
                assert seed not in iteration.state.seed
                continue
            [member] = np.flatnonzero(iteration.state.seed == seed)
            assert key[member] == derive(seed, "update", update)
            assert (progress.fraction[member], progress.episodes[member]) == (used / budget.total, episodes)
            played = [hand.rollout(int(derive(seed, "act", update))) for hand in hands]
            order = sorted((t, env) for env, (own, _) in enumerate(played) for t in range(len(own)))
            ended = sorted(each for _, own in played for each in own)
            assert [each for each in iteration.episodes if each.seed == seed] == [
                (seed, episodes + number, steps + order.index((t, env)) + 1, *rest)
                for number, (t, env, *rest) in enumerate(ended, start=1)
            ]
            steps, episodes, now = steps + len(order), episodes + len(ended), take(iteration.state, member)
            assert (now.updates, now.steps, now.episodes) == (update + 1, steps, episodes)
            assert (now.agent.count, iteration.metrics["count"][member]) == (update + 1, update)
            assert iteration.finished[member] == (
                (steps if budget.unit == "steps" else episodes) >= budget.total
            )
    assert iterations[-1].finished.all()


def test_an_agent_with_a_buffer_learns_from_the_rollouts_before_the_one_being_gathered():
    config = purerl.ReplayConfig(envs=2, rollout_steps=3, batch_size=300, n_steps=1, recency=0)
    replay = Replay(config, SPACES, Pace(12, 2), None, {5: ()}, 0)
    calls, iterations = looped(config, [5], Budget("steps", 24), lambda state: {"count": state.count}, replay)
    iterations = list(iterations)
    assert [each.state.agent.count.item() for each in iterations] == [100, 200, 301, 402]
    assert [bool(each.metrics) for each in iterations] == [False, False, True, True]
    for known, (batches, _, _) in enumerate(calls, start=2):
        gathered = map_arrays(
            lambda *each: np.concatenate(each, axis=1), *[i.rollout for i in iterations[:known]]
        )
        np.testing.assert_equal(
            *(np.unique(each.observation.reshape(-1, 3), axis=0) for each in (batches, gathered))
        )


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_loop_names_the_seed_and_the_number_that_diverged(bad):
    def update(state):
        return {"fine": state.count, "loss": np.array([[0, 0], [0, 0], [bad if state.count[0] else 0, 0]])}

    _, iterations = looped(
        purerl.AgentConfig(envs=2, rollout_steps=3), [1, 2, 4], Budget("steps", 99), update
    )
    next(iterations)
    with pytest.raises(RunError, match="diverged in update 2 of seed 4, at step 12: loss is NaN or infinite"):
        next(iterations)
