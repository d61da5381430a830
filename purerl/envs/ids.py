"""One id for each task, whichever of its names was given."""

import logging
import re

from purerl.envs.tasks import ANT

_PORTED = re.compile(
    "(InvertedPendulum(Swingup)?|InvertedDoublePendulum|Reacher|Pusher|Thrower|Walker2D|HalfCheetah|Hopper"
    "|Humanoid(Flagrun(Harder)?)?)PyBulletEnv-v0"
)
"""The ids of pybulletgym's tasks that pybullet-envs-gymnasium has too."""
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
