"""The slips of someone who writes a first agent are put right, or named."""

from dataclasses import replace

import numpy as np
import pytest

import purerl as rl

PPO = rl.agent_named("ppo")
TINY = {"envs": 2, "rollout_steps": 8, "batch_size": 8, "epochs": 1}


def trained(agent, **settings):
    changes = {f"agent.{name}": value for name, value in {"name": agent, **TINY, **settings}.items()}
    return list(rl.train(rl.configure(rl.preset("ppo"), changes), "CartPole-v1", steps=16))[-1]


@pytest.mark.parametrize(("part", "decorator"), [("config", "settings"), ("state", "record")])
def test_a_forgotten_decorator_is_named(part, decorator):
    class Mine(getattr(PPO, part)):
        extra: int = 3

    with pytest.raises(rl.InputError, match=f"Mine .* @purerl.{decorator}"):
        replace(PPO, **{part: Mine})


@pytest.mark.parametrize(("name", "value"), [("learning_rate", -0.01), ("batch_size", 0)])
def test_a_new_default_keeps_the_settings_limits(name, value):
    @rl.settings
    class Mine(rl.PPOConfig):
        learning_rate: float = 2e-3
        batch_size: int = 32

    assert (Mine().learning_rate, Mine().batch_size) == (2e-3, 32)
    with pytest.raises(rl.InputError, match=name):
        trained(replace(PPO, config=Mine), **{name: value})


def test_a_field_declared_as_an_array_is_read_only():
    @rl.record
    class Mine:
        numbers: np.ndarray

    assert not Mine(numbers=np.ones(2)).numbers.flags.writeable


def test_an_init_that_gives_another_state_is_named():
    with pytest.raises(rl.InputError, match="gives a Learner, but its state is a PPOState"):
        trained(replace(PPO, init=rl.init_learner))


@pytest.mark.parametrize("mean", [np.mean, lambda x: float(np.mean(x))])
def test_a_metric_without_the_axis_of_seeds_is_named(mean):
    def update(config, state, rollout, **options):
        return state, {"paid": mean(rollout.reward)}

    with pytest.raises(rl.RunError, match=r"paid has the shape \(\)"):
        trained(replace(PPO, update=update))
    with pytest.raises(AssertionError, match="paid has no first axis"):
        rl.check_agent(replace(PPO, update=update), TINY, steps=64)
