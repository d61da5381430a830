"""suite.py's rule, for a peer. `act(observations, memory)` gives greedy actions and the next memory."""

import json
import time
from collections.abc import Callable
from functools import partial

BEGAN = time.perf_counter()

import gymnasium  # noqa: E402
import numpy as np  # noqa: E402

AT_ONCE = 10


def elapsed() -> float:
    return time.perf_counter() - BEGAN


class Judge:
    """The usual evaluation's episodes have the seeds from `first` on, as purerl's do."""

    def __init__(self, env: str, mark: str, *numbers: str, clock: Callable = elapsed) -> None:
        self.make = partial(gymnasium.make, env)
        self._clock = clock
        self._every, self.seed, self._first, self._cut_off, self._checked = map(int, numbers)
        self._envs, self._mark = [self.make() for _ in range(AT_ONCE)], float(mark)
        self._due, self._reached = self._every, False

    def is_over(self, steps: int, act: Callable) -> bool:
        if steps >= self._due:
            self._due = steps - steps % self._every + self._every
            fresh = 10**7 + 100 * steps
            self._reached = self._score(act, 10, self._first) >= self._mark <= self._score(act, 20, fresh)
        return self._reached or self._clock() > self._cut_off

    def report(self, steps: int, act: Callable) -> None:
        ended, used = time.perf_counter(), time.process_time()
        found = {"score": self._score(act, self._checked, 7), "reached": self._reached, "steps": steps}
        print(json.dumps(found | {"check_seconds": time.perf_counter() - ended, "core_seconds": used}))

    def _score(self, act: Callable, episodes: int, seed: int) -> float:
        total = 0.0
        for first in range(seed, seed + episodes, AT_ONCE):
            seen = np.array([env.reset(seed=first + row)[0] for row, env in enumerate(self._envs)])
            playing, memory = dict(enumerate(self._envs)), None
            while playing:
                actions, memory = act(seen, memory)
                for row, env in list(playing.items()):
                    seen[row], reward, terminated, truncated, _ = env.step(actions[row])
                    total += float(reward)
                    if terminated or truncated:
                        del playing[row]
        return total / episodes
