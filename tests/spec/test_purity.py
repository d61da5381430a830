"""No public function alters its input, and the same input gives the same bits."""

import inspect
import pickle
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings

import purerl
from purerl.core.records import record
from purerl.core.stacks import take
from tests.support.make import (
    AGENTS,
    GUIDED,
    agent_config,
    random_rollout,
    random_state,
    random_windows,
    randoms,
)

# Their purpose is an effect: they touch files, processes or live environments, or declare a class.
EFFECTS = {"compare", "evaluate", "evaluate_run", "export_onnx", "load_policy", "plot", "reproduce", "resume"}
EFFECTS |= {"check", "check_agent", "record", "settings", "run", "save_policy", "sweep", "train", "watch"}
EFFECTS |= {"tune", "versus", "export_c", "estimate", "evaluate_grid"}
EFFECTS |= {"check_data", "read_data", "record_table", "match", "play"}


@record
class Result:
    """Compares anything as records do: arrays by dtype and value."""

    value: object


def calls(random):
    """Arguments for each pure function. Every bare array among them is writeable."""
    x, (a, b, c), flags = (
        random.normal(size=(5, 3)),
        random.normal(size=(3, 5, 2)),
        random.random((5, 2)) < 0.3,
    )
    net = purerl.init_network(purerl.Layers(sizes=(3, 4, 2)), 1, dtype=np.float64)
    step, optimizer = {"parameters": a, "gradient": b, "rate": 0.1}, purerl.init_optimizer(a)
    both = purerl.describe(spaces.Box(-1, 1, (3,)), spaces.Discrete(3))
    table, states = guided_calls(both, random), {}
    for name, agent in AGENTS.items():
        batch = {"batch_size": 4} if hasattr(agent.config, "batch_size") else {}
        config = agent_config(name=name, envs=2, rollout_steps=3, **batch)
        if issubclass(agent.config, purerl.ReplayConfig):
            config, space = (
                replace(config, hidden=(3,)),
                spaces.Discrete(3) if name == "dqn" else spaces.Box(-1, 1, (2,)),
            )
            own = purerl.describe(spaces.Box(-1, 1, (3,)), space)
            table[agent.init.__name__] = (config, own, 7), {}
            state = agent.init(config, own, 7)
            table[agent.update.__name__] = (config, state, random_windows(state.policy, random)), {"key": 3}
            continue
        states[name] = state = random_state(config, spaces.Discrete(3), random)
        table[agent.init.__name__] = (config, both, 7), {}
        table[agent.update.__name__] = (
            (config, state, random_rollout(config, state.policy, random)),
            {"key": 3},
        )
    config, (state, rollout) = table["ppo_update"][0][0], table["ppo_update"][0][1:]
    policy, start, steps = state.policy, purerl.START, {"advantage": a[:3], "target": b[:3]}
    actor, batch = policy.model.actor, purerl.samples_of(policy, rollout, **steps)
    trainee, now = purerl.actor_trainee(config, state, start), purerl.policy_forward(actor, batch)
    gradient_loss = partial(purerl.policy_gradient_loss, config)
    remembering = purerl.ppo_init(purerl.PPOConfig(memory=2, memory_sees_reward=True), both, 7).policy
    return (
        table
        | replay_calls(table, rollout)
        | {
            "trpo_loss": ((purerl.TRPOConfig(), now), {}),
            "window_sum": ((a, 0.9), {}),
            "act": ((state.policy, x[0], 5), {"mask": np.array([1, 0, 1])}),
            "adam_step": ((purerl.Adam(), optimizer), step),
            "backward": ((net, purerl.forward(net, x)[1], a), {}),
            "cartpole_reset": ((np.arange(3),), {}),
            "cartpole_step": ((random.normal(size=(5, 4)), flags[:, 0] * 1), {}),
            "check_gradient": ((square, a), {}),
            "clip_by_norm": ((a, 0.1), {}),
            "clipped_loss": ((a,), {"advantage": b, "clip": 0.2}),
            "configure": ((purerl.preset("ppo"), {"agent.hidden": [3]}), {}),
            "derive": ((np.arange(3), "test"), {}),
            "describe": ((spaces.Box(-1, 1, (3,)), spaces.Discrete(3)), {}),
            "digest": ((net,), {}),
            "fields_of": ((net,), {}),
            "discounted_sum": ((a,), {"done": flags, "discount": 0.9}),
            "forward": ((net, x), {}),
            "gae": (
                (a,),
                {
                    "value": b,
                    "next_value": c,
                    "terminated": flags,
                    "truncated": ~flags,
                    "gamma": 0.9,
                    "lam": 0.5,
                },
            ),
            "init_network": ((net.layers, np.arange(2)), {}),
            "init_optimizer": ((a,), {}),
            "momentum_step": ((purerl.Momentum(), optimizer), step),
            "ppo_loss": ((config, actor, batch), {"clip": np.array(0.2), "penalty": np.ones(())}),
            "actor_trainee": ((config, state, start), {}),
            "critic_trainee": ((config, state, start), {}),
            "agent_named": (("sac",), {}),
            "draw": ((np.arange(2), np.random.Generator.random), {}),
            "descend": ((trainee, gradient_loss, batch), {}),
            "input_gradient": ((net, purerl.forward(net, x)[1], a), {}),
            "mean_kl": ((actor, batch), {}),
            "minibatches": ((batch, 4, 0), {}),
            "policy_backward": (
                (now, a.ravel()[:6], b.ravel()[:6]),
                {"entropy_bonus": 0.1, "kl_penalty": np.ones(())},
            ),
            "policy_entropy": ((actor, batch), {}),
            "policy_forward": ((actor, batch), {}),
            "policy_gradient_loss": ((config, actor, batch), {}),
            "quantile_loss": ((a,), {"targets": b}),
            "samples_of": ((policy, rollout), steps),
            "scaled_rewards": ((policy, rollout), {}),
            "score_loss": ((a,), {"advantage": b}),
            "standardised": ((batch,), {}),
            "state_values": ((policy, rollout), {}),
            "step": ((remembering, random.normal(size=remembering.memory_size), x[0], 5), {"reward": 2.0}),
            "stepped": ((trainee, random.normal(size=actor.parameters.shape)), {}),
            "surrogate_loss": ((a,), {"advantage": b}),
            "td_error": ((a,), {"value": b, "next_value": c, "terminated": flags, "gamma": 0.9}),
            "update_normalisers": ((config, state, rollout), {}),
            "value_loss": ((config, policy.model.critic, batch), {}),
            "value_metrics": ((policy, rollout), {"value": a[:3], "target": b[:3]}),
            "with_trained": (
                (config, state, start, trainee, purerl.critic_trainee(config, state, start)),
                {},
            ),
            "preset": (("cartpole-ppo",), {}),
            "presets": ((), {}),
            "probabilities": ((state.policy, x[0]), {}),
            "q_values": ((states["q-learning"].policy, x[0]), {}),
            "rmsprop_step": ((purerl.RmsProp(), optimizer), step),
            "scheduled": ((purerl.Linear(), 1.0, purerl.Progress(fraction=a[0], episodes=np.arange(2))), {}),
            "sgd_step": ((purerl.Sgd(), optimizer), step),
            "squared_error": ((a,), {"target": b}),
            "value": ((state.policy, x[0]), {}),
        }
    )


def guided_calls(both, random):
    """The same for the agents that learn from a log or a teacher."""
    table = {}
    for name, agent in GUIDED.items():
        config = agent_config(name=name, hidden=[3])
        state = agent.init(config, both, 7)
        windows = replace(random_windows(state.policy, random), mask=None)
        windows = replace(windows, extras={"advice": windows.action})
        examples = purerl.Examples(**purerl.fields_of(windows), held_back=take(windows, np.array([0])))
        table[agent.init.__name__] = (config, both, 7), {}
        table[agent.update.__name__] = (config, state, examples), {"key": 3}
    model, batch = state.policy.model, next(purerl.each_batch(state.policy, purerl.n_step(windows, 1), 0))
    return table | {
        "expectile_loss": ((random.normal(size=3),), {"target": np.zeros(3), "expectile": 0.7}),
        "imitation_loss": ((config, model.actor, batch), {"action": np.zeros((4, 1), int)}),
        "iql_value_loss": ((config, model.critic, batch), {"q": np.ones(4)}),
    }


def replay_calls(table, rollout):
    """The same for the pieces that the replay agents are made of."""
    calls, start = {}, purerl.START
    for name in ("dqn", "td3", "tqc", "sac"):
        config, state, windows = table[f"{name}_update"][0]
        policy, steps = state.policy, purerl.n_step(windows, 0.9)
        batch = next(purerl.each_batch(policy, steps, 0))
        y = {"target": batch.reward[:, None]}
        if name == "dqn":
            calls["dqn_loss"] = (config, policy.q, batch), {"target": batch.reward}
            calls["dqn_target"] = (config, policy, policy.q, state.target, batch), {}
            continue
        networks = policy.model.actor, policy.critics
        if name == "td3":
            calls["td3_loss"] = (config, *networks, batch), {}
        if name == "tqc":
            calls["tqc_critic_loss"] = (config, policy.critics, batch), y
    actor, critics = map(
        partial(purerl.replay_trainee, config, progress=start),
        networks,
        (state.actor_moments, state.critic_moments),
    )
    shares = dict.fromkeys(("first_critic", "lowest_critic", "mean_of_critics"), ((batch.x.copy(),), {}))
    return (
        calls
        | shares
        | {
            "build_layers": ((config, policy.spaces, two_outputs), {}),
            "critics_forward": ((policy.critics, batch.x.copy(), batch.noise.copy()), {}),
            "critics_loss": ((config, policy.critics, batch), y),
            "each_batch": ((policy, steps, 0), {}),
            "init_critics": ((config, policy.spaces, 0, policy.model.actor.head), {}),
            "is_actors_turn": ((config, critics), {}),
            "mean_metrics": ((policy,), {"q_value": [batch.reward]}),
            "n_step": ((windows, 0.9), {}),
            "note_entropy": ((config, state, rollout, 0), {}),
            "with_relabelled_rewards": ((config, policy, steps), {}),
            "observe_rollout": ((config, state, rollout), {}),
            "policy_fields": ((config, policy.spaces, 0), {}),
            "replay_trainee": ((config, policy.critics, state.critic_moments, start), {}),
            "sac_loss": ((config, *networks, batch), {"alpha": np.ones(1)}),
            "towards": ((state.target_critics, policy.critics, 0.1), {}),
            "value_and_slope": (
                (policy.critics, batch.x.copy(), batch.noise.copy(), purerl.lowest_critic),
                {},
            ),
            "with_actor_and_critics": ((state, policy, actor, critics, policy.critics), {}),
        }
    )


def two_outputs(inputs):
    return [purerl.Dense(inputs=inputs, outputs=2)]


def square(parameters):
    return purerl.squared_error(parameters, target=0)


def comparable(value):
    if isinstance(value, dict):
        return tuple((key, comparable(item)) for key, item in value.items())
    if isinstance(value, partial):
        return comparable((value.func, value.args))
    return tuple(map(comparable, value)) if isinstance(value, tuple | Iterator) else value


@pytest.mark.parametrize(
    "name", sorted(n for n in set(purerl.__all__) - EFFECTS if inspect.isfunction(getattr(purerl, n)))
)
@settings(max_examples=2)
@given(randoms)
def test_a_public_function_is_pure(name, random):
    arguments, keywords = inputs = calls(random)[name]
    before, global_state = pickle.loads(pickle.dumps(inputs)), np.random.get_state()[1].copy()
    first, second = (comparable(getattr(purerl, name)(*arguments, **keywords)) for _ in range(2))
    assert Result(value=first) == Result(value=second)
    assert Result(value=comparable(inputs)) == Result(value=comparable(before))
    assert all(
        each.flags.writeable for each in (*arguments, *keywords.values()) if isinstance(each, np.ndarray)
    )
    assert np.array_equal(np.random.get_state()[1], global_state)
