"""Keeps the useful frames of a live stream, while a person moves the arm."""

import math
from collections.abc import Sequence

import numpy as np

from shadow_calibration.board import Board
from shadow_calibration.footage import DISTINCT_METRES, MOST_SIGHTINGS, REST_DELAYS, Footage, at_rest
from shadow_calibration.hand_eye import lack_of_variety
from shadow_calibration.shots import Shot, apart, landmarks
from shadow_core.cameras import Depth, Extrinsics, Intrinsics, Pixels
from shadow_core.history import JointHistory
from shadow_core.poses import Floats
from shadow_core.rig_camera import MAX_DELAY
from shadow_core.robot import Robot, RobotState

LOOKAHEAD_NS = 200_000_000  # of joints that a frame waits for, since its delay may be negative
STRIDE_METRES = 0.08  # between the frames that are kept of a moving arm
_READINGS = 600_000  # twenty minutes of a fast arm's


class Capture:
    """With a board it keeps a frame for each pose at rest that shows it; without, one for each stride of the arm."""

    def __init__(self, robot: Robot, board: Board | None, wanted: int) -> None:
        self.joints, self.shots = JointHistory(_READINGS), list[Shot]()
        self._robot, self._board, self._wanted = robot, board, wanted
        self._stamps: list[int] = []
        self._first = math.inf
        self._missed: Floats | None = None  # the last pose in which the board did not show

    @property
    def done(self) -> bool:
        return len(self.shots) >= self._wanted and (len(self.shots) >= MOST_SIGHTINGS or not self._lack())

    def offer(self, stamp: int, state: RobotState, rgb: Pixels, depth: Depth | None) -> str:
        """Returns what to tell the person, if anything."""
        self._first = min(stamp, self._first)
        if stamp - self._first < MAX_DELAY * 1e9:  # it may show a moment before the first joints
            return ""
        marks, least = landmarks(self._robot, state), DISTINCT_METRES if self._board else STRIDE_METRES
        if any(apart(marks, landmarks(self._robot, shot.state)) <= least for shot in self.shots):
            return ""
        if self._board:
            around = [self.joints.at(stamp - round(delay * 1e9)) for delay in REST_DELAYS]
            if not all(around) or not at_rest(self._robot, list(filter(None, around))):
                return ""
            if not self._board.find(rgb):
                told, self._missed = self._missed is not None and apart(marks, self._missed) <= least, marks
                return (
                    "" if told else "The board does not show in this pose. Turn it to the camera, or bring it nearer."
                )
        self._stamps.append(stamp)
        self.shots.append(Shot(str(len(self.shots) + 1), state, np.array(rgb), depth))
        advice = self._lack() if len(self.shots) >= self._wanted else ""
        return f"Pose {len(self.shots)} of {self._wanted}. {advice}".strip()

    def footage(self, intrinsics: Intrinsics, extrinsics: Extrinsics | None, frame: str) -> Footage:
        def moments(frames: Sequence[int], delay: float) -> list[RobotState]:
            return [self.joints.at(self._stamps[i] - round(delay * 1e9)) or self.shots[i].state for i in frames]

        names, states = [shot.name for shot in self.shots], [shot.state for shot in self.shots]
        timed = None if self._board else moments
        return Footage(self._robot, intrinsics, extrinsics, frame, names, states, self.shots.__getitem__, timed)

    def _lack(self) -> str:
        return lack_of_variety(self._robot, [shot.state for shot in self.shots]) if self._board else ""
