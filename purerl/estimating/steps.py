"""The rows that an estimate is made from, and what the policy would do in each."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.logged import Logged
from purerl.core.records import Array
from purerl.policies.actions import decoder

MOST_ROWS, MOST_CELLS = 40_000, 30_000_000
STRETCH, LONGEST = 1_000, 10_000
"""A longer episode is judged in stretches: of the first length if no episode terminates, else the second."""
AT_ONCE = 2_048


class Steps(NamedTuple):
    """Whole stretches of a log. A stretch is an episode, unless that is very long."""

    observation: Array
    action: Array
    reward: Array
    mask: Array | None
    probability: Array | None
    time: Array
    """`[rows]`: the steps since the stretch began."""
    left: Array
    """`[rows]`: the steps that a policy has from here to the stretch's horizon, with this one."""
    last: Array
    """`[rows]`: the stretch ends here."""
    terminated: Array
    per_episode: float
    """How many stretches the log has for each of its episodes."""

    @property
    def starts(self) -> Array:
        return np.flatnonzero(self.time == 0)

    @property
    def cut(self) -> Array:
        """What followed is not known. An ending at the horizon counts, as it may be a time limit."""
        return np.asarray(self.last & (~self.terminated | (self.left == 1)))

    @property
    def horizon(self) -> int:
        return int(self.left.max())

    def with_a_next(self) -> Iterator[Array]:
        """For each time in turn, the rows that another follows."""
        rows = self.starts
        while len(rows := rows[~self.last[rows]]):
            yield rows
            rows = rows + 1


def steps_of(logged: Logged, generator: np.random.Generator, horizon: int | None = None) -> Steps:
    """All of a log, or stretches drawn from a large one.

    A stretch that was cut has its own length as its horizon. One that terminated has `horizon`, which is at
    least the longest length in the log.
    """
    assert logged.reward is not None
    longest = LONGEST if logged.terminated.any() else STRETCH
    pieces = -(-logged.lengths // longest)
    episode, piece = _numbered(pieces)
    first, end = (
        logged.borders[episode] + logged.lengths[episode] * (piece + k) // pieces[episode] for k in (0, 1)
    )
    lengths, terminated = end - first, logged.terminated[episode] & (piece == pieces[episode] - 1)
    horizons = np.where(terminated, max(lengths.max(), min(horizon or 0, longest)), lengths)
    most = min(MOST_ROWS, MOST_CELLS // logged.spaces.features)
    count = max(1, len(first) * most // logged.rows)
    kept = np.sort(generator.choice(len(first), min(count, len(first)), replace=False))
    place, time = _numbered(lengths[kept])
    stretch = kept[place]
    rows, last = first[stretch] + time, time == lengths[stretch] - 1
    return Steps(
        observation=logged.observation[rows],
        action=logged.action[rows],
        reward=logged.reward[rows],
        mask=None if logged.mask is None else logged.mask[rows],
        probability=None if logged.probability is None else logged.probability[rows],
        time=time,
        left=horizons[stretch] - time,
        last=last,
        terminated=last & terminated[stretch],
        per_episode=len(first) / logged.episodes,
    )


def _numbered(sizes: Array) -> tuple[Array, Array]:
    """For groups of these sizes in a row: each member's group, and its place in that group."""
    group = np.repeat(np.arange(len(sizes)), sizes)
    return group, np.arange(len(group)) - (sizes.cumsum() - sizes)[group]


def memories(policy: Behaviour, steps: Steps) -> Array:
    """`[rows, memory_size]`: the memory that would meet each row, had the policy taken the logged actions."""
    memory, action = np.zeros((len(steps.time), policy.memory_size), np.float32), steps.action
    if not policy.memory_size:
        return memory
    if levels := getattr(policy, "levels", 0):  # it remembers a number as the nearest of its levels
        action = decoder(policy.spaces, levels).encoded(
            decoder(policy.spaces, 0)(action).reshape(action.shape)
        )
    for rows in steps.with_a_next():
        after = policy.remembered(memory[rows], steps.observation[rows], action[rows])
        memory[rows + 1] = policy.rewarded(after, steps.reward[rows])
    return memory


def proposal(policy: Behaviour, steps: Steps, memory: Array, generator: np.random.Generator | None) -> Array:
    """`[rows, parts]`: the policy's greedy action in each row, or with a `generator` a drawn one."""
    as_logged, actions = decoder(policy.spaces, 0).encoded, []
    for rows in (slice(start, start + AT_ONCE) for start in range(0, len(memory), AT_ONCE)):
        seen, mask = steps.observation[rows], None if steps.mask is None else steps.mask[rows]
        noise = None if generator is None else policy.noise(generator, (1, len(seen)))[0]
        action, _ = policy.step(memory[rows], seen, noise=noise, mask=mask)
        actions.append(as_logged(policy.for_env(action).reshape(len(seen), -1)))
    return np.concatenate(actions)
