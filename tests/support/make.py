"""Ways to build what the tests need."""

from collections import deque
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import strategies as st

import purerl
from purerl.agents import NAMES
from purerl.experiments.overrides import from_table

GUIDED = {name: purerl.agent_named(name) for name in ("bc", "dagger", "iql")}
AGENTS = {name: purerl.agent_named(name) for name in NAMES if name not in GUIDED}
"""Those that learn from their own rewards."""
ENVS = "tests.support.envs"
randoms = st.integers(0, 2**32 - 1).map(np.random.default_rng)
stacks = st.sampled_from([(), (2,), (3, 2)])

ACTIONS = {
    "categorical": (spaces.Discrete(3), {}),
    "multi-categorical": (spaces.MultiDiscrete([2, 4]), {}),
    "gaussian": (spaces.Box(-1, 1, (2,)), {}),
    "levels": (spaces.Box(-1, 1, (2,)), {"levels": 3}),
    "separate heads": (spaces.Box(-1, 1, (2,)), {"levels": 3, "separate_heads": True}),
    "separate gaussians": (spaces.Box(-1, 1, (2,)), {"separate_heads": True}),
}


def experiment(name, env=None, **changes):
    """A preset with changes, where `agent__gamma` stands for `agent.gamma`."""
    changes = {key.replace("__", "."): value for key, value in changes.items()}
    if env:
        changes["env.id"] = f"{ENVS}:{env}" if env.isalpha() else env
    return purerl.configure(purerl.preset(name), changes)


def final(*args, **kwargs):
    return deque(purerl.train(*args, **kwargs), 1)[0]


def agent_config(**settings):
    return from_table({"steps": 1, "agent": settings}).agent


def agent_for(config):
    return purerl.Experiment(steps=1, agent=config).working_agent()


def random_state(config, action_space, random, stack=(), dtype=np.float64):
    """An agent on three features, whose parameters are no longer the tidy first ones."""
    both = purerl.describe(spaces.Box(-1, 1, (3,)), action_space)
    state = agent_for(config).init(config, both, random.integers(2**32, size=stack), dtype=dtype)
    if hasattr(state.policy, "q"):
        return replace(
            state, policy=replace(state.policy, q=random.normal(size=state.policy.q.shape).astype(dtype))
        )
    parameters = flat(state.policy)
    return with_parameters(state, (parameters + 0.4 * random.normal(size=parameters.shape)).astype(dtype))


def flat(policy):
    """All its networks' parameters, side by side."""
    return np.concatenate([net.parameters for net in policy.model.networks.values()], axis=-1)


def with_parameters(state, parameters):
    networks = state.policy.model.networks
    shares = np.split(parameters, np.cumsum([net.layers.count for net in networks.values()]), axis=-1)
    moved = {
        name: replace(net, parameters=own) for (name, net), own in zip(networks.items(), shares, strict=False)
    }
    return replace(state, policy=state.policy.with_networks(**moved))


def random_rollout(config, policy, random, stack=(), masked=False):
    """The policy's own actions, amid random observations, rewards and endings."""
    steps, envs = config.rollout_steps, config.envs
    shape, masks = (*stack, steps, envs), {}
    if masked and policy.spaces.mask_size:
        for name in ("mask", "next_mask"):
            masks[name] = random.random((*shape, policy.spaces.mask_size)) < 0.7
            masks[name][..., np.cumsum(policy.spaces.action.counts) - 1] = True
    observation = random.normal(size=(*shape, 3))
    mask = masks["mask"].reshape(*stack, steps * envs, -1) if masks else None
    noise = policy.noise(random, (*stack, steps * envs))
    action = policy.choose(observation.reshape(*stack, -1, 3), noise=noise, mask=mask)
    return purerl.Rollout(
        observation=observation,
        action=action.reshape(*shape, -1),
        reward=random.normal(size=shape),
        next_observation=random.normal(size=(*shape, 3)),
        terminated=random.random(shape) < 0.15,
        truncated=random.random(shape) < 0.15,
        **masks,
    )


def random_windows(policy, random, shape=(3, 4)):
    """Windows `[batch, sample]` of up to three steps on three features, a few of which end their episode."""
    choices, length = policy.spaces.mask_size, random.integers(1, 4, shape)
    inside = np.arange(3) < length[..., None]
    parts = [random.integers(choices, size=(*shape, 3, 1))] if choices else []
    parts += [random.uniform(-1, 1, (*shape, 3, 2))] if policy.spaces.action_numbers else []
    masks = random.permuted(np.broadcast_to(np.arange(choices) > 0, (2, *shape, choices)), axis=-1)
    return purerl.Windows(
        observation=5 + 2 * random.normal(size=(*shape, 3)),
        action=np.concatenate(parts, axis=-1) * inside[..., None],
        reward=15 * random.normal(size=inside.shape) * inside,
        length=length,
        terminated=random.random(shape) < 0.3,
        next_observation=5 + 2 * random.normal(size=(*shape, 3)),
        extras={"entropy": random.normal(size=inside.shape) * inside},
        **({"mask": masks[0], "next_mask": masks[1]} if choices else {}),
    )


@st.composite
def boxes(draw):
    shape = tuple(draw(st.lists(st.integers(1, 3), max_size=3)))
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int32, np.uint8]))
    bounds = [(0, 5), (3, 3), (100, 200)]
    if np.issubdtype(dtype, np.floating):
        bounds += [(-np.inf, np.inf), (-0.1, 0.3), (2, np.inf), (-np.inf, -7)]
    return spaces.Box(*draw(st.sampled_from(bounds)), shape, dtype)


_counts = st.sampled_from([[2], [3, 1, 2], [[2, 3], [4, 2]]]).map(np.array)
action_spaces = st.one_of(
    boxes(),
    st.builds(spaces.Discrete, st.integers(1, 4), start=st.integers(-3, 3)),
    st.builds(
        lambda counts, start: spaces.MultiDiscrete(counts, start=counts * 0 + start),
        _counts,
        st.integers(-2, 2),
    ),
    st.builds(spaces.MultiBinary, st.sampled_from([1, 3, (2, 2)])),
)
observation_spaces = st.recursive(
    action_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(
            lambda d: spaces.Dict(list(d.items()))
        )
    ),
    max_leaves=4,
)


def interrupted(chosen, out="run", past=0.5, **options):
    """Run an experiment into `out`, and press Ctrl-C once it is past a share of its budget."""

    def interrupt(status):
        if status.fraction > past:
            raise KeyboardInterrupt

    with mock.patch("purerl.workers.journal.REPORT_SECONDS", 0), pytest.raises(KeyboardInterrupt):
        purerl.run(chosen, out=out, workers=1, watch=interrupt, **options)
