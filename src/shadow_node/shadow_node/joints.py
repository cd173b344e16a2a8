"""A robot's state from `joint_states`, where a lab's drivers may send the arm and the gripper apart. No ROS."""

import math
from functools import lru_cache
from typing import Any

import numpy as np

from shadow_core.robot import Robot, RobotState


class JointReader:
    def __init__(self, robot: Robot) -> None:
        self._robot, self._width = robot, robot.max_width
        self._match = lru_cache(8)(robot.match_joints)  # a publisher names its joints alike in every message

    def read(self, msg: Any) -> RobotState | None:
        """The state at a JointState of the arm's, live or from a bag, with the gripper as last heard. Else None."""
        robot, positions = self._robot, dict(zip(msg.name, msg.position, strict=False))
        ours = {name: positions[theirs] for theirs, name in self._match(tuple(positions)).items()}
        if not math.isfinite(sum(ours.values())):  # as ros2_control sends them until its hardware is active
            return None
        if robot.gripper_joint in ours:
            self._width = robot.width_at(ours[robot.gripper_joint])
        if all(name in ours for name in robot.joint_names):
            return RobotState(np.array([ours[name] for name in robot.joint_names], float), self._width)
        return robot.state_from(positions) if robot.joint_names[0] in ours else None  # which names those it lacks
