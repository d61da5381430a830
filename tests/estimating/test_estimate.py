"""Estimates against closed forms and naive loops, the refusals, and the command."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

import purerl
from purerl.analysis.estimation import estimate
from purerl.estimating.doubly_robust import doubly_robust, running_products
from purerl.estimating.estimate import estimate_return
from purerl.estimating.fitted_q import policy_values
from purerl.estimating.neighbours import neighbours_of, weights_of
from purerl.estimating.steps import memories, steps_of
from tests.support.cli import cli_json


def switch(episodes=100, length=5, stops=0.0):
    """Random play, where the action is the next state, and being in state 1 earns 1. It starts in 0."""
    random, rows = np.random.default_rng(0), []
    for episode in range(episodes):
        state = 0
        for _ in range(length):
            action, ends = random.integers(2), random.random() < stops
            rows.append((episode, state, action, state, ends))
            state = action
            if ends:
                break
    return dict(
        zip(("episode", "observation", "action", "reward", "terminated"), np.array(rows).T, strict=True)
    )


def read(table, spaces=None):
    return purerl.read_data(purerl.DataConfig(), table, spaces)


def on(observation):
    return 1


def holds(found, truth):
    return found.low <= truth <= found.high


@pytest.mark.parametrize(("rule", "truth"), [(on, 4), (lambda x: 0, 0), (lambda x: 1 - int(x[0]), 2)])
def test_the_return_up_to_a_time_limit_is_exact(rule, truth):
    found = estimate(rule, table := switch())
    assert [found.low, found.estimate, found.high] == pytest.approx([truth] * 3, abs=1e-4)
    assert (found.logged, found.horizon, found.coverage) == (table["reward"].sum() / 100, 5, pytest.approx(1))


def test_a_time_limit_that_is_written_as_a_termination_is_no_hazard():
    assert estimate(on, switch() | {"terminated": np.arange(500) % 5 == 4}).estimate == pytest.approx(4)


def test_terminations_give_a_geometric_sum():
    found = estimate(on, switch(800, 100, stops=0.25), {"data.time_limit": 100})
    assert found.horizon == 100
    assert holds(found, 3)
    assert found.high - found.low < 1.5


@pytest.mark.slow
def test_one_long_log_is_one_episode_that_restarts_in_each_stretch():
    found = estimate(on, table := switch(1, 3000))
    assert found.estimate == pytest.approx(3 * 999 + table["reward"][::1000].sum(), abs=0.1)
    assert (found.logged, found.horizon) == (table["reward"].sum(), 3000)


def test_a_large_log_is_subsampled(monkeypatch):
    monkeypatch.setattr("purerl.estimating.steps.MOST_ROWS", 200)
    found = estimate(on, switch())
    assert (found.rows, found.episodes, found.estimate) == (200, 100, pytest.approx(4))


def test_random_play_keeps_to_masks():
    table = switch()
    table["action"] = table["action"] | table["observation"]
    table |= {"mask_0": 1 - table["observation"], "mask_1": np.ones(500, int), "reward": table["action"]}
    found = estimate("random", table)
    assert found.coverage == pytest.approx(1)
    assert holds(found, found.logged)
    assert found.high - found.low < 1.5


def test_a_mixed_action_in_a_bandit():
    random = np.random.default_rng(0)
    x, number, choice = *random.uniform(-1, 1, (2, 1500)), random.integers(2, size=1500)
    table = {"episode": np.arange(1500), "observation": x, "action_0": choice, "action_1": number}
    found = estimate(lambda x: (1, x / 2), table | {"reward": choice * (1 + x * number)})
    assert found.estimate == pytest.approx(1 + 1 / 6, abs=0.02)
    assert holds(found, 1 + 1 / 6)
    assert found.notes
    assert found.horizon == 1


def test_probabilities_undo_what_a_hidden_cause_does_to_the_fit():
    random = np.random.default_rng(0)
    hidden = random.integers(2, size=3000)
    action = (random.random(3000) < (chance := 0.1 + 0.8 * hidden)).astype(int)
    table = {"episode": np.arange(3000), "observation": np.zeros(3000), "action": action, "reward": hidden}
    assert estimate(on, table).estimate == pytest.approx(0.9, abs=0.03)
    found = estimate(on, table | {"probability": np.where(action, chance, 1 - chance)})
    assert found.method == "doubly robust"
    assert holds(found, 0.5)
    assert found.high < 0.65


def test_weights_that_degenerate_are_not_used():
    table = switch(40, 30)
    found = estimate(on, table | {"probability": np.full(1200, 0.5)})
    assert found == estimate(on, table)
    assert found.method == "fitted Q"


def test_the_recursion_is_the_naive_loop():
    steps = steps_of(read(switch(60, 6, stops=0.2)), random := np.random.default_rng(0))
    steps = steps._replace(reward=random.normal(size=len(steps.time)))
    state, action = steps.observation[:, 0].astype(int), steps.action[:, 0]
    v = [[0, 0]]
    for h in range(1, 7):
        targets = [[], []]
        for i, s in enumerate(state):
            if action[i] == 1 - s and (h == 1 or not steps.cut[i]):
                targets[s].append(steps.reward[i] + (0 if steps.last[i] else v[-1][state[i + 1]]))
        v.append([np.mean(each) for each in targets])
    neighbours = neighbours_of(steps.observation, steps.action, 1 - state[:, None], 1)
    found = policy_values(steps, neighbours, np.ones(len(state), bool))
    assert found == pytest.approx(np.array(v)[steps.left, state], abs=1e-5)


def test_weights_are_a_mean_that_reproduces_a_line():
    random = np.random.default_rng(0)
    states, taken = random.normal(size=(500, 1)), random.uniform(-1, 1, (500, 1))
    neighbours = neighbours_of(states, taken, np.full((500, 1), 0.2), 0)
    weights, action = weights_of(neighbours, np.ones(500)), taken[np.argsort(neighbours.cell), 0]
    assert weights.min() >= 0
    assert weights.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert np.median(abs((weights * action[neighbours.near]).sum(axis=1) - 0.2)) < 1e-4


def test_the_doubly_robust_sum_is_the_papers_recursion():
    steps = steps_of(read(switch(20, 6, stops=0.2)), random := np.random.default_rng(0))
    ratio, value = random.uniform(0, 2, (2, len(steps.time)))
    naive = np.zeros(len(ratio))
    for i in reversed(range(len(ratio))):
        naive[i] = value[i] + ratio[i] * (steps.reward[i] + (0 if steps.last[i] else naive[i + 1]) - value[i])
    assert doubly_robust(steps, running_products(steps, ratio), value) == pytest.approx(naive[steps.starts])


def test_a_memory_follows_the_logged_actions_and_the_result_is_repeatable():
    spaces = purerl.describe(gymnasium.spaces.Box(0, 1, (1,)), gymnasium.spaces.Discrete(2))
    policy = purerl.ppo_init(purerl.PPOConfig(memory=2, memory_sees_reward=True), spaces, 0).policy
    steps = steps_of(logged := read(switch(), spaces), np.random.default_rng(0))
    found, memory = memories(policy, steps), np.zeros((1, policy.memory_size), np.float32)
    for row in range(5, 10):
        assert found[row] == pytest.approx(memory[0])
        memory = policy.remembered(memory, steps.observation[[row]], steps.action[[row]])
        memory = policy.rewarded(memory, steps.reward[[row]])
    first, again, other = (estimate_return(policy, logged, sample=True, seed=seed) for seed in (0, 0, 1))
    assert first == again != other
    assert holds(first, 2)


def test_a_narrow_log_covers_its_own_controller_and_no_other():
    x = np.random.default_rng(0).uniform(-1, 1, 600)
    table = {"episode": np.arange(600) // 10, "observation": x, "action": -x, "reward": -x * x}
    assert estimate(lambda x: -x, table).estimate == pytest.approx(table["reward"].sum() / 60, rel=1e-3)
    found = estimate(lambda x: x, table)
    assert (found.estimate, found.low, found.high) == (None, None, None)
    assert "does not cover" in found.sentence()


def test_a_choice_that_was_never_taken_and_a_tiny_log_are_declined():
    found = estimate(lambda x: 2, switch(), {"data.choices.action": "0,1,2"})
    assert (found.estimate, found.coverage) == (None, 0)
    assert "the log has 10" in estimate(on, switch(2)).declined


def test_bad_input_is_refused():
    with pytest.raises(purerl.InputError, match="needs rewards"):
        estimate_return(None, replace(read(switch()), reward=None))
    with pytest.raises(purerl.InputError, match="no effect on a baseline"):
        estimate(on, switch(), sample=True)
    with pytest.raises(purerl.InputError, match="no run"):
        estimate(on, switch(), best=True)


def test_the_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = switch()
    np.savez("log.npz", profit=table.pop("reward"), **table)
    np.savez("narrow.npz", reward=np.ones(500), **table | {"action": table["observation"]})
    (tmp_path / "rules.py").write_text("def on(observation):\n    return 1\n")
    found = cli_json("estimate", "rules:on", "--data", "log.npz", "--set", "data.reward=profit")
    assert [found[name] for name in ("low", "estimate", "high")] == pytest.approx([4] * 3, abs=1e-4)
    found = cli_json("estimate", "rules:on", "--data", "narrow.npz")
    assert [found[name] for name in ("low", "estimate", "high", "logged")] == [None, None, None, 5]
