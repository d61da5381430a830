"""The experiment: every setting of a run, in one validated record."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cache
from typing import Annotated, Any, TypeAlias

from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationInfo

from purerl.agents import NAMES, agent_named, is_built_in
from purerl.core.agent import AgentConfig, AnyAgent
from purerl.core.errors import InputError
from purerl.core.numbers import Count, Fraction, Positive, Real, Seconds, Whole, named
from purerl.core.records import settings
from purerl.core.spaces import Spaces
from purerl.experiments.data_config import DataConfig
from purerl.experiments.provenance import FromFile
from purerl.experiments.sections import (
    EnvConfig,
    EvalConfig,
    FinalTestConfig,
    Kwargs,
    LogConfig,
    TeacherConfig,
)
from purerl.learning.per_head import init_per_head, update_per_head
from purerl.learning.per_player import GameConfig, per_player
from purerl.training.loop import Budget

MAX_SEEDS = 1000
FIRST_WEIGHTS = ("init", "initial_log_std")
"""The agent's settings that only say how a new network begins."""

Seed: TypeAlias = Annotated[Whole, Field(ge=0, lt=2**32)]


@settings
class UnloadedConfig(AgentConfig):
    """An outside agent's settings as they were written. Only its own config can tell what they mean.

    Settings name such an agent as `module:NAME`, and reading them imports nothing.
    """

    table: Kwargs
    provenance: FromFile = field(default=None, compare=False, repr=False)


@settings
class RaceConfig(AgentConfig):
    """`auto` races several methods, and keeps the best policy. Its run stores what it measured here."""

    name: str = "auto"
    gamma: Fraction | None = None  # type: ignore[assignment]
    """The discount of every method. Unless it is set, several are tried."""
    memory: Annotated[Whole, Field(ge=0, le=1024)] | None = None
    """The memory of every method. Unless it is set, one is tried once those without it have stalled."""
    lanes: Annotated[Count, Field(le=256)] | None = None
    """How many methods train at once. By default one for each core and at least two, or one if steps are
    scarce."""
    speed: Positive | None = None
    """The simulator's steps a second, roughly. By default it is measured."""
    rounds: Count = 1
    """A race without a target or a limit ends once every method has stalled so many times."""

    def without_effect(self, spaces: Spaces) -> Mapping[str, str]:
        return dict.fromkeys(("envs", "rollout_steps", "whole_episodes"), "each method of auto has its own")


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


adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def _agent_config(value: Any, others: ValidationInfo) -> Any:
    if isinstance(value, AgentConfig):
        return value
    if not isinstance(value := named(value), Mapping):
        raise ValueError("should be a table of settings")
    name, agent = str(value.get("name", "ppo")), (others.context or {}).get("algorithm")
    if name == RaceConfig.name:
        return adapter(RaceConfig).validate_python(value)
    if agent is None and ":" in name:
        return UnloadedConfig(name=name, table=value)
    return adapter((agent or agent_named(name)).config).validate_python(value)


@settings
class Experiment:
    """Every setting of a run.

    Two fields are not settings. `algorithm` is the agent's record, and `changed` lists the agent's settings
    that somebody gave a new value, which must then have an effect.
    """

    seed: Seed = 0
    """The first seed."""
    seeds: Annotated[Count, Field(le=MAX_SEEDS)] = 1
    """How many seeds, counting up from `seed`."""
    steps: Count | None = None
    """The budget of each seed, in steps. Give this or `episodes`."""
    episodes: Count | None = None
    """The budget of each seed, in episodes."""
    cycle: Count | None = None
    """Schedules run their course in so many steps or episodes, whatever the budget. Then they run its second
    half again, in each doubling of the run."""
    time: Seconds | None = None
    """Each `run` or `resume` ends within this time, with the best policy so far: `90s`, `3m` or `2h`."""
    stop_at: Real | None = None
    """A seed ends once its evaluation reaches this return or `eval.metric` within any limits, and fresh
    episodes confirm it."""
    start_from: str | None = None
    """A run folder or a policy file to start from."""
    env: Annotated[EnvConfig, BeforeValidator(lambda env: {"id": env} if isinstance(env, str) else env)] = (
        EnvConfig()
    )
    data: (
        Annotated[DataConfig, BeforeValidator(lambda data: {"file": data} if isinstance(data, str) else data)]
        | None
    ) = None
    teacher: Annotated[TeacherConfig, BeforeValidator(named)] | None = None
    game: GameConfig | None = None
    agent: Annotated[AgentConfig, PlainValidator(_agent_config)]
    eval: EvalConfig = EvalConfig()
    test: FinalTestConfig | None = None
    log: LogConfig = LogConfig()
    algorithm: Annotated[AnyAgent | None, PlainValidator(lambda agent: agent)] = field(
        default=None, compare=False, repr=False
    )
    changed: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.agent, RaceConfig):
            if self.episodes or self.cycle:
                raise ValueError("auto takes a budget in steps or in time, and chooses its own cycles")
        elif (self.steps is None) == (self.episodes is None):
            raise ValueError("give one budget: either steps or episodes")
        if self.algorithm is None or is_built_in(self.algorithm):
            if self.agent.name in NAMES:
                object.__setattr__(self, "algorithm", agent_named(self.agent.name))
        elif ":" not in self.agent.name:
            object.__setattr__(self, "agent", replace(self.agent, name=name_of(self.algorithm)))
        if self.algorithm and not isinstance(self.agent, self.algorithm.config):
            raise ValueError(f"{self.agent.name} takes a {self.algorithm.config.__name__}")
        if self.env.copies == 1 and (agent := self.agent).envs > 1:
            object.__setattr__(self, "agent", replace(agent, envs=1, rollout_steps=agent.rollout_size))
        if (name := (self.eval.metric or "").removeprefix("-")) and name not in self.env.info:
            object.__setattr__(self, "env", replace(self.env, info=(*self.env.info, name)))

    def working_agent(self, spaces: Spaces | None = None) -> AnyAgent:
        """The agent's record, made to handle separate heads, or the players of a game with these spaces."""
        if isinstance(self.agent, RaceConfig):
            raise InputError(
                "auto is a race of several runs, which only `run` can hold. Name a preset here, such as the "
                "one that wins: purerl run --env ID"
            )
        if (agent := self.algorithm) is None:
            raise InputError(f"The agent {self.agent.name} is not loaded. Give its record: agent=AGENT")
        if spaces and spaces.game:
            return per_player(agent, self.game or GameConfig())
        if not getattr(self.agent, "separate_heads", False):
            return agent
        return replace(agent, init=init_per_head(agent.init), update=update_per_head(agent.update))

    @property
    def is_offline(self) -> bool:
        """Whether it learns from its log alone. Any environment then only evaluates."""
        learns_from = getattr(self.agent, "learns_from", "")
        return self.data is not None and (not self.env.id or learns_from.startswith("a log"))

    @property
    def environments(self) -> dict[str, EnvConfig]:
        """Where it trains, is evaluated and is tested, by the name of the table that sets each."""
        tested = {"test": self.env.with_arguments(self.test.kwargs)} if self.test else {}
        return {"env": self.env, "eval": self.eval.applied_to(self.env), **tested}

    @property
    def budget(self) -> Budget:
        unit, total = ("episodes", self.episodes) if self.episodes else ("steps", self.steps or 0)
        return Budget(unit, total, self.cycle)

    @property
    def all_seeds(self) -> range:
        return range(self.seed, self.seed + self.seeds)
