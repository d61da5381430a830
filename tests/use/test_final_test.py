"""The test that chooses nothing, and `eval.metric`."""

from pathlib import Path

import pytest

import purerl
from tests.support.use import Market, small
from tests.support.work import rows


def market(**changes):
    return small("Market", **{"steps": 3000, "eval__every": 500} | changes)


def test_the_test_changes_no_choice_and_names_overfitting():
    plain = purerl.run(market(), workers=1)
    tested = purerl.run(market(test__kwargs__data="later"), workers=1)
    assert rows(plain.out / "evaluations.csv") == rows(tested.out / "evaluations.csv")
    [run] = tested.as_json()["runs"]
    assert (run["training_return"], run["validation_return"], run["test_return"]) == (10, 10, 0)
    assert run["test_digest"] == purerl.digest(purerl.load_policy(plain, best=True))
    assert "overfitting" in str(tested)
    assert "overfitting" not in str(purerl.run(market(test__kwargs__data="other"), workers=1))


def test_it_is_played_once(monkeypatch):
    first = purerl.run(market(test__kwargs__data="later"), workers=1)
    monkeypatch.setattr(Market, "step", None)
    assert purerl.resume(first, allow=[first.experiment.env.id]).runs[0].tested == first.runs[0].tested


def test_a_sweep_tests_only_its_leader():
    found = purerl.sweep(market(test__kwargs__data="later"), {"agent.learning_rate": [1e-9, 2e-3]}, workers=1)
    assert found.as_json()["test_return"] == 0
    assert [path.parent.name for path in found.out.glob("*/test.json")] == [found.comparison.ranking[0].name]


@pytest.mark.slow
def test_a_search_tests_only_its_leader():
    chosen = market(test__kwargs__data="later", steps=2000)
    found = purerl.tune(chosen, trials=2, finalists=1, seeds=1, workers=1)
    assert len(found.tested) == len(list(found.out.rglob("test.json"))) == 1


def test_a_race_is_tested():
    changes = {"test.kwargs.data": "later", "stop_at": 10, "agent.speed": 10_000, "agent.lanes": 1}
    result = purerl.run(purerl.configure(purerl.preset("auto"), changes), Market, workers=1)
    assert result.runs[0].tested.test.mean_return == 0


def test_a_test_that_cannot_be_made_is_refused_before_training():
    with pytest.raises(purerl.InputError, match=r"test\.kwargs"):
        purerl.run(market(test__kwargs__dta="later"), out="run", workers=1)
    assert not Path("run").exists()


def test_a_metric_chooses_in_the_place_of_the_return():
    """Here it asks for the opposite of the reward."""
    result = purerl.run(
        small("Offers", env__kwargs__dial=True, eval__metric="-cost.sum", eval__every=64), workers=1
    )
    costs = [float(row["eval_cost.sum"]) for row in rows(result.out / "evaluations.csv")]
    best = purerl.evaluate(purerl.load_policy(result, best=True), result.experiment.env)
    assert best.info[0][1] == pytest.approx(min(costs))
    assert min(costs) < costs[-1] - 2


def test_a_metric_stops_and_compares_too():
    fast = purerl.run(market(eval__metric="misses"), workers=1)
    slow = purerl.run(market(eval__metric="misses", agent__learning_rate=1e-9), workers=1)
    assert purerl.compare([fast, slow]).ranking[0].iqm == slow.runs[0].score.value > 0
    stopped = purerl.run(market(eval__metric="-misses", stop_at=0), workers=1)
    assert stopped.runs[0].reached.confirmation.mean_return == 10
    assert not purerl.run(market(eval__metric="-misses", stop_at=5), workers=1).runs[0].reached
    with pytest.raises(purerl.InputError, match="different measures"):
        purerl.compare([fast, stopped])


def test_a_run_whose_time_ends_before_any_evaluation_is_tested():
    result = purerl.run(
        market(test__kwargs__data="later", steps=10**9, eval__every=10**8, time=0.3), workers=1
    )
    assert result.runs[0].tested.digest == result.runs[0].digest


def test_other_data_cannot_repeat_the_episodes_that_chose_a_policy():
    chosen = small("Backtest")
    result, options = purerl.run(chosen, workers=1), {"best": True, "allow": [chosen.env.id]}
    assert purerl.evaluate_run(result, **options)[0].repeated
    assert not purerl.evaluate_run(result, changes={"env.kwargs.mass": 2}, **options)[0].repeated
