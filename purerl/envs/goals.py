"""Asking a goal task what a step would have paid under another goal."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.nesting import packed
from purerl.core.records import Array
from purerl.core.spaces import Spaces, leaves
from purerl.envs.making import Env
from purerl.envs.spaces import gymnasium_space
from purerl.training.hindsight import Judge

NO_RELABELLING = "To train without relabelling, set agent.relabel=0"


def judge_of(env: Env, spaces: Spaces) -> Judge | None:
    """The task's `compute_reward`, and its `compute_terminated` if it has one, for rows of goals."""
    if not spaces.goals or (reward := _for_rows(env, "compute_reward", spaces)) is None:
        return None
    ending = _for_rows(env, "compute_terminated", spaces)

    def on_features(method: Callable[[Array, Array], Array]) -> Callable[[Array, Array, Array], Array]:
        leaf = list(leaves(spaces.observation))[spaces.goals[0]]
        return lambda a, d, _: method(packed(leaf, a)[0], packed(leaf, d)[0]) if len(a) else np.zeros(0)

    return Judge(on_features(reward), ending and on_features(ending))


def _for_rows(env: Env, name: str, spaces: Spaces) -> Callable[[Array, Array], Array] | None:
    """Many tasks take whole batches. One that gives other answers for a batch is asked row by row."""
    try:
        method = env.get_wrapper_attr(name)
    except AttributeError:
        method = None
    if method is None:
        return None
    space = gymnasium_space(list(leaves(spaces.observation))[spaces.goals[0]])
    space.seed(0)
    achieved = np.array([space.sample() for _ in range(7)])
    desired = achieved[[0, 2, 2, 5, 3, 5, 0]]  # some goals are reached, and some are not
    try:
        expected = _row_by_row(method, achieved, desired)
    except NotImplementedError:
        return None
    except Exception as error:
        raise InputError(
            f"{name}(achieved_goal, desired_goal, {{}}) failed: {error!r}. {NO_RELABELLING}"
        ) from None
    try:
        agrees = (
            np.allclose(found := _at_once(method, achieved, desired), expected)
            and found.shape == expected.shape
        )
    except Exception:
        agrees = False
    return partial(_at_once if agrees else _row_by_row, method)


def _row_by_row(method: Callable[..., Any], achieved: Array, desired: Array) -> Array:
    return np.array([np.asarray(method(a, d, {})).item() for a, d in zip(achieved, desired, strict=True)])


def _at_once(method: Callable[..., Any], achieved: Array, desired: Array) -> Array:
    return np.ravel(method(achieved, desired, np.full(len(achieved), {}, object)))
