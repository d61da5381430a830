"""Finding out, in a few dozen steps, how an environment behaves: before any training depends on it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from statistics import median
from typing import Any, Literal, TypeAlias

import numpy as np

from purerl.core.errors import InputError, RunError
from purerl.core.keys import generators
from purerl.core.records import settings
from purerl.core.simulator import SlotError, VoidStep
from purerl.core.spaces import Space
from purerl.envs.adapters.checked import Checked
from purerl.envs.adapters.values import is_wider
from purerl.envs.attributes import CONTAINERS, fingerprint, layers, places, remember, rewind
from purerl.envs.games.trial import competes, is_open
from purerl.envs.own_files import contents, still_written, truncations
from purerl.policies.random_policy import RandomPolicy

STEPS = 16
MOST_STEPS, MOST_SECONDS = 1000, 2.0
"""Where it matters what happens as an episode ends, the script goes on until one does, within these."""
PATIENCE_SECONDS = 10
ONE_COPY = "env.copies=1"
Copies: TypeAlias = Literal[
    "independent", "shared", "different", "only one", "stuck", "overwriting", "not tried"
]
TROUBLE = {
    "shared": "Copies of this environment share state, so that one's steps change another's.",
    "different": "Each copy of this environment is another problem, and no seed of purerl's reaches the "
    "choice. Seed it in the constructor, so that a later `eval` gets the same problem.",
    "only one": "A second copy of this environment cannot be made while the first is open.",
    "stuck": "This environment hangs or crashes once a second copy is open beside the first.",
    "overwriting": "Copies of this environment overwrite a file that each of them writes.",
}


@settings
class Habits:
    """What a short trial showed of an environment."""

    masks: bool = False
    """It gives action masks."""
    double: bool = False
    """Its observations come with more digits than their space's dtype holds."""
    draws: bool = False
    """It uses generators that the seed of its `reset` does not reach."""
    repeats: bool = True
    """The same seed and actions gave the same steps twice in a row."""
    carried: tuple[str, ...] = ()
    """Attributes that keep changing from one episode to the next."""
    leftovers: tuple[str, ...] = ()
    """Attributes that a step sets anew, so that their value at a reset means nothing."""
    copies: Copies = "not tried"
    detail: str = ""
    """What went wrong with a second copy."""
    rewound: tuple[str, ...] = ()
    """With one copy: the attributes which, once put back, made it repeat the steps of a new copy."""
    overwrites: tuple[str, ...] = ()
    """With one copy: the files that it writes, and that start anew each time it is opened."""
    reset_seconds: float = 0.0
    step_seconds: float = 0.0
    """The median, or 0 before any trial."""
    is_open: bool = False
    """In a game of turns, the players see all that there is."""
    competes: bool = False
    """In a game, what one player gains another loses."""

    @property
    def forgets(self) -> bool:
        """Whether the trial showed that an episode does not depend on those before it."""
        return self.step_seconds > 0 and self.repeats and not self.carried


def refuse_normalisers(env: Any) -> None:
    """Running statistics stay behind in the environment, so every other copy would see other numbers."""
    holders = [type(layer) for layer in layers(env) if getattr(layer, "_update_running_mean", True)]
    names = [kind.__name__ for holder in holders for kind in holder.__mro__]
    found = [name for name in names if name in ("NormalizeObservation", "NormalizeReward")]
    if len(holders) == len(layers(env)):
        found += [place.name for place in places(env) if place.key in ("obs_rms", "return_rms", "ret_rms")]
    if found:
        raise InputError(
            f"Remove {found[0]} from the environment. Its statistics would be lost, and the policy would "
            "fail without them. purerl normalises observations and rewards itself, and stores that with the "
            "policy."
        )


def find_habits(
    open_one: Callable[[], AbstractContextManager[Checked]],
    declared: Space,
    *,
    copies: Literal[1, "many"] | None,
    watch_files: bool,
) -> Iterator[Habits]:
    """Play one script twice on one copy, then on a second copy while the first goes on beside it.

    It yields twice: what holds if the rest never ends, and then all that it found.
    """
    with truncations(watch=watch_files) as truncated, open_one() as first:
        refuse_normalisers(first.envs[0])
        trial = _Trial(first, declared)
        try:
            habits, script, written = _try_first(trial, truncated, is_alone=copies == 1)
        except SlotError:  # training meets the same fault, and says where
            habits, script, written = Habits(masks=trial.masks, double=trial.double, draws=True), [], set()
        if (game := first.spaces.game) and script:
            with suppress(SlotError):
                habits = replace(habits, competes=competes(first))
                habits = replace(habits, is_open=game.is_open is None and is_open(first))
        tries_a_second = copies is None and bool(script)
        yield replace(habits, copies="stuck") if tries_a_second else habits
        if tries_a_second:
            verdict, detail = _try_second(open_one, trial, script, written, repeats=habits.repeats)
            habits = replace(habits, copies=verdict, detail=detail)
    if copies == 1 and written:
        with truncations() as truncated, open_one() as again, suppress(SlotError):
            next(_Trial(again, declared).play())
        habits = replace(habits, overwrites=tuple(sorted(map(str, written & truncated))))
    yield habits


def _try_first(
    trial: "_Trial", truncated: set[Path], *, is_alone: bool
) -> tuple[Habits, list[bytes], set[Path]]:
    """The habits of one copy, what its script gave, and the files that it began anew and goes on writing."""
    [env] = trial.simulator.envs
    when_new = fingerprint(env)
    remembered = remember(env, when_new if is_alone else ())
    script = trial.play()
    once, at_the_reset, files = [next(script)], fingerprint(env), contents(truncated)
    trial.wants_an_ending = is_alone or bool(files)
    once += script
    after_once = fingerprint(env)
    twice, draws = trial.play_unguarded()
    carried, written = _changed(after_once, fingerprint(env)), still_written(files)
    rewound: tuple[str, ...] = ()
    if is_alone and (carried or once != twice):
        # A container that only grows is most often a record, which is left alone unless the script needs it.
        numbers = tuple(name for name in carried if not isinstance(remembered.get(name), CONTAINERS))
        iterators = tuple(name for name, value in remembered.items() if isinstance(value, Iterator))
        everything = tuple(sorted({*carried, *_changed(when_new, after_once), *iterators}))
        rewound = next(
            (names for names in (numbers, everything) if trial.repeats(once, names, remembered)), ()
        )
    habits = Habits(
        masks=trial.masks,
        double=trial.double,
        draws=draws,
        repeats=once == twice,
        carried=carried,
        leftovers=tuple(name for name in _changed(at_the_reset, after_once) if name not in carried),
        rewound=rewound,
        reset_seconds=trial.reset_seconds,
        step_seconds=median(trial.step_seconds[-trial.steps :]),
    )
    return habits, once, written


def _try_second(
    open_one: Callable[[], AbstractContextManager[Checked]],
    first: "_Trial",
    expected: list[bytes],
    written: set[Path],
    *,
    repeats: bool,
) -> tuple[Copies, str]:
    hint = f"A second copy of the environment is slow to open. If only one can exist, set {ONE_COPY}."
    (waiting := threading.Timer(PATIENCE_SECONDS, logging.getLogger("purerl").warning, [hint])).start()
    with ExitStack() as stack:
        try:
            with truncations(watch=False) as truncated:
                second = _Trial(stack.enter_context(open_one()), first.declared, first.steps)
                script = second.play()
                beside = [next(script)]  # some take their port or their licence on the first reset
        except RunError as error:
            return "only one", str(error).strip().splitlines()[-1]
        finally:
            waiting.cancel()
        if shared := written & truncated:
            return "overwriting", str(min(shared))
        other, [env], disturbed = first.play(start=1000), first.simulator.envs, False
        with suppress(SlotError):
            while len(beside) < len(expected):
                with suppress(SlotError):  # the first has run for long enough to have faults of its own
                    next(other, None)
                before = {} if repeats else fingerprint(env)
                beside.append(next(script, b""))
                disturbed |= not repeats and before != fingerprint(env)
        if beside == expected:
            return "independent", ""
        if not repeats:  # its steps would differ in any case, so only its attributes can tell
            return "shared" if disturbed else "independent", ""
        with suppress(SlotError):
            if list(second.play()) != expected:
                return "different", ""
        return "shared", ""


def _changed(before: dict[str, int], after: dict[str, int]) -> tuple[str, ...]:
    return tuple(sorted({name for name, _ in before.items() ^ after.items()}))


class _Trial:
    """Random steps on one copy, the same each time."""

    def __init__(self, simulator: Checked, declared: Space, steps: int = STEPS) -> None:
        self.declared, self.steps, self.wants_an_ending = declared, steps, False
        self.simulator, self._policy = simulator, RandomPolicy(spaces=simulator.spaces)
        self.masks, self.double, self.reset_seconds = False, False, float("inf")
        self.step_seconds: list[float] = []
        self._has_unseeded, simulator.turns.active = simulator.turns.active, True

    def play(self, start: int = 0) -> Iterator[bytes]:
        """All that each reset and each step returned."""
        slot, over, [generator], opened = np.arange(1), True, generators(start), time.perf_counter()
        for t in count():
            if t > 0 and (over or t == MOST_STEPS or time.perf_counter() - opened > MOST_SECONDS):
                self.wants_an_ending = False
            self.steps += t == self.steps and self.wants_an_ending
            if t == self.steps:
                return
            if over:
                began = time.perf_counter()
                observation, mask = self.simulator.reset(slot, np.array([start + t]))
                self.reset_seconds = min(self.reset_seconds, time.perf_counter() - began)
                yield self._note(observation, mask)
            noise = self._policy.noise(generator, (1,))
            action = self._policy.for_env(self._policy.choose(observation, noise=noise, mask=mask))
            began = time.perf_counter()
            observation, reward, terminated, truncated, mask = self.simulator.step(slot, action)
            self.step_seconds.append(time.perf_counter() - began)
            over = bool(terminated[0] or truncated[0])
            yield self._note(observation, mask, reward, terminated, truncated)

    def play_unguarded(self) -> tuple[list[bytes], bool]:
        """The same, and whether it needed generators of its own."""
        self.simulator.turns.active = self._has_unseeded
        try:
            return list(self.play()), self._has_unseeded
        except VoidStep:
            return list(self.play()), True
        finally:
            self.simulator.turns.active = True

    def repeats(self, expected: list[bytes], names: tuple[str, ...], remembered: dict[str, Any]) -> bool:
        """Whether it gives the `expected` steps once these attributes are as they were."""
        [env] = self.simulator.envs
        latest = remember(env, names)
        rewind(env, names, remembered)
        with suppress(SlotError):
            if list(self.play()) == expected:
                return True
        rewind(env, names, latest)
        return False

    def _note(self, observation: Any, mask: Any, *rest: Any) -> bytes:
        self.masks |= mask is not None
        self.double |= is_wider(self.declared, self.simulator.latest)
        return b"".join(each.tobytes() for each in (observation, mask, *rest) if each is not None)
