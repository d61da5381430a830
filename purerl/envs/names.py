"""Where names become code: an environment's id in any of its forms, a wrapper's name and an agent's."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path
from types import ModuleType
from typing import Any, cast

import gymnasium

from purerl.core.agent import Agent, AnyAgent
from purerl.core.errors import InputError, suggestion
from purerl.envs.ids import canonical, registered_game
from purerl.envs.importing import (
    OLD_SETUPTOOLS,
    import_module,
    is_importable,
    looking_here,
    require_module_name,
)
from purerl.envs.trust import Role, objection_to_argument, objection_to_calling, objection_to_importing
from purerl.experiments.experiment import Experiment, UnloadedConfig
from purerl.experiments.provenance import Provenance, leaves
from purerl.experiments.sections import EnvConfig, TeacherConfig, Wrapper
from purerl.experiments.settings_files import from_toml, to_toml
from purerl.system.commands import quoted, require

FROM_PYTHON = "<python>"
"""Stands for the module of a class or function that only its own program can make again."""
_SETTINGS: dict[Role, str] = {
    "environment": "env.id",
    "wrapper": "env.wrappers.name",
    "agent": "agent.name",
    "teacher": "teacher.name",
}
_PYBULLETGYM = (
    f"It needs Python 3.11, pip install gym==0.23.1 {OLD_SETUPTOOLS} pybullet, "
    "and pybulletgym itself from github.com/benelot/pybullet-gym."
)


def imported_modules(config: EnvConfig) -> list[str]:
    """The modules that making this environment will import because the settings name them."""
    names = [canonical(config.id), *(wrapper.name for wrapper in config.wrappers)]
    modules = dict.fromkeys(name.partition(":")[0] for name in names if ":" in name)
    return [module for module in modules if module not in (FROM_PYTHON, "openspiel")]


class Refused(InputError):
    """A settings file may not call this name, or not with these arguments."""

    def __init__(self, message: str, name: str = "") -> None:
        super().__init__(message)
        self.name = name


def find_env(config: EnvConfig, factory: Callable[..., Any] | None = None) -> Any:
    """A registry's entry, or a class or function. `factory` takes the place of `config.id`."""
    found = factory or _env_named(config)
    for name in ("kwargs", "options", "vary"):
        arguments = getattr(config, name)
        _check_arguments(config.id, "environment", config.provenance, found, f"env.{name}", arguments)
    return found


def find_wrapper(config: EnvConfig, wrapper: Wrapper) -> Any:
    module_name, _, name = wrapper.name.rpartition(":")
    if not module_name:
        raise InputError(
            f"env.wrappers: {wrapper.name!r} should be module:Class, as in gymnasium.wrappers:ClipAction."
        )
    module, kind = _code_named(wrapper.name, "wrapper", config.provenance)
    if not callable(kind):
        raise InputError(f"env.wrappers: {module_name} has no {name!r}. {suggestion(name, dir(module))}")
    _check_arguments(wrapper.name, "wrapper", config.provenance, kind, "env.wrappers.kwargs", wrapper.kwargs)
    return kind


def find_agent(config: UnloadedConfig) -> AnyAgent:
    module, found = _code_named(config.name, "agent", config.provenance)
    if isinstance(found, Agent):
        return found
    module_name, _, attribute = config.name.rpartition(":")
    if module_name == "__main__":
        raise InputError(
            f"The agent {config.name} was defined in a script or a notebook. Give it from Python: agent=..."
        )
    others = [each for each, value in vars(module).items() if isinstance(value, Agent)]
    hint = suggestion(attribute, others) if others else "Define one: AGENT = purerl.Agent(...)"
    raise InputError(f"agent.name: {config.name} is no purerl.Agent. {hint}")


def find_rule(teacher: TeacherConfig) -> Callable[..., Any]:
    """The function that `module:function` names, as a teacher or as a baseline."""
    return _function(teacher.name, *_code_named(teacher.name, "teacher", teacher.provenance))


def find_fixed_rule(config: EnvConfig, player: str) -> Callable[..., Any]:
    name = config.fixed[player]
    return _function(name, *_code_named(name, "player", config.provenance, f"env.fixed.{player}"))


def _function(name: str, module: ModuleType, found: Any) -> Callable[..., Any]:
    if not callable(found):
        module_name, _, attribute = name.rpartition(":")
        functions = [each for each, value in vars(module).items() if callable(value)]
        raise InputError(f"{module_name} has no function {attribute!r}. {suggestion(attribute, functions)}")
    return cast(Callable[..., Any], found)


def import_allowed(allow: Collection[str]) -> None:
    """A stored policy may be of a class that one of these names brings with it."""
    for name in [allow] if isinstance(allow, str) else allow:
        with suppress(InputError):  # a name that is needed for anything else is reported there
            import_module(name.rpartition(":")[0])


def _code_named(
    name: str, role: Role, provenance: Provenance | None, setting: str = ""
) -> tuple[ModuleType, Any]:
    """The module of `module:attribute`, and that attribute or None. Every name in the settings passes here.

    If a file gave the name, a module is imported only once its place has passed.
    """
    module_name, _, attribute = (canonical(name) if role == "environment" else name).rpartition(":")
    if not provenance or name in provenance.allowed or not provenance.gave(setting or _SETTINGS[role], name):
        return (module := import_module(module_name)), getattr(module, attribute, None)
    require_module_name(module_name)
    for package in accumulate(module_name.split("."), "{}.{}".format):
        with looking_here():
            _refuse(name, role, provenance, objection_to_importing(package, provenance.file))
        module = import_module(package)  # which may be what makes the next one findable
    found = getattr(module, attribute, None)
    _refuse(name, role, provenance, objection_to_calling(found, role, attribute))
    return module, found


def _check_arguments(
    name: str, role: Role, provenance: Provenance | None, taker: Any, setting: str, values: Mapping[str, Any]
) -> None:
    for parameter, value in leaves(values):
        if provenance and name not in provenance.allowed and provenance.gave(f"{setting}.{parameter}", value):
            with looking_here():
                _refuse(name, role, provenance, objection_to_argument(taker, role, parameter, value))


def _refuse(name: str, role: Role, provenance: Provenance, objection: str | None) -> None:
    if objection:
        raise Refused(
            f"{provenance.file} names {name} as its {role}, which a settings file may not call: {objection}. "
            f"Only if you trust that code and its arguments, add {quoted('--allow', name)} "
            f"(in Python, allow=[{name!r}]).",
            name,
        )


def refusals(experiment: Experiment) -> dict[str, Refused]:
    """The names that the experiment's settings file would have to be allowed. Nothing is called."""
    env, agent = experiment.env, experiment.agent
    searches: list[Callable[[], Any]] = []
    searches += [partial(find_agent, agent)] if isinstance(agent, UnloadedConfig) else []
    searches += [partial(find_env, each) for each in experiment.environments.values()]
    searches += [partial(find_wrapper, env, wrapper) for wrapper in env.wrappers]
    searches += [partial(find_rule, experiment.teacher)] if experiment.teacher else []
    searches += [partial(find_fixed_rule, env, player) for player, who in env.fixed.items() if ":" in who]
    refused = {}
    for search in searches:
        with suppress(InputError):  # what cannot be found needs no leave
            try:
                search()
            except Refused as refusal:
                refused[refusal.name] = refusal
    return refused


def allow_options(experiment: Experiment, file: Path) -> list[str]:
    """The options that a command needs to read the experiment back from `file`.

    They name only what the user has given or allowed already.
    """
    needed = refusals(from_toml(to_toml(experiment), file))
    return [word for name in needed if name not in refusals(experiment) for word in ("--allow", name)]


def _env_named(config: EnvConfig) -> Any:
    if not (name := canonical(config.id)):
        raise InputError("This preset names no environment. Add one, such as: --env Acrobot-v1")
    if name.startswith("openspiel:"):
        require("openspiel", name, "pyspiel")
        return partial(
            import_module("purerl.envs.games.spiel").Spiel, name.partition(":")[2], masks=config.masks
        )
    module_name, _, short = name.rpartition(":")
    if module_name == FROM_PYTHON:
        raise InputError(
            f"This run's environment came from the Python function or class {short.partition('#')[0]}, which "
            "cannot be imported. Give it again from Python, as in purerl.resume(folder, env=...) or "
            "purerl.evaluate_run(folder, env=...). To eval or watch, --env can name one with the same spaces."
        )
    if module_name == "gym":
        return _in_old_gym(short)
    module, found = _code_named(config.id, "environment", config.provenance) if module_name else (None, None)
    if _is_pybulletgyms(short) and short not in gymnasium.registry and not module:
        raise InputError(f"{short} has no port to Gymnasium. For pybulletgym's own, write gym:{short}")
    if "BulletEnv-" in short and short not in gymnasium.registry and not module:
        require("bullet", short, "pybullet", "pybullet_envs_gymnasium")
        import_module("pybullet_envs_gymnasium")
    if callable(found):
        return found
    old = _old_registry() if module and "gym" in sys.modules else {}
    # Where both registries know the id, the module's own entry wins.
    specs = [registry[short] for registry in (gymnasium.registry, old) if short in registry]
    if specs:
        return max(specs, key=lambda spec: bool(module_name) and module_name in repr(spec.entry_point))
    if game := registered_game(short):
        return game
    own = [key for key, value in vars(module).items() if inspect.isclass(value)] if module else []
    versions = [each for each in gymnasium.registry if each.lower().startswith(f"{short.lower()}-v")]
    hint = (
        f"Did you mean {max(versions)!r}?"
        if versions
        else suggestion(short, [*gymnasium.registry, *old, *own])
    )
    if not hint.startswith("Did"):
        hint = "Give a Gymnasium id such as Acrobot-v1, or my_module:MyEnv for your own."
    raise InputError(f"There is no environment {name!r}. {hint}{'' if module else _package_hint(short)}")


def _is_pybulletgyms(name: str) -> bool:
    return name.endswith(("PyBulletEnv-v0", "MuJoCoEnv-v0"))


def _package_hint(name: str) -> str:
    """A package registers its ids only once it is imported. Most are named like their ids' first word."""
    word = re.split("[-/_]", name.lower())[0]
    modules = (each.name for each in pkgutil.iter_modules([os.getcwd(), *sys.path]))
    alike = [each for each in modules if word in each.lower().split("_")]
    package = min(set(alike) - sys.stdlib_module_names, key=len, default="")
    example = f"{package}:{name}" if package else "minigrid:MiniGrid-Empty-5x5-v0"
    return f" If a package registers it, put that module's name in front, as in {example}"


def _in_old_gym(name: str) -> Any:
    if _is_pybulletgyms(name) and not (
        find_spec("gym") and (is_importable("pybulletgym") or name in _old_registry())
    ):
        raise InputError(f"gym:{name} is a task of pybulletgym, which is not installed. {_PYBULLETGYM}")
    if not find_spec("gym"):
        raise InputError(f"gym:{name} needs the old Gym. Install it with: pip install gym")
    for package in ("pybulletgym", "pybullet_envs") if "Env-v" in name else ():
        if name not in _old_registry() and is_importable(package) and ("Bullet" in name or "MuJoCo" in name):
            import_module(package)
    if name not in (registry := _old_registry()):
        raise InputError(f"Old Gym has no environment {name!r}. {suggestion(name, registry)}")
    return registry[name]


def _old_registry() -> dict[str, Any]:
    registry = import_module("gym").envs.registry
    return registry if isinstance(registry, dict) else {spec.id: spec for spec in registry.all()}
