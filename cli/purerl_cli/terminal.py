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

from purerl_cli.progress import ProgressDisplay, harmless, say

if TYPE_CHECKING:
    from purerl import Experiment, Status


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
        saved = ", and saved" if terminal.out else ""
        terminal.fail(130, f"Interrupted{saved}.{_carry_on(terminal.out, rerun_resumes)}")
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
        begun = with_provenance(Folder(out).experiment(), None, None)
        return f"\nCarry on with: {command_on('resume', out, begun)}"
    has_out = any(word.partition("=")[0] == "--out" for word in sys.argv)
    return f"\nCarry on with: {command(*sys.argv[1:], *([] if has_out else ['--out', out]))}"
