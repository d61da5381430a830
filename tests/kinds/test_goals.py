"""Whatever an agent is shown under another goal is what the task would have paid for that goal."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

import purerl
from tests.support import goals
from tests.support.goals import BONUS, TOLL, Lane, with_goals, with_rewards
from tests.support.make import AGENTS, experiment, final

SMALL = {"steps": 640, "agent__hidden": [4], "agent__batch_size": 32}


def shown_to_dqn(env):
    """For each drawn step: whether it reached its goal, its toll, its reward and whether it ended."""
    drawn = []

    def update(config, state, windows, **options):
        drawn.append(windows)
        return purerl.dqn_update(config, state, windows, **options)

    final(experiment("dqn", agent__name=replace(AGENTS["dqn"], update=update), **SMALL), env)
    after, action, reward, ended = (
        np.concatenate([getattr(each, name) for each in drawn], axis=1)[0]
        for name in ("next_observation", "action", "reward", "terminated")
    )
    return after[..., 0] == after[..., 1], TOLL * (action[..., 0, 0] > 1), reward[..., 0], ended


@pytest.mark.parametrize(
    ("env", "right"),
    [
        (Lane, lambda there, toll: there - 1),
        (goals.DictGoals, lambda there, toll: there - 1),
        (goals.TollInStep, lambda there, toll: there - 1 - toll),
        (goals.TollFromInfo, lambda there, toll: there - 1 - toll),
        (goals.BonusInStep, lambda there, toll: (1 + BONUS) * there - 1),
        (goals.BonusAndToll, lambda there, toll: (1 + BONUS) * there - 1 - toll),
        (lambda: goals.TollInWrapper(Lane()), lambda there, toll: there - 1 - toll),
        (partial(with_goals, lambda goal: goal / 20 - 3), lambda there, toll: there - 1),
        (partial(with_rewards, lambda reward: reward / 10 + 2), lambda there, toll: (there - 1) / 10 + 2),
        (
            partial(with_rewards, lambda r: r / 10, goals.TollFromInfo),
            lambda there, toll: (there - 1 - toll) / 10,
        ),
        (lambda: SyncVectorEnv([goals.TollFromInfo] * 2), lambda there, toll: there - 1 - toll),
        (lambda: AsyncVectorEnv([goals.TollInStep] * 2), lambda there, toll: there - 1 - toll),
    ],
)
def test_a_relabelled_step_pays_and_ends_as_a_real_one_would(env, right):
    there, toll, reward, ended = shown_to_dqn(env)
    assert there.mean() > 0.25  # one real step in fifteen reaches its goal
    assert reward == pytest.approx(right(1.0 * there, toll), abs=1e-5)
    assert ended[there].all()


def test_a_step_that_is_given_a_new_goal_is_paid_for_the_old_one():
    there, _, reward, ended = shown_to_dqn(goals.NextGoal)
    assert (set(reward[there]), set(reward[~there]), ended.any()) == ({0}, {-1, 0}, False)


@pytest.mark.parametrize(
    ("env", "reason"),
    [
        (goals.Needy, "KeyError('effort')"),
        (goals.Shaped, "step pays for nearing the goal"),
        (goals.ShapedWithToll, "step pays for nearing the goal"),
        (goals.Pointing, "the observation is computed from the real goal"),
        (goals.ToldOfSuccess, "whether the real goal was reached"),
        (goals.Indifferent, "whether or not a goal was reached"),
        (partial(with_goals, np.square), "by more than their units"),
        (partial(with_rewards, lambda reward: -(reward**2), goals.TollInStep), "by more than a factor"),
    ],
)
def test_where_relabelling_would_be_wrong_it_trains_without_and_says_why(env, reason, caplog):
    trained = final(experiment("dqn", **SMALL), env)
    assert reason in caplog.text
    assert trained.digest == final(experiment("dqn", agent__relabel=0, **SMALL), env).digest
