"""Scoring a policy."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import Any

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

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns)) if self.returns else np.nan

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        """What a notebook shows."""
        spread = f" (s.d. {np.std(self.returns):.5g})" if self.returns else ""
        printer.text(f"A mean return of {self.mean_return:.5g}{spread} over {len(self.returns)} episodes")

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
    skip: int = 0,
    sample: bool = False,
    info: Sequence[str] = (),
) -> Array:
    """`[seed, episode, column]`: each episode's return, its length, whether it was cut, and its `info`.

    The simulator has `at_once` slots for each policy of the stack. The first `skip` episodes are only begun,
    which moves on an environment that counts them.
    """
    for number in range(skip if at_once == 1 else 0):
        next(play(simulator, policy, seeds, np.array([number]), max_steps=max_steps, sample=False))
    columns = []
    for first in range(skip, skip + episodes, at_once):
        numbers = np.arange(first, min(first + at_once, skip + episodes))
        [(now, cut)] = deque(play(simulator, policy, seeds, numbers, max_steps=max_steps, sample=sample), 1)
        told = np.array([now.info(row, info) for row in range(cut.size)], float).reshape(cut.size, len(info))
        columns.append(np.column_stack([now.total, now.age, cut, told]).reshape(len(seeds), len(numbers), -1))
    return np.concatenate(columns, axis=1)


def scores_of(tallies: Array, info: Sequence[str] = ()) -> list[Score]:
    """Each seed's score, from a `tally`."""
    return [
        Score(
            returns=tuple(total),
            lengths=tuple(age),
            cut=int(cut.sum()),
            info=tuple(
                (name, np.nanmean(x), np.nanstd(x))
                for name, x in zip(info, told, strict=True)
                if np.isfinite(x).any()
            ),
        )
        for total, age, cut, *told in tallies.mT
    ]


def score(
    simulator: Simulator, policy: Behaviour, seeds: Array, *, info: Sequence[str] = (), **rules: Any
) -> list[Score]:
    """Score a stack of policies, under the `rules` of `tally`."""
    return scores_of(tally(simulator, policy, seeds, info=info, **rules), info)
