"""What a camera sees of the world, drawn by PyBullet. It shares no code with the mask kernel, nor its meshes."""

from functools import lru_cache

import cv2
import numpy as np

from shadow_core.bullet import Bullet, DrawnRobot, metres_from_buffer
from shadow_core.cameras import Camera, Depth, Intrinsics, Pixels
from shadow_core.encodings import millimetres
from shadow_core.silhouettes.meshes import COLOUR_TOLERANCE
from shadow_sim.world import Snapshot, World

TOLERANCE = COLOUR_TOLERANCE
_TABLE = {"halfExtents": (0.6, 0.7, 0.01), "rgbaColor": (0.72, 0.62, 0.48, 1)}
_distortion_maps = lru_cache(maxsize=4)(Intrinsics.distortion_maps)


class View:
    """One thread at a time may use it."""

    def __init__(self, world: World, tolerance: float | None = TOLERANCE) -> None:
        self._world = world
        self.bullet = bullet = Bullet()
        bullet.createMultiBody(0, -1, bullet.createVisualShape(bullet.GEOM_BOX, **_TABLE), (0.3, 0, -0.01))
        self.robot = DrawnRobot(bullet, world.robot, tolerance)
        self._blocks = [
            bullet.createMultiBody(0, -1, bullet.createVisualShape(**b.shape(bullet, "length"), rgbaColor=b.rgba))
            for b in world.task.blocks
        ]

    def render(self, snapshot: Snapshot, camera: Camera) -> Pixels:
        return self.capture(snapshot, camera, depth=False)[0]

    def capture(self, snapshot: Snapshot, camera: Camera, *, depth: bool) -> tuple[Pixels, Depth | None]:
        world, bullet = self._world, self.bullet
        self.robot.pose(snapshot.robot, world.world_from_base)
        for body, block in zip(self._blocks, snapshot.blocks, strict=True):
            bullet.resetBasePositionAndOrientation(
                body, block.world_from_block.translation, block.world_from_block.quat_xyzw
            )
        base_from_camera = (
            world.robot.link_pose(snapshot.robot, camera.extrinsics.parent_frame) @ camera.extrinsics.pose
        )
        pinhole, maps = (
            _distortion_maps(camera.intrinsics) if camera.intrinsics.distorted else (camera.intrinsics, None)
        )
        rgba, buffer, _ = bullet.picture(
            pinhole,
            world.world_from_base @ base_from_camera,
            lightDirection=(2, 0.5, 3),
            flags=bullet.ER_NO_SEGMENTATION_MASK,
        )
        rgb = cv2.cvtColor(rgba, cv2.COLOR_RGBA2RGB)
        rgb = rgb if maps is None else cv2.remap(rgb, *maps, cv2.INTER_LINEAR)
        if not depth:
            return np.asarray(rgb), None
        buffer = buffer if maps is None else np.asarray(cv2.remap(buffer, *maps, cv2.INTER_NEAREST))
        return np.asarray(rgb), millimetres(metres_from_buffer(buffer))
