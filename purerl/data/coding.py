"""A table's cells as raw numbers, and those as a rollout holds them in given spaces."""

from collections.abc import Sequence

import numpy as np

from purerl.core.errors import InputError, suggestion
from purerl.core.nesting import leaf_columns
from purerl.core.records import Array
from purerl.core.spaces import (
    Choices,
    Space,
    Spaces,
    is_one_hot,
    leaf_features,
    offsets,
    one_hot,
    plain,
    raw_parts,
)
from purerl.data.names import listed
from purerl.data.table import MISSING, TEXT, Table, distinct
from purerl.envs.spaces import space_text
from purerl.experiments.data_config import DataConfig
from purerl.policies.actions import decoder

MOST_TEXTS = 1000
FARTHEST = 10
"""An action this many half-ranges from the middle of its bounds is taken to be in other units."""


def texts_of(table: Table, names: Sequence[str]) -> tuple[str, ...]:
    """The values of these columns by the alphabet, each in its commonest spelling."""
    spellings: dict[str, str] = {}
    for name in names:
        texts, codes = distinct(table.columns[name])
        for place in np.argsort(-np.bincount(codes), kind="stable"):
            spellings.setdefault(plain(texts[place]), texts[place].strip())
    if len(spellings) > MOST_TEXTS:
        raise InputError(
            f"{table.label}: the column {names[0]!r} has {len(spellings):,} different texts, and a choice "
            f"may have {MOST_TEXTS:,}. Leave it out, or turn it into numbers."
        )
    return tuple(spellings[key] for key in sorted(spellings) if key not in MISSING)


def raw_numbers(
    table: Table,
    names: Sequence[str],
    texts: Sequence[Sequence[str] | None],
    starts: Sequence[int],
    *,
    blanks: bool = False,
) -> Array:
    """`[rows, columns]`. A text is its place among its column's `texts`, counted from that one's start."""
    narrow = all(
        table.columns[name].dtype.kind in "biuf" and np.can_cast(table.columns[name].dtype, np.float32)
        for name in names
    )
    raw = np.empty(
        (len(table.columns[names[0]]), len(names)), np.float32 if narrow else np.float64, order="F"
    )
    for place, (name, own, start) in enumerate(zip(names, texts, starts, strict=True)):
        if own is None:
            raw[:, place] = table.numbers(name, blanks=blanks)
            continue
        cells, codes = distinct(table.columns[name].astype(TEXT))
        numbers: dict[str, float] = dict.fromkeys(MISSING if blanks else (), np.nan)
        numbers |= {plain(text): number for number, text in enumerate(own, start)}
        if unknown := [cell for cell in cells if plain(cell) not in numbers]:
            problem = f"is none of this column's choices. {suggestion(unknown[0], own)}"
            table.refuse(codes == cells.index(unknown[0]), name, problem)
        raw[:, place] = np.array([numbers[plain(cell)] for cell in cells])[codes]
    return raw


def require_width(table: Table, names: Sequence[str], space: Space, role: str) -> None:
    if len(names) != (size := len(raw_parts(space))):
        raise InputError(
            f"{table.label} has {len(names)} {role} columns ({listed(names)}), but {size} are needed for "
            f"{space_text(space)}. Name them with data.{role}."
        )


def require_choices(table: Table, names: Sequence[str], space: Space, raw: Array) -> None:
    for name, values, own in zip(names, raw.T, raw_parts(space), strict=True):
        if own:
            bad = (values < own.start) | (values >= own.stop) | (values % 1 > 0)
            table.refuse(bad, name, f"is none of the choices, which are {own.start} to {own.stop - 1}.")


def features(spaces: Spaces, raw: Array, rows: Array, dtype: type[np.generic]) -> Array:
    """These rows of raw observations, flattened."""
    flat = np.empty((len(rows), spaces.features), dtype)
    for (leaf, own), columns in zip(
        leaf_features(spaces.observation), leaf_columns(spaces.observation), strict=True
    ):
        values = raw[rows, columns]
        flat[:, own] = one_hot(leaf, values) if isinstance(leaf, Choices) and is_one_hot(leaf) else values
    return flat


def actions(
    table: Table, names: Sequence[str], spaces: Spaces, raw: Array, config: DataConfig, *, given: bool
) -> tuple[Array, list[str]]:
    """What `decoder` turns back into the `raw` actions, and a note if some were clipped."""
    code = decoder(spaces, 0)
    outside = (raw < code.low - 1e-6 * np.abs(code.low)) | (raw > code.high + 1e-6 * np.abs(code.high))
    scale, notes = np.where(code.scale > 0, code.scale, 1), []
    if outside.any():
        row, place = np.argwhere(outside)[0]
        bounds = f"{code.low[place]:g} to {code.high[place]:g}"
        near = outside.mean() <= 0.5 and np.abs((raw - code.offset) / scale)[outside].max() <= FARTHEST
        if not (given and near if config.clip is None else config.clip):
            problem = f"lies outside the bounds, {bounds}. If the units are right, set data.clip=true."
            table.refuse(outside[:, place], names[place], problem)
        notes.append(
            f"{np.count_nonzero(outside):,} of the actions' {outside.size:,} numbers lie outside their "
            f"bounds, and are clipped. The first is at "
            f"{table.place(row, names[place])}, whose bounds are {bounds}."
        )
    return code.encoded(raw), notes


def masks(
    table: Table, names: dict[str, list[str]], spaces: Spaces, raw: Array, chosen: Array
) -> Array | None:
    """From the mask's columns, or from the observation. Each must allow its row's action."""
    if names["mask"]:
        if len(names["mask"]) != spaces.mask_size:
            raise InputError(
                f"{table.label} has {len(names['mask'])} mask columns, but its actions have "
                f"{spaces.mask_size} values. Give the spaces with --env, or list the values in data.choices."
            )
        mask = np.stack([table.flags(name) for name in names["mask"]], axis=1)
    elif spaces.masks == "observed":
        mask = features(spaces, raw, np.arange(len(raw)), np.float32)[:, spaces.mask_features] != 0
    else:
        return None
    counts = spaces.action_counts
    allowed = np.take_along_axis(mask, chosen[:, : len(counts)].astype(np.int64) + offsets(counts), axis=1)
    choices = [name for name, own in zip(names["action"], raw_parts(spaces.action), strict=True) if own]
    for name, own in zip(choices, allowed.T, strict=True):
        table.refuse(~own, name, "is an action that the row's mask forbids.")
    return mask
