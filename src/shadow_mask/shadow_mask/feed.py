"""Camera frames, each paired with the robot's joints at the moment of its capture."""

from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from rclpy.publisher import Publisher
from sensor_msgs.msg import CameraInfo, Image, JointState

from shadow_core.cameras import Camera, Intrinsics
from shadow_core.history import JointHistory
from shadow_core.rig import Rig
from shadow_core.robot import RobotState, load_robot
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.joints import JointReader
from shadow_node.messages import intrinsics_from_msg, msg_from_stamp, stamp_from_msg

WAITING_FRAMES = 4  # for each camera, while their joints are on the way


class Feed:
    """A frame that has no joints on both sides of its stamp is dropped."""

    def __init__(
        self, node: ShadowNode, rig: Rig, cameras: Sequence[str], on_frame: Callable[[str, Image, RobotState], None]
    ) -> None:
        self._node, self._on_frame, self._reader = node, on_frame, JointReader(load_robot(rig.robot))
        self._rig = rig.replace(cameras={name: rig.cameras[name] for name in cameras})
        self._published: dict[str, Intrinsics] = {}
        self._waiting: dict[str, deque[Image]] = {name: deque() for name in cameras}
        self._joints = JointHistory()
        self._subscriptions: list[Any] = []
        self._dropped = self._misses = 0

    @property
    def calibration(self) -> dict[str, Camera] | None:
        """None until each camera's intrinsics are known."""
        return None if self._uncalibrated() else self._rig.calibration(self._published)

    def open_while_watched(self, *outputs: Publisher) -> None:
        """Receives frames only while someone subscribes to one of the outputs, which so cost nothing otherwise."""
        self._node.every(
            0.25, lambda: self._open() if any(p.get_subscription_count() for p in outputs) else self._close()
        )

    def _open(self) -> None:
        if self._subscriptions:
            return
        subscribe, rig = self._node.create_subscription, self._rig
        self._subscriptions = [
            subscribe(JointState, "joint_states", self._on_joints, qos.RECENT),
            *(subscribe(Image, rig.image_topic(n), partial(self._on_image, n), qos.FEW) for n in rig.cameras),
            *(
                subscribe(CameraInfo, rig.info_topic(n), partial(self._on_info, n), qos.LATEST)
                for n in self._uncalibrated()
            ),
        ]

    def _close(self) -> None:
        while self._subscriptions:
            self._node.destroy_subscription(self._subscriptions.pop())

    def _uncalibrated(self) -> list[str]:
        return [
            name for name, camera in self._rig.cameras.items() if not (camera.intrinsics or name in self._published)
        ]

    def _on_info(self, camera: str, msg: CameraInfo) -> None:
        if camera not in self._published:
            self._published[camera] = intrinsics_from_msg(msg)

    def _on_joints(self, msg: JointState) -> None:
        if (state := self._reader.read(msg)) is None:
            return
        self._joints.add(stamp_from_msg(msg.header.stamp), state)
        for camera in self._waiting:
            self._deliver(camera)

    def _on_image(self, camera: str, msg: Image) -> None:
        missing = ", ".join(map(self._rig.info_topic, self._uncalibrated()))
        self._node.diagnostics.problem("intrinsics", missing and f"Waiting for {missing}.")
        if missing:
            return
        if delay := self._rig.cameras[camera].delay:
            msg.header.stamp = msg_from_stamp(stamp_from_msg(msg.header.stamp) - round(delay * 1e9))
        waiting = self._waiting[camera]
        waiting.append(msg)
        if len(waiting) > WAITING_FRAMES:
            self._drop(waiting.popleft())
        self._deliver(camera)

    def _deliver(self, camera: str) -> None:
        waiting = self._waiting[camera]
        while waiting and (stamp := stamp_from_msg(waiting[0].header.stamp)) <= self._joints.newest:
            msg, state = waiting.popleft(), self._joints.at(stamp)
            if state is None:
                self._drop(msg)
                continue
            self._node.diagnostics.problem("joints", None)
            self._misses = 0
            self._on_frame(camera, msg, state)

    def _drop(self, msg: Image) -> None:
        self._dropped, self._misses = self._dropped + 1, self._misses + 1
        self._node.diagnostics.show("frames without joints", self._dropped)
        if self._misses > 2 * WAITING_FRAMES:  # a few are normal while the nodes find each other
            ahead = (stamp_from_msg(msg.header.stamp) - self._joints.newest) / 1e9
            cause = f"they are stamped {ahead:+.2f} s from the newest joints. Do both use one clock?"
            cause = cause if self._joints.newest >= 0 else "nothing has come on joint_states."
            self._node.diagnostics.problem("joints", f"Frames are dropped: {cause}")
