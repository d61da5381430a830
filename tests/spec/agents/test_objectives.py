"""Each agent's whole objective, through the code that trains.

The objectives are written out here from their definitions. The gradient that an update really used is read
off the step that it took, with plain SGD at rate 1 and one batch.
"""

from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, strategies as st

import purerl
from purerl import (
    Progress,
    backward,
    check_gradient,
    minibatches,
    policy_forward,
    policy_gradient_loss,
    ppo_loss,
    ppo_update,
    trpo_update,
    value_loss,
)
from purerl.agents.ppo import with_next_penalty
from purerl.agents.trpo import fisher_product, trpo_loss
from tests.support.make import (
    flat,
    randoms,
)
from tests.support.objectives import (
    after,
    every_action,
    few,
    look,
    one_model,
    samples_for,
    scaled,
    setups,
    shared,
    targets,
)


@every_action
@pytest.mark.parametrize("objective", ["clipped", "kl-penalty", "unclipped"])
@few
@given(st.data())
def test_ppo_descends_its_objective_on_both_sides_of_the_clip(action, objective, data):
    """The first epoch moves the ratios away from 1. The second epoch's step is the gradient there."""
    options = {"estimator": st.sampled_from(["gae", "monte-carlo"]), "normalize_advantages": st.booleans()}
    config, state, rollout = data.draw(
        setups(
            action,
            name="ppo",
            objective=objective,
            batch_size=20,
            clip=0.02,
            kl_penalty=0.6,
            learning_rate=0.1,
            **options,
        )
    )
    first, second = (after(replace(config, epochs=epochs), state, rollout) for epochs in (1, 2))
    old, old_log_prob, old_value = look(state, rollout, flat(state.policy))
    target = targets(state, rollout, config.gae_lambda if config.estimator == "gae" else None)
    advantage = scaled(
        config, target - (old_value if config.estimator == "gae" else look(state, rollout, first)[2])
    )

    def loss(parameters):
        pi, log_prob, value = look(state, rollout, parameters)
        ratio = np.exp(log_prob - old_log_prob)
        gain = ratio * advantage
        if objective == "clipped":
            gain = np.minimum(gain, np.clip(ratio, 0.98, 1.02) * advantage)
        if objective == "kl-penalty":
            gain = gain - 0.6 * pi.kl_from(old.outputs)
        return (-gain - 0.05 * pi.entropy() + 0.7 * (value - target) ** 2) / 20, (first - second) / 0.1

    assert check_gradient(loss, first)


@one_model
@few
@given(st.data())
def test_each_loss_returns_the_value_that_belongs_to_its_gradient(action, data):
    objectives = st.sampled_from(["clipped", "kl-penalty"])
    config, state, rollout = data.draw(setups(action, name="ppo", batch_size=20, objective=objectives))
    policy, random = state.policy, data.draw(randoms)
    batch = samples_for(state, rollout)
    # Every combination of a ratio above, inside or below the clip with an advantage of either sign.
    shift, sign = np.resize([0.5, 0, -0.5], 20), np.resize([1, 1, 1, -1, -1, -1], 20)
    advantage = sign * random.uniform(0.5, 2, batch.weight.shape)
    batch = replace(batch, old_log_prob=batch.old_log_prob + shift, advantage=advantage)

    actor, critic, weights = (
        policy.model.actor,
        policy.model.critic,
        {"clip": np.array(0.2), "penalty": np.array(0.6)},
    )
    moved = actor.parameters + 0.01 * random.normal(size=actor.parameters.shape)
    assert check_gradient(lambda at: ppo_loss(config, replace(actor, parameters=at), batch, **weights), moved)
    assert check_gradient(
        lambda at: value_loss(config, replace(critic, parameters=at), batch), critic.parameters
    )
    assert check_gradient(
        lambda at: policy_gradient_loss(config, replace(actor, parameters=at), batch), moved
    )


@every_action
@pytest.mark.parametrize(
    "agent",
    [
        {"name": "reinforce", "batch_size": 20, "normalize_advantages": st.booleans()},
        {"name": "reinforce", "batch_size": 20, "normalize_advantages": st.booleans(), "baseline": True},
        {"name": "actor-critic"},
    ],
    ids=["reinforce", "baseline", "actor-critic"],
)
@few
@given(st.data())
def test_reinforce_and_actor_critic_descend_their_objectives(action, agent, data):
    config, state, rollout = data.draw(setups(action, **agent, discount_gradient=st.booleans()))
    start, has_critic = flat(state.policy), "critic" in state.policy.model.networks
    target = targets(state, rollout, 0 if config.name == "actor-critic" else None)
    advantage = scaled(config, target - look(state, rollout, start)[2])
    if config.discount_gradient:
        advantage = advantage * shared(state.policy, 0.9**rollout.t)
    step = start - after(config, state, rollout)

    def loss(parameters):
        pi, log_prob, value = look(state, rollout, parameters)
        return (
            -advantage * log_prob - 0.05 * pi.entropy() + has_critic * 0.7 * (value - target) ** 2
        ) / 20, step

    assert check_gradient(loss, start)


@one_model
@few
@given(st.data())
def test_trpos_gradient_and_fisher_product_agree_with_central_differences(action, data):
    config, state, rollout = data.draw(setups(action, name="trpo", batch_size=20))
    actor, batch = state.policy.model.actor, samples_for(state, rollout)
    direction = data.draw(randoms).normal(size=actor.parameters.shape)

    def at(parameters):
        return policy_forward(replace(actor, parameters=parameters), batch)

    def kl_gradient(now):
        return backward(now.actor, now.tape, now.pi.d_kl_from(batch.old_outputs) / 20)

    product = fisher_product(at(actor.parameters), direction)
    assert check_gradient(lambda theta: trpo_loss(config, at(theta)), actor.parameters + 0.1 * direction)
    assert check_gradient(lambda theta: (kl_gradient(at(theta)) * direction, product), actor.parameters)


@every_action
@few
@given(st.data())
def test_trpo_steps_along_the_natural_gradient_of_its_objective(action, data):
    """With overwhelming damping, that is the plain gradient. The critic descends its own loss."""
    config, state, rollout = data.draw(
        setups(action, name="trpo", batch_size=20, critic_epochs=1, damping=1e8, max_kl=1.0)
    )
    start, split = flat(state.policy), state.policy.model.actor.layers.count
    (_, old_log_prob, old_value), target = look(state, rollout, start), targets(state, rollout, 0.95)
    step = start - after(config, state, rollout)

    def loss(parameters):
        pi, log_prob, value = look(state, rollout, parameters)
        gain = np.exp(log_prob - old_log_prob) * scaled(config, target - old_value)
        return (-gain - 0.05 * pi.entropy() + 0.7 * (value - target) ** 2) / 20, step

    def unit(x):
        return x[..., :split] / np.linalg.norm(x[..., :split], axis=-1, keepdims=True)

    gradient = check_gradient(loss, start).numeric
    assert np.allclose(unit(step), unit(gradient), atol=1e-5)
    assert np.allclose(step[..., split:], gradient[..., split:], atol=1e-6)


@every_action
@given(st.data())
def test_a_trpo_step_never_breaks_its_bound(action, data):
    bounds, dampings = st.sampled_from([1e-4, 0.01, 1.0]), st.sampled_from([1e-4, 0.1])
    config, state, rollout = data.draw(
        setups(action, name="trpo", batch_size=20, critic_epochs=1, max_kl=bounds, damping=dampings)
    )
    new, metrics = trpo_update(config, state, rollout)
    old, pi = (look(state, rollout, flat(each.policy))[0] for each in (state, new))
    assert (pi.kl_from(old.outputs).mean((-2, -1)) <= config.max_kl * (1 + 1e-9)).all()
    assert (metrics["kl"] <= config.max_kl * (1 + 1e-9)).all()


@given(setups("categorical", name="ppo", batch_size=20, epochs=1, critic_learning_rate=3))
def test_the_critic_has_its_own_rate_and_both_follow_the_schedule(setup):
    config, state, rollout = setup
    start, split = flat(state.policy), state.policy.model.actor.layers.count
    plain = start - after(replace(config, critic_learning_rate=None), state, rollout)
    late = ppo_update(
        config, state, rollout, progress=Progress(fraction=np.array(0.75), episodes=np.array(0))
    )[0]
    assert np.allclose(
        start - flat(late.policy), plain * np.where(np.arange(start.shape[-1]) < split, 0.25, 0.75)
    )


@given(setups("gaussian", name="ppo", batch_size=20, epochs=3, learning_rate=0.05, clip=0.05))
def test_ppo_reports_what_its_update_did(setup):
    config, state, rollout = setup
    new, metrics = ppo_update(config, state, rollout)
    (old, old_log_prob, value), (pi, log_prob, _) = (
        look(state, rollout, flat(s.policy)) for s in (state, new)
    )
    target, ratio = targets(state, rollout, 0.95), np.exp(log_prob - old_log_prob)
    advantage = scaled(config, target - value)
    expected = {
        "entropy": old.entropy(),
        "kl": pi.kl_from(old.outputs),
        "clip_fraction": np.abs(np.exp(log_prob - old_log_prob) - 1) > 0.05,
        "value_loss": (value - target) ** 2,
        "policy_loss": -np.minimum(ratio * advantage, np.clip(ratio, 0.95, 1.05) * advantage),
    }
    assert set(metrics) == {*expected, "explained_variance"}
    assert all(np.allclose(metrics[name], each.mean((-2, -1))) for name, each in expected.items())
    assert np.allclose(
        metrics["explained_variance"], 1 - (target - value).var((-2, -1)) / target.var((-2, -1))
    )


@pytest.mark.parametrize(("kl_target", "factor"), [(1e-12, 2), (1e3, 0.5), (0, 1)])
@few
@given(st.data())
def test_the_kl_penalty_rises_after_a_long_step_and_falls_after_a_short_one(kl_target, factor, data):
    chosen = {"objective": "kl-penalty", "kl_target": kl_target, "epochs": 1, "learning_rate": 0.1}
    config, state, rollout = data.draw(setups("gaussian", name="ppo", batch_size=20, **chosen))
    assert (ppo_update(config, state, rollout)[0].penalty == factor * state.penalty).all()


@given(st.integers(1, 20).flatmap(lambda size: setups("gaussian", name="ppo", batch_size=size)))
def test_an_epoch_holds_each_step_once_and_a_short_batch_is_still_divided_by_the_full_size(setup):
    config, state, rollout = setup
    samples = samples_for(state, rollout)
    batches = list(minibatches(samples, config.batch_size, 5))
    weight, target = (
        np.concatenate([getattr(each, name) for each in batches], -1) for name in ("weight", "target")
    )
    assert np.array_equal(np.sort(target[..., :20]), np.sort(samples.target))
    assert (weight[..., :20] == 1 / config.batch_size).all()
    assert not weight[..., 20:].any()


@given(setups("gaussian", name="ppo", batch_size=20, epochs=1, learning_rate=0.01))
def test_a_floor_raises_sigma_and_touches_nothing_else(setup):
    config, state, rollout = setup
    free, floored = (
        ppo_update(replace(config, min_std=floor), state, rollout)[0].policy for floor in (0, 0.6)
    )
    is_log_std = np.isin(np.arange(flat(free).shape[-1]), free.model.actor.layers.count - np.array([1, 2]))
    raised = np.where(is_log_std, np.maximum(flat(free), np.log(0.6)), flat(free))
    assert np.array_equal(flat(floored), raised)


@pytest.mark.parametrize(("kl", "factor"), [(0.0066, 0.5), (0.0067, 1), (0.0149, 1), (0.0151, 2)])
def test_the_kl_penalty_moves_once_the_kl_is_off_its_target_by_a_factor_of_one_and_a_half(kl, factor):
    config = purerl.PPOConfig(objective="kl-penalty")
    state = purerl.ppo_init(config, purerl.describe(*[spaces.Discrete(2)] * 2), 0)
    assert with_next_penalty(config, state, {"kl": np.array(kl)})[0].penalty == factor
