"""Asking a goal task what a step would have paid under another goal, once that is known to come out right.

The layer that has `compute_reward` is the owner. Wrappers above it may change the units of goals and rewards.
"""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from math import prod
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv

from purerl.core.errors import RunError
from purerl.core.nesting import nested, packed, rows_of
from purerl.core.records import Array
from purerl.core.spaces import Space
from purerl.envs.adapters.checked import Checked
from purerl.envs.adapters.singles import Singles
from purerl.envs.adapters.wrappers import AnyGym
from purerl.envs.attributes import layers
from purerl.training.hindsight import Judge, OfGoals


class Unfit(Exception):
    """Why a task's goals cannot be relabelled rightly."""


class Relabelling(NamedTuple):
    """How to ask a task's owner about goals as the agent sees them."""

    space: Space
    """That of the owner's goals."""
    units: Array | None = None
    """The slopes and offsets that turn the agent's goals into the owner's, and how near to a whole number
    each must come to be rounded."""
    reward_scale: float = 1.0
    reads: tuple[tuple[str, tuple[int, ...], str], ...] = ()
    """The key, shape and dtype of each entry of `info` that the owner reads."""
    methods: Mapping[str, bool] = {}
    """Those that the owner has, and whether each says the same of a whole batch as row by row."""

    def numbers_of(self, info: Mapping[str, Any]) -> Array:
        """Those entries, each after a flag that says whether it is there."""
        numbers: list[float] = []
        for key, shape, _ in self.reads:
            try:
                numbers += [key in info, *np.broadcast_to(np.asarray(info.get(key, 0), float), shape).ravel()]
            except (TypeError, ValueError) as error:
                raise RunError(
                    f"compute_reward reads info[{key!r}], which must stay numbers: {error}"
                ) from None
        return np.array(numbers, float)

    def infos_of(self, numbers: Array) -> list[dict[str, Any]]:
        """The way back, for rows of them."""
        infos: list[dict[str, Any]] = [{} for _ in numbers]
        for key, shape, dtype in self.reads:
            flags, values, numbers = np.split(numbers, [1, 1 + prod(shape)], axis=1)
            for info, flag, value in zip(
                infos, flags[:, 0], values.reshape(len(values), *shape).astype(dtype), strict=True
            ):
                if flag:
                    info[key] = value
        return infos

    def goals_of(self, features: Array) -> Any:
        """Rows of the agent's features as a batch of the owner's goals."""
        if self.units is not None:
            features = self.units[0] * features + self.units[1]
            features = np.where(
                np.abs(features - np.rint(features)) < self.units[2], np.rint(features), features
            )
        return nested(self.space, iter(packed(self.space, features)))

    def ask(self, owner: Any, name: str, achieved: Array, desired: Array, numbers: Array) -> Array:
        """What one of the owner's methods says of each row."""
        method, infos = getattr(owner, name), self.infos_of(numbers)
        goals = self.goals_of(achieved), self.goals_of(desired)
        if self.methods.get(name) and infos:
            return np.asarray(method(*goals, np.array(infos, object)), float).reshape(len(infos))
        each = (method(*rows_of(goals, row), info) for row, info in enumerate(infos))
        return np.array([np.asarray(answer).item() for answer in each], float)


@contextmanager
def judging(simulator: Checked, how: Relabelling) -> Iterator[Judge]:
    """The judge of an open environment's goals."""

    def asking(name: str, scale: float) -> OfGoals:
        def ask(*rows: Array) -> Array:
            try:
                return scale * how.ask(owner, name, *rows)
            except Exception as error:
                raise RunError(f"The environment failed to judge a relabelled goal: {error!r}") from error

        return ask

    with within_reach(simulator) as reached:
        owner = owner_of(reached.envs[0])
        can_end = "compute_terminated" in how.methods
        yield Judge(
            asking("compute_reward", how.reward_scale), asking("compute_terminated", 1) if can_end else None
        )


@contextmanager
def within_reach(simulator: Checked) -> Iterator[Checked]:
    """The rows of an `AsyncVectorEnv` are in other processes, so one more is made in this one."""
    *wrappers, core = layers(simulator.envs[0])
    if not isinstance(core, AsyncVectorEnv):
        yield simulator
        return
    if wrappers:
        raise Unfit("what the wrappers of an AsyncVectorEnv do to goals cannot be checked")
    with closing(AnyGym(core.env_fns[0]())) as row:
        single = Singles([row], simulator.spaces, masks=True, draws=True)
        with closing(single.turns):
            single.reset(np.arange(1), np.arange(1))
            yield single


def owner_of(env: Any) -> Any:
    """The outermost layer that has a `compute_reward` of its own. Old Gym's wrappers only pass it on."""
    chain = layers(env)
    chain += layers(chain[-1].envs[0]) if isinstance(chain[-1], SyncVectorEnv) else []
    for layer in chain:
        method = getattr(layer, "__dict__", {}).get("compute_reward") or getattr(
            type(layer), "compute_reward", None
        )
        if method and getattr(method, "__module__", "") != "gym.core":
            return layer
    raise Unfit("the environment has no compute_reward")
