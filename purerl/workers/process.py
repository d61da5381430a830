"""A child process that runs a generator function, and never outlives its parent.

`multiprocessing` would import the user's script again, and cannot send a function from a notebook.
"""

import gc
import logging
import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import IO, Any, NamedTuple, TypeAlias

import cloudpickle

from purerl.core.errors import Diverged, InputError, MachineError, RunError
from purerl.system.machine import cores, out_of_memory
from purerl.system.text import harmless

PIPE_BYTES = 2**18
GRACE = 2.0
"""Seconds that a child gets to close its environments."""
NEW_PROCESS_GROUP = 0x200
"""Windows' flag, which `subprocess` defines only there."""
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


class Failure(NamedTuple):
    error: Exception


Inbox: TypeAlias = queue.SimpleQueue[tuple["Child", bytes]]
_early: list[subprocess.Popen[bytes]] = []


class Child:
    """Runs `serve(requests)`. Whatever that yields arrives in `inbox`, as does its failure or death.

    One that `is_brief` starts another early process in place of the one that it takes.
    """

    def __init__(
        self, serve: Callable[[Iterator[Any]], Iterator[Any]], inbox: Inbox, *, is_brief: bool = False
    ) -> None:
        first = pickled(serve)
        if is_brief and _early:
            _early.insert(0, _spawn())
        self._process = _early.pop() if _early else _spawn()
        self._inbox = inbox
        threading.Thread(target=self._listen, daemon=True).start()
        threading.Thread(target=self._watch, daemon=True).start()
        self.send((_environment(), sys.path, os.getcwd()))  # an early child has missed any changes
        self._send(first)

    def send(self, message: object) -> None:
        self._send(pickled(message))

    def _send(self, data: bytes) -> None:
        assert self._process.stdin
        with suppress(OSError):  # EPIPE, or EINVAL on Windows: its death is on its way to the inbox
            _write(self._process.stdin, data)

    def _listen(self) -> None:
        assert self._process.stdout
        with self._process.stdout as stream:
            for message in _frames(stream):
                self._inbox.put((self, message))

    def _watch(self) -> None:
        code = self._process.wait()
        time.sleep(0.2)  # let its last words arrive first
        self._inbox.put((self, pickle.dumps(Failure(death(code)))))

    def dismiss(self) -> None:
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()

    def join(self, deadline: float) -> None:
        try:
            self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()


@contextmanager
def head_start() -> Iterator[None]:
    """Start the process of the next `Child` now, so that it imports while this one does."""
    if cores() > 1:
        with suppress(RunError):  # it is reported if the child turns out to be needed
            _early.append(_spawn())
    try:
        yield
    finally:
        while _early:
            with _early.pop() as unused:
                unused.kill()


def _environment() -> dict[str, str]:
    return {**os.environ, **ONE_THREAD, "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}


def _spawn() -> subprocess.Popen[bytes]:
    program = f"import gc; gc.disable(); import purerl.workers.journal, {__name__}; {__name__}.main()"
    try:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", program],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=_environment(),
            # Either way it misses the terminal's Ctrl-C: the parent decides when it stops.
            start_new_session=True,
            creationflags=NEW_PROCESS_GROUP if sys.platform == "win32" else 0,
            pipesize=PIPE_BYTES,
            bufsize=PIPE_BYTES,
        )
    except OSError as error:
        raise RunError(f"Cannot start a worker process: {error.strerror}. --workers 1 needs none.") from None


def death(code: int) -> RunError:
    """A worker that crashed or exited would do so again. One that was killed need not be."""
    names = {-each: each.name for each in signal.Signals}  # most real-time signals have none
    name = names.get(code, str(-code)) if code < 0 else ""
    kind = MachineError if name in ("SIGKILL", "SIGTERM", "SIGHUP") else RunError
    return kind(f"A worker process died, with {f'signal {name}' if name else f'exit code {code}'}.")


def receive(inbox: Inbox) -> tuple[Child, Any]:
    child, message = inbox.get()
    return child, pickle.loads(message)


def stop(children: list[Child]) -> None:
    for child in children:
        child.dismiss()
    deadline = time.monotonic() + GRACE + 1
    for child in children:
        child.join(deadline)


def as_failure(error: Exception) -> Failure:
    """An error in a form that can cross to another process."""
    for kind in (InputError, MachineError, Diverged, RunError):
        if isinstance(error, kind):
            return Failure(kind(str(error)))
    if isinstance(error, MemoryError):
        return Failure(RunError(out_of_memory(error)))
    return Failure(RunError("".join(traceback.format_exception(error)).rstrip()))


def pickled(message: object) -> bytes:
    """For `pickle.loads`. Classes and functions from a script or a notebook travel by value."""
    try:
        return cloudpickle.dumps(message)
    except (TypeError, pickle.PicklingError) as error:
        raise InputError(f"The environment cannot be sent to a worker: {error}. Use workers=1.") from None


def _write(stream: IO[bytes], data: bytes) -> None:
    stream.write(len(data).to_bytes(8) + data)
    stream.flush()


def _frames(stream: IO[bytes]) -> Iterator[bytes]:
    """Each whole message. On Windows, `multiprocessing.connection` cannot read a subprocess's pipes."""
    while len(header := stream.read(8)) == 8:
        size = int.from_bytes(header)
        if len(data := stream.read(size)) == size:
            yield data


def _pipes() -> tuple[IO[bytes], IO[bytes]]:
    """From the parent and to it. They move to private descriptors, where no printing can reach."""
    gc.freeze()  # it was off while importing, which makes many objects and no garbage
    gc.enable()
    incoming, outgoing = os.fdopen(os.dup(0), "rb", PIPE_BYTES), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return incoming, outgoing


def _without_escapes(record: logging.LogRecord) -> bool:
    """A child writes straight to its parent's terminal."""
    record.msg, record.args = harmless(record.getMessage()), ()
    return True


def main() -> None:
    """A `Child`'s side."""
    incoming, outgoing = _pipes()
    logging.getLogger("purerl").addFilter(_without_escapes)
    messages: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()

    def listen() -> None:
        for message in _frames(incoming):
            messages.put(message)
        signal.raise_signal(signal.SIGINT)  # the parent is gone or done: unwind, then leave in any case
        messages.put(None)
        time.sleep(GRACE)
        os._exit(0)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    requests = map(pickle.loads, iter(messages.get, None))
    try:
        threading.Thread(target=listen, daemon=True).start()
        try:
            environment, sys.path[:], folder = next(requests)
            os.environ.update(environment)
            os.chdir(folder)
            with closing(next(requests)(requests)) as replies:
                for reply in replies:
                    _write(outgoing, pickled(reply))
        except Exception as error:
            _write(outgoing, pickled(as_failure(error)))
    except (KeyboardInterrupt, OSError, StopIteration):
        pass  # `suppress` would run Python here, which the SIGINT could break into
    os._exit(0)
