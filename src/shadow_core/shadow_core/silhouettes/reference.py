"""The reference renderer: PyBullet's own kinematics and rasteriser, on the makers' full meshes."""

from collections.abc import Sequence

import numpy as np

from shadow_core.bullet import Bullet, DrawnRobot
from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.poses import Pose
from shadow_core.robot import Robot
from shadow_core.silhouettes import Posed

_OUT_OF_SIGHT = Pose.from_quat((0, 0, -100))


class BulletRenderer:
    def __init__(self, robots: Sequence[Robot], tolerance: float | None = None) -> None:
        self._bullet = Bullet()
        self._bodies = [DrawnRobot(self._bullet, robot, tolerance) for robot in robots]

    def render(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> Pixels:
        for body, entry in zip(self._bodies, posed, strict=True):
            body.pose(*(entry or (body.robot.rest_state, _OUT_OF_SIGHT)))
        _, _, bodies = self._bullet.picture(pinhole, Pose())
        return (bodies >= 0).view(np.uint8) * np.uint8(255)
