"""A fixed camera as the drift watch sees it: whole, undistorted and small."""

import math

import cv2
import numpy as np

from shadow_core.cameras import Camera, Intrinsics, Pixels
from shadow_core.framing import Framing
from shadow_core.placement import base_from_fixed_camera
from shadow_core.robot import RobotState, load_robot
from shadow_core.silhouettes import make_renderer
from shadow_core.specs import RobotSpec

MOST_ROWS = 270
_FINE_ROWS = 400  # at least, of the rendering whose average gives a silhouette its soft edge
_ROBOT_MARGIN = 0.02  # of the picture's shorter side: cables, and a calibration's error


class Lens:
    def __init__(self, intrinsics: Intrinsics) -> None:
        shrink = math.ceil(min(intrinsics.size) / MOST_ROWS)
        self._framing = Framing(intrinsics, (intrinsics.width // shrink, intrinsics.height // shrink), 0)
        self.pinhole = self._framing.pinhole
        white = np.full((intrinsics.height, intrinsics.width, 3), 255, np.uint8)
        self.blind: Pixels = 255 - self.picture(white)[..., 0]  # the corners that undistorting leaves empty

    def picture(self, rgb: Pixels) -> Pixels:
        return self._framing.frame(rgb)


class Sight(Lens):
    """Holds no state between frames, so threads may share one."""

    def __init__(self, robot: RobotSpec, camera: Camera) -> None:
        super().__init__(camera.intrinsics)
        self._camera_from_base = base_from_fixed_camera(robot, camera.extrinsics).inverse()
        self._renderer = make_renderer("numba", [load_robot(robot)])
        width, height = self.pinhole.size
        finer = math.ceil(_FINE_ROWS / min(width, height))
        self._fine = self.pinhole.resized(finer * width, finer * height)
        self._grow = np.ones((2 * math.ceil(_ROBOT_MARGIN * min(width, height)) + 1,) * 2, np.uint8)

    def silhouette(self, state: RobotState) -> Pixels:
        """How much of each pixel the robot covers, from 0 to 255."""
        fine = self._renderer.render(self._fine, [(state, self._camera_from_base)])
        return np.asarray(cv2.resize(fine, self.pinhole.size, interpolation=cv2.INTER_AREA))

    def hidden(self, silhouette: Pixels) -> Pixels:
        """Not zero where the background may not show."""
        return np.asarray(cv2.dilate(silhouette, self._grow), np.uint8) | self.blind


def fixed_cameras(robot: RobotSpec, cameras: dict[str, Camera]) -> dict[str, Camera]:
    """A camera on the arm has no background to keep."""
    return {name: c for name, c in cameras.items() if load_robot(robot).is_fixed(c.extrinsics.parent_frame)}
