"""One id for each task, whichever of its names was given."""

import logging
import pkgutil
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from purerl.envs.tasks import ANT
from purerl.system.commands import require

_PORTED = re.compile(
    "(InvertedPendulum(Swingup)?|InvertedDoublePendulum|Reacher|Pusher|Thrower|Walker2D|HalfCheetah|Hopper"
    "|Humanoid(Flagrun(Harder)?)?)PyBulletEnv-v0"
)
"""The ids of pybulletgym's tasks that pybullet-envs-gymnasium has too."""
_ZOO = ("atari", "butterfly", "classic", "mpe", "sisl")
_DIFFERENCES = {"HalfCheetahPyBulletEnv-v0": "pybulletgym's episodes end on a fall, and these do not. "}


def canonical(name: str) -> str:
    """One id for each task. pybulletgym's names become our Ant or the maintained port's tasks."""
    if name == "AntPyBulletEnv-v0":
        return ANT
    return name.replace("PyBullet", "Bullet") if _PORTED.fullmatch(name) else name.removeprefix("purerl:")


def say_if_swapped(name: str) -> None:
    """Our Ant is held to the original by a test. The port's tasks are not, so their use is announced."""
    if _PORTED.fullmatch(name):
        logging.getLogger("purerl").warning(
            f"{name} runs as {canonical(name)} of pybullet-envs-gymnasium. "
            f"{_DIFFERENCES.get(name, '')}For pybulletgym's own task, write gym:{name}"
        )


def registered_game(name: str) -> Callable[..., Any] | None:
    """What makes the game that PettingZoo knows by this id, in its parallel form if it has one."""
    namespace = name.partition("/")[0]
    if "pettingzoo" not in sys.modules and namespace not in _ZOO:
        return None
    require(
        "teams" if namespace == "mpe" else "pettingzoo", name, "mpe2" if namespace == "mpe" else "pettingzoo"
    )
    zoo = import_module("pettingzoo")
    if namespace == "mpe":
        import_module("mpe2")
    for kind in ("parallel", "aec"):
        if spec := getattr(zoo, f"{kind}_registry").get(name):
            limit = {"max_cycles": spec.max_cycles} if spec.max_cycles else {}
            maker = spec.entry_point if callable(spec.entry_point) else pkgutil.resolve_name(spec.entry_point)
            return partial(maker, **limit | spec.kwargs)
    return None
