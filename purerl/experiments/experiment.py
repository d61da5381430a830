"""The experiment: every setting of a run, in one validated record."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import field, replace
from functools import cache
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, TypeAdapter, ValidationInfo

from purerl.agents import NAMES, agent_named, is_built_in
from purerl.core.agent import AgentConfig, AnyAgent
from purerl.core.errors import InputError
from purerl.core.numbers import Count, Fraction, NonNegative, Positive, Real, Seconds, Whole, named
from purerl.core.records import FrozenMapping, settings
from purerl.core.spaces import Spaces
from purerl.experiments.data_config import DataConfig
from purerl.experiments.provenance import FromFile
from purerl.experiments.variation import checked_values
from purerl.learning.per_head import init_per_head, update_per_head
from purerl.learning.per_player import GameConfig, per_player
from purerl.training.loop import Budget

EPISODE_COLUMNS = ("seed", "episode", "step", "return", "length")
COUNTER_COLUMNS = ("seed", "update", "step", "episode")
"""The columns that say when a row was logged. Every other column is a metric."""
_TAKEN = (*EPISODE_COLUMNS, *COUNTER_COLUMNS, "cut", "return_std")
MAX_SEEDS = 1000
FIRST_WEIGHTS = ("init", "initial_log_std")
"""The agent's settings that only say how a new network begins."""

Seed: TypeAlias = Annotated[Whole, Field(ge=0, lt=2**32)]
Kwargs: TypeAlias = Annotated[Mapping[str, Any], AfterValidator(FrozenMapping)]


def column_name(name: str) -> str:
    # A leading letter keeps a spreadsheet from reading the log's header as a formula.
    if not (name[:1].isalpha() or name[:1] == "_") or not name.isprintable() or name in _TAKEN:
        raise ValueError(f"should start with a letter, and be none of {', '.join(_TAKEN)}")
    return name


def _metric_name(name: str) -> str:
    column_name(name.removeprefix("-"))
    return name


CostName: TypeAlias = Annotated[str, AfterValidator(column_name)]
Values: TypeAlias = Annotated[Any, AfterValidator(checked_values)]


def _listed(value: Any) -> Any:
    return [name.strip() for name in value.split(",") if name.strip()] if isinstance(value, str) else value


@settings
class Wrapper:
    """A wrapper around an environment."""

    name: str
    """`module:Class`, such as `gymnasium.wrappers:TimeAwareObservation`."""
    kwargs: Kwargs = FrozenMapping({})
    """Its arguments."""


@settings
class EnvConfig:
    """An environment with its arguments and wrappers."""

    id: str = ""
    """Which environment."""
    kwargs: Kwargs = FrozenMapping({})
    """Its arguments. `max_episode_steps` sets a time limit on any environment."""
    options: Kwargs = FrozenMapping({})
    """Passed to every `reset(options=)`."""
    wrappers: Annotated[tuple[Annotated[Wrapper, BeforeValidator(named)], ...], BeforeValidator(_listed)] = ()
    """Wrappers, innermost first: each a `module:Class`, or a table with `name` and `kwargs`."""
    info: Annotated[tuple[Annotated[str, AfterValidator(column_name)], ...], BeforeValidator(_listed)] = ()
    """Numbers to log from `info`: `NAME.sum`, `NAME.mean` or `NAME.max` over each episode, or `NAME` for its
    last step."""
    limits: Annotated[Mapping[CostName, Real], AfterValidator(FrozenMapping)] = FrozenMapping({})
    """For each cost in `info`, the budget that the mean of its sum over an episode must stay under."""
    vary: Annotated[Mapping[str, Values], AfterValidator(FrozenMapping)] = FrozenMapping({})
    """Arguments that are drawn for each episode, from a range such as `"0.8..1.2"` or from a list."""
    masks: bool = True
    """Obey the environment's action masks."""
    copies: Literal[1, "many"] | None = None
    """With 1, only one instance is ever alive, and the agent's sizes follow. `many` skips the test of whether
    copies disturb each other."""
    fixed: Annotated[Mapping[str, str], AfterValidator(FrozenMapping)] = FrozenMapping({})
    """In a game, the players that do not learn, each with who plays it: `random`, `module:function`, a run
    folder or a policy file."""
    provenance: FromFile = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name in self.vary.keys() & {*self.kwargs, "max_episode_steps"}:
            raise ValueError(
                f"{name} cannot vary" + f", since env.kwargs.{name} sets it" * (name in self.kwargs)
            )

    def with_arguments(self, kwargs: Mapping[str, Any]) -> "EnvConfig":
        """The environment with these arguments in the place of its own, whether those vary or not."""
        if not kwargs:
            return self
        vary = {name: values for name, values in self.vary.items() if name not in kwargs}
        provenance = self.provenance and self.provenance.in_evaluation()
        return replace(self, kwargs={**self.kwargs, **kwargs}, vary=vary, provenance=provenance)


@settings
class EvalConfig:
    """When and how a run scores its policy."""

    every: Annotated[Whole, Field(ge=0)] = 20_000
    """Steps between evaluations; 0 for none. There is always one at the end."""
    every_episodes: Annotated[Whole, Field(ge=0)] = 0
    """Training episodes between evaluations; 0 for none."""
    episodes: Annotated[Whole, Field(ge=0, le=1_000_000)] = 10
    """Episodes in an evaluation. With 0 there is no evaluation, not even at the end."""
    ratio: Positive | None = None
    """The most steps of evaluation for each step of training. With it, `every` is the shortest interval, and
    the intervals also grow to a twentieth of the steps so far."""
    max_steps: Count = 10_000
    """An evaluation episode is cut after this many steps."""
    sample: bool = False
    """Draw actions, instead of taking the greedy ones."""
    kwargs: Kwargs = FrozenMapping({})
    """The environment's arguments that differ in evaluation, such as a file of validation data."""
    metric: Annotated[str, AfterValidator(_metric_name)] | None = None
    """What chooses and compares policies in place of the return: a name as in `env.info`. With a minus sign
    before it, less is better."""

    @property
    def columns(self) -> tuple[str, str]:
        """Those of `evaluations.csv` that hold what policies are compared by, and its deviation."""
        return ("eval_metric", "eval_metric_std") if self.metric else ("eval_return", "eval_return_std")

    def applied_to(self, env: EnvConfig) -> EnvConfig:
        """The environment as it is evaluated."""
        return env.with_arguments(self.kwargs)


@settings
class FinalTestConfig:
    """A test that chooses nothing. It is scored once, at the end, for the policy that evaluations chose."""

    kwargs: Kwargs = FrozenMapping({})
    """The environment's arguments that differ in the test, such as a file of test data."""
    episodes: Annotated[Count, Field(le=1_000_000)] | None = None
    """Its episodes. By default, as many as an evaluation has."""


@settings
class LogConfig:
    """What a run writes, and how often."""

    every: Count = 1
    """Updates between rows of `metrics.csv`."""
    checkpoint_seconds: NonNegative = 30
    """The longest wait between checkpoints. Early in a run they come sooner."""
    tensorboard: bool = False
    """Also write TensorBoard's event files."""
    keep_every: Annotated[Whole, Field(ge=0)] = 0
    """Steps between the policies that are kept along the way; 0 for none."""
    keep_every_episodes: Annotated[Whole, Field(ge=0)] = 0
    """The same in training episodes."""


@settings
class TeacherConfig:
    """Whom `dagger` asks."""

    name: str
    """A run folder, a policy file, or `module:function`."""
    provenance: FromFile = field(default=None, compare=False, repr=False)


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
