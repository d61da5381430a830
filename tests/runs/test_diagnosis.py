"""A run says what went wrong, and only then."""

import re
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl.experiments.as_text import parse_value
from purerl.runs.diagnosis import diagnose
from purerl.runs.disk.folder import Folder
from tests.conftest import ROOT
from tests.support.make import AGENTS, experiment, final
from tests.support.work import HERE, Dial, Paid, small

RISING = np.linspace(0, 100, 100)
NOISE = np.random.default_rng(0).normal(size=100)


def diagnosis_of(returns, evaluations, entropy=(0.6,) * 20, spread=1, actions=Paid.action_space):
    folder = Folder(".")
    folder.episodes.append(["seed", "step", "return"], [(0, 10 * i, x) for i, x in enumerate(returns)])
    folder.metrics.append(["seed", "step", "entropy"], [(0, 50 * i, x) for i, x in enumerate(entropy)])
    folder.evaluations.append(
        ["seed", "step", "eval_return", "eval_return_std"],
        [(0, 300 * i, x, spread) for i, x in enumerate(evaluations)],
    )
    text = diagnose(folder, small(), purerl.describe(Paid.observation_space, actions))
    for path, value in re.findall(r"--set (\S+)=([\d.e-]*\d)", text or ""):
        assert purerl.configure(small(), {path: parse_value(value)}) != small()
    return text


def test_a_fall_from_the_best_is_named_with_its_step():
    assert re.search(
        r"ended at 30, far below its best of 95 at step 300.*--best", diagnosis_of(RISING, [50, 95, 30])
    )


def test_entropy_that_went_early_is_named_if_better_had_been_seen():
    returns = np.concatenate([[0, 0, 100], np.zeros(10), np.full(87, 10)])
    assert "lost its entropy by step 100" in diagnosis_of(returns, [10], [0.6, 0.3, 0.1] + [0.001] * 17)


@pytest.mark.parametrize(("last", "is_lost"), [(-10, False), (-20, True)])
def test_the_entropy_of_nested_actions_counts_all_their_numbers(last, is_lost):
    """Eight parts lose 8 ln 10 = 18.4 nats when each σ falls to a tenth."""
    returns, half = np.concatenate([[0, 0, 100], np.zeros(10), np.full(87, 10)]), spaces.Box(-1, 1, (4,))
    text = diagnosis_of(returns, [10], [0, 0, 0] + [last] * 17, actions=spaces.Tuple([half, half]))
    assert ("lost its entropy" in (text or "")) == is_lost


@pytest.mark.parametrize(
    "logs",
    [
        (RISING, [50, 95, 90]),
        (RISING, [50, 95, 60], (0.6,) * 20, 60),
        (np.minimum(10 * RISING, 100), [100], [0.6, 0.3] + [0.001] * 18),
        (NOISE, [5]),
        (NOISE[:10], [0]),
    ],
    ids=["a small dip", "a dip within chance", "sure and right", "greedy play works", "too few episodes"],
)
def test_nothing_is_said_that_the_logs_do_not_show(logs):
    assert diagnosis_of(*logs) is None


def test_real_runs_say_it_in_their_result():
    assert purerl.run(small(), workers=1).diagnosis is None
    unpaid = purerl.run(small(env__kwargs__pay=0, seeds=2), workers=1)
    assert "Seed 0 (and so did 1 more) saw no reward" in unpaid.as_json()["diagnosis"]
    noise = purerl.run(small("Weather"), workers=1)
    assert re.search("no better than random.*--steps 5000", str(noise))


def test_a_results_page_holds_a_folders_name_as_text():
    assert "&lt;b&gt;" in purerl.run(small(steps=64), out="<b>", workers=1)._repr_html_()


def test_the_docs_explain_every_logged_number():
    purerl.run(
        small(steps=64, agent__objective="kl-penalty", agent__separate_heads=True), out="run", workers=1
    )
    names = {name for log in Folder("run").logs for name in log.columns()}
    for name, agent in AGENTS.items():
        replay = (
            {"agent__hidden": [4], "agent__batch_size": 4}
            if issubclass(agent.config, purerl.ReplayConfig)
            else {}
        )
        chosen = experiment(name, f"{HERE}:Paid", steps=300, **replay)
        names |= final(chosen, Dial if name in ("sac", "td3", "tqc") else Paid).metrics.keys()
    page = Path(ROOT, "docs/logs.md").read_text("utf-8")
    assert {name for name in names if f"`{name}`" not in page} == set()
