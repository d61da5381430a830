"""From an environment's id, in any of its forms, to a registry's entry or a class."""

import importlib
import inspect
import os
import sys
from importlib.util import find_spec
from pathlib import PurePath
from types import ModuleType
from typing import Any

import gymnasium

from purerl.core.errors import InputError, suggestion
from purerl.envs.registered import ANT
from purerl.experiments.experiment import EnvConfig
from purerl.system.extras import require


def canonical(name: str) -> str:
    """One id for each task. pybulletgym's names become our Ant or the maintained port's tasks."""
    if ":" in name:
        return name.removeprefix("purerl:")
    return ANT if name == "AntPyBulletEnv-v0" else name.replace("PyBulletEnv-", "BulletEnv-")


def imported_modules(config: EnvConfig) -> list[str]:
    """The modules that making this environment will import because the settings name them."""
    names = [canonical(config.id), *(wrapper.name for wrapper in config.wrappers)]
    return list(dict.fromkeys(name.partition(":")[0] for name in names if ":" in name))


def find_env(name: str) -> Any:
    """A registry's entry, or a class or function."""
    if not name:
        raise InputError("This preset names no environment. Add one, such as: --env Acrobot-v1")
    module_name, _, short = name.rpartition(":")
    if module_name == "gym":
        return _in_old_gym(short)
    module = import_module(module_name) if module_name else None
    if "BulletEnv-" in short and short not in gymnasium.registry and not module:
        require("bullet", short, "pybullet", "pybullet_envs_gymnasium")
        import_module("pybullet_envs_gymnasium")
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
            import_module(package)
    if name not in (registry := _old_registry()):
        raise InputError(f"Old Gym has no environment {name!r}. {suggestion(name, registry)}")
    return registry[name]


def _old_registry() -> dict[str, Any]:
    registry = import_module("gym").envs.registry
    return registry if isinstance(registry, dict) else {spec.id: spec for spec in registry.all()}


def import_module(name: str) -> ModuleType:
    """Import a module, looking in the current folder first."""
    if name.endswith(".py") or not all(part.replace("-", "_").isidentifier() for part in name.split(".")):
        stem = PurePath(name).name.removesuffix(".py")
        raise InputError(f"{name!r} is not a module's name. From the file's folder, write {stem}:YourClass.")
    if name in sys.modules:
        return sys.modules[name]
    here = os.getcwd()
    sys.path.insert(0, here)
    try:
        importlib.invalidate_caches()
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):
            raise InputError(
                f"There is no module {name!r}. Install it, or put {name}.py in this folder."
            ) from None
        raise InputError(f"The module {name!r} imports {error.name!r}, which is not installed.") from None
    finally:
        sys.path.remove(here)
        if here not in sys.path:  # for the module's own later imports, where it can shadow nothing
            sys.path.append(here)
