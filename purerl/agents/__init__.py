"""One file for each algorithm. A module here that defines `AGENT` is found by its config's name."""

import importlib
import pkgutil
from functools import cache

from purerl.core.agent import Agent
from purerl.core.errors import InputError, suggestion


@cache
def agents() -> dict[str, Agent]:
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return {module.AGENT.config.name: module.AGENT for module in modules}


def agent_named(name: str) -> Agent:
    if name not in agents():
        raise InputError(f"there is no agent {name!r}. {suggestion(name, agents())}")
    return agents()[name]
