"""Bags as another lab's recorder leaves them: images, camera_info, joints and /tf_static, and no commands."""

import os
import shutil
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from shadow_core.cameras import Camera, Pixels
from shadow_core.robot import Robot, RobotState
from shadow_data.bags import types
from shadow_data.bags.types import make, make_header
from shadow_sim.rigs import sim_intrinsics, sim_rig

EPOCH = 1_700_000_000 * 10**9


class ForeignBag:
    """A context manager. Times are seconds, and must not go back."""

    def __init__(self, path: Path, robot: Robot, camera: Camera, *, zstd: bool = False, sqlite: bool = False) -> None:
        self._robot, self._camera, self._connections = robot, camera, {}
        self._writer = Writer(path, version=9, storage_plugin=StoragePlugin.SQLITE3 if sqlite else StoragePlugin.MCAP)
        if zstd:
            self._writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)

    def __enter__(self) -> Self:
        self._writer.open()
        pose = self._camera.extrinsics
        parts = (
            make("geometry_msgs/msg/Vector3", *pose.translation),
            make("geometry_msgs/msg/Quaternion", *pose.rotation_xyzw),
        )
        transform = make("geometry_msgs/msg/Transform", *parts)
        header = make_header(EPOCH, pose.parent_frame)
        stamped = make("geometry_msgs/msg/TransformStamped", header, pose.child_frame, transform)
        self._write("/tf_static", 0.0, make(types.TRANSFORMS, [stamped]))
        return self

    def __exit__(self, *_: object) -> None:
        self._writer.close()

    def joints(self, time: float, state: RobotState) -> None:
        names, positions = [*self._robot.joint_names, self._robot.gripper_joint], self._robot.joint_positions(state)
        values = np.array([positions[name] for name in names])
        self._write(
            "/joint_states", time, make(types.JOINT_STATE, _header(time, ""), names, values, 0 * values, 0 * values)
        )

    def frame(self, time: float, rgb: Pixels, *, stamp_error: float = 0.0, jpeg: bool = False) -> None:
        lens, header = self._camera.intrinsics, _header(time + stamp_error, self._camera.extrinsics.child_frame)
        if jpeg:
            file = cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR))[1].ravel()
            self._write("/camera/image_raw/compressed", time, make(types.COMPRESSED_IMAGE, header, "jpeg", file))
        else:
            image = make(types.IMAGE, header, lens.height, lens.width, "rgb8", 0, 3 * lens.width, rgb.ravel())
            self._write("/camera/image_raw", time, image)
        matrices = np.array(lens.distortion or [0.0] * 5), lens.matrix.ravel(), np.eye(3).ravel(), np.zeros(12)
        whole = make("sensor_msgs/msg/RegionOfInterest", 0, 0, 0, 0, False)
        info = make(types.CAMERA_INFO, header, lens.height, lens.width, "plumb_bob", *matrices, 0, 0, whole)
        self._write("/camera/camera_info", time, info)

    def _write(self, topic: str, time: float, message: Any) -> None:
        if topic not in self._connections:
            self._connections[topic] = self._writer.add_connection(
                topic, message.__msgtype__, typestore=types.typestore()
            )
        self._writer.write(self._connections[topic], EPOCH + round(time * 1e9), types.encode(message))


def write_swings(
    folder: Path,
    robot: Robot,
    count: int,
    seconds: int,
    seed: int,
    *,
    size: tuple[int, int] = (640, 480),
    joint_rate: int = 500,
    jpeg: bool = False,
    **storage: bool,
) -> list[Path]:
    """Copies of one bag, in which the arm swings before noisy scenery at 30 frames a second."""
    rng, camera = np.random.default_rng(seed), sim_rig(robot.spec, intrinsics=sim_intrinsics(*size)).calibration()
    scenery = cv2.resize(rng.integers(30, 220, (24, 32, 3), np.uint8), size, interpolation=cv2.INTER_CUBIC)
    pictures = [(scenery + rng.normal(0, 3, scenery.shape)).clip(0, 255).astype(np.uint8) for _ in range(7)]
    with ForeignBag(folder / "bag_0", robot, camera["camera"], **storage) as bag:
        frame, swing = 0, np.zeros_like(robot.rest)
        for now in np.arange(0, seconds + 0.1, 1 / joint_rate):
            swing[:2] = np.sin(now), np.cos(now)
            bag.joints(now, RobotState(robot.rest + 0.2 * swing, robot.max_width))
            if frame < 30 * seconds and now >= frame / 30:
                bag.frame(frame / 30, pictures[frame % 7], jpeg=jpeg)
                frame += 1
    bags = [folder / f"bag_{number}" for number in range(count)]
    for copy in bags[1:]:
        shutil.copytree(bags[0], copy, copy_function=os.link)
    return bags


def _header(time: float, frame: str) -> Any:
    return make_header(EPOCH + round(time * 1e9), frame)
