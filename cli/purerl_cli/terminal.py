"""The process around a command: its streams, its signals, its progress and its exit code."""

import gc
import json
import logging
import os
import shlex
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from purerl import Status

PLAIN_LINE_SECONDS = 5


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def command(*words: object) -> str:
    """A command to copy. A path that starts with a dash must not read as an option."""
    texts = (
        f"./{word}" if isinstance(word, Path) and str(word).startswith("-") else str(word) for word in words
    )
    return shlex.join(["purerl", *texts])


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    """Text columns: the first to the left, the rest to the right."""
    first, *widths = (max(map(len, column)) for column in zip(header, *rows, strict=True))
    return "\n".join(
        "  ".join([row[0].ljust(first), *map(str.rjust, row[1:], widths)]) for row in (header, *rows)
    )


class Terminal:
    """Keeps standard output for `result`. All else, even from C or at exit, goes to standard error."""

    def __init__(self, as_json: bool) -> None:
        sys.stdout.flush()
        self._as_json, self._stdout = as_json, os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.out: Path | None = None
        self._last_line, self._width, self._interrupted_at = 0.0, 0, -float("inf")

    def result(self, data: dict[str, Any], text: str) -> None:
        self.end_line()
        print(json.dumps(data, default=str) if self._as_json else text, file=self._stdout, flush=True)

    def progress(self, status: "Status") -> None:
        if self.out is None:
            self.out = status.out
            say(f"Writing to {status.out}")
            return
        live, now = sys.stderr.isatty(), time.monotonic()
        if not live and now - self._last_line < PLAIN_LINE_SECONDS and status.fraction < 1:
            return
        self._last_line = now
        parts = [
            f"{int(100 * status.fraction):3}%",
            f"{status.steps:,} steps",
            f"{status.steps_per_second:,.0f}/s",
        ]
        if status.seconds_left is not None:
            parts.append(f"{timedelta(seconds=round(status.seconds_left))} left")
        if status.recent_return is not None:
            parts.append(f"recent return {status.recent_return:.1f}")
        if live:
            line = "  ".join(
                ["━" * round(10 * status.fraction) + "·" * (10 - round(10 * status.fraction)), *parts]
            )
            line = line[: (os.get_terminal_size(2).columns or 80) - 1]
            print(f"\r{line.ljust(self._width)}", end="", file=sys.stderr, flush=True)
            self._width = len(line)
        else:
            say("  ".join(parts))

    def end_line(self) -> None:
        if self._width:
            say("")
        self._width = 0

    def interrupt(self, *_: object) -> None:
        # Launchers forward a signal that the group got too. The echo must not break off the save.
        if time.monotonic() - self._interrupted_at > 3:
            self._interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    def fail(self, code: int, message: str) -> NoReturn:
        self.end_line()
        say(message)
        sys.exit(code)


class _Messages(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal, self._said = terminal, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            self._terminal.end_line()
            say(message)


@contextmanager
def session(as_json: bool, *, rerun_resumes: bool = False) -> Iterator[Terminal]:
    """Exit with 2 for wrong input, 1 for a failure and 130 for an interruption, each with a short message."""
    terminal = Terminal(as_json)

    def resume() -> str:
        if terminal.out is None:
            return ""
        given = any(word.partition("=")[0] == "--out" for word in sys.argv)
        again = [*sys.argv[1:], *([] if given else ["--out", terminal.out])]
        return f"\nCarry on with: {command(*again) if rerun_resumes else command('resume', terminal.out)}"

    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, terminal.interrupt)
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # purerl uses one, so start no more
        gc.disable()  # importing makes many objects and no garbage
        from purerl import InputError, RunError

        gc.freeze()
        gc.enable()

        log = logging.getLogger("purerl")
        log.setLevel(logging.INFO)
        log.addHandler(_Messages(terminal))
        log.propagate = False
        try:
            yield terminal
        except InputError as error:
            terminal.fail(2, f"Error: {error}")
        except RunError as error:
            terminal.fail(1, f"Error: {error}{resume()}")
        except OSError as error:
            terminal.fail(1, f"Error: {error}")
    except KeyboardInterrupt:
        terminal.fail(130, f"Interrupted{', and saved' * bool(terminal.out)}.{resume()}")
