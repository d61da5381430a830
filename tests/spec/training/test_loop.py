"""The loop that collects, updates and counts."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, strategies as st

import purerl
from purerl import RunError, derive
from purerl.core.stacks import map_arrays, take
from purerl.training.loop import Budget, Feed, first_state, iterate
from purerl.training.replay import Replay
from purerl.training.trail import Recorder
from tests.support.collecting import ByHand, collector_for, configs, seed_lists
from tests.support.counters import SPACES, Lots


@purerl.record
class Diary:
    """A state that counts its updates, with a policy that never changes."""

    policy: object
    count: purerl.Frozen


def looped(config, seeds, budget, update):
    calls = []

    def noting(config, state, experience, *, key, progress):
        calls.append((experience, key, progress))
        return replace(state, count=state.count + 1), update(state)

    agent, feed = purerl.Agent(config=type(config), state=Diary, init=None, update=noting), Feed()
    if isinstance(config, purerl.ReplayConfig):
        agent = replace(agent, observe=lambda _, state, rollout: replace(state, count=state.count + 100))
        feed = Replay(agent, config, SPACES, budget, None, dict.fromkeys(seeds, ()), 0)
    collector = collector_for(config, seeds)
    position, _ = collector.start(Lots(), np.array(seeds), None, None, False)
    state = first_state(seeds, Diary(policy=Lots(), count=np.zeros(len(seeds))), position)
    return calls, iterate(agent, config, budget, state, Recorder(collector, {}), feed)


@given(configs, seed_lists, st.sampled_from([Budget("steps", 24), Budget("episodes", 5)]))
def test_the_loop_counts_each_seed_as_if_it_trained_alone_until_its_budget_is_used(config, seeds, budget):
    calls, iterations = looped(config, seeds, budget, lambda state: {"count": state.count})
    iterations = list(iterations)
    for seed in seeds:
        hands, steps, episodes = [ByHand(config, seed, env) for env in range(config.envs)], 0, 0
        for update, (iteration, (_, key, progress)) in enumerate(zip(iterations, calls, strict=True)):
            if (used := steps if budget.unit == "steps" else episodes) >= budget.total:
                assert seed not in iteration.state.seed
                continue
            [member] = np.flatnonzero(iteration.state.seed == seed)
            assert key[member] == derive(seed, "update", update)
            assert (progress.fraction[member], progress.episodes[member]) == (used / budget.total, episodes)
            played = [hand.rollout(int(derive(seed, "act", update))) for hand in hands]
            order = sorted((t, env) for env, (own, _) in enumerate(played) for t in range(len(own)))
            ended = sorted(each for _, own in played for each in own)
            assert [each for each in iteration.episodes if each.seed == seed] == [
                (seed, episodes + number, steps + order.index((t, env)) + 1, *rest)
                for number, (t, env, *rest) in enumerate(ended, start=1)
            ]
            steps, episodes, now = steps + len(order), episodes + len(ended), take(iteration.state, member)
            assert (now.updates, now.steps, now.episodes) == (update + 1, steps, episodes)
            assert (now.agent.count, iteration.metrics["count"][member]) == (update + 1, update)
            assert iteration.finished[member] == (
                (steps if budget.unit == "steps" else episodes) >= budget.total
            )
    assert iterations[-1].finished.all()


def test_an_agent_with_a_buffer_learns_from_the_rollouts_before_the_one_being_gathered():
    config = purerl.ReplayConfig(
        envs=2, rollout_steps=3, batch_size=300, n_steps=1, recency=0, updates_per_step=0.5
    )
    calls, iterations = looped(config, [5], Budget("steps", 96), lambda state: {"count": state.count})
    iterations = list(islice(iterations, 4))
    assert [each.state.agent.count.item() for each in iterations] == [100, 200, 301, 402]
    assert [bool(each.metrics) for each in iterations] == [False, False, True, True]
    for known, (batches, _, _) in enumerate(calls, start=2):
        gathered = map_arrays(
            lambda *each: np.concatenate(each, axis=1), *[i.rollout for i in iterations[:known]]
        )
        np.testing.assert_equal(
            *(np.unique(each.observation.reshape(-1, 3), axis=0) for each in (batches, gathered))
        )


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_the_loop_names_the_seed_and_the_number_that_diverged(bad):
    def update(state):
        return {"fine": state.count, "loss": np.array([[0, 0], [0, 0], [bad if state.count[0] else 0, 0]])}

    _, iterations = looped(
        purerl.AgentConfig(envs=2, rollout_steps=3), [1, 2, 4], Budget("steps", 99), update
    )
    next(iterations)
    with pytest.raises(RunError, match="diverged in update 2 of seed 4, at step 12: loss is NaN or infinite"):
        next(iterations)
