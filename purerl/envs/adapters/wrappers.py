"""The wrappers that purerl adds: Gymnasium's API for any Gym generation, and options for every reset."""

import inspect
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec

from purerl.core.errors import InputError
from purerl.envs.spaces import gymnasium_space, record_of


class AnyGym(gymnasium.Env[Any, Any]):
    """Accepts a `step` of four or six values, `TimeLimit.truncated`, `seed()` and a `reset` without info."""

    def __init__(self, env: Any, render_mode: str | None = None) -> None:
        for name in ("observation_space", "action_space", "reset", "step"):
            if not hasattr(env, name):
                raise InputError(f"{type(env).__name__} is not an environment: it has no {name}.")
        self.env = env
        self.observation_space = _modern(env.observation_space, "The observation")
        self.action_space = _modern(env.action_space, "The action")
        metadata = getattr(env, "metadata", {})
        self.metadata = {
            "render_modes": metadata.get("render_modes") or metadata.get("render.modes", []),
            "render_fps": metadata.get("render_fps") or metadata.get("video.frames_per_second"),
        }
        self.render_mode = render_mode or getattr(env, "render_mode", None)
        if isinstance(spec := getattr(self.unwrapped, "spec", None), EnvSpec):
            self.spec = spec
        self._takes = inspect.signature(self.unwrapped.reset).parameters
        self._seed_apart = "seed" not in self._takes and callable(getattr(env, "seed", None))
        self._seed_in_reset = not self._seed_apart and accepts(self.unwrapped.reset, "seed")
        self._seed: int | None = None
        _skip_old_checker(env)

    def __getattr__(self, name: str) -> Any:
        if name == "env":
            raise AttributeError(name)
        return getattr(self.env, name)

    @property
    def np_random(self) -> np.random.Generator:
        """What wrappers draw from. It follows the episode's seed, even if the environment does not."""
        if self._np_random is None:
            self._np_random = np.random.default_rng(None if self._seed is None else [self._seed, 1])
        return self._np_random

    @np_random.setter
    def np_random(self, value: np.random.Generator) -> None:
        self._np_random = value

    @property
    def unwrapped(self) -> Any:
        return getattr(self.env, "unwrapped", self.env)

    def get_wrapper_attr(self, name: str) -> Any:
        if hasattr(self.env, "get_wrapper_attr"):
            return self.env.get_wrapper_attr(name)
        return getattr(self.env, name)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._seed, self._np_random = seed, None
            if self._seed_apart:
                self.env.seed(seed)
        asked = {
            name: value
            for name, value in (("options", options), ("return_info", True))
            if name in self._takes
        }
        if options and accepts(self.unwrapped.reset, "options"):
            asked["options"] = options
        result = self.env.reset(**asked, **({"seed": seed} if self._seed_in_reset else {}))
        return (result[0], result[1] or {}) if self._has_info(result) else (result, {})

    def _has_info(self, result: Any) -> bool:
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping | None)):
            return False
        space = self.observation_space  # an observation can be a pair that ends in a dict, too
        paired = isinstance(space, gymnasium.spaces.Tuple) and len(space) == 2
        return not (paired and isinstance(last := space[1], Mapping) and set(last) == set(result[1] or ()))  # type: ignore[index]

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        count = len(result) if isinstance(result, (tuple, list)) else 1
        if count == 5:
            return result
        if count == 6:  # Safety-Gymnasium's has a cost after the reward
            observation, reward, cost, terminated, truncated, info = result
            return observation, reward, terminated, truncated, {**(info or {}), "cost": cost}
        if count != 4:
            raise InputError(
                f"step() returned {count} value{'s' * (count != 1)}. It must return five: "
                "observation, reward, terminated, truncated, info."
            )
        observation, reward, done, info = result
        truncated = bool(done and info and info.get("TimeLimit.truncated", False))
        return observation, reward, bool(done) and not truncated, truncated, info or {}

    def render(self) -> Any:
        if "mode" in inspect.signature(self.unwrapped.render).parameters:
            return self.env.render(mode=self.render_mode)
        return self.env.render()

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()


class WithOptions(gymnasium.Wrapper[Any, Any, Any, Any]):
    """A single environment whose every reset is given `options`, whoever asks for it."""

    def __init__(self, env: gymnasium.Env[Any, Any], options: Mapping[str, Any]) -> None:
        super().__init__(env)
        self._options = options

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        return self.env.reset(seed=seed, options={**self._options, **(options or {})})


def accepts(function: Any, name: str) -> bool:
    """Whether `function` can be called with this keyword."""
    parameters = inspect.signature(function).parameters
    return name in parameters or any(each.kind is each.VAR_KEYWORD for each in parameters.values())


def _skip_old_checker(env: Any) -> None:
    """Gym 0.26 wraps what it makes in a checker that fails under NumPy 2."""
    while type(env).__name__ != "PassiveEnvChecker" and "env" in getattr(env, "__dict__", ()):
        env = env.env
    if type(env).__module__ == "gym.wrappers.env_checker":
        env.checked_step = env.checked_reset = env.checked_render = True


def _modern(space: Any, what: str) -> gymnasium.Space[Any]:
    return space if isinstance(space, gymnasium.Space) else gymnasium_space(record_of(space, what))
