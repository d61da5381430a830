"""What a run's settings say of an environment that was given as a class or a function."""

import hashlib
import inspect
import logging
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import CodeType
from typing import Any

from purerl.core.errors import InputError
from purerl.envs.making import EnvFactory
from purerl.envs.names import FROM_PYTHON, find_env, find_rule
from purerl.envs.source import require_factory
from purerl.experiments.provenance import Provenance
from purerl.experiments.sections import EnvConfig, TeacherConfig


def id_and_factory(env: str | EnvFactory | None) -> tuple[str | None, EnvFactory | None]:
    """An `env` argument as the id that settings hold, and the class or function if it is one."""
    if env is None or isinstance(env, str):
        return env, None
    return _id_of(env), env


def _id_of(factory: EnvFactory) -> str:
    """`module:name` if a later command may import it. Otherwise its name, and a checksum of what it does."""
    require_factory(factory)
    name = _importable_name(factory)
    if name:
        provenance = Provenance.of({"env": {"id": name}}, Path("settings.toml"))
        with suppress(InputError):
            find_env(EnvConfig(id=name, provenance=provenance))
            return name
    return _described(factory)


def name_of_rule(rule: Callable[..., Any]) -> str:
    """The same for a teacher."""
    if name := _importable_name(rule):
        provenance = Provenance.of({"teacher": {"name": name}}, Path("settings.toml"))
        with suppress(InputError):
            find_rule(TeacherConfig(name=name, provenance=provenance))
            return name
    return _described(rule)


def require_same(factory: EnvFactory, stored_id: str) -> None:
    """A function with a name of its own may have been edited. Any other is known only by what it does."""
    if not callable(factory):
        raise InputError(f"A run resumes in its own environment, {stored_id}. env is only for its function.")
    if not (difference := _difference(factory, stored_id)):
        return
    has_name = inspect.isfunction(factory) and factory.__qualname__.isidentifier()
    if not has_name or _name(stored_id) != factory.__name__:
        raise InputError(
            f"{difference} Give the same one again. To go on with another, start a new run with start_from=."
        )
    logging.getLogger("purerl").warning(f"{factory.__name__} has been edited since this run began.")


def say_if_other(factory: EnvFactory, stored_id: str) -> None:
    if difference := _difference(factory, stored_id):
        logging.getLogger("purerl").warning(difference)


def _difference(factory: EnvFactory, stored_id: str) -> str | None:
    if stored_id in (given := _id_of(factory), _importable_name(factory), _described(factory)):
        return None
    return f"This run trained on {stored_id}, and {given} is not the same function."


def _name(described: str) -> str:
    return described.rpartition(":")[2].partition("#")[0]


def _importable_name(factory: EnvFactory) -> str | None:
    module, name = getattr(factory, "__module__", ""), getattr(factory, "__qualname__", "")
    is_found = module != "__main__" and getattr(sys.modules.get(module), name, None) is factory
    return f"{module}:{name}" if is_found else None


def _described(factory: EnvFactory) -> str:
    inner = factory.func if isinstance(factory, partial) else factory
    name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    checksum = hashlib.sha256(repr(_essence(factory)).encode()).hexdigest()[:6]
    return f"{FROM_PYTHON}:{name}#{checksum}"


def _essence(thing: object, *, outermost: bool = True) -> object:
    """The names and constants in a function. Bytecode differs between Pythons, and a list may be a log."""
    if isinstance(thing, partial):
        return _essence(thing.func), _essence(thing.args), _essence(tuple(sorted(thing.keywords.items())))
    if inspect.isfunction(thing) and outermost:
        captured = tuple(inspect.getclosurevars(thing).nonlocals.values())
        return _essence((thing.__code__, thing.__defaults__, captured))
    if isinstance(thing, CodeType):
        return thing.co_names, _essence(tuple(each for each in thing.co_consts if each is not None))
    if isinstance(thing, tuple):
        return [_essence(each, outermost=False) for each in thing]
    if isinstance(thing, str | int | float | Path):
        return str(thing)
    return getattr(thing, "__name__", type(thing).__name__)
