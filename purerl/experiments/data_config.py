"""The settings that say where a table of steps is, and how to read it."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeAlias

from pydantic import AfterValidator, BeforeValidator, Field

from purerl.core.numbers import NonNegative, Real, Whole
from purerl.core.records import FrozenMapping, settings


def _listed(value: Any) -> Any:
    """`a,b,c` and a single value both stand for a list."""
    if isinstance(value, str):
        return [each.strip() for each in value.split(",") if each.strip()]
    return [value] if isinstance(value, int | float) else value


Names: TypeAlias = Annotated[
    tuple[Annotated[str, Field(coerce_numbers_to_str=True)], ...], BeforeValidator(_listed)
]
Bounds: TypeAlias = Annotated[tuple[Real, ...], BeforeValidator(_listed)]


@settings
class DataConfig:
    """A table with a row for each step. A column that is not named here is found by its usual name."""

    file: str = ""
    """A .csv, .parquet, .npz or .h5 file, or `minari:ID`."""
    sha256: str | None = None
    """The hash that the table's content must have. A run records it."""
    episode: str | None = None
    """The column that says which episode a row belongs to. Here and below, `""` means that there is none."""
    order: str | None = None
    """The column of steps or times, by which an episode's rows are sorted and its gaps are found."""
    observation: Names = ()
    """The columns that the policy sees."""
    action: Names = ()
    """The columns of what was done."""
    reward: str | None = None
    """The column of what each row's action earned."""
    terminated: str | None = None
    """The column that is true where an episode ended for good."""
    truncated: str | None = None
    """The column that is true where an episode was cut short."""
    probability: str | None = None
    """The column of each logged action's probability, or its density."""
    next_observation: Names = ()
    """The columns of what each step led to, in the order of `observation`."""
    mask: Names = ()
    """The columns that say which actions were allowed: one for each value of each choice."""
    action_kind: Annotated[tuple[Literal["choice", "number"], ...], BeforeValidator(_listed)] = ()
    """`choice` or `number`, for all action columns or for each. By default their values decide."""
    choices: Annotated[Mapping[str, Names], AfterValidator(FrozenMapping)] = FrozenMapping({})
    """For a column of text, its values in the order in which an environment numbers them."""
    action_low: Bounds = ()
    """The lower bound, for all actions that are numbers or for each. By default, the lowest in the table."""
    action_high: Bounds = ()
    """The upper bound, likewise."""
    clip: bool | None = None
    """Whether an action past its bounds is clipped or refused. By default it is clipped only to the bounds of
    an environment or a policy, and only if the table seems to be in their units."""
    time_limit: Annotated[Whole, Field(ge=0)] | None = None
    """An episode of this many steps was cut, even if it is flagged as ended. 0 means no limit. By default it
    is inferred for a column called `done` or `terminal`."""
    max_gap: NonNegative | None = None
    """Rows further apart in `order` than this, in seconds for times, are cut apart. 0 allows any gap. By
    default it is one and a half times the usual distance."""
    time_format: str | None = None
    """How the times in `order` are written, such as `%d/%m/%Y %H:%M`, where that is ambiguous."""
    decimal: Literal[".", ","] | None = None
    """A CSV file's decimal mark, where that is ambiguous. The other mark then groups thousands."""
    encoding: str = "utf-8-sig"
    """A CSV file's encoding, such as `cp1252` or `utf-16`."""
