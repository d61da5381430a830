"""PyBullet's ready-made tasks, on a private and quiet engine."""

import ctypes
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_PATCHING = threading.RLock()


def uses_bullet(env: object) -> bool:
    return any(kind.__module__.startswith("pybullet") for kind in type(env).__mro__)


@contextmanager
def banners_to_stderr() -> Iterator[None]:
    """PyBullet prints from native code, so standard output is diverted at its file descriptor."""
    flush_c_buffers = ctypes.CDLL("ucrtbase" if os.name == "nt" else None).fflush
    with _PATCHING:
        sys.stdout.flush()
        flush_c_buffers(None)
        saved = os.dup(1)
        os.dup2(2, 1)
        try:
            yield
        finally:
            sys.stdout.flush()
            flush_c_buffers(None)
            os.dup2(saved, 1)
            os.close(saved)


def connect_privately(env: Any) -> None:
    """Spend the first reset, which connects, and which differs from all later ones.

    Left alone, these tasks would join any shared-memory PyBullet server on the machine and wipe it.
    """
    import pybullet
    from pybullet_utils.bullet_client import BulletClient

    def private(client: Any, connection_mode: int | None = None, *_: Any, **__: Any) -> None:
        client._shapes, client._pid = {}, os.getpid()
        client._client = pybullet.connect(
            pybullet.GUI if connection_mode == pybullet.GUI else pybullet.DIRECT
        )

    with banners_to_stderr():
        shared, BulletClient.__init__ = BulletClient.__init__, private  # type: ignore[method-assign, assignment]
        try:
            env.reset()
        finally:
            BulletClient.__init__ = shared  # type: ignore[method-assign]
