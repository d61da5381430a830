"""How much memory this process may use."""

import os
import sys
from math import inf

from purerl.core.errors import InputError
from purerl.system.quota import memory_quotas


def memory_limit() -> float:
    """In bytes: the least of the machine's memory, a container's quota and `ulimit -v`."""
    if sys.platform == "win32":
        return inf
    import resource

    limits = [
        os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        resource.getrlimit(resource.RLIMIT_AS)[0],
        *memory_quotas(),
    ]
    return min(limit for limit in limits if limit > 0)


def require_memory(size: float, what: str, advice: str) -> None:
    if size > (limit := memory_limit()):
        raise InputError(
            f"{what} would need {size / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f}. {advice}"
        )
