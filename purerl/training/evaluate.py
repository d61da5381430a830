"""Scoring a policy."""

from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any
from zlib import crc32

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.keys import derive, episode_seeds
from purerl.core.records import Array, settings
from purerl.core.simulator import Simulator, SlotError
from purerl.training.collect import noise_stream
from purerl.training.episodes import ALL, Episodes, Which


@settings
class Score:
    """One policy's evaluation episodes. `mean_return` is their mean."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    cut: int
    """How many episodes reached `eval.max_steps` without ending."""
    info: tuple[tuple[str, float, float], ...] = ()
    """The name, mean and deviation of each logged `info` value that the environment gave."""
    checksums: tuple[int, ...] = ()
    """One for each episode, of its observations and its return."""
    by_chance: bool = False
    """Episodes that began alike went differently, and in no fixed order. So they are independent draws, as
    of a die, even where they are equal. Otherwise an equal one is the same episode played again."""
    repeated: int = 0
    """For a run's best policy, how many episodes were the same as one that chose it."""

    @property
    def distinct(self) -> int | None:
        """How many of the episodes differ from each other. None for a score that an older purerl stored."""
        return len(set(self.checksums)) if self.checksums else None

    @property
    def has_repeats(self) -> bool:
        return len(set(self.checksums)) < len(self.checksums)

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns)) if self.returns else np.nan

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """What a notebook shows."""
        spread = f" (s.d. {np.std(self.returns):.5g})" if self.returns else ""
        printer.text(f"A mean return of {self.mean_return:.5g}{spread} over {len(self.returns)} episodes")
        printer.text(f", {self.distinct} distinct" * self.has_repeats)

    def summary(self, info: Sequence[str]) -> dict[str, float | None]:
        """The columns of `evaluations.csv`."""
        row: dict[str, float | None] = {
            "eval_return": self.mean_return,
            "eval_return_std": float(np.std(self.returns)),
        }
        row |= {"eval_length": float(np.mean(self.lengths)), "eval_cut": self.cut}
        told = {name: (mean, std) for name, mean, std in self.info}
        for name in info:
            row[f"eval_{name}"], row[f"eval_{name}_std"] = told.get(name, (None, None))
        return row


def falls_far_below(score: Score, training: Sequence[float]) -> bool:
    """Whether a score is lower than these training returns by a quarter, and by more than chance."""
    if len(training) < 2:
        return False
    trained = float(np.mean(training))
    gap, size = trained - score.mean_return, max(abs(trained), abs(score.mean_return))
    chance = 2 * np.std(training, ddof=1) * (1 / len(training) + 1 / len(score.returns)) ** 0.5
    return bool(gap > max(size / 4, chance))


def has_not_improved(
    score: Score, earliest: Sequence[float], recent: Sequence[float], *, episodes: int
) -> bool:
    """Whether neither the score nor the last quarter of training clearly beats the first quarter.

    With fewer than 20 training episodes, nothing can be said.
    """
    if episodes < 20 or len(earliest) < 2:
        return False
    first = np.array(earliest[: episodes // 4])
    for later in map(np.array, (list(recent)[-(episodes // 4) :], score.returns)):
        error = (first.var(ddof=1) / len(first) + later.var() / max(len(later) - 1, 1)) ** 0.5
        if later.mean() - first.mean() > 3 * error:
            return False
    return True


def may_be_idle(score: Score, earliest: Sequence[float]) -> bool:
    """Whether every episode runs as long as the others, and all earn nearly the same, or nearly nothing.

    That is how a policy plays which has only learned to spare the cost of its actions.
    """
    gain = score.mean_return - np.mean(earliest)
    return bool(np.ptp(score.lengths) == 0 and min(np.std(score.returns), abs(score.mean_return)) < gain / 30)


def beats(score: Score, other: Score, *, errors: float) -> bool:
    """Whether a score is ahead of another on the same episodes, by more than so many standard errors."""
    leads = np.subtract(score.returns, other.returns)
    return bool(leads.mean() > errors * leads.std() / max(len(leads) - 1, 1) ** 0.5)


def play(
    simulator: Simulator, policy: Behaviour, seeds: Array, numbers: Array, *, max_steps: int, sample: bool
) -> Iterator[tuple[Episodes, Array]]:
    """Play evaluation episodes `numbers` for a stack of policies, one for each of `seeds`.

    After the reset and after every step, it yields the episodes and which of them go on.
    """
    own_seeds = episode_seeds(seeds, -1 - numbers)
    now = Episodes.unstarted(simulator, np.arange(own_seeds.size), own_seeds, policy)
    # Each episode has its own noise, so it goes the same way however many are played beside it.
    drawn = noise_stream(policy, derive(seeds[:, None], "evaluate", numbers), steps=max_steps, envs=1)
    noises = (each.reshape((*own_seeds.shape, -1)) for each in drawn) if sample else repeat(None, max_steps)
    playing = np.ones(now.slots.size, bool)
    live: Which = ALL
    try:
        now.reset(ALL)
        yield now, playing
        for noise in noises:
            _, terminated, truncated = now.step(live, policy.for_env(now.choose(policy, noise)[live]))
            if np.count_nonzero(done := terminated | truncated):
                playing[live] = ~done
                live = playing.nonzero()[0]
            yield now, playing
            if not np.count_nonzero(playing):
                return
    except SlotError as error:
        member, env = divmod(error.slot, len(numbers))
        name = f"Environment {env} of seed {seeds[member]}"
        raise error.placed(name, now.age[error.slot], "during evaluation") from error


def tally(
    simulator: Simulator,
    policy: Behaviour,
    seeds: Array,
    *,
    episodes: int,
    max_steps: int,
    at_once: int = 1,
    first: int = 0,
    sample: bool = False,
    info: Sequence[str] = (),
) -> Array:
    """`[seed, episode, column]`: each episode's return, length, whether it was cut, checksums and `info`.

    The checksums are of the whole episode and of its first observation. The episodes are numbered from
    `first`. The simulator has `at_once` slots for each policy of the stack.
    """
    columns = []
    for start in range(first, first + episodes, at_once):
        numbers = np.arange(start, min(start + at_once, first + episodes))
        checksums = [0] * (len(seeds) * len(numbers))
        stepped, openings = list(range(len(checksums))), list[int]()
        for now, playing in play(simulator, policy, seeds, numbers, max_steps=max_steps, sample=sample):
            for row in stepped:
                checksums[row] = crc32(now.observation[row].data, checksums[row])
            stepped, openings = playing.nonzero()[0].tolist(), openings or checksums.copy()
        checksums = [crc32(total.tobytes(), each) for total, each in zip(now.total, checksums, strict=True)]
        told = np.array([now.info(row, info) for row in range(playing.size)], float).reshape(
            playing.size, len(info)
        )
        table = np.column_stack([now.total, now.age, playing, checksums, openings, told])
        columns.append(table.reshape(len(seeds), len(numbers), -1))
    return np.concatenate(columns, axis=1)


def _by_chance(checksums: Array, openings: Array) -> bool:
    distinct = len(set(checksums))
    return len(set(openings)) < distinct and not np.array_equal(checksums[distinct:], checksums[:-distinct])


def scores_of(tallies: Array, info: Sequence[str] = ()) -> list[Score]:
    """Each seed's score, from a `tally`."""
    return [
        Score(
            returns=tuple(total),
            lengths=tuple(age),
            cut=int(cut.sum()),
            checksums=tuple(checksums),
            by_chance=_by_chance(checksums, openings),
            info=tuple(
                (name, np.nanmean(x), np.nanstd(x))
                for name, x in zip(info, told, strict=True)
                if np.isfinite(x).any()
            ),
        )
        for total, age, cut, checksums, openings, *told in tallies.mT
    ]
