"""From a table to a `Logged`."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from purerl.core.errors import InputError, suggestion
from purerl.core.logged import Logged
from purerl.core.records import Array, seal
from purerl.core.spaces import Columns, Spaces, plain, raw_parts
from purerl.core.stacks import named_arrays
from purerl.data import coding
from purerl.data.endings import Endings, find_endings
from purerl.data.formats import open_table
from purerl.data.inferring import action_space, needs_double, observation_space
from purerl.data.names import listed, roles
from purerl.data.table import Table
from purerl.experiments.data_config import DataConfig
from purerl.policies.actions import decoder

Texts = dict[str, tuple[str, ...]]


def read_data(config: DataConfig, columns: Any = None, spaces: Spaces | None = None) -> Logged:
    """Read `config.file`, or else `columns`: a mapping of columns, or a DataFrame.

    The table is checked against `spaces`, an environment's or a policy's. Without them they are inferred.
    """
    stored = spaces.columns if spaces else None
    table = open_table(config, columns, stored.action if stored else ())
    known = {"observation": stored.observation, "action": stored.action} if stored else {}
    names = roles(table.columns, config, known)
    _require_rows(table, names)
    given = spaces or table.spaces
    texts, alphabetical = _texts(table, names, config, given)
    if given is None:  # the numbers form one Box, before the texts
        places = np.argsort([name in texts for name in names["observation"]], kind="stable")
        for role in ("observation", "next_observation"):
            names[role] = [names[role][place] for place in places if names[role]]
    seen = _raw(table, names, "observation", texts, given)
    done = _raw(table, names, "action", texts, given)
    following = None
    if names["next_observation"]:
        following = _raw(table, names, "next_observation", texts, given)
    counts = [len(texts[name]) for name in names["observation"] if name in texts]
    spaces = given or Spaces(
        observation=observation_space(seen[:, : seen.shape[1] - len(counts)], counts),
        action=action_space(table, names, done, texts, config),
        masks="given" if names["mask"] else "none",
    )
    own = Columns(
        observation=tuple(names["observation"]),
        action=tuple(names["action"]),
        texts=tuple((name, texts[name]) for name in names["observation"] + names["action"] if name in texts),
        inferred=given is None,
        alphabetical=alphabetical,
    )
    spaces = replace(spaces, columns=stored or own)
    action, clipped = coding.actions(table, names["action"], spaces, done, config, given=given is not None)
    mask = coding.masks(table, names, spaces, seen, action)
    endings = find_endings(table, names, config, seen, following)
    order, dtype = endings.order, np.float64 if needs_double(seen) else np.float32
    last, has_final, resets = _finals(endings, seen, following)
    final = np.zeros((len(last), spaces.features), dtype)
    if following is not None:
        final[has_final] = coding.features(spaces, following, last[has_final], dtype)
    logged = Logged(
        spaces=spaces,
        observation=seal(coding.features(spaces, seen, order, dtype)),
        action=seal(action[order]),
        reward=seal(table.numbers(*names["reward"])[order].astype(np.float64)) if names["reward"] else None,
        borders=endings.borders,
        terminated=endings.terminated,
        final_observation=final,
        has_final=has_final,
        mask=None if mask is None else seal(mask[order]),
        probability=seal(_probability(table, names, spaces)[order]) if names["probability"] else None,
        notes=(*_understood(table, names, spaces), *clipped, *endings.notes, *resets),
    )
    if config.sha256 not in (None, sha256 := _sha256(logged)):
        raise InputError(
            f"{table.label} does not hold the data that data.sha256 stands for: its hash begins "
            f"{sha256[:12]}, not {config.sha256!s:.12}. Use the same table, or start a new run "
            "without data.sha256."
        )
    return replace(logged, sha256=sha256)


def _require_rows(table: Table, names: dict[str, list[str]]) -> None:
    if not (rows := len(table.columns[first := names["action"][0]])):
        raise InputError(f"{table.label} has no rows.")
    for name in (name for own in names.values() for name in own):
        if (length := len(table.columns[name])) != rows:
            raise InputError(
                f"{table.label}: the column {name!r} has {length:,} rows, but {first!r} has {rows:,}."
            )


def _texts(
    table: Table, names: dict[str, list[str]], config: DataConfig, given: Spaces | None
) -> tuple[Texts, bool]:
    """The values of each column of text, and whether any are ordered only by the alphabet."""
    columns, stored = names["observation"] + names["action"], given.columns if given else None
    parts: list[range | None] = [None] * len(columns)
    if given:
        coding.require_width(table, names["observation"], given.observation, "observation")
        coding.require_width(table, names["action"], given.action, "action")
        parts = raw_parts(given.observation) + raw_parts(given.action)
    asked = {plain(name): tuple(values) for name, values in config.choices.items()}
    if unknown := sorted(set(asked) - set(map(plain, columns))):
        raise InputError(
            f"data.choices: {unknown[0]!r} is no observation or action. {suggestion(unknown[0], columns)}"
        )
    kept = [dict(stored.texts).get(name) for name in stored.observation + stored.action] if stored else []
    following = dict(zip(names["observation"], names["next_observation"], strict=False))
    texts, alphabetical = Texts(), False
    for name, part, own in zip(columns, parts, kept or [None] * len(columns), strict=True):
        if own and (plain(name) in asked or table.is_text(name)):
            texts[name] = own
        elif plain(name) in asked:
            texts[name] = asked[plain(name)]
        elif table.is_text(name) and (part or not given):
            both = [name, following[name]] if name in following else [name]
            texts[name], alphabetical = coding.texts_of(table, both), True
            if given:
                raise InputError(
                    f"{table.label}: the column {name!r} holds text, where the spaces have numbers. List its "
                    "values in their numbers' order, as in "
                    f"--set data.choices.{name}={','.join(texts[name][:20])}"
                )
    return texts, alphabetical


def _raw(table: Table, names: dict[str, list[str]], role: str, texts: Texts, given: Spaces | None) -> Array:
    space = None if given is None else given.action if role == "action" else given.observation
    own = [texts.get(name) for name in names[role.removeprefix("next_")]]
    starts = [part.start if part else 0 for part in raw_parts(space)] if space else [0] * len(own)
    raw = coding.raw_numbers(table, names[role], own, starts, blanks=role == "next_observation")
    if space:
        coding.require_choices(table, names[role], space, raw)
    return raw


def _finals(endings: Endings, seen: Array, following: Array | None) -> tuple[Array, Array, list[str]]:
    """Each episode's last row, whether that says what it led to, and a note if it is not believed."""
    last = endings.order[endings.borders[1:] - 1]
    if following is None:
        return last, np.zeros(len(last), bool), []
    known = ~np.isnan(final := following[last]).any(axis=1)
    starts = seen[endings.order[endings.borders[1:-1]]]
    copied = np.append((final[:-1] == starts).all(axis=1), False)
    # Whole numbers, or a start that recurs, can be equal by chance.
    if not copied.any() or not (starts[copied[:-1]] % 1).any() or not copied[:-1][known[:-1]].all():
        return last, known, []
    note = "Each episode's last next observation is the start of the next episode, so it is not used."
    return last, known & ~copied, [note]


def _probability(table: Table, names: dict[str, list[str]], spaces: Spaces) -> Array:
    values = table.numbers(name := names["probability"][0]).astype(np.float64)
    table.refuse(values <= 0, name, "should be above 0, since the action was taken.")
    if not spaces.action_numbers:
        table.refuse(values > 1 + 1e-6, name, "is above 1, which no choice's probability is.")
    return values


def _understood(table: Table, names: dict[str, list[str]], spaces: Spaces) -> list[str]:
    used = {name for own in names.values() for name in own}
    unused = [name for name in table.columns if name not in used]
    notes = [f"These columns are not used: {listed(unused)}."] * bool(unused)
    if spaces.columns and spaces.columns.inferred:
        parts = list(zip(names["action"], raw_parts(spaces.action), strict=True))
        for kind, other, own in (
            ("choices", "number", [name for name, part in parts if part]),
            ("numbers", "choice", [name for name, part in parts if not part]),
        ):
            notes += [f"Read as {kind}: {listed(own)}. To change that, set data.action_kind={other}."] * bool(
                own
            )
    return notes


def _sha256(logged: Logged) -> str:
    """Of the arrays and of what their numbers stand for, but not of the columns' names."""
    code, columns = decoder(logged.spaces, 0), logged.spaces.columns
    texts = [list(map(plain, own)) for _, own in columns.texts] if columns else []
    hashed = hashlib.sha256(repr(texts).encode())
    bounds = np.array([code.low, code.high], np.float64).clip(-1e38, 1e38).astype(np.float32)
    for name, array in (("bounds", bounds), *named_arrays(logged)):
        hashed.update(f"{name}{array.shape}".encode())
        for start in range(0, len(array), 2**16):
            hashed.update((array[start : start + 2**16] + array.dtype.type(0)).tobytes())  # −0 becomes 0
    return hashed.hexdigest()
