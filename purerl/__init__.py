"""Reinforcement learning in plain NumPy, with every gradient written by hand."""

import os
import sys

import lazy_loader

if sys.platform == "darwin":
    # Accelerate reads this once, so it comes before NumPy's import. See `one_thread`.
    os.environ.setdefault("VECLIB_MAXIMUM_THREADS", "1")

from purerl.envs.tasks import register

__version__ = "0.3.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register()
