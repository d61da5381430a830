"""Records are values."""

import pickle
from copy import deepcopy
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from hypothesis import given, strategies as st

from purerl import Layers, Network, PPOConfig, derive, digest, init_network, preset, record
from purerl.core.keys import draw, episode_seeds
from purerl.core.stacks import named_arrays, stack, take
from tests.support.make import experiment, randoms

LAYERS = Layers(sizes=(2, 3))


@given(randoms)
def test_a_record_does_not_change_with_the_array_it_was_given(random):
    source = random.normal(size=9)
    view = source[:]
    view.setflags(write=False)
    nets, before = [Network(layers=LAYERS, parameters=given) for given in (source, view)], source.copy()
    source += 1
    assert all((net.parameters == before).all() for net in nets)


@pytest.mark.parametrize("copy", [lambda x: x, deepcopy, replace, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_record_and_its_copies_are_equal_and_read_only(copy):
    net = copy(init_network(LAYERS, 0))
    assert net == init_network(LAYERS, 0)
    assert net != init_network(LAYERS, 1)
    with pytest.raises(ValueError, match="read-only"):
        net.parameters[0] = 1
    with pytest.raises(FrozenInstanceError):
        net.parameters = np.zeros(9)


def test_a_changed_copy_is_validated_again():
    with pytest.raises(ValueError, match="need 9 parameters"):
        replace(init_network(LAYERS, 0), parameters=np.zeros(8))
    with pytest.raises(ValueError, match="gamma"):
        replace(PPOConfig(), gamma=1.5)
    with pytest.raises(ValueError, match="seeds"):
        replace(preset("cartpole-ppo"), seeds=0)


def test_an_environments_arguments_cannot_be_changed_through_the_record():
    chosen = experiment("ppo", env__kwargs__sizes=[1, 2])
    chosen.env.kwargs["sizes"].append(3)
    assert chosen.env.kwargs == {"sizes": [1, 2]}
    with pytest.raises(TypeError):
        chosen.env.kwargs["sizes"] = []


def test_take_undoes_stack():
    nets = [init_network(LAYERS, key) for key in range(3)]
    assert [take(stack(nets), index) for index in range(3)] == nets


@record
class Ensemble:
    members: object


@pytest.mark.parametrize("container", [tuple, list, lambda nets: dict(zip("ab", nets, strict=True))])
def test_arrays_inside_a_container_are_stacked_named_and_hashed(container):
    a, b = (
        Ensemble(members=container([init_network(LAYERS, key) for key in keys])) for keys in ((0, 1), (0, 2))
    )
    assert [array.shape for _, array in named_arrays(stack([a, b, a]))] == [(3, 9), (3, 9)]
    assert len(dict(named_arrays(a))) == 2
    assert [take(stack([a, b]), index) for index in range(2)] == [a, b]
    assert (a != b, digest(a) != digest(b)) == (True, True)


@given(st.lists(st.integers(0, 2**32), min_size=1, max_size=4), st.integers(0, 1000))
def test_a_key_draws_the_same_alone_as_in_a_stack(seeds, index):
    def sample(key):
        return draw(derive(key, "test", index), lambda generator: generator.random(3))

    assert np.array_equal(sample(np.array(seeds)), [sample(seed) for seed in seeds])


def test_keys_differ_by_seed_purpose_and_index():
    keys = {int(derive(seed, purpose, index)) for seed in range(9) for purpose in "ab" for index in range(9)}
    assert len(keys) == 9 * 2 * 9


@given(st.integers(0, 2**32 - 100))
def test_neighbouring_seeds_share_no_episode_seeds_in_ten_million_episodes(first):
    origins = np.sort(episode_seeds(first + np.arange(100), np.zeros(1, int)).ravel())
    assert np.diff(origins, append=origins[0] + 2**31).min() > 10_000_000
