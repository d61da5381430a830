"""A second core changes where PPO's critic is fitted, and nothing else."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, strategies as st

import purerl
from purerl import RunError, ppo_update
from purerl.core.stacks import stack
from purerl.envs.adapters.generators import borrowed_generators
from purerl.workers.admission import admit
from purerl.workers.evaluation import tally_stack
from purerl.workers.job import Job
from purerl.workers.local import with_cores
from purerl.workers.pool import Pool, open_pool
from purerl.workers.process import _early, head_start
from purerl.workers.second_core import SplitUpdate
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
    return os.getpid(), *arrays


@pytest.fixture(scope="module")
def pool():
    with open_pool(1) as made:
        made.call(0, where)()
        yield made


@pytest.mark.slow
@given(
    st.sampled_from([each for name, each in ACTIONS.items() if "separate" not in name]),
    st.fixed_dictionaries(
        {},
        optional={
            "objective": st.just("kl-penalty"),
            "min_std": st.just(0.7),
            "batch_size": st.sampled_from([1, 24]),
            "whole_episodes": st.just(True),
        },
    ),
    st.sampled_from([np.float32, np.float64]),
    stacks,
    randoms,
)
def test_two_processes_give_an_update_the_same_bits(pool, actions, changes, dtype, stack, random):
    space, extra = actions
    shape = {"envs": 4, "rollout_steps": 6, "batch_size": 10, "epochs": 2}
    config = agent_config(name="ppo", **shape | extra | changes)
    state = random_state(config, space, random, stack, dtype)
    split_update = SplitUpdate(pool)
    for fraction in (0.0, 0.5):  # the second sends only its arrays
        rollout = random_rollout(config, state.policy, random, stack, masked=fraction > 0)
        progress = purerl.Progress(fraction=np.full(stack, fraction), episodes=np.zeros(stack, int))
        split, split_metrics = split_update(config, state, rollout, key=3, progress=progress)
        state, metrics = ppo_update(config, state, rollout, key=3, progress=progress)
        assert split == state
        np.testing.assert_equal(split_metrics, metrics)


def test_a_childs_answers_come_in_the_order_of_its_calls(pool):
    first, second = pool.call(0, where, np.arange(10**6)), pool.call(0, where, "next")
    pid, back = first()
    assert (pid != os.getpid(), back.sum(), second()) == (True, np.arange(10**6).sum(), (pid, "next"))


def test_a_run_sends_one_message_an_update_and_ends_with_the_digest_of_one_worker(monkeypatch):
    pids, call, sent = [], Pool.call, []

    def awaited(self, index):
        pids.append(call(self, index, where)()[0])
        return True

    monkeypatch.setattr(Pool, "has_started", awaited)
    monkeypatch.setattr(Pool, "call", lambda self, *arguments: sent.append(1) or call(self, *arguments))
    monkeypatch.setattr("purerl.workers.local.cores", lambda: 2)
    chosen = experiment("cartpole-ppo-zoo", steps=512)
    assert purerl.run(chosen).runs == purerl.run(chosen, workers=1).runs
    assert len(sent) == 1 + 2  # the first brings the settings
    with pytest.raises(ProcessLookupError):
        os.kill(pids[0], 0)


def test_the_death_of_a_child_is_named():
    with open_pool(1) as pool:
        os.kill(pool.call(0, where)()[0], signal.SIGKILL)
        with pytest.raises(RunError, match="died, with signal SIGKILL"):
            pool.call(0, where, np.zeros(10**6))()


def test_a_child_with_a_head_start_sees_what_changed_since(monkeypatch):
    monkeypatch.setattr("purerl.workers.process.cores", lambda: 2)
    with head_start():
        [early] = _early
        Path("later").mkdir()
        Path("later/added.py").write_text("NAME = 'added'")
        monkeypatch.syspath_prepend(Path("later").resolve())
        monkeypatch.setenv("GEARBOX", "loose")
        monkeypatch.chdir("later")
        with open_pool(1) as pool:
            seen = pool.call(
                0, lambda _: (os.getpid(), __import__("added").NAME, os.getenv("GEARBOX"), Path.cwd())
            )
            assert seen() == (early.pid, "added", "loose", Path.cwd())
    with head_start():
        [unused] = _early
        assert unused.poll() is None
    assert unused.poll() is not None


def test_a_child_ends_quietly_when_its_parent_is_killed():
    script = (
        f"import os, {__name__} as tests\n"
        "with tests.open_pool(1) as pool:\n"
        "    pool.call(0, tests.where)()\n"
        "    pool.call(0, tests.where, tests.np.zeros(10**6))\n"
        "    os.kill(os.getpid(), 9)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (-9, b"")  # stderr ends only when the child lets go of it too


@pytest.mark.parametrize(
    ("name", "changes", "cores", "children", "shares", "splits"),
    [
        ("cartpole-ppo-zoo", {}, 2, 1, False, True),
        ("cartpole-ppo-zoo", {}, 1, 0, False, False),
        ("cartpole-ppo-zoo", {"agent__target_kl": 0.1}, 2, 0, False, False),
        ("cartpole-ppo-zoo", {"agent__estimator": "monte-carlo"}, 2, 0, False, False),
        ("cartpole-ppo-classic", {}, 2, 0, False, False),
        ("ppo", {}, 3, 2, True, True),
        ("dqn", {}, 2, 1, True, False),
    ],
)
def test_spare_cores_go_where_they_pay(name, changes, cores, children, shares, splits):
    chosen = experiment(name, "CartPole-v1", **changes)
    job = with_cores(Job(chosen, admit(chosen), [0]), cores, insist=False)
    assert (job.children, job.shares, job.splits) == (children, shares, splits)


@pytest.mark.parametrize(("episodes", "sample", "messages"), [(3, False, 0), (5, True, 1), (23, False, 1)])
def test_two_processes_give_an_evaluation_the_same_episodes(pool, episodes, sample, messages):
    chosen = experiment("ppo", "CartPole-v1", steps=1024, eval__episodes=episodes, eval__sample=sample)
    [snapshot] = purerl.train(chosen)
    given, sent = (admit(chosen), chosen.eval, stack([snapshot.policy] * 2), np.array([3, 8])), []
    here, child = pool.everyone
    with borrowed_generators:
        shared = tally_stack(*given, skip=4, callers=[here, lambda *call: sent.append(1) or child(*call)])
        assert (shared.tolist(), len(sent)) == (tally_stack(*given, skip=4).tolist(), messages)
    assert len(set(shared[0, :, 0])) > 1


@pytest.mark.parametrize("envs", [1, 8], ids=["with a second core", "with collectors too"])
def test_a_script_can_end_with_its_iterator_unfinished(envs):
    script = (
        "import purerl\n"
        f"changes = {{'agent.envs': {envs}, 'agent.batch_size': 32}}\n"
        "snapshots = purerl.train(purerl.configure(purerl.preset('cartpole-ppo-zoo'), changes), workers=2)\n"
        "next(snapshots)\n"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
