"""From a person's motion to poses that the guard will pass. No ROS."""

import numpy as np

from shadow_core.limits import Limits
from shadow_core.poses import Floats, Pose
from shadow_core.rotations import matrix_from_rotvec

LEAD_SECONDS = 0.3  # the target runs at most this far ahead of the arm, at the limits' speeds
HAND_JUMP = (0.15, 0.8)  # metres and radians between two samples: a tracker that lost the hand, not a hand that moved


class Steering:
    """One stretch of motion, until the dead-man is let go or the clutch is pressed. It begins at the measured pose.

    Directions are the base's, turned about the vertical by `heading` radians; turns are about the tool's own origin.
    """

    def __init__(self, limits: Limits, heading: float, measured: Pose) -> None:
        self._limits, self._target = limits, measured
        self._base_from_person = matrix_from_rotvec((0, 0, heading))
        self._lead = (
            min(LEAD_SECONDS * limits.speed, limits.max_step / 2),
            min(LEAD_SECONDS * limits.turn_speed, limits.max_turn / 2),
        )
        self._anchors: tuple[Pose, Pose] | None = None  # the hand and the tool, when they were coupled
        self._hand = Pose()

    def drive(self, velocity: Floats, seconds: float, measured: Pose) -> Pose:
        """`velocity` is linear then angular, in shares of the limits' speeds."""
        shift, turn = (self._base_from_person @ v / max(1.0, float(np.linalg.norm(v))) for v in np.split(velocity, 2))
        turned = matrix_from_rotvec(turn * self._limits.turn_speed * seconds) @ self._target.rotation
        wanted = Pose.from_rotation(self._target.translation + shift * self._limits.speed * seconds, turned)
        return self._confine(wanted, measured)

    def follow(self, hand: Pose, scale: float, measured: Pose) -> Pose:
        """The tool moves as the hand has moved since the first call."""
        metres, radians = self._hand.distance_to(hand)
        if self._anchors is None or metres > HAND_JUMP[0] or radians > HAND_JUMP[1]:
            self._anchors = hand, measured
        self._hand = hand
        (first, tool), axes = self._anchors, self._base_from_person
        shift = axes @ (hand.translation - first.translation) * scale
        turn = axes @ hand.rotation @ first.rotation.T @ axes.T
        return self._confine(Pose.from_rotation(tool.translation + shift, turn @ tool.rotation), measured)

    def _confine(self, wanted: Pose, measured: Pose) -> Pose:
        """Slides along the workspace's walls, where the guard would end the episode."""
        box = self._limits.workspace
        wanted = Pose.from_rotation(box.clip(wanted.translation), wanted.rotation)
        along, around = (
            measured.towards(wanted, lead / max(gap, lead))
            for gap, lead in zip(measured.distance_to(wanted), self._lead, strict=True)
        )
        self._target = Pose.from_rotation(box.clip(along.translation), around.rotation)
        return self._target
