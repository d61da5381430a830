"""The process around a command: its streams, its signals, its progress and its exit code."""

import gc
import json
import logging
import os
import signal
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    from rich.progress import Progress

    from purerl import Experiment, Status

PLAIN_LINE_SECONDS = 5
WORTH_A_BAR = 2
"""With fewer seconds left, a run ends without one, and so without the time that importing Rich takes."""


def say(message: str) -> None:
    from purerl.system.text import harmless

    print(harmless(message), file=sys.stderr, flush=True)


class ProgressDisplay:
    """Progress on standard error: a bar on a terminal, and plain lines anywhere else."""

    def __init__(self) -> None:
        self._bar: Progress | None = None
        self._last_line = -float("inf")

    def show(self, status: "Status") -> None:
        if self._bar is None and sys.stderr.isatty() and (status.seconds_left or 0) > WORTH_A_BAR:
            self._bar = _new_bar()
        if self._bar is not None:
            [task] = self._bar.task_ids
            self._bar.update(task, completed=status.fraction, description=str(status), refresh=True)
        elif status.fraction >= 1 or time.monotonic() - self._last_line >= PLAIN_LINE_SECONDS:
            self._last_line = time.monotonic()
            say(str(status))

    def close(self) -> None:
        """Leave the bar as it stands, so that other text can follow it."""
        if self._bar is not None:
            self._bar.stop()
        self._bar = None


def _new_bar() -> "Progress":
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    bar = Progress(
        BarColumn(10),
        TextColumn("{task.description}", markup=False),
        console=Console(file=sys.stderr),
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    bar.add_task("", total=1)
    bar.start()
    bar.console.show_cursor()  # or a kill would leave the terminal without one
    return bar


def command_on(name: str, run_dir: Path, experiment: "Experiment", *options: object) -> str:
    """A command to copy, which allows what this process was allowed."""
    from purerl.envs.names import allow_options
    from purerl.runs.disk.folder import Folder
    from purerl.system.commands import command

    return command(name, run_dir, *options, *allow_options(experiment, Folder(run_dir).config))


class Terminal:
    """Keeps standard output for `result`. All else, even from C or at exit, goes to standard error."""

    def __init__(self, as_json: bool) -> None:
        sys.stdout.flush()
        self._as_json, self._stdout = as_json, os.fdopen(os.dup(1), "w", encoding="utf-8")
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self.out: Path | None = None
        self.display = ProgressDisplay()
        self.starting = ExitStack()
        """What is needed only until the first report."""
        self._interrupted_at = -float("inf")

    def result(self, data: dict[str, Any], text: str) -> None:
        from purerl.system.text import harmless

        self.display.close()
        shown = json.dumps(data, default=str) if self._as_json else harmless(text)
        print(shown, file=self._stdout, flush=True)

    def progress(self, status: "Status") -> None:
        if self.out is None:
            self.out = status.out
            say(f"Writing to {status.out}")
        else:
            self.starting.close()
            self.display.show(status)

    def interrupt(self, *_: object) -> None:
        # Launchers forward a signal that the group got too. The echo must not break off the save.
        if time.monotonic() - self._interrupted_at > 3:
            self._interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    def fail(self, code: int, message: str) -> NoReturn:
        self.display.close()
        say(message)
        sys.exit(code)


class _Messages(logging.Handler):
    def __init__(self, terminal: Terminal) -> None:
        super().__init__()
        self._terminal, self._said = terminal, set[str]()

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            self._terminal.display.close()
            say(message)


@contextmanager
def session(as_json: bool, *, rerun_resumes: bool = False, with_workers: bool = False) -> Iterator[Terminal]:
    """Exit with 2 for wrong input, 1 for a failure and 130 for an interruption, each with a short message."""
    terminal = Terminal(as_json)

    try:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, terminal.interrupt)
        if os.environ.get("MPLBACKEND", "").startswith("module://"):
            os.environ["MPLBACKEND"] = "agg"  # a notebook's, which would fail an environment that draws
        if with_workers:
            from purerl.workers.process import head_start

            terminal.starting.enter_context(head_start())
        import purerl.runs.run  # noqa: F401
        from purerl.core.errors import InputError, MachineError, RunError
        from purerl.system.machine import out_of_memory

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
        except MachineError as error:
            terminal.fail(1, f"Error: {error}{_carry_on(terminal.out, rerun_resumes)}")
        except RunError as error:  # resuming would repeat it
            saved = f"\nThe run so far is in {terminal.out}." if terminal.out else ""
            terminal.fail(1, f"Error: {error}{saved}")
        except OSError as error:
            terminal.fail(1, f"Error: {error}")
        except MemoryError as error:
            terminal.fail(1, f"Error: {out_of_memory(error)}")
        except Exception:
            terminal.fail(1, traceback.format_exc().rstrip())
    except KeyboardInterrupt:
        if terminal.out is None:  # the library may be half imported
            print("Interrupted.", file=sys.stderr)
            sys.exit(130)
        terminal.fail(130, f"Interrupted, and saved.{_carry_on(terminal.out, rerun_resumes)}")
    finally:
        terminal.display.close()
        terminal.starting.close()


def _carry_on(out: Path | None, rerun_resumes: bool) -> str:
    if out is None:
        return ""
    from purerl.experiments.overrides import with_provenance
    from purerl.runs.disk.folder import Folder
    from purerl.system.commands import command

    if not rerun_resumes:
        # The run has begun, so all that its settings name was given or allowed.
        begun = with_provenance(Folder(out).experiment(), lambda _: None)
        return f"\nCarry on with: {command_on('resume', out, begun)}"
    has_out = any(word.partition("=")[0] == "--out" for word in sys.argv)
    return f"\nCarry on with: {command(*sys.argv[1:], *([] if has_out else ['--out', out]))}"
