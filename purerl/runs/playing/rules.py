"""A plain function from observation to action, as a player."""

import inspect
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import gymnasium
import numpy as np

from purerl.core.errors import InputError, RunError
from purerl.envs.adapters.singles import Shim, given_mask, mask_reader
from purerl.envs.making import Env

Rule: TypeAlias = Callable[..., Any]
"""A function from an observation to an action. If it has a parameter `mask`, that gets the action mask."""


@contextmanager
def following(rule: Rule, shim: Shim) -> Iterator[None]:
    """Inside, the shim's one environment takes the rule's actions, whichever it is given."""
    ruled = shim.envs[0] = _Ruled(shim.envs[0], rule)
    try:
        yield
    except RunError:
        if ruled.fault:  # the shim would blame the environment
            raise ruled.fault from ruled.fault.__cause__
        raise


class _Ruled(gymnasium.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, rule: Rule) -> None:
        super().__init__(env)
        self._rule, self._name = rule, getattr(rule, "__name__", type(rule).__name__)
        self._takes_mask = _takes_mask(rule)
        self.fault: Exception | None = None

    def reset(self, **arguments: Any) -> Any:
        self._observation, self._info = result = self.env.reset(**arguments)
        return result

    def step(self, _: Any) -> Any:
        try:
            action = self._fitted(self._choice())
        except (InputError, RunError) as error:
            self.fault = error
            raise
        self._observation, *_, self._info = result = self.env.step(action)
        return result

    def _choice(self) -> Any:
        mask = {"mask": self._mask()} if self._takes_mask else {}
        try:
            return self._rule(self._observation, **mask)
        except Exception as error:
            raise RunError(f"The rule {self._name} failed:\n{traceback.format_exc().rstrip()}") from error

    def _mask(self) -> Any:
        mask, seen = given_mask(self._info, mask_reader(self.env)), self._observation
        return seen.get("action_mask") if mask is None and isinstance(seen, dict) else mask

    def _fitted(self, action: Any) -> Any:
        try:
            return _member(self.action_space, action)
        except (TypeError, ValueError, LookupError):
            raise InputError(
                f"The rule {self._name} returned {action!r:.80}, which is no action of {self.action_space}."
            ) from None


def _takes_mask(rule: Rule) -> bool:
    try:
        return "mask" in inspect.signature(rule).parameters
    except ValueError:  # a built-in with no signature
        return False


def _member(space: gymnasium.Space[Any], action: Any) -> Any:
    """The action as the space has it. Numbers past a Box's bounds are clipped, as a policy's are."""
    if isinstance(space, gymnasium.spaces.Dict):
        return {key: _member(part, action[key]) for key, part in space.spaces.items()}
    if isinstance(space, gymnasium.spaces.Tuple):
        return tuple(_member(part, each) for part, each in zip(space.spaces, action, strict=True))
    numbers = np.asarray(action, float).reshape(space.shape or ())
    if isinstance(space, gymnasium.spaces.Box):
        numbers = np.clip(numbers, space.low, space.high)
    is_whole = np.issubdtype(space.dtype, np.integer)
    if not np.isfinite(numbers).all() or (is_whole and (numbers % 1).any()):
        raise ValueError(action)
    member = int(numbers) if isinstance(space, gymnasium.spaces.Discrete) else numbers.astype(space.dtype)
    if not space.contains(member):
        raise ValueError(action)
    return member
