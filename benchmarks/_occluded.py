"""PyBullet's pictures of a robot with an object in front of it, and what a stereo camera would make of their depth."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from shadow_core.cameras import Depth, Intrinsics, Pixels
from shadow_core.edit_settings import EditSettings, PlacedRobot
from shadow_core.poses import Pose
from shadow_core.robot import RobotState
from shadow_core.specs import RobotSpec
from shadow_sim.rigs import WORLD_FROM_CAMERA, sim_rig
from shadow_sim.tasks import find_task, pointing_down
from shadow_sim.view import View
from shadow_sim.world import World

SOURCE, TARGET = RobotSpec.named("panda+robotiq_2f85"), RobotSpec.named("ur5e+robotiq_2f85")
BASELINE = 0.05  # metres, as a RealSense D435's
_AWAY = Pose.from_quat((0, 0, -5))


def settings_for(lens: Intrinsics, size: tuple[int, int]) -> EditSettings:
    cameras, targets = sim_rig(SOURCE, None, lens).calibration(), (PlacedRobot(robot=TARGET),)
    return EditSettings(size=size, depth=tuple(cameras), source=SOURCE, targets=targets, cameras=cameras)


@dataclass(frozen=True)
class Shot:
    state: RobotState
    rgb: Pixels
    depth_mm: Depth
    thing: NDArray[np.bool_]  # the pixels that show the object
    robot: NDArray[np.bool_]


class Studio:
    def __init__(self, robot: RobotSpec, lens: Intrinsics) -> None:
        self.rig = sim_rig(robot, None, lens)
        self._world = World(self.rig, find_task("stack"))
        self._view, self._camera = View(self._world), self.rig.calibration()["camera"]

    def shoot(self, seed: int) -> Shot:
        """One of the task's cubes hangs, turned any way, 15 to 30 cm before the gripper. The seed alone says where."""
        rng = np.random.default_rng(seed)
        tool = pointing_down(*rng.uniform((0.38, -0.15, 0.05, -0.8), (0.55, 0.15, 0.2, 0.8)))
        behind = tool.translation + rng.uniform((-0.02, -0.02, 0.06), (0.02, 0.02, 0.18))
        to_eye = WORLD_FROM_CAMERA.translation - behind
        cube = Pose.from_rotvec(behind + rng.uniform(0.15, 0.3) * to_eye / np.linalg.norm(to_eye), rng.normal(size=3))
        snapshot = replace(self._world.snapshot, robot=RobotState(self._world.robot.reach(tool), rng.uniform(0, 0.08)))
        blocks = [replace(b, world_from_block=cube if i == seed % 2 else _AWAY) for i, b in enumerate(snapshot.blocks)]
        rgb, depth_mm = self._view.capture(replace(snapshot, blocks=tuple(blocks)), self._camera, depth=True)
        assert depth_mm is not None
        bodies = self._view.bullet.picture(self._camera.intrinsics, WORLD_FROM_CAMERA)[2]
        return Shot(snapshot.robot, rgb, depth_mm, bodies > self._view.robot.body, bodies == self._view.robot.body)


def as_measured(shot: Shot, lens: Intrinsics, rng: np.random.Generator) -> Shot:
    """With the faults of a stereo camera. They are modelled, not recorded."""
    metres, shape = np.where(shot.depth_mm > 0, shot.depth_mm / 1000, 10).astype(np.float32), shot.depth_mm.shape
    seen_at = np.arange(lens.width) - BASELINE * lens.fx / metres  # by the second lens
    shadowed = seen_at > np.minimum.accumulate(seen_at[:, ::-1], axis=1)[:, ::-1] + 0.5
    fat = np.ones((2 * math.ceil(lens.height / 480) + 1,) * 2, np.uint8)
    metres = np.asarray(cv2.erode(metres, fat), np.float32)  # a near surface spreads over its outline
    near = cv2.erode(metres, np.ones((3, 3), np.uint8))
    metres = np.where(metres - near > 0.02, near + rng.random(shape) * (metres - near), metres)  # flying pixels
    waves = cv2.GaussianBlur(rng.normal(size=shape), (0, 0), 2)
    metres = metres * 0.995 + 0.004 * metres**2 * waves / waves.std()
    metres = np.where(rng.random(shape) < 0.002, rng.uniform(0.2, 1, shape), metres)  # false matches
    lost = shadowed | (shot.depth_mm == 0) | (rng.random(shape) < 0.01)
    rgb = (shot.rgb + rng.normal(0, 3, shot.rgb.shape)).round().clip(1, 255).astype(np.uint8)
    return replace(shot, rgb=rgb, depth_mm=np.where(lost, 0, metres.clip(0, 60) * 1000).astype(np.uint16))
