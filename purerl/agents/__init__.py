"""One file for each algorithm."""

from purerl.agents import actor_critic, dqn, ppo, q_learning, reinforce, sac, td3, tqc, trpo
from purerl.core.errors import InputError, suggestion
from purerl.core.replay import AnyAgent

AGENTS: dict[str, AnyAgent] = {
    module.AGENT.config.name: module.AGENT
    for module in (q_learning, reinforce, actor_critic, trpo, ppo, dqn, sac, td3, tqc)
}


def agent_named(name: str) -> AnyAgent:
    """One of purerl's own agents."""
    if name not in AGENTS:
        raise InputError(f"there is no agent {name!r}. {suggestion(name, AGENTS)}")
    return AGENTS[name]
