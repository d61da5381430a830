"""One file for each algorithm."""

from typing import Any

from purerl.agents import actor_critic, ppo, q_learning, reinforce, trpo
from purerl.core.agent import Agent
from purerl.core.errors import InputError, suggestion

AGENTS: dict[str, Agent[Any, Any]] = {
    module.AGENT.config.name: module.AGENT for module in (q_learning, reinforce, actor_critic, trpo, ppo)
}


def agent_named(name: str) -> Agent[Any, Any]:
    """One of purerl's own agents."""
    if name not in AGENTS:
        raise InputError(f"there is no agent {name!r}. {suggestion(name, AGENTS)}")
    return AGENTS[name]
