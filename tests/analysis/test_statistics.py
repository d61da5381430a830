"""Statistics against SciPy, and verdicts against data whose answer is known."""

import numpy as np
import pytest
from hypothesis import given, strategies as st
from scipy import stats

from purerl.analysis.compare import compare_returns
from purerl.analysis.statistics import bootstrap, iqm, p_value, probability_better, proportion, sliding
from purerl.classic.studies import ARMS, CLAIMS, Results, judge
from tests.support.make import randoms

scores = st.lists(st.integers(-5, 5), min_size=1, max_size=12).map(np.array)


@given(scores, scores)
def test_the_iqm_and_the_probability_of_winning_are_scipys(a, b):
    assert iqm(a) == pytest.approx(stats.trim_mean(a, 0.25))
    assert probability_better(a, b) == pytest.approx(stats.mannwhitneyu(a, b).statistic / (len(a) * len(b)))


@given(randoms)
def test_the_p_value_is_that_of_scipys_exact_test(random):
    a, b = random.normal(size=6) + 1, random.normal(size=9)
    assert p_value(a, b) == pytest.approx(stats.mannwhitneyu(a, b, method="exact").pvalue, abs=0.02)


def test_the_intervals_are_scipys():
    x = np.random.default_rng(0).normal(size=20)
    theirs = stats.bootstrap((x,), lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=1)
    assert bootstrap(iqm, x)[1:] == pytest.approx(theirs.confidence_interval, abs=0.03)
    assert proportion(np.arange(30) < 28)[1:] == pytest.approx(
        stats.binomtest(28, 30).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize("population", [stats.norm(), stats.expon()], ids=["normal", "skewed"])
def test_the_interval_covers_the_true_iqm_about_95_times_in_100(population, monkeypatch):
    monkeypatch.setattr("purerl.analysis.statistics.RESAMPLES", 1000)
    truth = population.ppf(np.linspace(0.25, 0.75, 2001)).mean()
    intervals = [bootstrap(iqm, x) for x in population.rvs((1000, 10), random_state=0)]
    assert 0.91 <= np.mean([low <= truth <= high for _, low, high in intervals]) <= 0.97


def test_a_sliding_window_holds_exactly_that_many():
    assert np.array_equal(sliding(np.array([0.0, 2, 4, 10]), 2), [[1, 3, 7], [1, 1, 3]])


@pytest.mark.parametrize(
    ("returns", "verdict"),
    [
        ({"a": [1, 2, 3, 4, 5], "b": [6, 7, 8, 9, 10]}, "b is better"),
        ({"a": [1, 2, 3, 4, 5], "b": [2, 3, 4, 5, 6]}, "Too close to call: b leads"),
        ({"a": [5] * 9, "b": [5] * 9}, "Too close to call"),
        ({"a": [1, 2, 3], "b": [600, 700, 800]}, "Too few seeds"),
        ({"a": [0] * 5, "b": [6, 7, 8, 9, 10], "c": [7, 8, 9, 10, 11]}, "Too close to call: c leads"),
    ],
)
def test_the_sentence_claims_only_what_the_seeds_show(returns, verdict):
    assert compare_returns(returns).verdict.startswith(verdict)


@pytest.mark.parametrize(
    ("gap", "seeds", "episodes", "verdict"),
    [
        (50, 30, 2500, "holds"),
        (-50, 30, 2500, "does not hold"),
        (0, 30, 2500, "too close to call"),
        (50, 2, 2500, "cannot judge"),
        (50, 30, 100, "cannot judge"),
    ],
)
def test_a_verdict_is_computed_from_the_run(gap, seeds, episodes, verdict):
    lengths = np.linspace(80, 120, seeds)[:, None] + np.zeros(episodes)
    runs = {arm: Results(lengths + gap * (arm == "adam"), lengths, lengths[:, 0]) for arm in ARMS}
    assert (
        judge(next(claim for claim in CLAIMS if claim.text == "Adam beats RMSProp"), runs).verdict == verdict
    )


def test_every_claim_holds_of_runs_made_to_fit_the_report():
    random, episode = np.random.default_rng(0), np.arange(2500)

    def run(level, between, within, entropy):
        lengths = level + between * random.normal(size=(30, 1)) + within * random.normal(size=(30, 2500))
        return Results(lengths, entropy + 0.01 * random.normal(size=(30, 2500)), np.full(30, 200))

    runs = {"q-learning": run(201, 0, 0, 0), "momentum": run(60, 20, 9, 0), "rmsprop": run(110, 3, 9, 0)}
    runs |= {
        "adam": run(140, 3, 9, 0.8 - episode / 1e4),
        "ppo-relu": run(195, 1, 2, 0.8),
        "control-relu": run(170, 3, 9, 0),
    }
    assert {judge(claim, runs).verdict for claim in CLAIMS} == {"holds"}
