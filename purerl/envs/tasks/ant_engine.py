"""One Ant in a PyBullet engine of its own. It reads out raw numbers, with as few calls as can be."""

import os
from collections.abc import Sequence

import numpy as np
import pybullet as bullet
import pybullet_data

from purerl.core.records import Array

DT = 0.0165
JOINTS = (1, 3, 6, 8, 11, 13, 16, 18)
FEET = (4, 9, 14, 19)
LINKS = tuple(range(20))
PARTS = len(LINKS) + 2
"""The stock Ant's centre is the mean of its links, its torso and, by accident, the floor at the origin."""


class Engine:
    def __init__(self) -> None:
        self._id = own = bullet.connect(bullet.DIRECT)
        bullet.setPhysicsEngineParameter(
            deterministicOverlappingPairs=1, fixedTimeStep=DT, numSubSteps=4, numSolverIterations=5,
            physicsClientId=own,
        )  # fmt: skip
        bullet.setGravity(0, 0, -9.8, physicsClientId=own)
        bullet.setDefaultContactERP(0.9, physicsClientId=own)
        data = pybullet_data.getDataPath()
        [self._floor] = bullet.loadSDF(os.path.join(data, "plane_stadium.sdf"), physicsClientId=own)
        bullet.changeDynamics(self._floor, -1, lateralFriction=0.8, restitution=0.5, physicsClientId=own)
        flags = bullet.URDF_USE_SELF_COLLISION | bullet.URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS
        flags |= bullet.URDF_GOOGLEY_UNDEFINED_COLORS
        [self._ant] = bullet.loadMJCF(os.path.join(data, "mjcf", "ant.xml"), flags=flags, physicsClientId=own)
        for joint in JOINTS:  # switch off the default motors
            bullet.setJointMotorControl2(
                self._ant, joint, bullet.POSITION_CONTROL, positionGain=0.1, velocityGain=0.1, force=0,
                physicsClientId=own,
            )  # fmt: skip
        self.limits = np.array([bullet.getJointInfo(self._ant, joint, own)[8:10] for joint in JOINTS]).T
        self._start = bullet.saveState(own)

    def reset(self, angles: Sequence[float]) -> None:
        bullet.restoreState(self._start, physicsClientId=self._id)
        for joint, angle in zip(JOINTS, angles, strict=True):
            bullet.resetJointState(self._ant, joint, angle, 0, physicsClientId=self._id)

    def step(self, torques: Sequence[float]) -> None:
        bullet.setJointMotorControlArray(
            self._ant, JOINTS, bullet.TORQUE_CONTROL, forces=torques, physicsClientId=self._id
        )
        bullet.stepSimulation(self._id)

    def read(self) -> list[float]:
        """The height; the centre's x and y; the velocity (3); roll and pitch; each joint's angle and speed
        (16); whether each foot touches the floor (4); the yaw; and the torso's x and y."""
        ant, own = self._ant, self._id
        (x, y, z), orientation = bullet.getBasePositionAndOrientation(ant, own)
        roll, pitch, yaw = bullet.getEulerFromQuaternion(orientation)
        sum_x, sum_y = x, y
        for link in bullet.getLinkStates(ant, LINKS, 0, 0, own):
            sum_x, sum_y = sum_x + link[0][0], sum_y + link[0][1]
        row = [z, sum_x / PARTS, sum_y / PARTS, *bullet.getBaseVelocity(ant, own)[0], roll, pitch]
        for joint in bullet.getJointStates(ant, JOINTS, own):
            row += joint[:2]
        touching = [contact[3] for contact in bullet.getContactPoints(ant, self._floor, physicsClientId=own)]
        return [*row, *[1.0 if foot in touching else 0.0 for foot in FEET], yaw, x, y]

    def picture(self, width: int, height: int) -> Array:
        """An RGB image from a camera that follows the torso."""
        (x, y, _), _ = bullet.getBasePositionAndOrientation(self._ant, self._id)
        view = bullet.computeViewMatrixFromYawPitchRoll((x, y, 0.3), 2.8, 20, -25, 0, 2)
        lens = bullet.computeProjectionMatrixFOV(50, width / height, 0.1, 100)
        pixels = bullet.getCameraImage(
            width, height, view, lens, flags=bullet.ER_NO_SEGMENTATION_MASK, physicsClientId=self._id
        )[2]
        return np.asarray(pixels, np.uint8).reshape(height, width, 4)[..., :3].copy()

    def close(self) -> None:
        if self._id >= 0:
            bullet.disconnect(self._id)
            self._id = -1
