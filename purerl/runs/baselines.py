"""Players that purerl did not train: random actions, and a user's own rule."""

import inspect
import re
import traceback
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import gymnasium
import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.errors import InputError, RunError
from purerl.core.nesting import nested, packed
from purerl.core.records import Array
from purerl.core.spaces import Box, Choices, Spaces, leaves
from purerl.envs.adapters.generators import same_first_draws
from purerl.envs.names import find_rule
from purerl.envs.spaces import gymnasium_space, in_double
from purerl.experiments.sections import TeacherConfig
from purerl.policies.random_policy import in_the_space
from purerl.runs.disk.folder import Folder

Rule: TypeAlias = Callable[..., Any]
"""A function from an observation to an action. If it has a parameter `mask`, that gets the action mask.
In a game, a parameter `player` gets the name of the one who is to move."""


def is_baseline(what: str | Path) -> bool:
    """Whether it is `random` or `module:function`. A run or a file of that name comes first."""
    is_stored = Path(what).is_file() or Folder(what).config.is_file()
    return not is_stored and bool(re.fullmatch(r"random|[\w./-]+:\w+", str(what)))


def baseline_named(name: str) -> Rule | Literal["random"]:
    return "random" if name == "random" else find_rule(TeacherConfig(name=name))


class RulePolicy(Behaviour):
    """Asks a rule about each row, with the observation put together again from its features.

    Its noise seeds `random` and `np.random` for the rule, which would otherwise draw one number every time.
    """

    samples = True

    def __init__(self, rule: Rule, spaces: Spaces, player: str | None = None) -> None:
        self._rule, self._name = rule, getattr(rule, "__name__", type(rule).__name__)
        self._takes_mask, self._actions = _takes(rule, "mask"), gymnasium_space(spaces.action)
        self._who = {"player": player} if player and _takes(rule, "player") else {}
        self._declared = spaces.observation
        self._spaces = replace(spaces, observation=in_double(spaces.observation))

    @property
    def spaces(self) -> Spaces:
        """Their features keep every digit that the environment gives."""
        return self._spaces

    def noise(self, generator: np.random.Generator, shape: tuple[int, ...]) -> Array:
        return generator.integers(2**32, size=(*shape, 1))

    def choose(self, observation: Array, *, noise: Array | None = None, mask: Array | None = None) -> Array:
        rows, actions = observation.shape[:-1], []
        for row in np.ndindex(rows):
            with nullcontext() if noise is None else same_first_draws(int(noise[row][0])):
                actions.append(self._ask(observation[row], None if mask is None else mask[row]))
        return np.reshape(actions, (*rows, -1))

    def for_env(self, action: Array) -> Array:
        return in_the_space(self.spaces.action, action)

    def _ask(self, features: Array, mask: Array | None) -> Array:
        parts = [part[0] for part in packed(self.spaces.observation, features[None])]
        observation = nested(self._declared, map(_as_declared, leaves(self._declared), parts))
        keywords = {"mask": None if mask is None else mask.copy()} if self._takes_mask else {}
        try:
            action = self._rule(observation, **keywords, **self._who)
        except Exception as error:
            raise RunError(
                f"The rule {self._name} failed on {observation!r:.200}:\n{traceback.format_exc().rstrip()}"
            ) from error
        try:
            return _numbers(self._actions, action)
        except (TypeError, ValueError, LookupError):
            raise InputError(
                f"The rule {self._name} returned {action!r:.80}, which is no action of {self._actions}."
            ) from None


def _as_declared(leaf: Box | Choices, value: Array) -> Any:
    """In the space's own dtype, unless that would lose a digit."""
    if leaf.kind == "Discrete":
        return int(value)
    with np.errstate(all="ignore"):
        narrow = np.asarray(value).astype(leaf.dtype)
    return narrow if np.array_equal(narrow, value) else value


def _takes(rule: Rule, parameter: str) -> bool:
    try:
        return parameter in inspect.signature(rule).parameters
    except ValueError:  # a built-in with no signature
        return False


def _numbers(space: gymnasium.Space[Any], action: Any) -> Array:
    """An action's numbers, side by side. Those past a Box's bounds are clipped, as a policy's are."""
    if isinstance(space, gymnasium.spaces.Dict):
        return np.concatenate([_numbers(part, action[key]) for key, part in space.spaces.items()])
    if isinstance(space, gymnasium.spaces.Tuple):
        return np.concatenate([_numbers(part, each) for part, each in zip(space.spaces, action, strict=True)])
    numbers = np.asarray(action, float).reshape(space.shape or ())
    if isinstance(space, gymnasium.spaces.Box):
        numbers = np.clip(numbers, space.low, space.high)
    is_whole = np.issubdtype(space.dtype, np.integer)
    if not np.isfinite(numbers).all() or (is_whole and (numbers % 1).any()):
        raise ValueError(action)
    member = int(numbers) if isinstance(space, gymnasium.spaces.Discrete) else numbers.astype(space.dtype)
    if not space.contains(member):
        raise ValueError(action)
    return np.ravel(numbers)
