"""The default renderer: the contour kernel on decimated meshes."""

from collections.abc import Sequence

import numpy as np

from shadow_core.cameras import Intrinsics, Pixels
from shadow_core.poses import Pose
from shadow_core.robot import Robot
from shadow_core.silhouettes import Posed, kernel, raster
from shadow_core.silhouettes.meshes import MASK_TOLERANCE, robot_shapes
from shadow_core.silhouettes.shapes import Singles


class ContourRenderer:
    """Holds no state between frames, so threads may share one."""

    def __init__(self, robots: Sequence[Robot], tolerance: float | None = MASK_TOLERANCE) -> None:
        self._robots = [(robot, robot_shapes(robot, tolerance)) for robot in robots]
        far_behind = Pose.from_rotation((0, 0, -100), np.eye(3))
        self.render(Intrinsics(width=1, height=1, fx=1, fy=1, cx=0, cy=0), [(r.rest_state, far_behind) for r in robots])

    def render(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> Pixels:
        return kernel.silhouette(pinhole, self._placed(posed))

    def depth(self, pinhole: Intrinsics, posed: Sequence[Posed | None]) -> Singles:
        return raster.rasterise(pinhole, self._placed(posed))[0]

    def _placed(self, posed: Sequence[Posed | None]) -> list[kernel.Placed]:
        return [
            (shapes, robot.link_poses(entry[0]), np.ascontiguousarray(entry[1].matrix))
            for (robot, shapes), entry in zip(self._robots, posed, strict=True)
            if entry
        ]
