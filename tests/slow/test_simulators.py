"""Real simulators with engines of their own: Box2D and MuJoCo."""

import pytest

import purerl
from tests.support.make import experiment, interrupted

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(("name", "env"), [("dqn", "LunarLander-v3"), ("sac", "Hopper-v5")])
def test_it_is_found_well_behaved_and_resumes_exactly(name, env, caplog):
    habits = purerl.check(env).habits
    assert (habits.repeats, habits.copies) == (True, "independent")
    chosen = experiment(name, env, steps=1500, agent__least_updates=0, agent__hidden=[16], eval__episodes=1)
    interrupted(chosen)
    assert purerl.resume("run").runs[0].digest == purerl.run(chosen, workers=1).runs[0].digest
    assert "afresh" not in caplog.text


def test_an_engine_that_remembers_its_earlier_episodes_is_said_to_resume_differently(caplog):
    """BipedalWalker keeps its Box2D world over a reset, and the order of its contacts with it."""
    interrupted(experiment("ppo", "BipedalWalker-v3", steps=4000, agent__epochs=1, eval__episodes=1))
    assert purerl.resume("run", workers=1).runs[0].steps == 4096
    assert "did not replay the same" in caplog.text
