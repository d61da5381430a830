"""Estimates from a log, against returns that are known in closed form."""

from pathlib import Path

import numpy as np
import pytest

import purerl
from purerl.estimating.doubly_robust import corrections
from purerl.estimating.steps import steps_of
from tests.support.cli import cli_json
from tests.support.make import ENVS, experiment


def walks(episodes=300, length=5, ends=False, seed=0):
    """Action 1 pays the place and moves on by one, up to 2. Action 0 pays 0.5 and stays."""
    random, rows = np.random.default_rng(seed), []
    for episode in range(episodes):
        place = 0
        for t in range(length):
            action = int(random.random() < 0.4)
            is_over = ends and place == 2 and action == 1
            rows.append((episode, place, action, place if action else 0.5, is_over, 0.4 if action else 0.6))
            place = min(2, place + action)
            if is_over or t == length - 1:
                break
    names = "episode", "observation_0", "action", "reward", "terminated", "probability"
    return dict(zip(names, np.array(rows, float).T, strict=True))


@pytest.mark.parametrize("with_probabilities", [False, True])
@pytest.mark.parametrize(
    ("rule", "ends", "truth"),
    [(lambda seen: 1, False, 7), (lambda seen: 0, False, 2.5), (lambda seen: 1, True, 3)],
)
def test_it_is_the_undiscounted_return_up_to_the_time_limit(rule, ends, truth, with_probabilities):
    table = walks(ends=ends)
    found = purerl.estimate(
        rule, table if with_probabilities else {n: c for n, c in table.items() if n != "probability"}
    )
    assert (found.low, found.estimate, found.high) == pytest.approx((truth,) * 3, abs=1e-4)
    assert found.logged == pytest.approx(table["reward"].sum() / 300)


def test_the_correction_equals_a_naive_loop():
    random, logged = (
        np.random.default_rng(0),
        purerl.read_data(purerl.DataConfig(), walks(2000, 3, ends=True)),
    )
    steps = steps_of(logged, random)
    value, agrees, wanted = random.normal(size=logged.rows), steps.action[:, 0] == 0, []
    for start, end in zip(logged.borders, logged.borders[1:], strict=False):
        total = 0.0  # Jiang and Li's recursion, from the last step back
        for row in reversed(range(start, end)):
            total = value[row] + agrees[row] / steps.probability[row] * (
                steps.reward[row] + total - value[row]
            )
        wanted.append(total - value[start])
    found, is_whole = corrections(steps, agrees, value)
    assert is_whole
    assert found == pytest.approx(wanted)


def test_intervals_hold_the_truth_of_a_noisy_bandit():
    held = 0
    for random in map(np.random.default_rng, range(20)):
        seen = random.normal(size=600)
        chance = np.where(seen > 0, 0.3, 0.7)
        action = random.random(600) < chance
        table = {
            "episode": np.arange(600),
            "observation_0": seen,
            "action": 1 * action,
            "terminated": [1] * 600,
        }
        table |= {
            "reward": action * seen + random.normal(size=600),
            "probability": np.where(action, chance, 1 - chance),
        }
        found = purerl.estimate(lambda seen: int(seen[0] > 0), table)
        held += found.low < (2 * np.pi) ** -0.5 < found.high < found.low + 0.6
    assert held >= 17


def test_where_the_log_does_not_cover_the_policy_there_is_no_number():
    purerl.record_table(lambda seen: [np.clip(-seen[2], -2, 2)], "log.csv", env="Pendulum-v1", episodes=10)
    other = purerl.estimate(lambda seen: [np.clip(seen[2], -2, 2)], "log.csv")
    assert (other.estimate, other.low, other.high) == (None, None, None)
    assert "does not cover" in str(other)
    same = purerl.estimate(lambda seen: [np.clip(-seen[2], -2, 2)], "log.csv")
    assert same.low <= same.logged <= same.high


def test_one_long_log_counts_as_one_episode():
    random = np.random.default_rng(0)
    seen, action = random.integers(2, size=(2, 2500))
    found = purerl.estimate(
        lambda seen: int(seen[0]), {"observation_0": seen, "action": action, "reward": 1.0 * (seen == action)}
    )
    assert found.estimate == pytest.approx(2500, rel=0.01)
    assert found.logged == pytest.approx(1250, rel=0.1)


def test_a_run_from_a_log_ends_with_the_estimate_that_the_command_gives():
    purerl.record_table("random", "log.csv", env=f"{ENVS}:Coin", episodes=100)
    chosen = experiment("offline", steps=160, agent__gamma=0.5, agent__hidden=[16], agent__learning_rate=0.01)
    result = purerl.run(chosen, data="log.csv", out="run", workers=1)
    assert result.runs[0].estimate.estimate == pytest.approx(10, abs=1e-3)
    assert "that it held back" in str(result)
    assert cli_json("estimate", "run", "--data", "log.csv") == result.runs[0].estimate.as_json()
    assert "estimate" in Path("run/result.json").read_text()
    purerl.run(chosen, f"{ENVS}:Coin", data="log.csv", out="all", workers=1)
    with pytest.raises(purerl.InputError, match="all of this log"):
        purerl.estimate("all", "log.csv")
