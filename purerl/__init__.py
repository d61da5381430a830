"""Reinforcement learning in plain NumPy, with every gradient written by hand."""

import lazy_loader

from purerl.envs.tasks import register

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

register()
