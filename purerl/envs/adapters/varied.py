"""An environment whose arguments change from episode to episode."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium

from purerl.core.errors import InputError
from purerl.envs.spaces import describe, same_form
from purerl.experiments.as_text import as_typed


class Varied(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A reset makes the environment anew, with the arguments that `draw` gives for the episode's seed.

    Nothing less would do, since a constructor may work an argument into anything.
    """

    def __init__(
        self, make: Callable[[Mapping[str, Any]], Any], draw: Callable[[int], Mapping[str, Any]]
    ) -> None:
        self._make, self._draw, self._arguments = make, draw, draw(0)
        super().__init__(make(self._arguments))
        self.observation_space, self.action_space = self.env.observation_space, self.env.action_space

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        if seed is not None:
            self.become(self._draw(seed))
        return self.env.reset(seed=seed, options=options)

    def become(self, arguments: Mapping[str, Any]) -> None:
        """One policy must fit them all, so only the bounds of an observation may differ."""
        if arguments == self._arguments:
            return
        self.env.close()
        self.env, self._arguments = self._make(arguments), arguments
        if (self.env.observation_space, self.env.action_space) == (self.observation_space, self.action_space):
            return
        first, now = (describe(each.observation_space, each.action_space) for each in (self, self.env))
        if first.action != now.action or not same_form(first.observation, now.observation):
            given = ", ".join(f"{name}={as_typed(value)}" for name, value in arguments.items())
            raise InputError(
                f"env.vary: with {given} the environment has other spaces, which no policy fits."
            )
