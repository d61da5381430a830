"""Dict and Tuple actions."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given

import purerl
from purerl import InputError
from purerl.envs.adapters.values import mask_for
from tests.support import kinds
from tests.support.kinds import Anything, Valves, small
from tests.support.make import experiment, final

TWO, BOX = spaces.Discrete(2), spaces.Box(-1, 1, (2,))


@pytest.mark.slow
@given(kinds.nested_action_spaces)
def test_every_action_is_in_its_space(space):
    wide = {"agent__init": "fan-in", "agent__hidden": [3]}
    policy = final(small("ppo", None, steps=1, **wide), lambda: Anything(space)).policy
    purerl.save_policy(policy, "policy.safetensors")
    assert purerl.load_policy("policy.safetensors") == policy
    for key in (None, 1, 2):
        assert space.contains(purerl.act(policy, np.float32([9, -9]), key))


def test_ppo_learns_both_parts_and_obeys_the_mask():
    policy = final(experiment("ppo", "tests.support.kinds:Valves", steps=8000)).policy
    assert purerl.evaluate(policy, Valves).mean_return > 6.5
    assert purerl.act(policy, 0, mask={"valve": [0, 1, 1]})["valve"] != 1
    assert purerl.probabilities(policy, 0, mask=[0, 1, 0]).tolist() == [0, 1, 0]


@pytest.mark.parametrize("name", ["trpo", "reinforce", "actor-critic"])
def test_the_other_policy_gradient_agents_take_them_and_keep_the_floor_under_sigma(name):
    actor = final(experiment(name, steps=1, agent__min_std=3), Valves).policy.model.actor
    assert isinstance(actor.head, purerl.MixedHead)
    assert np.exp(actor.parameters[-1]) == pytest.approx(3)


@pytest.mark.parametrize("name", ["q-learning", "dqn", "td3", "tqc"])
def test_an_agent_that_cannot_mix_names_one_that_can_and_takes_parts_of_one_kind(name):
    with pytest.raises(InputError, match=r"mix discrete parts with a Box\. Use '(ppo|sac)'"):
        purerl.train(name, Valves)
    space = spaces.Tuple([TWO, TWO] if name in ("q-learning", "dqn") else [BOX, BOX])
    policy = final(name, lambda: Anything(space), steps=1).policy
    assert space.contains(purerl.act(policy, np.zeros(2)))


@pytest.mark.parametrize("change", [{"agent__levels": 3}, {"agent__separate_heads": True}])
def test_settings_for_one_kind_of_part_are_refused(change):
    with pytest.raises(InputError, match="Set it to"):
        purerl.train(experiment("ppo", **change), Valves)


def test_a_mask_is_flat_or_has_the_form_of_the_action():
    both = purerl.describe(BOX, spaces.Tuple([BOX, spaces.Dict([("z", TWO), ("a", spaces.Discrete(3))])]))
    for mask in ([1, 1, 0, 1, 0], (None, {"a": [0, 1, 0]}), (None, {"a": [0, 1, 0], "z": [1, 1]})):
        assert mask_for(both, np.zeros(2), mask).tolist() == [1, 1, 0, 1, 0]
    for mask, cause in (({"b": [1]}, "key 'b'"), ({"z": [1, 1, 0], "a": [1, 0]}, "3 entries")):
        with pytest.raises(ValueError, match=cause):
            mask_for(both, np.zeros(2), (None, mask))


def test_an_observed_mask_in_another_order_is_refused():
    flags = spaces.MultiBinary(2)
    seen = spaces.Dict(action_mask=spaces.Dict([("a", flags), ("z", flags)]))
    assert purerl.describe(seen, spaces.Dict([("a", TWO), ("z", TWO)])).masks == "observed"
    with pytest.raises(InputError, match="order"):
        purerl.describe(seen, spaces.Dict([("z", TWO), ("a", TWO)]))


@pytest.mark.slow  # it starts processes
def test_the_bits_depend_on_nothing_but_the_seed():
    kinds.assert_same_bits_in_any_company(small("ppo", "Valves"))
    kinds.assert_resumes_exactly(small("ppo", "Valves"))


@pytest.mark.parametrize("dtype", [np.int32, np.uint8])
def test_a_whole_number_in_a_nested_action_is_the_nearest(dtype):
    actions = spaces.Tuple([spaces.Box(0, 10, (1,), dtype), spaces.Box(0, 10, (1,))])
    state = purerl.ppo_init(purerl.PPOConfig(), purerl.describe(spaces.Discrete(2), actions), 0)
    plain = purerl.NetworkPolicy(spaces=state.policy.spaces, model=state.policy.model)
    assert plain.for_env(np.full((1, 2), 0.16)) == pytest.approx(np.array([[6, 5.8]]))
