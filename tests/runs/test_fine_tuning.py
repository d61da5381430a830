"""Training on from a stored policy: nothing is lost on the same task, and other units are followed."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import purerl
from purerl.runs.disk.folder import Folder
from tests.support.make import experiment, final


class Half(gymnasium.Env):
    """Say whether a number is in the upper half of its range, ten times."""

    def __init__(self, pay=1.0, top=1.0, swapped=False, reach=None):
        self.pay, self.top, self.swapped, self.reach = pay, top, swapped, reach
        self.observation_space = spaces.Box(0, top, (1,))
        self.action_space = spaces.Box(0, reach, (1,)) if reach else spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show(), {}

    def show(self):
        self.number = self.np_random.uniform(0, self.top, 1).astype(np.float32)
        return self.number

    def step(self, action):
        assert self.action_space.contains(action)
        said = action[0] > self.reach / 2 if self.reach else action
        right, self.t = said == ((self.number[0] > self.top / 2) != self.swapped), self.t + 1
        return self.show(), self.pay * float(right), self.t == 10, False, {}


def run(name, steps, out, origin=None, **kwargs):
    env = {"env__id": "tests.runs.test_fine_tuning:Half", "env__kwargs": kwargs}
    return purerl.run(
        experiment(name, steps=steps, **env, **{"start_from": origin} if origin else {}), out=out, workers=1
    ).runs[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "steps", "before", "after"),
    [
        ("dqn", 4000, {"pay": 1000}, {"swapped": True}),
        ("ppo", 10_000, {"pay": 1000}, {"swapped": True}),
        ("ppo", 10_000, {"top": 255}, {}),
        ("dqn", 4000, {}, {"top": 255, "pay": 1000}),
        ("ppo", 10_000, {"reach": 1}, {"reach": 50}),
        ("sac-small", 1500, {"reach": 50}, {"reach": 1}),
    ],
)
def test_it_adapts_to_other_units_of_rewards_observations_and_actions(name, steps, before, after):
    run(name, steps, "origin", **before)
    assert run(name, steps, "tuned", "origin", **after).score.mean_return > 9 * after.get("pay", 1)


@pytest.mark.slow
def test_on_the_same_task_no_evaluation_falls_by_a_tenth_of_the_lead():
    chosen = experiment("sac-small", "purerl/Pendulum-v1", steps=8000, eval__every=250, eval__episodes=10)
    [first] = purerl.run(purerl.configure(chosen, {"eval.every": 0}), out="origin", workers=1).runs
    purerl.run(purerl.configure(chosen, {"start_from": "origin"}), steps=4000, out="tuned", workers=1)
    returns = np.ravel(list(Folder("tuned").evaluations.read("eval_return")))
    assert first.score.mean_return > -300
    assert returns[0] - returns.min() < 0.1 * (first.score.mean_return + 1200)


def showing(constant, noise=0.0):
    def shown(seen):
        return np.append(seen, constant + noise * np.sin(1e4 * seen[0])).astype(np.float32)

    return gymnasium.wrappers.TransformObservation(Half(), shown, spaces.Box(0, 20, (2,)))


@pytest.mark.parametrize("rounding", [0, 1e-6])
def test_a_feature_that_was_constant_in_training_has_no_effect_when_it_moves_a_little(rounding):
    trained = final("ppo", lambda: showing(10, rounding), steps=5000).policy
    score = purerl.evaluate(trained, lambda: showing(10, rounding), episodes=20)
    assert score.mean_return > 9
    assert purerl.evaluate(trained, lambda: showing(9.9999), episodes=20).returns == score.returns
    noisy = final(
        experiment("ppo", agent__learning_rate=1e-9), lambda: showing(10, 1e-4), steps=1, start_from=trained
    )
    assert (
        purerl.evaluate(noisy, lambda: showing(10, 1e-4), episodes=20).mean_return > score.mean_return - 0.3
    )


@pytest.mark.parametrize(("scale", "bounds"), [(0.5, 0.5), (0.01, 0.01), (3, 3), (1, 3)])
def test_statistics_follow_the_bounds_only_if_the_units_changed_with_them(scale, bounds):
    def in_units(scale, bounds):
        env = gymnasium.make("CartPole-v1")
        high = np.float32(bounds) * env.observation_space.high
        return gymnasium.wrappers.TransformObservation(
            env, lambda x: np.float32(scale) * x, spaces.Box(-high, high)
        )

    origin = final("ppo", "CartPole-v1", steps=3000).policy
    tuned = final("ppo", lambda: in_units(scale, bounds), steps=1, start_from=origin).policy
    assert tuned.observations.std == pytest.approx(scale * origin.observations.std, rel=0.3)


@pytest.mark.parametrize("memory", [0, 2])
@pytest.mark.parametrize(("first", "second"), [("sac", "tqc"), ("tqc", "sac")])
def test_sac_and_tqc_take_each_others_critics(first, second, memory):
    small = {"agent__hidden": [5], "agent__memory": memory}
    origin = final(experiment(first, "purerl/Pendulum-v1", steps=256, **small)).policy
    taken = final(experiment(second, "purerl/Pendulum-v1", steps=1), start_from=origin).policy
    x, action = np.ones((8, 3 + (origin.memory_size + 1) * bool(memory))), np.linspace(-1, 1, 8)[:, None]
    was, now = (
        purerl.critics_forward(each.critics, x, action)[0].reshape(8, 2, -1) for each in (origin, taken)
    )
    assert now == pytest.approx(np.broadcast_to(was.mean(axis=-1, keepdims=True), now.shape), abs=1e-5)
