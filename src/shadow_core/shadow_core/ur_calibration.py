"""The file that UR's `ur_calibration` tool extracts from an arm: its joints' origins, as measured in the factory."""

import math

from shadow_core.config import Config
from shadow_core.poses import Pose
from shadow_core.rotations import matrix_from_rpy


class _Origin(Config):
    x: float
    y: float
    z: float
    roll: float
    pitch: float
    yaw: float


class _Kinematics(Config):
    shoulder: _Origin
    upper_arm: _Origin
    forearm: _Origin
    wrist_1: _Origin
    wrist_2: _Origin
    wrist_3: _Origin
    hash: str = ""


class _File(Config):
    kinematics: _Kinematics


_JOINT_OF_LINK = {
    "shoulder": "shoulder_pan_joint",
    "upper_arm": "shoulder_lift_joint",
    "forearm": "elbow_joint",
    "wrist_1": "wrist_1_joint",
    "wrist_2": "wrist_2_joint",
    "wrist_3": "wrist_3_joint",
}


def read_ur_calibration(path: str) -> dict[str, Pose]:
    """parent_from_joint, by joint."""
    kinematics, origins = _File.load(path).kinematics, {}
    for link, joint in _JOINT_OF_LINK.items():
        origin: _Origin = getattr(kinematics, link)
        rotation = matrix_from_rpy(origin.roll, origin.pitch, origin.yaw)
        origins[joint] = Pose.from_rotation((origin.x, origin.y, origin.z), rotation)
    # Some descriptions count the half turn from base_link to the controller's frame as part of the first joint.
    if math.cos(kinematics.shoulder.yaw) < 0:
        origins["shoulder_pan_joint"] = Pose.from_rotvec((0, 0, 0), (0, 0, math.pi)) @ origins["shoulder_pan_joint"]
    return origins
