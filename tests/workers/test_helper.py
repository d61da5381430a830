"""A second core changes where the critic's gradient is worked out, and nothing else."""

import os
import signal
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import purerl
from purerl import RunError, ppo_update
from purerl.workers.admission import admit as check
from purerl.workers.helper import Helper
from purerl.workers.job import Job
from purerl.workers.local import with_cores
from tests.support.make import (
    ACTIONS,
    agent_config,
    experiment,
    random_rollout,
    random_state,
    randoms,
    stacks,
)


def where(_, *arrays):
    return [np.array(os.getpid()), *arrays]


def ready():
    helper = Helper()
    helper.starting.join()
    return helper


@pytest.fixture(scope="module")
def helper():
    with closing(ready()) as made:
        yield made


@given(
    st.sampled_from(list(ACTIONS.values())),
    st.fixed_dictionaries(
        {},
        optional={
            "estimator": st.just("monte-carlo"),
            "activation": st.just("relu"),
            "batch_size": st.sampled_from([1, 24]),
            "whole_episodes": st.just(True),
        },
    ),
    st.sampled_from([np.float32, np.float64]),
    stacks,
    randoms,
)
def test_a_helper_gives_an_update_the_same_bits(helper, actions, changes, dtype, stack, random):
    space, extra = actions
    shape = {"envs": 4, "rollout_steps": 6, "batch_size": 10, "epochs": 2}
    config = agent_config(name="ppo", **shape | extra | changes)
    state = random_state(config, space, random, stack, dtype)
    rollout = random_rollout(config, state.policy, random, stack)
    helped, helped_metrics = ppo_update(config, state, rollout, aside=helper)
    alone, metrics = ppo_update(config, state, rollout)
    assert helped == alone
    np.testing.assert_equal(helped_metrics, metrics)


def test_arrays_of_any_layout_and_size_go_to_another_process_and_back(helper):
    arrays = np.arange(6.0).reshape(2, 3).T, np.zeros((0, 2), bool), np.arange(10**6)[::2]
    pid, *back = helper(where, None, *arrays)()
    assert pid != os.getpid()
    np.testing.assert_equal(back, list(arrays))


def test_a_run_uses_its_helper_and_ends_it_with_the_digest_of_one_worker(monkeypatch):
    calls = []

    class Awaited(Helper):
        def __call__(self, *call):
            self.starting.join()
            calls.append(int(super().__call__(where, None)()[0]))
            return super().__call__(*call)

    monkeypatch.setattr("purerl.workers.live.Helper", Awaited)
    monkeypatch.setattr("purerl.workers.local.cores", lambda: 2)
    chosen = experiment("cartpole-ppo-zoo", steps=512)
    assert purerl.run(chosen).runs == purerl.run(chosen, workers=1).runs
    assert len(calls) == 2 * chosen.agent.epochs
    with pytest.raises(ProcessLookupError):
        os.kill(calls[0], 0)


def test_the_death_of_a_helper_is_named():
    with closing(ready()) as helper:
        os.kill(int(helper(where, None)()[0]), signal.SIGKILL)
        with pytest.raises(RunError, match="died, with signal SIGKILL"):
            helper(where, None, np.zeros(10**6))()


def test_a_helper_ends_quietly_when_its_parent_is_killed():
    script = (
        f"import os, {__name__} as tests\n"
        "helper = tests.ready()\n"
        "helper(tests.where, None, tests.np.zeros(10**6))\n"
        "os.kill(os.getpid(), 9)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (-9, b"")  # stderr ends only when the helper lets go of it too


@pytest.mark.parametrize(
    ("name", "cores", "workers", "helped"),
    [
        ("cartpole-ppo-zoo", 2, 1, True),
        ("cartpole-ppo-zoo", 1, 1, False),
        ("cartpole-ppo-classic", 2, 1, False),
        ("ppo", 3, 3, True),
    ],
)
def test_spare_cores_go_where_they_pay(name, cores, workers, helped):
    chosen = experiment(name, "CartPole-v1")
    job = with_cores(Job(chosen, check(chosen), [0]), cores, insist=False)
    assert (job.workers, job.helped) == (workers, helped)


@pytest.mark.parametrize("envs", [1, 8], ids=["with a helper", "with collectors too"])
def test_a_script_can_end_with_its_iterator_unfinished(envs):
    script = (
        "import purerl\n"
        f"changes = {{'agent.envs': {envs}, 'agent.batch_size': 32}}\n"
        "snapshots = purerl.train(purerl.configure(purerl.preset('cartpole-ppo-zoo'), changes), workers=2)\n"
        "next(snapshots)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")


def test_calls_stay_here_if_the_helper_never_starts(monkeypatch):
    monkeypatch.setattr("sys.executable", "false")
    with closing(ready()) as helper:
        assert helper(where, None)() == [os.getpid()]
