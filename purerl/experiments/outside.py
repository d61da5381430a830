"""Agents from outside the package. Settings name one as `module:NAME`, and reading them imports nothing."""

import sys
from collections.abc import Mapping
from dataclasses import field
from typing import Annotated, Any

from pydantic import AfterValidator

from purerl.agents import is_built_in
from purerl.core.agent import AgentConfig, AnyAgent
from purerl.core.records import FrozenMapping, settings
from purerl.experiments.provenance import FromFile


@settings
class UnloadedConfig(AgentConfig):
    """An outside agent's settings as they were written. Only its own config can tell what they mean."""

    table: Annotated[Mapping[str, Any], AfterValidator(FrozenMapping)]
    provenance: FromFile = field(default=None, compare=False, repr=False)


def name_of(agent: AnyAgent) -> str:
    """The name under which a later command may find this record again."""
    homes = [
        getattr(part, "__module__", "") for part in (agent.config, agent.update, agent.state, agent.init)
    ]
    names = [agent.config.name] if is_built_in(agent) else []
    for module in (*homes, *list(sys.modules)):
        variables = getattr(sys.modules.get(module), "__dict__", {})
        names += [
            f"{module}:{name}" for name, each in list(variables.items()) if each is agent and name[0] != "_"
        ]
        if names:
            break
    return next(iter(names), "__main__:unnamed")
