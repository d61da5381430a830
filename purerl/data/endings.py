"""The order of a table's rows, and where and how its episodes end."""

from typing import NamedTuple

import numpy as np

from purerl.core.records import Array
from purerl.core.spaces import plain
from purerl.data.names import ANY_ENDING, COUNTERS
from purerl.data.table import Table
from purerl.experiments.data_config import DataConfig

SHORTEST_LIMIT = 20
"""Shorter episodes of one length are more likely a game's own than a time limit's."""


class Endings(NamedTuple):
    order: Array
    """The table's rows, by episode and then by time."""
    borders: Array
    terminated: Array
    notes: list[str]


def find_endings(
    table: Table, names: dict[str, list[str]], config: DataConfig, seen: Array, following: Array | None
) -> Endings:
    """`seen` are the rows' raw observations, and `following` their next ones, with NaN for none."""
    rows, notes = len(seen), list[str]()
    episode, clock, ended_by, cut_by = (
        next(iter(names[role]), "") for role in ("episode", "order", "terminated", "truncated")
    )
    ids = table.identities(episode) if episode else np.zeros(rows, np.int8)
    moments = table.moments(clock, config.time_format) if clock else None
    # With no episodes, a count that starts again begins one. Sorting by it would shuffle them together.
    restarts = moments is not None and not episode and _starts_again(moments, clock)
    order = np.lexsort((ids,) if moments is None or restarts else (moments, ids))
    last = np.append(ids[order][1:] != ids[order][:-1], True)
    ended, cut = (table.flags(name)[order] if name else np.zeros(rows, bool) for name in (ended_by, cut_by))

    def tell(which: Array, name: str, what: str) -> None:
        if count := np.count_nonzero(which):
            times = "once, at" if count == 1 else f"{count:,} times, first at"
            notes.append(f"{what}. That happens {times} {table.place(order[which.argmax()], name)}.")

    if plain(cut_by) == "episode_terminals":
        last |= cut
    if episode or plain(cut_by) == "episode_terminals":
        early = ended & ~last
        doubled = early & np.roll(ended & last, -1)
        if np.array_equal(early, doubled) and not ended.all():
            tell(
                early,
                ended_by,
                "An ending is flagged on an episode's last two rows, and only the last counts",
            )
            ended &= last
        tell(ended & ~last, ended_by, "An episode goes on after it terminated, so a new one begins there")
    last |= ended | cut
    if moments is not None:
        distance = np.append(np.diff(moments[order]), np.inf)
        if restarts:
            tell((distance <= 0) & ~last, clock, "The count starts again, so the episode is cut there")
            last |= distance <= 0
        advice = "Remove one, or name what tells them apart with data.episode or data.order."
        table.refuse(
            _unsorted(np.roll((distance == 0) & ~last, 1), order),
            clock,
            f"occurs twice in one episode. {advice}",
        )
        gaps = _gaps(distance, last, clock, config)
        if config.max_gap is None and np.count_nonzero(gaps) > max(2, np.count_nonzero(~last) / 4):
            advice = "Set data.max_gap to the longest distance that is still one step, or to 0 for any."
            table.refuse(
                _unsorted(gaps, order),
                clock,
                f"is followed by a gap, and the rows are unevenly spaced. {advice}",
            )
        tell(gaps, clock, "A gap follows a row, so the episode is cut there")
        last |= gaps
    if following is not None:
        jumps = np.zeros(rows, bool)
        for now, then in zip(seen.T, following.T, strict=True):
            now, then = np.roll(now[order], -1).astype(float), then[order]
            jumps |= np.abs(now - then) > 1e-6 * np.abs(now) + 1e-4 * now.std()
        what = "A next observation is not the next row's observation, so the episode is cut there"
        tell(jumps & ~last, names["next_observation"][0], what)
        last |= jumps
    borders = np.append(0, np.flatnonzero(last) + 1)
    terminated, lengths, limit = ended[last], np.diff(borders), config.time_limit
    if limit is None and config.terminated is None and plain(ended_by) in ANY_ENDING and not cut_by:
        limit = _time_limit(lengths)
    if limit and (count := np.count_nonzero(terminated & (lengths == limit))):
        terminated = terminated & (lengths != limit)
        notes.append(
            f"{count:,} episodes that {ended_by!r} ends have exactly {limit:,} steps, so they count as "
            "cut by a time limit. If they ended for good, set data.time_limit=0."
        )
    if not episode and len(lengths) == 1:
        notes.append("The table names no episodes, so it is one. If it holds several, set data.episode.")
    if not ended_by:
        notes.append("The table has no column 'terminated', so every episode counts as cut short.")
    return Endings(order, borders, terminated, notes)


def _unsorted(flags: Array, order: Array) -> Array:
    """Flags of the sorted rows, in the table's own order."""
    own = np.empty_like(flags)
    own[order] = flags
    return own


def _starts_again(moments: Array, name: str) -> bool:
    counts = plain(name) in COUNTERS or 0 <= moments.min() <= 1
    returns = np.count_nonzero(np.diff(moments) < 0) or plain(name) in COUNTERS
    return bool(counts and returns and np.count_nonzero(moments == moments.min()) > 1)


def _gaps(distance: Array, last: Array, name: str, config: DataConfig) -> Array:
    if config.max_gap == 0 or last.all():
        return np.zeros_like(last)
    usual = np.quantile(distance[~last], 0 if plain(name) in COUNTERS else 0.5, method="lower")
    return np.asarray(~last & (distance > (config.max_gap or 1.5 * usual)))


def _time_limit(lengths: Array) -> int:
    """Episodes pile up at a time limit: none is longer, and few are just shorter."""
    longest = int(lengths.max())
    reach, near = np.count_nonzero(lengths == longest), np.count_nonzero(lengths >= 0.9 * longest)
    return longest if longest >= SHORTEST_LIMIT and reach >= 2 and reach > near / 2 else 0
