"""One file for each algorithm. A run imports only its own."""

from importlib import import_module

from purerl.core.agent import AnyAgent
from purerl.core.errors import InputError, suggestion

NAMES = (
    "q-learning",
    "reinforce",
    "actor-critic",
    "trpo",
    "ppo",
    "self-play",
    "dqn",
    "sac",
    "td3",
    "tqc",
    "bc",
    "dagger",
    "iql",
)


def agent_named(name: str) -> AnyAgent:
    """One of purerl's own agents."""
    if name not in NAMES:
        raise InputError(f"there is no agent {name!r}. {suggestion(name, NAMES)}")
    agent: AnyAgent = import_module(f"{__name__}.{name.replace('-', '_')}").AGENT
    return agent


def is_built_in(agent: AnyAgent) -> bool:
    return agent.config.name in NAMES and agent == agent_named(agent.config.name)
