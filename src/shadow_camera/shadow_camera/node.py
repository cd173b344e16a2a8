"""Publishes one of a rig's cameras."""

import threading
import time

from pydantic import Field
from sensor_msgs.msg import CameraInfo, Image

from shadow_camera.drivers import open_camera
from shadow_camera.source import CameraError, Frame
from shadow_core.errors import ConfigError
from shadow_core.rig import Rig
from shadow_node import qos
from shadow_node.base import ManagedNode
from shadow_node.messages import make_header, msg_from_image, msg_from_intrinsics
from shadow_node.parameters import RigParameters

READ_SECONDS = 0.1
SILENCE_SECONDS = 2.0  # before diagnostics call the camera lost; motion stops far sooner, on the image's age


class CameraNode(ManagedNode):
    """Repeated frames are published too: a simulated camera repeats its last one for whoever joins late."""

    NAME = "camera"

    class Parameters(RigParameters):
        camera: str = Field("", description="Which of the rig's cameras; empty for the first")

    def setup(self) -> None:
        self._rig = Rig.load(self.parameters.rig)
        self._name, self._camera = name, camera = self._rig.camera(self.parameters.camera)
        if camera.driver == "external":
            raise ConfigError(f"Camera '{name}' is external: its own node publishes {self._rig.image_topic(name)}.")
        self._frame_id = camera.extrinsics.child_frame if camera.extrinsics else f"{name}_optical_frame"
        self._images = self.create_publisher(Image, self._rig.image_topic(name), qos.STREAM)
        self._infos = self.create_publisher(CameraInfo, self._rig.info_topic(name), qos.STREAM)
        self._depths = self.create_publisher(Image, self._rig.depth_topic(name), qos.STREAM)
        self._worker: threading.Thread | None = None

    def open(self) -> None:
        self._source = open_camera(self._rig, self._name, self.process)

    def resume(self) -> None:
        self._worker = self.spawn(self._capture)

    def pause(self) -> None:
        if self._worker:
            self._worker.join(5.0)

    def release(self) -> None:
        self._source.close()

    def _capture(self) -> None:
        heard = time.monotonic()
        while self.active:
            if frame := self._source.read(READ_SECONDS):
                heard = time.monotonic()
                self._publish(frame)
                self.diagnostics.tick("frame")
            lost = time.monotonic() - heard > SILENCE_SECONDS
            problem = f"Camera '{self._name}' gives no frames. Check its cable, then start the graph again."
            self.diagnostics.problem("lost", problem if lost else None, error=True)

    def _publish(self, frame: Frame) -> None:
        height, width = frame.rgb.shape[:2]
        intrinsics = self._camera.intrinsics or frame.intrinsics
        if intrinsics and intrinsics.size != (width, height):
            raise CameraError(
                f"Camera '{self._name}' gives {width}x{height}, but its intrinsics are for"
                f" {intrinsics.width}x{intrinsics.height}. Set `size` to that, or calibrate at this size."
            )
        header = make_header(frame.stamp, self._frame_id)
        self._images.publish(msg_from_image(frame.rgb, header))
        if intrinsics:
            self._infos.publish(msg_from_intrinsics(intrinsics, header))
        else:  # an empty matrix is how ROS says that a camera is not calibrated
            self._infos.publish(CameraInfo(header=header, width=width, height=height))
        if frame.depth_mm is not None:
            self._depths.publish(msg_from_image(frame.depth_mm, header, "16UC1"))
