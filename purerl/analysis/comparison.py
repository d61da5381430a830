"""Which of several groups of seeds is best, and how sure that is."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Protocol

import numpy as np

from purerl.analysis.statistics import FEWEST_SEEDS, bootstrap, iqm, p_value, probability_better
from purerl.core.records import settings
from purerl.system.text import Readable, Summary, score_text


class Seeds(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def returns(self) -> tuple[float, ...]: ...


@settings
class Ranked:
    """The interquartile mean of one run's final returns, with its 95% bootstrap interval."""

    name: str
    iqm: float
    low: float
    high: float
    returns: tuple[float, ...]


@settings
class Pair:
    """The chance that a seed of `a` beats a seed of `b`, and the two-sided p-value of that."""

    a: str
    b: str
    probability: float
    p_value: float

    @property
    def is_clear(self) -> bool:
        """Whether `a` is better by more than chance."""
        return self.probability > 0.5 and self.p_value < 0.05


@settings
class Comparison(Readable):
    """What `compare` found."""

    groups: tuple[Ranked, ...]
    pairs: tuple[Pair, ...]
    verdict: str
    notes: tuple[str, ...] = ()

    @property
    def ranking(self) -> list[Ranked]:
        return _ranked(self.groups)

    def summary(self) -> Summary:
        rows = []
        for group in self.ranking:
            interval = f"{score_text(group.low)} to {score_text(group.high)}"
            seeds = len(group.returns)
            rows.append([group.name, str(seeds), score_text(group.iqm), interval if seeds > 1 else "none"])
        return Summary(["run", "seeds", "IQM", "95% interval"], rows, [*self.notes, self.verdict])


def compare_returns(
    returns: Mapping[str, Sequence[float]], notes: Sequence[str] = (), *, every_pair: bool = True
) -> Comparison:
    """Without `every_pair`, only the leader is set against the others."""
    groups = []
    for name, values in returns.items():
        middle, low, high = bootstrap(iqm, np.array(values))
        groups.append(Ranked(name=name, iqm=middle, low=low, high=high, returns=tuple(values)))
    ranked = _ranked(groups)
    pairs = [pair_of(a, b) for a, b in combinations(ranked, 2) if every_pair or a is ranked[0]]
    return Comparison(
        groups=tuple(groups), pairs=tuple(pairs), verdict=_verdict(ranked, pairs), notes=tuple(notes)
    )


def _ranked(groups: Sequence[Ranked]) -> list[Ranked]:
    return sorted(groups, key=lambda group: -group.iqm)


def pair_of(a: Seeds, b: Seeds) -> Pair:
    x, y = np.array(a.returns), np.array(b.returns)
    return Pair(a=a.name, b=b.name, probability=probability_better(x, y), p_value=p_value(x, y))


def _verdict(ranked: Sequence[Ranked], pairs: Sequence[Pair]) -> str:
    leader, fewest = ranked[0], min(len(group.returns) for group in ranked)
    if not pairs:
        return f"{leader.name} scores {score_text(leader.iqm)}; there is no second run to compare it with."
    if fewest < FEWEST_SEEDS:
        return f"Too few seeds to tell: a run has {fewest}, and each needs {FEWEST_SEEDS} or more (--seeds)."
    # To be best it has to beat every rival, so the weakest of its cases decides.
    closest = max(pairs[: len(ranked) - 1], key=lambda pair: (pair.probability <= 0.5, pair.p_value))
    odds = f"its seeds beat those of {closest.b} with probability {closest.probability:.2f}"
    odds += f" (p = {closest.p_value:.2g})"
    if closest.is_clear:
        return f"{leader.name} is {'better' if len(ranked) == 2 else 'best'}: {odds}."
    if closest.probability == 0.5:
        return f"Too close to call: {leader.name} and {closest.b} each win as often as the other."
    return f"Too close to call: {leader.name} leads, but {odds}, which could be chance."
