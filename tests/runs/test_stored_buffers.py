"""Runs with a replay buffer: their folders, their workers and their goals."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

import purerl
from examples import goal_tasks
from purerl import InputError
from tests.support.make import experiment, final, interrupted

SMALL = {
    "agent__hidden": [8],
    "agent__batch_size": 16,
    "agent__rollout_steps": 8,
    "agent__updates_per_step": 0.1,
}
SMALL |= {"agent__least_updates": 0, "eval__episodes": 1, "log__every": 1, "steps": 2000}


def small(name="sac", env="Pendulum-v1", **changes):
    return experiment(name, env, **SMALL | changes)


def outcome(result):
    return [run.digest for run in result.runs], [
        (result.out / f).read_text() for f in ("episodes.csv", "metrics.csv")
    ]


def stored_rows(folder="run"):
    files = sorted(Path(folder).glob("buffers/seed-0/*.safetensors"))
    return [tuple(map(int, file.stem.split("-"))) for file in files]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env", "changes"),
    [
        ("sac", "Pendulum-v1", {"agent__buffer_size": 330}),
        ("td3", "examples.goal_tasks:Point", {"agent__buffer_size": 330}),
        ("dqn", "MaskInInfo", {"agent__buffer_size": 99, "agent__rollout_steps": 1, "steps": 400}),
        ("sac", "tests.support.kinds:Valves", {"agent__memory": 3, "agent__buffer_size": 330, "steps": 800}),
        ("dqn", "tests.support.kinds:Spot", {"agent__memory": 3, "steps": 800}),
        ("dqn", "tests.support.goals:TollFromInfo", {"steps": 800}),
        ("dqn", "Nested", {"env__copies": 1, "eval__every": 300}),
    ],
)
@pytest.mark.parametrize("past", [0.05, 0.6])
def test_resuming_is_exact_while_it_acts_at_random_and_after_the_buffer_has_filled(name, env, changes, past):
    interrupted(small(name, env, **changes), past=past)
    assert outcome(purerl.resume("run", workers=1)) == outcome(
        purerl.run(small(name, env, **changes), workers=1)
    )


@pytest.mark.slow
@pytest.mark.parametrize(("name", "env"), [("dqn", "examples.goal_tasks:BitFlip"), ("tqc", "Pendulum-v1")])
def test_collecting_beside_learning_changes_nothing(name, env):
    assert list(purerl.train(small(name, env), workers=3)) == list(purerl.train(small(name, env)))


def test_a_checkpoint_writes_only_what_is_new_and_the_disk_holds_under_twice_the_buffer(monkeypatch):
    monkeypatch.setattr("purerl.workers.journal.REPORT_SECONDS", 99)
    written, most, write = [], [], purerl.runs.disk.buffers.write_chunk

    def noting(chunk, path):
        write(chunk, path)
        written.append((chunk.start, chunk.end))
        most.append(sum(end - start for start, end in stored_rows()))

    monkeypatch.setattr("purerl.runs.disk.buffers.write_chunk", noting)
    purerl.run(small(agent__buffer_size=500), out="run", workers=1)
    starts, ends = zip(*written, strict=True)
    assert (starts, ends[-1]) == ((0, *ends[:-1]), 2016)
    assert 500 < max(most) < 750


@pytest.mark.slow
def test_chunks_that_a_lost_checkpoint_was_to_count_are_dropped():
    chosen = small(log__checkpoint_seconds=0)
    interrupted(chosen, "run", past=0.3)
    interrupted(chosen, "later", past=0.6)
    shutil.copytree("later/buffers", "run/buffers", dirs_exist_ok=True)
    assert outcome(purerl.resume("run", workers=1)) == outcome(purerl.run(chosen, workers=1))


@pytest.mark.parametrize("which", [0, 3, -1])
def test_a_buffer_that_has_lost_a_part_is_refused(which):
    interrupted(small(log__checkpoint_seconds=0))
    sorted(Path("run/buffers/seed-0").iterdir())[which].unlink()
    with pytest.raises(InputError, match="lost part of the replay buffer"):
        purerl.resume("run")


def test_without_its_buffer_a_run_still_loads_and_can_go_on_after_filling_a_new_one(caplog):
    [first] = purerl.run(small(), out="run", workers=1).runs
    shutil.rmtree("run/buffers")
    assert purerl.digest(purerl.load_policy("run")) == purerl.resume("run").runs[0].digest == first.digest
    assert purerl.evaluate_run("run")[0] == first.score
    purerl.resume("run", steps=3000, workers=1)
    assert "buffer was dropped" in caplog.text
    assert (stored_rows()[0][0], stored_rows()[-1][1]) == (2016, 3008)
    assert purerl.resume("run", steps=3500, workers=1).runs[0].steps == 3520


def test_a_buffer_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(
        InputError, match=r"buffer of 100,000,000,000 steps would need 3,400\.0 GB.*agent\.buffer_size"
    ):
        purerl.run(small(agent__buffer_size=10**11))
    assert not Path("runs").exists()


class OneAtATime(goal_tasks.BitFlip):
    """Would judge a batch as if it were one goal, and cannot tell endings."""

    compute_terminated = None

    def compute_reward(self, achieved_goal, desired_goal, info):
        return np.array_equal(achieved_goal, desired_goal) - 1.0

    def step(self, action):
        self.place, self.steps = self.moved(action), self.steps + 1
        reward = self.compute_reward(self.place, self.goal, {})
        return self.observe(), reward, reward == 0, self.steps == self.limit, {}


@pytest.mark.slow
@pytest.mark.parametrize("task", [goal_tasks.BitFlip, OneAtATime])
def test_relabelling_solves_what_plain_replay_does_not(task):
    def solved(**changes):
        small = {"agent__hidden": [128], "agent__batch_size": 64, "agent__learning_rate": 0.01}
        policy = final(experiment("dqn", steps=10_000, **small, **changes), lambda: task(bits=8))
        return np.mean(np.array(purerl.evaluate(policy, lambda: task(bits=8), episodes=50).returns) > -8)

    assert solved() > 0.8
    assert solved(agent__relabel=0) < 0.3


@pytest.mark.parametrize(("env", "seed"), [("Pendulum-v1", 1), ("MountainCarContinuous-v0", 0)])
def test_the_buffer_of_another_seed_or_task_is_refused(env, seed):
    purerl.run(small(steps=400), out="run", workers=1)
    purerl.run(small(env=env, seed=seed, steps=400), out="other", workers=1)
    shutil.rmtree("run/buffers/seed-0")
    shutil.copytree(f"other/buffers/seed-{seed}", "run/buffers/seed-0")
    with pytest.raises(InputError, match="of another seed or run"):
        purerl.resume("run", steps=800)


@pytest.mark.slow
def test_many_quantiles_in_a_large_batch_need_little_memory():
    large = {"agent__quantiles": 200, "agent__batch_size": 4096, "agent__updates_per_step": 1 / 32}
    tracemalloc.start()
    trained = final(small("tqc", steps=64, agent__random_steps=1, **large))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isfinite(trained.metrics["value_loss"])
    assert peak < 4096 * 400 * 398 * 4 / 2  # half of one array of all the pairs


def test_seeds_with_a_buffer_and_a_budget_in_episodes_train_in_turn():
    chosen = purerl.configure(purerl.preset("dqn"), {"agent.hidden": [4], "agent.envs": 1})
    seeds = [each.seed for each in purerl.train(chosen, "CartPole-v1", seeds=2, episodes=20)]
    assert seeds.count(0) > 1
    assert seeds == sorted(seeds)
