"""Trying out an environment in a child process, where it can neither hang nor crash the command."""

import logging
import os
import pickle
import queue
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from hashlib import sha256
from typing import Any

from purerl.core.errors import InputError, RunError
from purerl.envs.probing import ONE_COPY, TROUBLE, Habits
from purerl.envs.source import Source
from purerl.system.machine import one_thread
from purerl.workers.process import Child, Failure, Inbox, packed, receive, stop

LEAST_PATIENCE_SECONDS, PATIENCE_FACTOR = 3.0, 10
"""The second copy may take so many times as long as the first did."""

_known: dict[tuple[str, bytes], Habits] = {}


def examined(source: Source) -> Source:
    """The source with its habits found out, and its spaces as they really are."""
    try:
        sent = packed(source)
    except Exception:
        return source.with_habits(_here(source))
    key = os.getcwd(), sha256(sent).digest()
    habits = _known.get(key) or (None if source.from_a_library else _in_a_child(sent)) or _here(source)
    if habits.copies not in TROUBLE:  # trouble is tried again, since it may have been mended
        _known[key] = habits
    return source.with_habits(habits)


def require_copies(habits: Habits, seeds: int) -> None:
    """Refuse a run that would need copies which do not get on."""
    if habits.copies in TROUBLE:
        detail = f" ({habits.detail})" if habits.detail else ""
        raise InputError(f"{TROUBLE[habits.copies]}{detail} To train on a single copy, set {ONE_COPY}")
    if habits.overwrites and seeds > 1:
        raise InputError(
            f"Each seed opens the environment anew, even with {ONE_COPY}, and would overwrite "
            f"{habits.overwrites[0]}. Train one seed, or have the environment append to that file."
        )


def _here(source: Source) -> Habits:
    return deque(source.trials(), 1)[0]


def _in_a_child(sent: bytes) -> Habits | None:
    """None if it must be tried in this process, where any error then has its own type and traceback."""
    inbox = Inbox()
    try:
        child = Child(_serve, inbox, is_brief=True)
    except RunError:
        return None
    try:
        child.send(sent)
        if isinstance(receive(inbox)[1], Failure):  # it could not even import what it needs
            return None
        began = time.monotonic()
        _, alone = receive(inbox)
        if isinstance(alone, Failure):
            raise type(alone.error)(f"The environment crashed in a short trial. {alone.error}")
        patience = max(LEAST_PATIENCE_SECONDS, PATIENCE_FACTOR * (time.monotonic() - began))
        return alone and _after_the_second_copy(alone, inbox, patience)
    finally:
        stop([child])


def _after_the_second_copy(alone: Habits, inbox: Inbox, patience: float) -> Habits | None:
    try:
        last: Habits | Failure | None = pickle.loads(inbox.get(timeout=patience)[1])
    except queue.Empty:
        return _stuck(alone, f"The trial did not end within {patience:.0f} s.")
    return _stuck(alone, str(last.error)) if isinstance(last, Failure) else last


def _stuck(alone: Habits, detail: str) -> Habits:
    return replace(alone, detail=detail) if alone.copies in TROUBLE else alone


def _serve(requests: Iterator[Any]) -> Iterator[Habits | None]:
    logging.getLogger("purerl").disabled = True  # the parent has made a copy too, and said it all
    source = pickle.loads(next(requests))
    yield None
    try:
        with one_thread():
            yield from source.trials()
    except Exception:
        yield None
