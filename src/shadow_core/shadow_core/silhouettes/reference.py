"""The reference renderer: PyBullet's own kinematics and rasteriser, on the makers' full meshes."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shadow_core.bullet import Bullet, DrawnRobot, metres_from_buffer
from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.poses import Pose
from shadow_core.robot import Robot
from shadow_core.silhouettes import Posed
from shadow_core.silhouettes.shapes import Singles

_OUT_OF_SIGHT = Pose.from_quat((0, 0, -100))
_SHARP_SIDE = 480  # pixels


class BulletRenderer:
    """PyBullet drops every triangle under 1/200 of a pixel, which riddles a small picture of a fine mesh with holes.

    So a small picture is drawn some times larger and read at its own pixels' centres, unless `oversample` is off.
    """

    def __init__(self, robots: Sequence[Robot], tolerance: float | None = None, *, oversample: bool = True) -> None:
        self._bullet, self._oversample = Bullet(), oversample
        self._bodies = [DrawnRobot(self._bullet, robot, tolerance) for robot in robots]

    def render(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> Pixels:
        return (self._draw(pinhole, posed)[1] >= 0).view(np.uint8) * np.uint8(255)

    def depth(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> Singles:
        return metres_from_buffer(self._draw(pinhole, posed)[0])

    def _draw(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> tuple[Singles, NDArray[np.int32]]:
        for body, entry in zip(self._bodies, posed, strict=True):
            body.pose(*(entry or (body.robot.rest_state, _OUT_OF_SIGHT)))
        times = max(1, math.floor(_SHARP_SIDE / max(pinhole.size))) if self._oversample else 1
        _, buffer, bodies = self._bullet.picture(pinhole.scaled(times), Pose())
        return buffer[::times, ::times], bodies[::times, ::times]
