"""The rules of a race, as pure functions.

The race has a clock of its own, on which each step of an entrant takes a fixed time. Evaluations are judged
in the order of that clock, and not as they arrive. So the real clock decides nothing but where a race ends.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import inf
from statistics import fmean, median, quantiles
from typing import Literal, NamedTuple

from purerl.core.numbers import Count, NonNegative, Whole
from purerl.core.records import settings
from purerl.experiments.experiment import Seed
from purerl.runs.race.recipes import Recipe

ENDLESS = 10**12
HEAD_START = 0.3
"""The first lane's, in seconds. The others need about so long to start their processes."""
CLEAR_GAIN = 0.02
"""A gain counts if it is this share of the range of the race's scores, and also a standard error."""
NEXT_SEED = 1000


@settings
class Mark:
    """One evaluation: its score, the standard error of that, and the mean length of its episodes."""

    step: Whole
    score: float
    error: float
    length: float
    excess: float = 0
    """How far it may be over its limits."""


@settings
class Entrant:
    """One ordinary run, as far as it has been judged."""

    recipe: Recipe
    seed: Seed
    lane: Whole
    start: NonNegative
    """On the race's clock."""
    pace: NonNegative
    """The seconds of each step, on that clock."""
    marks: tuple[Mark, ...] = ()
    steps: Whole = 0
    ending: Literal["stalled", "fell behind", "diverged", "did not fit"] | None = None

    def time_at(self, step: float) -> float:
        return self.start + self.pace * step

    @property
    def best(self) -> Mark:
        """One that keeps its limits comes first. Of equals, the later."""
        return max(reversed(self.marks), key=lambda mark: (-mark.excess, mark.score))


@settings
class Race:
    """All that has been decided in the race of one seed."""

    seed: Seed
    entrants: tuple[Entrant, ...] = ()
    clock: NonNegative = 0
    place: Whole = 0
    """How many recipes have been entered or passed over."""
    reached_by: Whole | None = None
    """The entrant whose latest evaluation met the target, and was confirmed."""

    @property
    def running(self) -> list[int]:
        return [number for number, each in enumerate(self.entrants) if each.ending is None]

    def with_entrant(self, number: int, entrant: Entrant) -> "Race":
        return replace(self, entrants=(*self.entrants[:number], entrant, *self.entrants[number + 1 :]))


@settings
class Rules:
    """What a race's settings come to."""

    recipes: tuple[Recipe, ...]
    lanes: Count
    step_seconds: NonNegative
    """The simulator's."""
    steps: Count | None = None
    """The budget, of which each lane has an equal share."""
    rounds: Count | None = None
    """How often each recipe is entered. Without it, a lane is always filled again."""


class News(NamedTuple):
    """How far an entrant has really come. If it has an `ending`, it had that after these steps."""

    steps: int
    marks: Sequence[Mark] = ()
    ending: Literal["reached", "spent", "diverged", "did not fit"] | None = None


def allowance(race: Race, rules: Rules, number: int) -> int:
    """An entrant's budget: what those before it have left of its lane's steps."""
    return _left_in(race.entrants[number].lane, race.entrants[:number], rules)


def _left_in(lane: int, before: Sequence[Entrant], rules: Rules) -> int:
    if rules.steps is None:
        return ENDLESS
    return max(1, rules.steps // rules.lanes - sum(each.steps for each in before if each.lane == lane))


def filled(race: Race, rules: Rules) -> Race:
    """The race with the next recipe in each empty lane."""
    while empty := set(range(rules.lanes)) - {race.entrants[number].lane for number in race.running}:
        turn, place = divmod(race.place, len(rules.recipes))
        all_failed = all(each.ending in ("diverged", "did not fit") for each in race.entrants)
        if (turn and all_failed) or (turn >= (rules.rounds or inf) and len(race.entrants) >= rules.lanes):
            break
        longest = max((mark.length for each in race.entrants for mark in each.marks), default=inf)
        race = replace(race, place=race.place + 1)
        if longest >= rules.recipes[place].shortest:
            race = _entered(race, rules, rules.recipes[place], lane=min(empty), turn=turn)
    return race


def _entered(race: Race, rules: Rules, recipe: Recipe, *, lane: int, turn: int) -> Race:
    """A recipe that comes again has a new seed, and twice the time for each time that it was dropped."""
    earlier = [each.ending for each in race.entrants if each.recipe.name == recipe.name]
    longer = 2 ** min(10, earlier.count("stalled") + earlier.count("fell behind"))
    cycle = min(longer * recipe.cycle, _left_in(lane, race.entrants, rules))
    entrant = Entrant(
        recipe=replace(recipe, cycle=cycle, patience=longer * recipe.patience),
        seed=(race.seed + NEXT_SEED * turn) % 2**32,
        lane=lane,
        start=race.clock or HEAD_START * bool(lane),
        pace=rules.step_seconds + recipe.seconds,
    )
    return race.with_entrant(len(race.entrants), entrant)


def judged(race: Race, rules: Rules, news: Mapping[int, News], *, is_closing: bool = False) -> Race:
    """The race after all the news that no entrant can still come before.

    A race that `is_closing` waits for nobody, drops nobody for its scores, and enters nobody.
    """
    while race.reached_by is None and race.running:
        turns = [_next_turn(race, number, news.get(number, News(0))) for number in race.running]
        time, number, is_known = min([turn for turn in turns if turn[2] or not is_closing] or turns)
        if not is_known:
            break
        race = _after_turn(replace(race, clock=time), rules, number, news[number], may_drop=not is_closing)
        race = race if is_closing else filled(race, rules)
    return race


def _new_marks(entrant: Entrant, news: News) -> list[Mark]:
    return [mark for mark in news.marks if not entrant.marks or mark.step > entrant.marks[-1].step]


def _next_turn(race: Race, number: int, news: News) -> tuple[float, int, bool]:
    """When the next thing happens to an entrant, or else the soonest that it can, and which of the two."""
    entrant = race.entrants[number]
    if marks := _new_marks(entrant, news):
        return entrant.time_at(marks[0].step), number, True
    if news.ending == "spent":
        return inf, number, False
    return entrant.time_at(news.steps), number, news.ending is not None


def _after_turn(race: Race, rules: Rules, number: int, news: News, *, may_drop: bool) -> Race:
    entrant = race.entrants[number]
    if marks := _new_marks(entrant, news):
        entrant = replace(entrant, marks=(*entrant.marks, marks[0]), steps=marks[0].step)
        race = race.with_entrant(number, entrant)
    if news.ending == "reached" and len(marks) <= 1:
        return replace(race, reached_by=number)
    if not marks:
        assert news.ending in ("diverged", "did not fit")
        return race.with_entrant(number, replace(entrant, steps=news.steps, ending=news.ending))
    leaves_enough = allowance(race, rules, number) >= 1.5 * entrant.steps
    if may_drop and leaves_enough and entrant.steps >= entrant.recipe.patience:
        return race.with_entrant(number, replace(entrant, ending=_verdict(race, number)))
    return race


def _verdict(race: Race, number: int) -> Literal["stalled", "fell behind"] | None:
    """An entrant goes on while it gains, and would catch up with the leader by gaining as much once more."""
    entrant, first, gain = race.entrants[number], leader(race), gain_of(race, number)
    assert first is not None
    if gain == 0:
        return "stalled"
    ahead = race.entrants[first].best
    return "fell behind" if not ahead.excess and entrant.best.score + gain < ahead.score else None


def gain_of(race: Race, number: int) -> float:
    """What the second half of an entrant's run added to its best or its usual score, if that is clear.

    Only evaluations within the limits count. Until it has one in each half, it gains by nearing them.
    """
    entrant = race.entrants[number]
    first = [mark for mark in entrant.marks if mark.step <= entrant.steps / 2]
    if not first or not (second := entrant.marks[len(first) :]):
        return inf
    early, late = [x.score for x in first if not x.excess], [x for x in second if not x.excess]
    if not early or not late:
        before, now = (fmean(mark.excess for mark in each) for each in (first[len(first) // 2 :], second))
        return inf if late or now < (1 - CLEAR_GAIN) * before else 0
    usual = fmean(mark.score for mark in late) - fmean(early[len(early) // 2 :])
    gain = max(max(mark.score for mark in late) - max(early), usual)
    return gain if gain > max(_least_gain(race), median(mark.error for mark in late)) else 0


def _least_gain(race: Race) -> float:
    scores = [mark.score for each in race.entrants for mark in each.marks]
    return CLEAR_GAIN * (max(scores) - quantiles(scores * 2, method="inclusive")[0])


def leader(race: Race) -> int | None:
    """The entrant with the best evaluation. One with a memory is harder to use, so it must lead clearly."""

    def merit(number: int) -> tuple[float, float]:
        entrant = race.entrants[number]
        has_memory = entrant.recipe.preset == "ppo-memory"
        best = entrant.best
        return -best.excess, best.score - has_memory * max(_least_gain(race), best.error)

    return max((number for number, each in enumerate(race.entrants) if each.marks), key=merit, default=None)


def choice(race: Race) -> tuple[int, Mark] | None:
    """The entrant and the evaluation whose policy the race hands over."""
    if race.reached_by is not None:
        return race.reached_by, race.entrants[race.reached_by].marks[-1]
    return None if (first := leader(race)) is None else (first, race.entrants[first].best)
