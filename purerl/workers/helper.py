"""A process that works out one pure call at a time, while its parent does something else.

A call lasts a few hundred microseconds, so the threads, queues and pickles of a `Child` would eat the gain.
"""

import pickle
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from typing import IO, Any

import numpy as np

from purerl.core.records import Array
from purerl.system.blas import one_thread
from purerl.workers.process import child_pipes, death, spawn


class Helper:
    """An `Aside`. Until its process is ready, calls stay in this one, where they give the same bits."""

    def __init__(self) -> None:
        self._process = spawn(__name__)
        assert self._process.stdin
        assert self._process.stdout
        self._wire = _Wire(self._process.stdout, self._process.stdin)
        self._ready = False
        self.starting = threading.Thread(target=self._await, args=(self._process.stdout,), daemon=True)
        self.starting.start()

    def _await(self, greeting: IO[bytes]) -> None:
        self._ready = bool(greeting.read(1))

    def __call__(
        self, function: Callable[..., Sequence[Array]], setting: object, *arrays: Array
    ) -> Callable[[], Sequence[Array]]:
        if not self._ready:
            return partial(function, setting, *arrays)
        with suppress(BrokenPipeError):  # `_result` reports its death
            self._wire.send((function, setting), arrays)
        return self._result

    def _result(self) -> Sequence[Array]:
        try:
            return self._wire.receive()[1]
        except EOFError:
            raise death(self._process.wait()) from None

    def close(self) -> None:
        with suppress(BrokenPipeError), self._process:
            self._process.kill()
            self.starting.join()


class _Wire:
    """Arrays as their bare bytes. Their label, shapes and dtypes travel only when those change."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing = incoming, outgoing
        self._sent: Any = None
        self._received: Any = None

    def send(self, label: object, arrays: Sequence[Array]) -> None:
        form = label, [(array.shape, array.dtype) for array in arrays]
        header, self._sent = b"" if form == self._sent else pickle.dumps(form), form
        self._outgoing.write(b"".join([len(header).to_bytes(8), header, *[a.tobytes() for a in arrays]]))
        self._outgoing.flush()

    def receive(self) -> tuple[Any, list[Array]]:
        if size := int.from_bytes(self._read(8)):
            self._received = pickle.loads(self._read(size))
        label, kinds = self._received
        return label, [np.ndarray(s, dtype, self._read(prod(s) * dtype.itemsize)) for s, dtype in kinds]

    def _read(self, size: int) -> bytes:
        if len(data := self._incoming.read(size)) < size:
            raise EOFError
        return data


def main() -> None:
    """The helper's side. It ends when its parent does, since that closes the pipes."""
    incoming, outgoing = child_pipes()
    wire = _Wire(incoming, outgoing)
    # The training loop reports an overflow.
    with suppress(EOFError, BrokenPipeError), outgoing, one_thread(), np.errstate(all="ignore"):
        outgoing.write(b"\0")
        outgoing.flush()
        while True:
            (function, setting), arrays = wire.receive()
            wire.send(None, function(setting, *arrays))
