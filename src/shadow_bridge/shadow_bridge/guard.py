"""Decides whether a command may reach a driver, and how fast it may run. A refusal names the limit and the value."""

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from shadow_bridge.clearance import hulls_of
from shadow_core.errors import ShadowError, UnreachableError
from shadow_core.limits import Limits
from shadow_core.poses import Floats, Pose, ToolTarget
from shadow_core.robot import REACH_TOLERANCE, Robot, RobotState

SAMPLE_METRES, SAMPLE_RADIANS = 0.015, 0.05  # between the checked poses of a line
SAMPLE_JOINT_RADIANS = 0.025  # summed over the joints, between the checked postures of a homing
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
        self._robot, self._limits, self._hulls = robot, limits, hulls_of(robot)
        self._table_clearance = np.where(self._hulls.is_finger, limits.finger_clearance, limits.clearance)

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

    def line(self, state: RobotState, start: Pose, target: ToolTarget, *, streaming: bool = False) -> Line:
        """Checks the way from the measured joints, whose tool pose the controller gives as `start`."""
        limits, goal = self._limits, target.base_from_tool
        metres, radians = start.distance_to(goal)
        if metres > limits.max_step:
            raise LimitError(f"The goal at {goal} is {metres:.3f} m away; limits.max_step is {limits.max_step:g} m.")
        if radians > limits.max_turn:
            raise LimitError(f"The goal turns the tool by {radians:.2f} rad; limits.max_turn is {limits.max_turn:g}.")

        start = self._robot.tool_pose(state.joints)
        metres, radians = start.distance_to(goal)
        count = max(1, math.ceil(max(metres / SAMPLE_METRES, radians / SAMPLE_RADIANS)))
        joints = [state.joints]
        try:
            for pose in [*(start.towards(goal, step / count) for step in range(1, count)), goal]:
                joints.append(self._robot.reach(pose, near=joints[-1]))
        except UnreachableError:
            self._robot.reach(goal, near=state.joints)  # names the goal, if that is what is out of reach
            raise
        path, way = np.array(joints), f"On the way to {goal}"
        self._keep_clear(path, state.width, target.width, way, streaming=streaming)
        self._keep_regular(path, way)

        seconds = max(metres / limits.speed, radians / limits.turn_speed, 1e-3)
        slowing = max(1.0, count * float(np.abs(np.diff(path, axis=0)).max()) / seconds / limits.joint_speed)
        return Line(limits.speed / slowing, limits.turn_speed / slowing)

    def homing(self, state: RobotState, target: ToolTarget) -> Homing:
        """Checks the way to the posture that the virtual robot takes for the target."""
        robot, limits, goal = self._robot, self._limits, target.base_from_tool
        joints = robot.reach(goal)
        turns = np.abs(joints - state.joints)
        if turns.max() > limits.max_homing:
            i = int(turns.argmax())
            raise LimitError(
                f"Homing would turn {robot.joint_names[i]} from {state.joints[i]:.2f} to {joints[i]:.2f} rad;"
                f" limits.max_homing is {limits.max_homing:g}. The arm is on another IK branch, or far from home:"
                f" guide it by hand to about {joints.round(2).tolist()}."
            )
        count = max(1, math.ceil(turns.sum() / SAMPLE_JOINT_RADIANS))
        path, way = np.linspace(state.joints, joints, count + 1), f"On the way home to {goal}"
        self._keep_clear(path, state.width, target.width, way)
        # A move in joint space may cross a singularity, but the moves after it must be able to leave.
        self._keep_regular(path[-1:], way, lenient=False)
        tools = [robot.tool_pose(sample) for sample in path]
        excess = np.array([[limits.workspace.excess(tool.translation)] for tool in tools])
        if found := _violation(-excess, -REACH_TOLERANCE[0]):
            raise LimitError(
                f"{way}, the tool would pass {excess[found] * 1000:.0f} mm outside limits.workspace, at"
                f" {tools[found[0]]}. Guide it nearer to home first."
            )

        metres, radians = np.max([a.distance_to(b) for a, b in pairwise(tools)], axis=0) * count
        seconds = max(metres / limits.speed, radians / limits.turn_speed, turns.max() / limits.joint_speed, 1e-3)
        return Homing(joints, float(turns.max() / seconds))

    def _keep_clear(self, path: Floats, width: float, last_width: float, way: str, *, streaming: bool = False) -> None:
        robot, limits, hulls = self._robot, self._limits, self._hulls
        room = np.minimum(path - robot.joint_limits[:, 0], robot.joint_limits[:, 1] - path)
        if found := _violation(room, limits.joint_margin):
            raise LimitError(
                f"{way}, {robot.joint_names[found[1]]} would come within {room[found]:.3f} rad of its limit;"
                f" limits.joint_margin is {limits.joint_margin:g}."
            )
        states = [RobotState(joints, width) for joints in path]
        strokes = math.ceil(abs(last_width - width) / (2 * SAMPLE_METRES))
        states += [RobotState(path[-1], width + (last_width - width) * (i + 1) / strokes) for i in range(strokes)]
        if streaming:  # the gripper does not wait for the arm
            states += [RobotState(joints, last_width) for joints in path]
        poses = np.array([robot.link_poses(state) for state in states])

        heights, least = hulls.heights(poses) - limits.table, self._table_clearance
        if found := _violation(heights, least):
            limit = "finger_clearance" if hulls.is_finger[found[1]] else "clearance"
            raise LimitError(
                f"{way}, {hulls.names[found[1]]} would be {heights[found] * 1000:.1f} mm above the table;"
                f" limits.{limit} is {least[found[1]]:g} m."
            )
        for box in limits.keep_out:
            gaps = hulls.gaps(poses, box)
            if found := _violation(gaps, limits.clearance):
                raise LimitError(
                    f"{way}, {hulls.names[found[1]]} would come within {max(gaps[found], 0) * 1000:.1f} mm of"
                    f" limits.keep_out {box}; limits.clearance is {limits.clearance:g} m."
                )

    def _keep_regular(self, path: Floats, way: str, *, lenient: bool = True) -> None:
        least = self._limits.min_singular_value
        values = np.linalg.svd([self._robot.jacobian(joints) for joints in path], compute_uv=False)[:, -1:]
        if _violation(values.astype(float), least) if lenient else values.min() < least:
            raise LimitError(
                f"{way}, the arm would near a singularity: the Jacobian's least singular value falls to"
                f" {values.min():.3f}; limits.min_singular_value is {least:g}."
            )


def _violation(values: Floats, least: float | Floats) -> tuple[int, int] | None:
    """The worst (sample, column) below `least`. An arm that starts below it may move in any way that is no worse."""
    shortfall = np.minimum(least, values[0] - 1e-6) - values
    if not shortfall.size or shortfall.max() <= 0:
        return None
    sample, column = np.unravel_index(shortfall.argmax(), shortfall.shape)
    return int(sample), int(column)
