from collections.abc import Sequence
from typing import Any, TypeAlias

_Vector: TypeAlias = tuple[float, ...]

DIRECT: int
GUI: int
POSITION_CONTROL: int
TORQUE_CONTROL: int
ER_NO_SEGMENTATION_MASK: int
URDF_GOOGLEY_UNDEFINED_COLORS: int
URDF_USE_SELF_COLLISION: int
URDF_USE_SELF_COLLISION_EXCLUDE_ALL_PARENTS: int

def connect(method: int) -> int: ...
def disconnect(physicsClientId: int) -> None: ...
def setPhysicsEngineParameter(
    *,
    deterministicOverlappingPairs: int,
    fixedTimeStep: float,
    numSubSteps: int,
    numSolverIterations: int,
    physicsClientId: int,
) -> None: ...
def setGravity(gravX: float, gravY: float, gravZ: float, physicsClientId: int) -> None: ...
def setDefaultContactERP(defaultContactERP: float, physicsClientId: int) -> None: ...
def loadSDF(sdfFileName: str, *, physicsClientId: int) -> tuple[int, ...]: ...
def loadMJCF(mjcfFileName: str, *, flags: int, physicsClientId: int) -> tuple[int, ...]: ...
def changeDynamics(
    bodyUniqueId: int, linkIndex: int, *, lateralFriction: float, restitution: float, physicsClientId: int
) -> None: ...
def setJointMotorControl2(
    bodyUniqueId: int,
    jointIndex: int,
    controlMode: int,
    *,
    positionGain: float,
    velocityGain: float,
    force: float,
    physicsClientId: int,
) -> None: ...
def setJointMotorControlArray(
    bodyUniqueId: int,
    jointIndices: Sequence[int],
    controlMode: int,
    *,
    forces: Sequence[float],
    physicsClientId: int,
) -> None: ...
def getJointInfo(bodyUniqueId: int, jointIndex: int, physicsClientId: int) -> tuple[Any, ...]: ...
def saveState(physicsClientId: int) -> int: ...
def restoreState(stateId: int, *, physicsClientId: int) -> None: ...
def resetJointState(
    bodyUniqueId: int, jointIndex: int, targetValue: float, targetVelocity: float, physicsClientId: int
) -> None: ...
def stepSimulation(physicsClientId: int) -> None: ...
def getBasePositionAndOrientation(objectUniqueId: int, physicsClientId: int) -> tuple[_Vector, _Vector]: ...
def getBaseVelocity(bodyUniqueId: int, physicsClientId: int) -> tuple[_Vector, _Vector]: ...
def getEulerFromQuaternion(quaternion: _Vector) -> _Vector: ...
def getLinkStates(
    bodyUniqueId: int,
    linkIndices: Sequence[int],
    computeLinkVelocity: int,
    computeForwardKinematics: int,
    physicsClientId: int,
) -> tuple[tuple[_Vector, ...], ...]: ...
def getJointStates(
    bodyUniqueId: int, jointIndices: Sequence[int], physicsClientId: int
) -> tuple[tuple[Any, ...], ...]: ...
def getContactPoints(bodyA: int, bodyB: int, *, physicsClientId: int) -> tuple[tuple[Any, ...], ...]: ...
def computeViewMatrixFromYawPitchRoll(
    cameraTargetPosition: _Vector, distance: float, yaw: float, pitch: float, roll: float, upAxisIndex: int
) -> _Vector: ...
def computeProjectionMatrixFOV(fov: float, aspect: float, nearVal: float, farVal: float) -> _Vector: ...
def getCameraImage(
    width: int,
    height: int,
    viewMatrix: _Vector,
    projectionMatrix: _Vector,
    *,
    flags: int,
    physicsClientId: int,
) -> tuple[Any, ...]: ...
