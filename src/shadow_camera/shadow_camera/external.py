"""A camera that a lab's own node publishes, for the commands that read frames without a graph."""

import threading
from contextlib import ExitStack

from sensor_msgs.msg import CameraInfo, Image

from shadow_camera.source import Frame
from shadow_core.rig import Rig
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.container import Container
from shadow_node.messages import depth_from_msg, intrinsics_from_msg, rgb_from_msg, stamp_from_msg
from shadow_node.process import Process


def open_camera(rig: Rig, name: str, _: Process) -> "ExternalCamera":
    return ExternalCamera(rig, name)


class ExternalCamera:
    def __init__(self, rig: Rig, name: str) -> None:
        self._image: Image | None = None
        self._depth: Image | None = None
        self._info: CameraInfo | None = None
        self._arrived = threading.Event()
        self._stack = ExitStack()
        node = self._stack.enter_context(Container([])).add(ShadowNode, f"{name}_listener")
        node.create_subscription(Image, rig.image_topic(name), self._on_image, qos.LATEST)
        node.create_subscription(
            CameraInfo, rig.info_topic(name), lambda info: setattr(self, "_info", info), qos.LATEST
        )
        if rig.cameras[name].depth:  # the latest will do, since these commands look at an arm that stands still
            node.create_subscription(Image, rig.depth_topic(name), lambda msg: setattr(self, "_depth", msg), qos.LATEST)

    def read(self, timeout: float) -> Frame | None:
        if not self._arrived.wait(timeout):
            return None
        self._arrived.clear()
        image, info = self._image, self._info
        assert image
        intrinsics = intrinsics_from_msg(info) if info and info.k[0] else None
        depth_mm = depth_from_msg(self._depth) if self._depth else None
        return Frame(stamp_from_msg(image.header.stamp), rgb_from_msg(image), intrinsics, depth_mm)

    def close(self) -> None:
        self._stack.close()

    def _on_image(self, image: Image) -> None:
        self._image = image
        self._arrived.set()
