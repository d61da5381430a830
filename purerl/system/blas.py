"""The conditions under which a process does its arithmetic."""

from contextlib import AbstractContextManager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController


def one_thread() -> AbstractContextManager[object]:
    """More BLAS threads only slow products this small, and would change their last bits."""
    return _pools().limit(limits=1, user_api="blas")


@cache
def _pools() -> ThreadpoolController:
    # Once glibc has freed a block this large, it stops handing smaller ones back to the system. Otherwise
    # every large temporary array would fault its pages in anew, which costs a tenth of an update.
    np.empty(30_000_000, np.uint8)
    return ThreadpoolController()
