"""From an environment's id, in any of its forms, to a function that makes it."""

import importlib
import inspect
import os
import pkgutil
import sys
import traceback
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from types import ModuleType
from typing import Any, TypeAlias

import gymnasium

from purerl.core.errors import InputError, RunError, suggestion
from purerl.edge.envs.bullet import connect_privately, uses_bullet
from purerl.edge.envs.old_gym import AnyGym, accepts
from purerl.edge.envs.registered import ANT
from purerl.edge.extras import missing, require
from purerl.experiments.experiment import EnvConfig, Wrapper

Env: TypeAlias = gymnasium.Env[Any, Any]
EnvFactory: TypeAlias = Callable[..., Any]
"""A class or function that makes an environment of any Gym generation."""


def canonical(name: str) -> str:
    """One id for each task. pybulletgym's names become our Ant or the maintained port's tasks."""
    if ":" in name:
        return name.removeprefix("purerl:")
    return ANT if name == "AntPyBulletEnv-v0" else name.replace("PyBulletEnv-", "BulletEnv-")


def imported_modules(config: EnvConfig) -> list[str]:
    """The modules that making this environment will import because the settings name them."""
    names = [canonical(config.id), *(wrapper.name for wrapper in config.wrappers)]
    return list(dict.fromkeys(name.partition(":")[0] for name in names if ":" in name))


def make_env(config: EnvConfig, factory: EnvFactory | None = None, *, render: bool = False) -> Env:
    """One live environment with its wrappers. `factory` takes the place of `config.id`."""
    kwargs = dict(config.kwargs)
    limit = kwargs.pop("max_episode_steps", None)
    if limit is not None and (
        isinstance(limit, bool) or not isinstance(limit, int | float) or not 1 <= limit < 1e15
    ):
        raise InputError(
            f"env.kwargs.max_episode_steps = {limit!r}: should be a number of steps, at least 1."
        )
    try:
        found = factory or _find(canonical(config.id))
        env = _build(found, kwargs, int(limit) if limit else None, "rgb_array" if render else None)
        if uses_bullet(env.unwrapped):
            connect_privately(env)
        for wrapper in config.wrappers:
            env = _wrap(env, wrapper)
    except (InputError, RunError):
        raise
    except gymnasium.error.DependencyNotInstalled as error:
        needs_pygame = "pygame" in str(error)
        raise InputError(missing("video", config.id) if needs_pygame else f"{config.id}: {error}") from None
    except Exception as error:
        raise RunError(f"Making the environment {config.id} failed:\n{traceback.format_exc()}") from error
    return env


def _find(name: str) -> Any:
    """A registry's entry, or a class or function."""
    if not name:
        raise InputError("This preset names no environment. Add one, such as: --env Acrobot-v1")
    module_name, _, short = name.rpartition(":")
    if module_name == "gym":
        return _in_old_gym(short)
    module = _import(module_name) if module_name else None
    if "BulletEnv-" in short and short not in gymnasium.registry and not module:
        require("bullet", short, "pybullet", "pybullet_envs_gymnasium")
        _import("pybullet_envs_gymnasium")
    if callable(found := getattr(module, short, None)):
        return found
    old = _old_registry() if module and "gym" in sys.modules else {}
    # Where both registries know the id, the module's own entry wins.
    specs = [registry[short] for registry in (gymnasium.registry, old) if short in registry]
    if specs:
        return max(specs, key=lambda spec: bool(module_name) and module_name in repr(spec.entry_point))
    own = [key for key, value in vars(module).items() if inspect.isclass(value)] if module else []
    versions = [each for each in gymnasium.registry if each.lower().startswith(f"{short.lower()}-v")]
    hint = (
        f"Did you mean {max(versions)!r}?"
        if versions
        else suggestion(short, [*gymnasium.registry, *old, *own])
    )
    if not hint.startswith("Did"):
        hint = "Give a Gymnasium id such as Acrobot-v1, or my_module:MyEnv for your own."
    raise InputError(f"There is no environment {name!r}. {hint}")


def _in_old_gym(name: str) -> Any:
    if not find_spec("gym"):
        raise InputError(f"gym:{name} needs the old Gym. Install it with: pip install gym")
    for package in ("pybulletgym", "pybullet_envs") if "Env-v" in name else ():
        if name not in _old_registry() and find_spec(package) and ("Bullet" in name or "MuJoCo" in name):
            _import(package)
    if name not in (registry := _old_registry()):
        raise InputError(f"Old Gym has no environment {name!r}. {suggestion(name, registry)}")
    return registry[name]


def _old_registry() -> dict[str, Any]:
    registry = _import("gym").envs.registry
    return registry if isinstance(registry, dict) else {spec.id: spec for spec in registry.all()}


def _import(name: str) -> ModuleType:
    """Import a module, looking in the current folder first."""
    if name in sys.modules:
        return sys.modules[name]
    here = os.getcwd()
    sys.path.insert(0, here)
    try:
        importlib.invalidate_caches()
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            hint = (
                "Leave out the .py."
                if name.endswith(".py")
                else f"Install it, or put {name}.py in this folder."
            )
            raise InputError(f"There is no module {name!r}. {hint}") from None
        raise InputError(f"The module {name!r} imports {error.name!r}, which is not installed.") from None
    finally:
        sys.path.remove(here)
        if here not in sys.path:  # for the module's own later imports, where it can shadow nothing
            sys.path.append(here)


def _build(found: Any, kwargs: dict[str, Any], limit: int | None, render_mode: str | None) -> Env:
    """Registered or not, new or old: call the class, then add the time limit."""
    spec, creator = None, found
    if not callable(found):
        spec, creator, limit = found, found.entry_point, limit or found.max_episode_steps
        kwargs = {**(getattr(spec, "kwargs", None) or getattr(spec, "_kwargs", {})), **kwargs}
        creator = creator if callable(creator) else pkgutil.resolve_name(creator)
    if render_mode and accepts(creator, "render_mode"):
        kwargs["render_mode"] = render_mode
    _check_arguments(creator, kwargs, "env.kwargs")
    if isinstance(spec, gymnasium.envs.registration.EnvSpec) and spec.additional_wrappers:
        return gymnasium.make(replace(spec, kwargs=kwargs), max_episode_steps=limit, disable_env_checker=True)
    env: Env = AnyGym(creator(**kwargs), render_mode)
    return gymnasium.wrappers.TimeLimit(env, limit) if limit else env


def _wrap(env: Env, wrapper: Wrapper) -> Env:
    module, _, name = wrapper.name.rpartition(":")
    if not module:
        raise InputError(
            f"env.wrappers: {wrapper.name!r} should be module:Class, as in gymnasium.wrappers:ClipAction."
        )
    if not callable(kind := getattr(_import(module), name, None)):
        raise InputError(f"env.wrappers: {module} has no {name!r}. {suggestion(name, dir(_import(module)))}")
    _check_arguments(kind, dict(wrapper.kwargs), f"env.wrappers ({name})", env)
    wrapped = kind(env, **wrapper.kwargs)
    return wrapped if isinstance(wrapped, gymnasium.Env) else AnyGym(wrapped)


def _check_arguments(function: Any, kwargs: dict[str, Any], setting: str, *first: Any) -> None:
    signature = inspect.signature(function)
    try:
        signature.bind(*first, **kwargs)
    except TypeError as error:
        unknown = [name for name in kwargs if not accepts(function, name)]
        hint = suggestion(unknown[0], [*signature.parameters, "max_episode_steps"]) if unknown else ""
        raise InputError(
            f"{setting}: {getattr(function, '__name__', 'it')} {error}. {hint}".strip()
        ) from None
