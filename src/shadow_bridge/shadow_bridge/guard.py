"""Decides whether a command may reach a driver, and how fast it may run. A refusal names the limit and the value."""

import math
from dataclasses import dataclass

import numpy as np

from shadow_core.errors import ShadowError
from shadow_core.limits import Limits
from shadow_core.poses import Floats, Pose, ToolTarget
from shadow_core.robot import Robot

WIDTH_RANGE = (-0.05, 0.3)  # within it a width is clipped to the stroke, as another gripper may have opened wider


class LimitError(ShadowError):
    """The guard refused a command."""


@dataclass(frozen=True)
class Line:
    """A permitted straight move of the tool."""

    speed: float
    turn_speed: float


@dataclass(frozen=True, eq=False)
class Homing:
    """A permitted straight move in joint space."""

    joints: Floats
    speed: float  # of the leading joint


class Guard:
    def __init__(self, robot: Robot, limits: Limits) -> None:
        self._robot, self._limits = robot, limits

    def goal(self, target: ToolTarget) -> ToolTarget:
        """Checks what does not depend on where the arm is. Returns the target with a width that the gripper has."""
        pose, box = target.base_from_tool, self._limits.workspace
        if not (np.isfinite(pose.matrix).all() and math.isfinite(target.width)):
            raise LimitError(f"The goal is not finite: it is at {pose}, with width {target.width:g}.")
        if np.abs(pose.rotation @ pose.rotation.T - np.eye(3)).max() > 1e-4 or np.linalg.det(pose.rotation) < 0:
            raise LimitError(f"The goal's orientation {pose.rotation.round(3).tolist()} is not a rotation.")
        if (excess := box.excess(pose.translation)) > 1e-9:
            raise LimitError(f"The goal at {pose} is {excess * 1000:.1f} mm outside limits.workspace, {box}.")
        return ToolTarget(pose, self.width(target.width))

    def width(self, width: float) -> float:
        if not WIDTH_RANGE[0] <= width <= WIDTH_RANGE[1]:
            raise LimitError(f"The goal's width {width:g} is outside 0 to {WIDTH_RANGE[1]}. Give metres.")
        return min(max(width, 0.0), self._robot.max_width)

    def line(self, joints: Floats, start: Pose, widths: tuple[float, float], goal: Pose) -> Line:
        limits = self._limits
        metres, radians = start.distance_to(goal)
        if metres > limits.max_step:
            raise LimitError(f"The goal at {goal} is {metres:.3f} m away; limits.max_step is {limits.max_step:g} m.")
        if radians > limits.max_turn:
            raise LimitError(f"The goal turns the tool by {radians:.2f} rad; limits.max_turn is {limits.max_turn:g}.")
        self._robot.reach(goal, near=joints)
        return Line(limits.speed, limits.turn_speed)

    def homing(self, joints: Floats, widths: tuple[float, float], goal: Pose) -> Homing:
        return Homing(self._robot.reach(goal), self._limits.turn_speed)
