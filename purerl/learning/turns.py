"""From a game's steps to one player's turns.

A turn runs from a player's move until it is to move again, or its episode ends. Its reward is all that the
player got in that time. To that player, the others are part of the environment, so returns and advantages
are those of a single agent, and γ discounts once for each of its own turns.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from purerl.core.games import TERMINATED, Place, own_mask
from purerl.core.records import Array, Frozen, record, seal
from purerl.core.rollout import Rollout


@record
class OpenTurns:
    """For each environment, any turn of one player that a rollout left unfinished. The next one ends it."""

    is_open: Frozen
    observation: Frozen
    """The game's whole row, as it was when the player moved."""
    action: Frozen
    mask: Frozen
    memory: Frozen
    reward: Frozen
    """So far."""


def no_open_turns(shape: tuple[int, ...], *, features: int, parts: int, flags: int, memory: int) -> OpenTurns:
    return OpenTurns(
        is_open=np.zeros(shape, bool),
        observation=np.zeros((*shape, features)),
        action=np.zeros((*shape, parts)),
        mask=np.ones((*shape, flags), bool),
        memory=np.zeros((*shape, memory), np.float32),
        reward=np.zeros(shape),
    )


class Turns(NamedTuple):
    """A player's finished turns, by environment and then by time."""

    env: Array
    columns: Mapping[str, Array]
    """The fields of a `Rollout`, with a row for each turn. The observations are the game's whole rows."""


def turns_of(
    rollout: Rollout, before: OpenTurns, place: Place, *, parts: Array, memory: slice
) -> tuple[Turns, OpenTurns]:
    """For one seed's rollout `[time, env]`. `parts` and `memory` are the player's, of those of the whole."""
    (steps, envs), after = rollout.reward.shape, rollout.next_observation
    everything = np.ones((steps, envs, before.mask.shape[-1]), bool)
    mask, next_mask = (own_mask(place, each) for each in (rollout.mask, rollout.next_mask))
    nothing = np.zeros((steps, envs, 0), np.float32)
    held, next_held = (
        nothing if x is None else x[..., memory] for x in (rollout.memory, rollout.next_memory)
    )
    held = held * (rollout.observation[..., place.ending, None] == 0)

    # Time 0 stands for the turn that was left open, and time t for the rollout's step t − 1.
    moves = np.vstack(
        [before.is_open & (rollout.t[0] > 0), (rollout.observation[..., place.moves] > 0) & rollout.real]
    )
    closes = (after[..., place.moves] > 0) | (after[..., place.ending] > 0) | rollout.done
    times = np.where(np.vstack([np.zeros(envs, bool), closes]), np.arange(steps + 1)[:, None], steps + 1)
    env, start = moves.T.nonzero()
    end = np.minimum.accumulate(times[::-1])[::-1][start, env]  # the first that closes it, if any does

    paid = np.vstack([before.reward, after[..., place.reward], np.zeros(envs)]).T
    borders = (steps + 2) * env[:, None] + np.column_stack([start, np.minimum(end, steps) + 1])
    begun = {"reward": np.add.reduceat(paid.ravel(), borders.ravel())[::2]}
    for name, values in (
        ("observation", rollout.observation),
        ("action", rollout.action[..., parts]),
        ("mask", everything if mask is None else mask),
        ("memory", held),
    ):
        begun[name] = values[start - 1, env]
        begun[name][start == 0] = getattr(before, name)[env[start == 0]]

    is_open, last = end > steps, (end[end <= steps] - 1, env[end <= steps])
    ending = after[(*last, place.ending)]
    terminated = (ending == TERMINATED) | ((ending == 0) & rollout.terminated[last])
    finished = {name: values[~is_open] for name, values in begun.items()} | {
        "next_observation": after[last],
        "next_mask": (everything if next_mask is None else next_mask)[last],
        "next_memory": next_held[last],
        "terminated": terminated,
        "truncated": ~terminated & ((ending > 0) | rollout.done[last]),
    }
    left = {name: np.zeros_like(getattr(before, name)) for name in (*begun, "is_open")}
    for name, values in (begun | {"is_open": is_open}).items():
        left[name][env[is_open]] = values[is_open]
    return Turns(env[~is_open], finished), OpenTurns(**left)


def as_rollout(players: Sequence[Turns], envs: int, *, multiple: int = 1) -> Rollout:
    """Each player in each environment has a column. Short columns begin with idle steps, of no weight."""
    column = np.concatenate([turns.env + envs * n for n, turns in enumerate(players)])
    counts = np.bincount(column, minlength=envs * len(players))
    steps = counts.max() + -counts.max() % multiple
    time = np.arange(len(column)) - counts.cumsum()[column] + steps
    fields = {"idle": np.arange(steps)[:, None] < steps - counts}
    for name in players[0].columns:
        values = np.concatenate([turns.columns[name] for turns in players])
        is_flag = name in ("mask", "next_mask", "truncated")
        filler = values[0] if name == "observation" else is_flag  # statistics are taken about the first row
        fields[name] = np.full((steps, len(counts), *values.shape[1:]), filler, values.dtype)
        fields[name][time, column] = values
    unused = [] if fields["idle"].any() else ["idle"]
    unused += ["mask", "next_mask"] if fields["mask"].all() else []
    unused += [] if fields["memory"].size else ["memory", "next_memory"]
    return Rollout(**{name: seal(values) for name, values in fields.items() if name not in unused})
