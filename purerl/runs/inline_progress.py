"""A run's progress in a notebook's cell, as one line that is redrawn."""

import time
from html import escape
from typing import TYPE_CHECKING, Any

from purerl.system.notebook import display

if TYPE_CHECKING:
    from purerl.runs.drive import Status

REDRAW_SECONDS = 0.3


class InlineProgress:
    def __init__(self) -> None:
        self._handle: Any = None
        self._drawn = -float("inf")

    def __call__(self, status: "Status") -> None:
        if status.fraction < 1 and time.monotonic() - self._drawn < REDRAW_SECONDS:
            return
        self._drawn, line = time.monotonic(), str(status)
        bar = f'<progress value="{status.fraction:.3f}" max="1"></progress>'
        forms = {"text/html": f"{bar} {escape(line)}", "text/plain": line}
        if self._handle is None:
            self._handle = display(forms, display_id=True)
        else:
            self._handle.update(forms, raw=True)
