"""How a simulated rig differs from what its user believes, and what the user does about it."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field

from shadow_core.config import Config
from shadow_core.errors import ConfigError
from shadow_core.poses import Floats, Pose
from shadow_core.rig import Rig
from shadow_core.robot import RobotState, load_robot

CameraNoise = tuple[Annotated[float, Field(ge=0, le=0.5)], Annotated[float, Field(ge=0, le=90)]]
Elbow = Annotated[float, Field(ge=-0.2, le=0.2)]


class Faults(Config):
    camera_noise: CameraNoise = (0.0, 0.0)  # metres and degrees: standard deviations, as in the paper's Table 3
    refine: bool = False  # the believed camera pose is refined before each episode, from the camera's pictures alone
    elbow: Elbow = 0.0  # metres from where the IK puts it, at the start pose

    def camera_from_believed(self, seed: int) -> Pose:
        """An episode's error: Gaussian for each axis of the camera's frame."""
        shift, turn = np.random.default_rng([seed, 1]).normal(size=(2, 3))
        return Pose.from_rotvec(self.camera_noise[0] * shift, math.radians(self.camera_noise[1]) * turn)

    def actual(self, rig: Rig) -> Rig:
        """The rig of an arm whose own controller prefers another posture than our IK does."""
        if not self.elbow:
            return rig
        robot = load_robot(rig.robot)
        if len(robot.rest) <= 6:
            raise ConfigError(f"{robot.name} has no joint to spare, so its elbow cannot stand aside.")
        start, swivel = rig.start or robot.tool_pose(robot.rest), self.elbow

        def origins(joints: Floats) -> Floats:
            return robot.link_poses(RobotState(joints, 0.0))[:, :3, 3]

        nominal = origins(robot.reach(start))
        for _ in range(5):
            joints = robot.solve(start, swivel=swivel).joints
            swivel *= abs(self.elbow) / np.linalg.norm(origins(joints) - nominal, axis=1).max()
        return rig.replace(robot=rig.robot.replace(arm=rig.robot.arm.replace(rest=joints.tolist())))
