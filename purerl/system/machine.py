"""What this process may use of the machine: cores, memory and threads."""

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from math import ceil, inf
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import LibController, ThreadpoolController

from purerl.core.errors import InputError

MEMBERSHIP, GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
ACCELERATE, SINGLE_THREADED = "/System/Library/Frameworks/Accelerate.framework/Accelerate", 1


def cores() -> int:
    """How many cores this process may use. A container sees all of its host's, whatever its quota."""
    seen = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min([seen, *_cpu_quotas()])


def _cpu_quotas() -> Iterator[int]:
    """The limit, in cores, of each group that has one and holds this process."""
    for group in _groups("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # versions 2 and 1
            with suppress(OSError):
                quota, period = " ".join((group / name).read_text() for name in names).split()
                if quota.isdecimal():  # no limit is "max" or -1
                    yield ceil(int(quota) / int(period))


def _memory_quotas() -> Iterator[int]:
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


def memory_limit() -> float:
    """In bytes: the least of the machine's memory, a container's quota and `ulimit -v`."""
    if sys.platform == "win32":
        return inf
    import resource

    limits = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
        *_memory_quotas(),
    ]
    return min(limit for limit in limits if limit > 0)


def require_memory(size: float, what: str, advice: str) -> None:
    if size > (limit := memory_limit()):
        raise InputError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f}. {advice}"
        )


def out_of_memory(error: MemoryError) -> str:
    return (
        f"The memory ran out. {str(error).rstrip('.') or 'Python could not get more'}. Use fewer --workers, "
        "or lower a size such as agent.batch_size, agent.hidden or agent.envs."
    )


@contextmanager
def one_thread() -> Iterator[None]:
    """More BLAS threads only slow products this small, and would change their last bits."""
    with ExitStack() as stack:
        for pool in _pools():
            if (threads := pool.get_num_threads()) != 1:
                stack.callback(pool.set_num_threads, threads)
                pool.set_num_threads(1)
        # threadpoolctl does not know macOS's Accelerate, which has a switch of its own from macOS 15 on.
        if hasattr(accelerate := _accelerate(), "BLASSetThreading"):
            stack.callback(accelerate.BLASSetThreading, accelerate.BLASGetThreading())
            accelerate.BLASSetThreading(SINGLE_THREADED)
        yield


def _accelerate() -> Any:
    with suppress(OSError):
        return ctypes.CDLL(ACCELERATE) if sys.platform == "darwin" else None


@cache
def _pools() -> list[LibController]:
    # Once glibc has freed a block this large, it stops handing smaller ones back to the system. Otherwise
    # every large temporary array would fault its pages in anew, which costs a tenth of an update.
    np.empty(30_000_000, np.uint8)
    return ThreadpoolController().select(user_api="blas").lib_controllers
