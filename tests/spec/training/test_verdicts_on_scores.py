"""The thresholds at which a score counts as better, worse or idle."""

import numpy as np
import pytest

from purerl import Score
from purerl.training.evaluate import beats, falls_far_below, has_not_improved, may_be_idle


def score(*returns, lengths=None):
    return Score(returns=returns, lengths=lengths or (5,) * len(returns), cut=0)


@pytest.mark.parametrize("leads", [(1, 3), (0, 2, 7, 3)])
def test_a_lead_is_measured_in_standard_errors(leads):
    t = np.mean(leads) / (np.std(leads, ddof=1) / len(leads) ** 0.5)
    ahead, behind = score(*np.add(leads, range(len(leads)))), score(*range(len(leads)))
    assert beats(ahead, behind, errors=0.99 * t)
    assert not beats(ahead, behind, errors=1.01 * t)


@pytest.mark.parametrize(
    ("training", "limit"),
    [([100, 100], 75), ([-75, -75], -100), ([70, 100, 130], 100 - 60 * (1 / 3 + 1 / 4) ** 0.5)],
)
def test_a_score_falls_far_below_training_by_a_quarter_and_by_more_than_chance(training, limit):
    assert falls_far_below([limit - 0.1] * 4, training)
    assert not falls_far_below([limit + 0.1] * 4, training)
    assert not falls_far_below([-1000], training[:1])


@pytest.mark.parametrize("improves", ["the score", "training"])
def test_improving_takes_three_standard_errors_over_the_first_quarter(improves):
    first = [0, 2, 4, 6, 8]

    def stuck(gain, episodes=20):
        later = list(np.add(first, gain))
        scored, recent = (later, first) if improves == "the score" else (first, [-99, *later])
        return has_not_improved(score(*scored), [*first, 99], recent, episodes=episodes)

    assert (stuck(5.9), stuck(6.1), stuck(0, episodes=19)) == (True, False, False)


def test_a_policy_may_be_idle_if_all_its_episodes_are_alike_or_earn_nothing():
    assert may_be_idle(score(9.1, 10.9), [-20])
    assert not may_be_idle(score(8.9, 11.1), [-20])
    assert may_be_idle(score(-5, 5.5), [-20])
    assert not may_be_idle(score(10, 10, lengths=(5, 6)), [-20])
