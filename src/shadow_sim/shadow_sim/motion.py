"""What a robot's own controller does with a goal: a straight line, with limited speed and acceleration."""

import math

import numpy as np

from shadow_core.poses import Floats, Pose
from shadow_core.robot import Robot

RAMP_SECONDS = 0.1  # from rest to full speed
_KNOT_METRES, _KNOT_RADIANS = 0.015, 0.1  # between these, a line in joint space is straight enough


class Motion:
    """Joint set points along evenly spaced knots. Progress is counted in seconds at full speed."""

    def __init__(self, knots: list[Floats], seconds: float, pace: float = 0.0) -> None:
        self._knots, self._length, self._done = knots, max(seconds, 1e-9), 0.0
        self.pace = pace  # the share of full speed

    @classmethod
    def linear(cls, robot: Robot, joints: Floats, goal: Pose, speed: float, turn_speed: float, pace: float) -> "Motion":
        """Like a real controller, and unlike the virtual robot's IK, it moves on from the posture that it has."""
        start, knots = robot.tool_pose(joints), [joints]
        metres, radians = start.distance_to(goal)
        count = max(1, math.ceil(max(metres / _KNOT_METRES, radians / _KNOT_RADIANS)))
        for i in range(1, count + 1):
            knots.append(robot.reach(start.towards(goal, i / count) if i < count else goal, near=knots[-1]))
        return cls(knots, max(metres / speed, radians / turn_speed), pace)

    @classmethod
    def in_joints(cls, joints: Floats, goal: Floats, speed: float) -> "Motion":
        return cls([joints, goal], float(np.abs(goal - joints).max()) / speed)

    @property
    def finished(self) -> bool:
        return self._done >= self._length

    def advance(self, seconds: float) -> Floats:
        braking = math.sqrt(2 * (self._length - self._done) / RAMP_SECONDS)
        self.pace = min(1.0, self.pace + seconds / RAMP_SECONDS, braking)
        self._done = min(self._length, self._done + self.pace * seconds)
        along = self._done / self._length * (len(self._knots) - 1)
        knot = min(int(along), len(self._knots) - 2)
        return self._knots[knot] + (along - knot) * (self._knots[knot + 1] - self._knots[knot])
