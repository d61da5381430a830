"""The settings around an agent: those of the environment, evaluations, the test, the logs and a teacher."""

from collections.abc import Mapping
from dataclasses import field, replace
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field

from purerl.core.numbers import Count, NonNegative, Positive, Real, Whole, named
from purerl.core.records import FrozenMapping, settings
from purerl.experiments.provenance import FromFile
from purerl.experiments.variation import checked_values

EPISODE_COLUMNS = ("seed", "episode", "step", "return", "length")
COUNTER_COLUMNS = ("seed", "update", "step", "episode")
"""The columns that say when a row was logged. Every other column is a metric."""
_TAKEN = (*EPISODE_COLUMNS, *COUNTER_COLUMNS, "cut", "return_std")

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
