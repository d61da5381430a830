"""One task gives one digest and one score, however it is presented and whichever way it is trained."""

from contextlib import chdir
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import assume, example, given, strategies as st

import purerl
from purerl.agents import NAMES
from tests.support.make import experiment
from tests.support.presented import ACTIONS, BATCHED, OBSERVATIONS, SINGLE, Kind, Task
from tests.support.work import interrupted

SIZES = {"envs": 3, "rollout_steps": 8, "batch_size": 8, "epochs": 1, "hidden": [4], "random_steps": 24}
FORMS = SINGLE | BATCHED


def small(name, kind, memory):
    """It has the task as a class, which is what every other form is held to."""
    known = purerl.fields_of(purerl.preset(name).agent)
    sizes = {key: value for key, value in SIZES.items() if key in known}
    sizes |= {"memory": 4, "memory_steps": 4} if memory else {}
    changes = {f"agent__{key}": value for key, value in sizes.items()}
    return experiment(name, steps=96, eval__episodes=3, eval__every=48, env__kwargs=kind._asdict(), **changes)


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


@given(st.sampled_from(sorted(NAMES)), kinds, st.booleans(), st.sampled_from(list(FORMS)), ways)
@example("ppo", Kind("nested", "mixed", True, False), True, "wrapped SameStep", "run with workers")
@example("trpo", Kind("an image", "a choice", False, False), True, "Simulator", "sweep")
@example("dqn", Kind("numbers", "a choice", True, True), False, "OldTask", "train with workers")
def test_a_task_has_one_digest_and_one_score(name, kind, memory, form, way):
    try:
        chosen = small(name, kind, memory)
        expected = by_train(chosen, Task)
    except purerl.InputError:  # this agent does not take such a task
        assume(False)
    presented = {
        "env.id": FORMS[form]["id"],
        "env.kwargs": {**chosen.env.kwargs, **FORMS[form].get("kwargs", {})},
    }
    with TemporaryDirectory() as folder, chdir(folder):
        assert WAYS[way](purerl.configure(chosen, presented)) == expected
