"""Making an environment repeatable when it draws from generators that `reset(seed=)` does not seed.

Those are `np.random`, `random`, a space's `sample()`, and any NumPy generator that is made without a seed.
Switching them for each copy costs time, so it begins only once an environment is seen to touch them.
"""

import random
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from purerl.core.keys import EPISODE_SEEDS
from purerl.envs.attributes import is_space, places

_MARK = 0x9E3779B9
"""Seeds the watched generators, and tops the entropy that we hand out, so that we know it again."""
_numpy: Any = np.random
_seed_python = random.seed


class _Loan:
    """While it is held, the caller's generators are put aside, and ours run in step with a pair of twins."""

    def __init__(self) -> None:
        self._lock, self._holders = threading.Lock(), 0
        self._bits = np.random.MT19937(0)
        self._twins = random.Random(0), np.random.RandomState(0)

    def __enter__(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._python, self._entropy = (random.seed, random.getstate()), _numpy.bit_generator.randbits
                self._numpy = _numpy.get_bit_generator(), _numpy.get_state(legacy=False)
                random.seed, _numpy.bit_generator.randbits = _seed_without_entropy, _entropy
                self.watch()

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holders -= 1
            if self._holders == 0:
                (random.seed, state), _numpy.bit_generator.randbits = self._python, self._entropy
                random.setstate(state)
                _numpy.set_bit_generator(self._numpy[0])
                if self._numpy[1]["has_gauss"]:  # a normal number in waiting is all that the swap has lost
                    _numpy.set_state(self._numpy[1])

    def watch(self) -> None:
        _numpy.set_bit_generator(self._bits)
        for generator in (random, _numpy, *self._twins):
            generator.seed(_MARK)

    def was_touched(self) -> bool:
        """Whether anything has drawn from the generators, or seeded them, since `watch`."""
        return bool(random.random() != self._twins[0].random() or _numpy.random() != self._twins[1].random())


borrowed_generators = _Loan()
"""Hold this around all work with live environments, and never around a caller's own code."""


def _entropy(bits: int) -> int:
    return _MARK << 128 | random.getrandbits(min(bits, 128))


def _seed_without_entropy(a: Any = None, version: int = 2) -> None:
    _seed_python(_entropy(128) if a is None else a, version)


@contextmanager
def same_first_draws(seed: int = 0) -> Iterator[None]:
    """Code in here draws what follows from `seed`. So a constructor draws the same problem every time."""
    with borrowed_generators:
        _numpy.seed(seed)
        random.seed(seed)
        try:
            yield
        finally:
            borrowed_generators.watch()


class _Copy:
    """The generators that one copy has to itself, and their states between its turns."""

    def __init__(self, env: Any, *, has_rows: bool) -> None:
        self._has_rows = has_rows
        held = [place.value for place in places(env)]
        # Gymnasium makes these objects' generators on first use. Forgetting one makes it follow `random`.
        self.lazy = list({id(each): each for each in held if is_space(each)}.values())
        core = getattr(env, "unwrapped", env)
        own = getattr(core, "_np_random", False)
        self.lazy += [core] * (own is None or _unseeded_bits(own) is not None)
        self.unseeded = [bits for each in held if each is not own and (bits := _unseeded_bits(each))]
        self.original = self.exchange([None] * len(self.lazy))
        self.bits: np.random.MT19937 | None = None
        self.made: list[Any] = [None] * len(self.lazy)

    def exchange(self, generators: Sequence[Any]) -> list[Any]:
        before = [getattr(each, "_np_random", None) for each in self.lazy]
        for each, generator in zip(self.lazy, generators, strict=True):
            each._np_random = generator
        return before

    def begin_turn(self, seed: int | None) -> None:
        self.bits = self.bits or np.random.MT19937(0)
        _numpy.set_bit_generator(self.bits)
        if seed is None:
            random.setstate(self.python)
            self.exchange(self.made)
            return
        _numpy.seed(seed + EPISODE_SEEDS)  # not the stream that the environment would get from `seed` itself
        random.seed(seed + EPISODE_SEEDS)
        # One that was given a seed may belong to another row, whose episode goes on.
        self.exchange([each if self._has_rows and not _unseeded_bits(each) else None for each in self.made])
        for bits in self.unseeded:
            bits.state = type(bits)(random.getrandbits(128)).state

    def end_turn(self) -> None:
        self.python: Any = random.getstate()
        self.made = [getattr(each, "_np_random", None) for each in self.lazy]


def _unseeded_bits(generator: Any) -> Any:
    if not isinstance(generator, np.random.Generator | np.random.RandomState):
        return None
    bits: Any = generator._bit_generator  # type: ignore[union-attr]
    entropy = getattr(bits.seed_seq, "entropy", None)
    return bits if isinstance(entropy, int) and entropy >> 128 == _MARK else None


class Turns:
    """Once `active`, each environment finds the generators as it left them, seeded by its episode."""

    def __init__(self, envs: Sequence[Any], *, active: bool, have_rows: bool = False) -> None:
        self._copies = [_Copy(env, has_rows=have_rows) for env in envs]
        self._current: _Copy | None = None
        owners = Counter(id(each) for copy in self._copies for each in copy.lazy)
        self._common = [each for each in self._copies[0].lazy if owners[id(each)] > 1]
        self.active = active or any(copy.unseeded for copy in self._copies)

    def give(self, slot: int, seed: int | None = None) -> None:
        """Begin a slot's turn: a reset with `seed`, or else a step."""
        if self._current:
            self._current.end_turn()
        self._current = self._copies[slot]
        self._current.begin_turn(seed)

    def end(self, *, resetting: bool) -> bool:
        """Close a round of turns. False if it is void, having drawn from generators not its own."""
        if self._current:
            self._current.end_turn()
            self._current = None
            borrowed_generators.watch()
            return True
        seeded_for_all = resetting and any(each._np_random for each in self._common)
        if self.active or not (seeded_for_all or borrowed_generators.was_touched()):
            return True
        self.active = True
        borrowed_generators.watch()
        return False

    def close(self) -> None:
        """A space may belong to a class, and so to the caller too."""
        for copy in reversed(self._copies):
            copy.exchange(copy.original)
