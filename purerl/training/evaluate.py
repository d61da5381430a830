"""Scoring a policy."""

from collections import deque
from collections.abc import Iterator, Sequence
from itertools import repeat

import numpy as np

from purerl.core.agent import Behaviour
from purerl.core.keys import derive, episode_seeds
from purerl.core.records import Array, settings
from purerl.core.simulator import Simulator, SlotError
from purerl.training.collect import noise_stream
from purerl.training.episodes import ALL, Episodes, Which


@settings
class Score:
    """One policy's evaluation episodes."""

    returns: tuple[float, ...]
    lengths: tuple[int, ...]
    cut: int
    """How many episodes reached `eval.max_steps` without ending."""
    info: tuple[tuple[str, float, float], ...] = ()
    """The name, mean and deviation of each logged `info` value that the environment gave."""

    @property
    def mean_return(self) -> float:
        return float(np.mean(self.returns))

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


def play(
    simulator: Simulator, policy: Behaviour, seeds: Array, numbers: Array, *, max_steps: int, sample: bool
) -> Iterator[tuple[Episodes, Array]]:
    """Play evaluation episodes `numbers` for a stack of policies, one for each of `seeds`.

    After the reset and after every step, it yields the episodes and which of them go on.
    """
    now = Episodes.unstarted(simulator, episode_seeds(seeds, -1 - numbers), policy.spaces)
    key = derive(seeds, "evaluate", int(numbers[0]))
    noises = (
        noise_stream(policy, key, steps=max_steps, envs=len(numbers)) if sample else repeat(None, max_steps)
    )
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


def score(
    simulator: Simulator,
    policy: Behaviour,
    seeds: Array,
    *,
    episodes: int,
    at_once: int,
    max_steps: int,
    sample: bool = False,
    info: Sequence[str] = (),
) -> list[Score]:
    """Score a stack of policies, in a simulator with `at_once` slots for each."""
    columns = []
    for first in range(0, episodes, at_once):
        numbers = np.arange(first, min(first + at_once, episodes))
        [(now, cut)] = deque(play(simulator, policy, seeds, numbers, max_steps=max_steps, sample=sample), 1)
        told = np.array([now.info(row, info) for row in range(cut.size)], float).reshape(cut.size, len(info))
        columns.append(np.column_stack([now.total, now.age, cut, told]).reshape(len(seeds), len(numbers), -1))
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
        for total, age, cut, *told in np.concatenate(columns, axis=1).mT
    ]
