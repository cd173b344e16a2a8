"""Bags as another lab's recorder leaves them: images, camera_info, joints and /tf_static, and no commands."""

from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer

from shadow_core.cameras import Camera, Pixels
from shadow_core.robot import Robot, RobotState
from shadow_data.bags import types
from shadow_data.bags.types import make, make_header

EPOCH = 1_700_000_000 * 10**9


class ForeignBag:
    """A context manager. Times are seconds, and must not go back."""

    def __init__(self, path: Path, robot: Robot, camera: Camera, *, zstd: bool = False) -> None:
        self._robot, self._camera, self._connections = robot, camera, {}
        self._writer = Writer(path, version=9, storage_plugin=StoragePlugin.MCAP)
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


def _header(time: float, frame: str) -> Any:
    return make_header(EPOCH + round(time * 1e9), frame)
