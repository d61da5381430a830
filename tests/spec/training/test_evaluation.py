"""An evaluation plays the same episodes however it is arranged."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import purerl
from purerl import derive
from purerl.core.readings import Readings
from purerl.training.evaluate import falls_far_below, scores_of, tally
from purerl.workers.examiner import _at_worst
from tests.support.collecting import episode_seed, seed_lists
from tests.support.counters import Counters, Lots, allowed, play_one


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
        "first": skip,
        "max_steps": limit,
        "sample": sample,
        "readings": Readings(["sum", "absent"]),
    }
    tallies = tally(
        simulator := Counters(len(seeds) * at_once), Lots(), np.array(seeds), episodes=episodes, **options
    )
    scores = scores_of(tallies, ["sum", "absent"])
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
        begun = [episode_seed(seed, -1 - number) for number in range(skip, skip + episodes)]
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
    assert falls_far_below(evaluation, training) is far_below


def test_an_episode_that_a_race_cuts_early_never_gains_by_it():
    score = purerl.Score(returns=(-3.0, 4.0, -1.0), lengths=(100, 100, 7), cut=2)
    cut, usual = purerl.EvalConfig(max_steps=100), purerl.EvalConfig(max_steps=1000)
    assert _at_worst(score, cut, usual).returns == (-30, 4, -1)
