"""A run's CSV logs, mirrored as TensorBoard event files. Neither torch nor TensorFlow is needed."""

import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

from purerl.core.errors import InputError
from purerl.experiments.sections import COUNTER_COLUMNS
from purerl.runs.disk.folder import Folder
from purerl.runs.disk.logs import Log
from purerl.system.commands import require


def require_tensorboard() -> None:
    require("tensorboard", "--tensorboard", "tensorboard")


class Events:
    """One file for each seed. They are written anew from the logs, so a resumed run shows no step twice."""

    def __init__(self, folder: Folder) -> None:
        self._root = folder.path / "tensorboard"
        for old in self._root.glob("seed-*/events.out.tfevents.*.purerl"):
            old.unlink()
        self._name = f"events.out.tfevents.{time.time_ns() // 10**6}.purerl"
        for log in folder.logs:
            for name in (name for name in log.columns() if name not in COUNTER_COLUMNS):
                with suppress(InputError):  # a column of text, which a person added
                    self.add(log, ("seed", "step", name), log.read("seed", "step", name))

    def add(self, log: Log, columns: Sequence[str], rows: Iterable[Sequence[float | None]]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        events = defaultdict(list)
        for row in rows:
            cells = {name: value for name, value in zip(columns, row, strict=True) if value is not None}
            event = Event(wall_time=time.time(), step=int(cells["step"]))
            for name in sorted(cells.keys() - set(COUNTER_COLUMNS)):
                event.summary.value.add(tag=f"{log.path.stem}/{name}", simple_value=cells[name])
            events[int(cells["seed"])].append(event)
        for seed, new in events.items():
            (path := self._root / f"seed-{seed}" / self._name).parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                first = [] if file.tell() else [Event(wall_time=time.time(), file_version="brain.Event:2")]
                for event in first + new:
                    RecordWriter(file).write(event.SerializeToString())
