"""One task gives one digest and one score, however it is presented and whichever way it is trained."""

from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import assume, example, given, settings, strategies as st

import purerl
from tests.support.make import AGENTS, experiment
from tests.support.presented import ACTIONS, BATCHED, OBSERVATIONS, SINGLE, Kind, Task
from tests.support.work import interrupted

SIZES = {"envs": 3, "rollout_steps": 8, "batch_size": 8, "epochs": 1, "hidden": [4], "random_steps": 24}
FORMS = SINGLE | BATCHED


def small(name, kind, memory, unused=()):
    """It has the task as a class, which is what every other form is held to."""
    known = purerl.fields_of(purerl.preset(name).agent)
    sizes = {key: value for key, value in SIZES.items() if key in known and key not in unused}
    sizes |= {"memory": 4, "memory_steps": 4} if memory else {}
    changes = {f"agent__{key}": value for key, value in sizes.items()}
    return experiment(name, steps=96, eval__episodes=3, eval__every=48, env__kwargs=kind._asdict(), **changes)


def presented_as(chosen, form):
    kwargs = {**chosen.env.kwargs, **FORMS[form].get("kwargs", {})}
    return purerl.configure(chosen, {"env.id": FORMS[form]["id"], "env.kwargs": kwargs})


def only_outcome(result):
    [run] = result.runs
    return run.digest, run.score


def by_train(chosen, env=None, workers=1):
    *_, last = purerl.train(chosen, env, workers=workers)
    played = partial(env, **chosen.env.kwargs) if env else chosen.env
    return last.digest, purerl.evaluate(last.policy, played, episodes=chosen.eval.episodes)


def by_run(chosen, workers=1):
    return only_outcome(purerl.run(chosen, workers=workers))


def by_resume(chosen):
    interrupted(chosen)
    return only_outcome(purerl.resume("cut", workers=1, allow=[chosen.env.id]))


def by_sweep(chosen):
    purerl.sweep(chosen, {"agent.gamma": [0.5, chosen.agent.gamma]}, out="sweep", workers=1)
    results = [
        purerl.resume(each.parent, allow=[chosen.env.id]) for each in Path("sweep").glob("*/config.toml")
    ]
    [result] = [each for each in results if each.experiment.agent == chosen.agent]
    return only_outcome(result)


WAYS = {
    "train": by_train,
    "run": by_run,
    "resume": by_resume,
    "sweep": by_sweep,
    "train with workers": partial(by_train, workers=2),
    "run with workers": partial(by_run, workers=2),
}
kinds = st.builds(
    Kind, *map(st.sampled_from, (list(OBSERVATIONS), list(ACTIONS))), st.booleans(), st.booleans()
)
# Workers take a second to start, so they are drawn seldom.
ways = st.sampled_from([*["train", "run", "resume", "sweep"] * 6, "train with workers", "run with workers"])


@given(st.sampled_from(sorted(AGENTS)), kinds, st.booleans(), st.sampled_from(list(FORMS)), ways)
@example("ppo", Kind("nested", "mixed", True, False), True, "wrapped SameStep", "run with workers")
@example("trpo", Kind("an image", "a choice", False, False), True, "Simulator", "sweep")
@example("dqn", Kind("numbers", "a choice", True, True), False, "OldTask", "train with workers")
def test_a_task_has_one_digest_and_one_score(name, kind, memory, form, way):
    try:
        chosen = small(name, kind, memory)
        expected = by_train(chosen, Task)
    except purerl.InputError:  # this agent does not take such a task
        assume(False)
    with TemporaryDirectory() as folder, chdir(folder):
        assert WAYS[way](presented_as(chosen, form)) == expected


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 2)
@given(
    st.sampled_from(["bc", "offline", "dagger", "dqn", "sac"]),
    kinds,
    st.booleans(),
    st.sampled_from(list(FORMS)),
    ways,
)
@example("offline", Kind("nested", "mixed", True, False), True, "Simulator", "resume")
@example("dagger", Kind("an image", "choices", True, True), True, "wrapped SameStep", "run with workers")
@example("sac", Kind("numbers", "mixed", True, True), False, "OldTask", "sweep")
def test_so_it_has_with_a_log_and_a_teacher(name, kind, memory, form, way):
    assume(way != "sweep" or name not in ("bc", "dagger"))  # they have no discount to sweep
    with TemporaryDirectory() as folder, chdir(folder):
        try:
            chosen = small(name, kind, memory, ("envs", "random_steps") if name in ("bc", "offline") else ())
            purerl.record_table("random", "log.npz", env=partial(Task, *kind), episodes=12)
            guidance = {"data.file": "log.npz"}
            if name == "dagger":
                purerl.save_policy(
                    next(purerl.train(small("ppo", kind, memory), Task)).policy, "p.safetensors"
                )
                guidance["teacher"] = "p.safetensors"
            expected = by_train(chosen := purerl.configure(chosen, guidance), Task)
        except purerl.InputError:
            assume(name not in ("dqn", "sac"))
            raise
        assert WAYS[way](presented_as(chosen, form)) == expected


@pytest.mark.slow
@given(st.sampled_from(sorted(AGENTS)), kinds, st.booleans(), st.sampled_from(list(FORMS)), ways)
def test_so_it_has_within_a_limit(name, kind, memory, form, way):
    """`run` may hand over an earlier policy that kept the limit, so it is held to another `run`."""
    plain = by_train if way.startswith("train") else by_run
    with TemporaryDirectory() as folder, chdir(folder):
        try:
            chosen = purerl.configure(small(name, kind, memory), {"env.limits.cost": 4})
            expected = plain(presented_as(chosen, "Presented-v0"))
        except purerl.InputError:
            assume(False)
        assert WAYS[way](presented_as(chosen, form)) == expected


@pytest.mark.slow
@settings(max_examples=settings().max_examples // 6)
@given(kinds, st.sampled_from(list(FORMS)), st.sampled_from(["run", "run", "resume"]))
def test_so_it_has_in_a_race(kind, form, way):
    own = {"agent__lanes": 2, "agent__speed": 10_000, "eval__episodes": 3, "eval__every": 100}
    chosen = experiment("auto", SINGLE["Presented-v0"]["id"], steps=600, env__kwargs=kind._asdict(), **own)
    with TemporaryDirectory() as folder, chdir(folder):
        assert WAYS[way](presented_as(chosen, form)) == by_run(chosen)
