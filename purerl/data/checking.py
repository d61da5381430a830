"""What a table holds, as purerl understands it, and what to try on it."""

import json
from collections.abc import Mapping
from os import PathLike
from typing import Any, Literal

import numpy as np
from pydantic import ValidationError

from purerl.core.errors import InputError, suggestion
from purerl.core.logged import Logged
from purerl.core.records import Array, as_table, field_names, settings
from purerl.core.spaces import raw_parts
from purerl.data.reading import read_data
from purerl.envs.making import EnvFactory
from purerl.envs.source import source_of
from purerl.envs.spaces import raw_rows
from purerl.experiments.data_config import DataConfig
from purerl.experiments.sections import EnvConfig
from purerl.policies.actions import decoder
from purerl.system.commands import command
from purerl.system.text import Readable, Summary, score_text

SHOWN = 40


@settings
class ColumnRange:
    """What one column holds."""

    name: str
    role: Literal["observation", "action", "reward"]
    kind: Literal["choice", "number"]
    low: float
    high: float
    mean: float
    std: float
    shares: tuple[tuple[str, float], ...] = ()
    """For a choice: each value, and the share of the rows that have it."""


@settings
class DataFindings(Readable):
    """What `check_data` found out."""

    rows: int
    episodes: int
    terminated: int
    """How many of the episodes ended for good. The others were cut."""
    lengths: tuple[float, float, float]
    """The lowest, the mean and the highest."""
    returns: tuple[float, float, float] | None
    """Likewise, if the table has rewards."""
    columns: tuple[ColumnRange, ...]
    variety: float
    """How varied the actions are: 0 if they never change, and 1 if they spread as widely as random ones."""
    has_masks: bool
    has_probabilities: bool
    sha256: str
    notes: tuple[str, ...]
    command: str
    """What to try next."""

    def as_json(self) -> dict[str, Any]:
        """The same as plain values."""
        spreads = {"lengths": self.lengths, "returns": self.returns}
        named = {
            key: own and dict(zip(("min", "mean", "max"), own, strict=True)) for key, own in spreads.items()
        }
        columns = [as_table(each) | {"shares": dict(each.shares)} for each in self.columns]
        return {**as_table(self), **named, "columns": columns}

    def summary(self) -> Summary:
        seen = [each for each in self.columns if each.role == "observation"]
        rows = []
        for each in (*seen[:SHOWN], *self.columns[len(seen) :]):
            numbers = [""] * 4 if each.shares else map(score_text, (each.low, each.high, each.mean, each.std))
            shares = " ".join(f"{name}: {share:.1%}" for name, share in each.shares[:8])
            rows.append([each.name, each.role, each.kind, *numbers, shares + " ..." * (len(each.shares) > 8)])
        sentences = [f"The first {SHOWN} of {len(seen):,} observation columns are shown."] * (
            len(seen) > SHOWN
        )
        sentences.append(
            f"Rows: {self.rows:,}. Episodes: {self.episodes:,}, of {self.lengths[0]:,.0f} to "
            f"{self.lengths[2]:,.0f} steps; {self.terminated:,} terminated and "
            f"{self.episodes - self.terminated:,} cut."
        )
        if self.returns:
            low, mean, high = map(score_text, self.returns)
            sentences.append(f"The mean return is {mean}, from {low} to {high}.")
        else:
            sentences.append(
                "There are no rewards, so the log can only be cloned. data.reward names their column."
            )
        sentences.append(
            f"The actions' variety is {self.variety:.2f}: 0 is constant, and 1 is as wide as random play."
        )
        header = ["column", "role", "kind", "min", "max", "mean", "s.d.", "shares"]
        return Summary(header, rows, [*sentences, *self.notes, f"Try next: {self.command}"])


def check_data(
    data: Any, changes: Mapping[str, Any] | None = None, *, env: str | EnvConfig | EnvFactory | None = None
) -> DataFindings:
    """Read a table as a run would: a file, `minari:ID`, a `DataConfig`, a mapping of columns or a DataFrame.

    `changes` are settings, as in `{"data.reward": "profit"}`. With `env`, the table is held to its spaces.
    """
    is_file, changes = isinstance(data, str | PathLike), changes or {}
    base = data if isinstance(data, DataConfig) else DataConfig(file=str(data) if is_file else "")
    config = _changed(base, changes)
    spaces = None if env is None else source_of(env).spaces
    logged = read_data(config, None if is_file or data is base else data, spaces)
    columns = _ranges(logged)
    options = (
        ["--env", env] if isinstance(env, str) else ["--env", env.id] if isinstance(env, EnvConfig) else []
    )
    for path, value in changes.items():
        options += ["--set", f"{path}={value if isinstance(value, str) and value else json.dumps(value)}"]
    return DataFindings(
        rows=logged.rows,
        episodes=logged.episodes,
        terminated=int(logged.terminated.sum()),
        lengths=_spread(logged.lengths),
        returns=None if logged.returns is None else _spread(logged.returns),
        columns=tuple(columns),
        variety=_variety(logged),
        has_masks=logged.mask is not None,
        has_probabilities=logged.probability is not None,
        sha256=logged.sha256,
        notes=logged.notes,
        command=command(
            "run", "bc" if logged.reward is None else "offline", "--data", config.file or "FILE", *options
        ),
    )


def _changed(config: DataConfig, changes: Mapping[str, Any]) -> DataConfig:
    table, known = as_table(config), [f"data.{name}" for name in field_names(DataConfig)]
    for path, value in changes.items():
        if path.startswith("data.choices."):
            table["choices"][path.removeprefix("data.choices.")] = value
        elif path in known:
            table[path.removeprefix("data.")] = value
        else:
            raise InputError(f"{path} is no setting of a table. {suggestion(path, known)}")
    try:
        return DataConfig(**table)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"data.{problem['loc'][0]} = {problem['input']!r}: {problem['msg']}.") from None


def _spread(values: Array) -> tuple[float, float, float]:
    return float(values.min()), float(values.mean()), float(values.max())


def _ranges(logged: Logged) -> list[ColumnRange]:
    spaces, names = logged.spaces, logged.spaces.columns
    assert names
    done = decoder(spaces, 0)(logged.action).reshape(logged.rows, -1)
    groups: list[tuple[Any, Any, Any, Array]] = [
        (
            "observation",
            names.observation,
            raw_parts(spaces.observation),
            raw_rows(spaces.observation, logged.observation),
        ),
        ("action", names.action, raw_parts(spaces.action), done),
    ]
    if logged.reward is not None:
        groups.append(("reward", ["reward"], [None], logged.reward[:, None]))
    found, texts = [], dict(names.texts)
    for role, own, parts, block in groups:
        for name, part, values in zip(own, parts, block.T, strict=True):
            shares: tuple[tuple[str, float], ...] = ()
            if part:
                counts = np.bincount(values.astype(np.int64) - part.start, minlength=len(part))
                shares = tuple(
                    zip(texts.get(name) or map(str, part), (counts / logged.rows).tolist(), strict=False)
                )
            low, mean, high = _spread(values := values.astype(np.float64))
            kind: Any = "choice" if part else "number"
            found.append(
                ColumnRange(
                    name=name,
                    role=role,
                    kind=kind,
                    low=low,
                    high=high,
                    mean=mean,
                    std=values.std(),
                    shares=shares,
                )
            )
    return found


def _variety(logged: Logged) -> float:
    """Each choice's entropy and each number's deviation, as a share of a uniform one's, averaged."""
    counts, each = logged.spaces.action_counts, []
    for values, count in zip(logged.action.T, counts, strict=False):
        shares = np.unique(values, return_counts=True)[1] / logged.rows
        each.append(shares @ np.log(1 / shares) / np.log(max(count, 2)))
    each += [values.std(dtype=np.float64) * 3**0.5 for values in logged.action.T[len(counts) :]]
    return float(np.minimum(each, 1).mean())
