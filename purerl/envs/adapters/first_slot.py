"""A batched environment as a single one, for whatever plays one episode: trials, checks and films."""

import inspect
from collections.abc import Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import concatenate, create_empty_array

from purerl.core.errors import InputError
from purerl.core.nesting import rows_of
from purerl.core.records import Array
from purerl.core.simulator import Simulator
from purerl.envs.adapters.vector import SelfResettingRows, as_simulator
from purerl.experiments.experiment import EnvConfig

_FIRST = np.arange(1)


class Batching(NamedTuple):
    """What one instance of a batched environment is like."""

    rows: int
    seeded: bool
    """Whether one row can be reset from a seed."""
    idles: bool
    """Whether a row may spend a step on its reset."""


def as_single(made: Any, config: EnvConfig, limit: int | None) -> Any:
    """What an environment's function made, or its `FirstSlot` if that is batched."""
    if not isinstance(made, VectorEnv) and not _is_simulator(made):
        return made
    try:
        if config.wrappers or limit:
            raise InputError(
                "env.wrappers and a time limit apply to single environments, and this one is batched. "
                "Leave them out, and apply them inside the function that makes it."
            )
        return FirstSlot(as_simulator(made, masks=config.masks) if isinstance(made, VectorEnv) else made)
    except InputError:
        getattr(made, "close", lambda: None)()
        raise


def _is_simulator(made: Any) -> bool:
    if Simulator in type(made).__mro__:
        return True
    reset = getattr(made, "reset", None)
    return inspect.ismethod(reset) and "slots" in inspect.signature(reset).parameters


class FirstSlot(gymnasium.Env[Any, Any]):
    """Slot 0 of a `Simulator`. Training goes past it, to the simulator `env` itself."""

    def __init__(self, simulator: Any) -> None:
        for name in ("observation_space", "action_space", "num_envs"):
            if not hasattr(simulator, name):
                raise InputError(f"The Simulator {type(simulator).__name__} needs the attribute {name}.")
        self.env = simulator
        self.observation_space, self.action_space = simulator.observation_space, simulator.action_space
        unseeded = isinstance(simulator, SelfResettingRows)
        idles = unseeded and simulator.mode is AutoresetMode.NEXT_STEP
        self.batching = Batching(int(simulator.num_envs), not unseeded, idles)

    def reset(self, *, seed: int | None = None) -> tuple[Any, dict[str, Any]]:  # type: ignore[override]
        """It takes no options, since training could not pass them on."""
        observations, masks = self.env.reset(_FIRST, np.array([seed]))
        return rows_of(observations, 0), _with_mask({}, masks)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        empty: Any = create_empty_array(self.action_space, 1)
        actions = concatenate(self.action_space, [action], empty)
        observations, rewards, terminated, truncated, masks = self.env.step(_FIRST, actions)
        info = _with_mask(info_of(self.env, 0), masks)
        return rows_of(observations, 0), rewards[0], terminated[0], truncated[0], info

    def render(self) -> Any:
        return self.env.render() if hasattr(self.env, "render") else None

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


def info_of(simulator: Any, slot: int) -> Mapping[str, Any]:
    """A user's simulator need not have any."""
    return (simulator.info(slot) if hasattr(simulator, "info") else None) or {}


def _with_mask(info: Mapping[str, Any], masks: Array | None) -> dict[str, Any]:
    return dict(info) if masks is None else {**info, "action_mask": masks[0]}
