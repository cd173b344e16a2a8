"""Joints at the moment a frame was captured."""

from bisect import bisect_left
from collections import deque

from shadow_core.robot import RobotState

MAX_GAP_NS = 250_000_000  # over a longer silence, a straight line says little of where the arm was


class JointHistory:
    """The latest readings of a robot, by stamp in nanoseconds."""

    def __init__(self, length: int = 2048) -> None:
        self._stamps: deque[int] = deque(maxlen=length)
        self._states: deque[RobotState] = deque(maxlen=length)

    @property
    def newest(self) -> int:
        """The last reading's stamp, or -1."""
        return self._stamps[-1] if self._stamps else -1

    def add(self, stamp: int, state: RobotState) -> None:
        if stamp < self.newest - 1_000_000_000:  # a bag that loops, or a simulator that starts again
            self._stamps.clear()
            self._states.clear()
        if stamp > self.newest:
            self._stamps.append(stamp)
            self._states.append(state)

    def at(self, stamp: int) -> RobotState | None:
        """Interpolated between the readings around `stamp`. None without a close one on each side: never a guess."""
        index = bisect_left(self._stamps, stamp)
        if index < len(self._stamps) and self._stamps[index] == stamp:
            return self._states[index]
        if not 0 < index < len(self._stamps) or (gap := self._stamps[index] - self._stamps[index - 1]) > MAX_GAP_NS:
            return None
        before, after, share = self._states[index - 1], self._states[index], (stamp - self._stamps[index - 1]) / gap
        joints = before.joints + share * (after.joints - before.joints)
        return RobotState(joints, before.width + share * (after.width - before.width))
