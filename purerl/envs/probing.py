"""Finding out, in a few dozen steps, how an environment behaves: before any training depends on it."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import Any, Literal, TypeAlias

import numpy as np

from purerl.core.errors import InputError, RunError
from purerl.core.keys import generators
from purerl.core.records import settings
from purerl.core.simulator import SlotError, VoidStep
from purerl.core.spaces import Space
from purerl.envs.adapters.checked import Checked
from purerl.envs.adapters.values import is_wider
from purerl.envs.attributes import attributes, fingerprint, layers
from purerl.policies.random_policy import RandomPolicy

STEPS = 16
PATIENCE_SECONDS = 10
ONE_COPY = "env.copies=1"
Copies: TypeAlias = Literal["independent", "shared", "different", "only one", "not tried"]
TROUBLE = {
    "shared": "Copies of this environment share state, so that one's steps change another's.",
    "different": "Each copy of this environment is another problem, and no seed of purerl's reaches the "
    "choice. Seed it in the constructor, so that a later `eval` gets the same problem.",
    "only one": "A second copy of this environment cannot be made while the first is open.",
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
    """The error of a second copy."""
    reset_seconds: float = 0.0


def refuse_normalisers(env: Any) -> None:
    """Running statistics stay behind in the environment, so every other copy would see other numbers."""
    holders = [type(layer) for layer in layers(env) if getattr(layer, "_update_running_mean", True)]
    names = [kind.__name__ for holder in holders for kind in holder.__mro__]
    found = [name for name in names if name in ("NormalizeObservation", "NormalizeReward")]
    if len(holders) == len(layers(env)):
        found += [
            name for name, _ in attributes(env) if name.endswith((".obs_rms", ".return_rms", ".ret_rms"))
        ]
    if found:
        raise InputError(
            f"Remove {found[0]} from the environment. Its statistics would be lost, and the policy would "
            "fail without them. purerl normalises observations and rewards itself, and stores that with the "
            "policy."
        )


def find_habits(
    open_one: Callable[[], AbstractContextManager[Checked]], declared: Space, *, second_copy: bool
) -> Habits:
    """Play one script twice on one copy, then on a second copy while the first goes on beside it."""
    with open_one() as first:
        [env], trial = first.envs, _Trial(first, declared)
        refuse_normalisers(env)
        try:
            script = trial.play()
            once, fresh = [next(script)], fingerprint(env)
            once += script
            after_once = fingerprint(env)
            twice, draws = trial.play_unguarded()
        except SlotError:  # training meets the same fault, and says where
            return Habits(masks=trial.masks, double=trial.double, draws=True)
        carried = _changed(after_once, fingerprint(env))
        copies, detail = (
            _try_second(open_one, trial, once, once == twice) if second_copy else ("not tried", "")
        )
        return Habits(
            masks=trial.masks,
            double=trial.double,
            draws=draws,
            repeats=once == twice,
            carried=carried,
            leftovers=tuple(name for name in _changed(fresh, after_once) if name not in carried),
            copies=copies,
            detail=detail,
            reset_seconds=trial.reset_seconds,
        )


def _try_second(
    open_one: Callable[[], AbstractContextManager[Checked]],
    first: "_Trial",
    expected: list[bytes],
    repeats: bool,
) -> tuple[Copies, str]:
    hint = f"A second copy of the environment is slow to open. If only one can exist, set {ONE_COPY}."
    (waiting := threading.Timer(PATIENCE_SECONDS, logging.getLogger("purerl").warning, [hint])).start()
    with ExitStack() as stack:
        try:
            second = _Trial(stack.enter_context(open_one()), first.declared)
            script = second.play()
            beside = [next(script)]  # some take their port or their licence on the first reset
        except RunError as error:
            return "only one", str(error).strip().splitlines()[-1]
        finally:
            waiting.cancel()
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

    def __init__(self, simulator: Checked, declared: Space) -> None:
        self.declared = declared
        self.simulator, self._policy = simulator, RandomPolicy(spaces=simulator.spaces)
        self.masks, self.double, self.reset_seconds = False, False, float("inf")
        self._has_unseeded, simulator.turns.active = simulator.turns.active, True

    def play(self, start: int = 0) -> Iterator[bytes]:
        """All that each reset and each step returned."""
        slot, over = np.arange(1), True
        for t, noise in enumerate(self._policy.noise(generators(start)[0], (STEPS, 1))):
            if over:
                began = time.perf_counter()
                observation, mask = self.simulator.reset(slot, np.array([start + t]))
                self.reset_seconds = min(self.reset_seconds, time.perf_counter() - began)
                yield self._note(observation, mask)
            action = self._policy.for_env(self._policy.choose(observation, noise=noise, mask=mask))
            observation, reward, terminated, truncated, mask = self.simulator.step(slot, action)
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

    def _note(self, observation: Any, mask: Any, *rest: Any) -> bytes:
        self.masks |= mask is not None
        self.double |= is_wider(self.declared, self.simulator.latest)
        return b"".join(each.tobytes() for each in (observation, mask, *rest) if each is not None)
