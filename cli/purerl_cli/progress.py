"""Progress on standard error: a bar on a terminal, and plain lines anywhere else."""

import re
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.progress import Progress

    from purerl import Status

PLAIN_LINE_SECONDS = 5
WORTH_A_BAR = 2
"""With fewer seconds left, a run ends without one, and so without the time that importing Rich takes."""


_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
"""What a terminal would obey, or cannot show."""


def harmless(text: str) -> str:
    """All that a command prints passes here, since any of it may quote a stranger's file."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def say(message: str) -> None:
    print(harmless(message), file=sys.stderr, flush=True)


class ProgressDisplay:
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
