"""An environment in the spaces that were inferred from a table."""

from typing import Any

import numpy as np

from purerl.core.errors import InputError
from purerl.core.records import Array
from purerl.core.simulator import Outcome, Simulator
from purerl.envs.adapters.values import allows_an_action
from purerl.envs.spaces import Fit


class Fitted:
    """A simulator as a policy that learned from a table sees it. All else is the simulator's own."""

    def __init__(self, simulator: Simulator, fit: Fit) -> None:
        self._simulator, self._fit = simulator, fit

    def __getattr__(self, name: str) -> Any:
        return getattr(self._simulator, name)

    def reset(self, slots: Array, seeds: Array) -> tuple[Array, Array | None]:
        observation, mask = self._simulator.reset(slots, seeds)
        return self._fit.observations(observation), self._masks(mask, np.zeros(len(slots), bool))

    def step(self, slots: Array, actions: Array) -> Outcome:
        own = self._simulator.step(slots, self._fit.actions(actions))
        mask = self._masks(own.mask, own.terminated | own.truncated)
        return own._replace(observation=self._fit.observations(own.observation), mask=mask)

    def _masks(self, given: Array | None, done: Array) -> Array | None:
        if (mask := self._fit.masks(given, len(done))) is None:
            return None
        if not allows_an_action(self._fit.inferred, mask := mask | done[:, None]).all():
            raise InputError("The environment allows only actions that the policy's table never showed.")
        return mask
