"""The processor time and memory that a container may use, which Linux keeps in its control groups."""

from collections.abc import Iterator
from contextlib import suppress
from math import ceil
from pathlib import Path

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")


def cpu_quotas() -> Iterator[int]:
    """The limit, in cores, of each group that has one and holds this process."""
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError):
                quota, period = " ".join((group / name).read_text() for name in names).split()
                if quota.isdecimal():  # no limit is "max" or -1
                    yield ceil(int(quota) / int(period))


def memory_quotas() -> Iterator[int]:
    """The same in bytes of memory."""
    for group in _groups("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # no limit is "max"
                yield int((group / name).read_text())


def _groups(controller: str) -> Iterator[Path]:
    with suppress(OSError):
        for line in MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                own, root = Path(path.lstrip("/")), GROUPS / controller if controllers else GROUPS
                yield from (root / each for each in (own, *own.parents))
