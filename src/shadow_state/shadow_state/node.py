"""Publishes descriptions and TF. It needs tf2_ros, and so a ROS install."""

from geometry_msgs.msg import TransformStamped
from pydantic import Field
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster
from visualization_msgs.msg import MarkerArray

from shadow_core.rig import Rig
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.joints import JointReader
from shadow_node.mailbox import Mailbox
from shadow_node.messages import make_header, stamp_from_msg
from shadow_node.staging import StagingParameters
from shadow_state.frames import Edge, description, moving_edges, static_edges
from shadow_state.markers import limit_markers

PERIOD_SECONDS = 1 / 30


class StateNode(ShadowNode):
    NAME = "state"

    class Parameters(StagingParameters):
        real_robot: bool = Field(True, description="False leaves the real robot to a lab's robot_state_publisher")

    def setup(self) -> None:
        rig = Rig.load(self.parameters.rig)
        self._stage = stage = self.parameters.stage(rig)
        self._reader = JointReader(stage.real)
        self._left_out = set() if self.parameters.real_robot else {link.name for link in stage.real.links}
        for index, robot in enumerate(stage.robots):
            if index == stage.role.index and self._left_out:
                continue
            publisher = self.create_publisher(String, f"{stage.prefix(index)}robot_description", qos.LATCHED)
            publisher.publish(String(data=description(robot)))
        markers = self.create_publisher(MarkerArray, "state/limits", qos.LATCHED)
        markers.publish(limit_markers(rig.limits, stage.real.base_frame))
        self._static, self._moving = StaticTransformBroadcaster(self), TransformBroadcaster(self)
        self._static.sendTransform(self._ours(static_edges(stage, rig), 0))
        self._joints = Mailbox(self, JointState, "joint_states", qos.RECENT)
        self.every(PERIOD_SECONDS, self._publish)

    def _publish(self) -> None:
        if not self._moving.pub_tf.get_subscription_count():
            return
        readings = [(msg.header.stamp, state) for msg, _ in self._joints.take() if (state := self._reader.read(msg))]
        if not readings:
            return
        stamp, state = readings[-1]
        self._moving.sendTransform(self._ours(moving_edges(self._stage, state), stamp_from_msg(stamp)))
        self.diagnostics.tick("transform")

    def _ours(self, edges: list[Edge], stamp: int) -> list[TransformStamped]:
        return [_msg_from_edge(edge, stamp) for edge in edges if edge.child not in self._left_out]


def _msg_from_edge(edge: Edge, stamp: int) -> TransformStamped:
    msg = TransformStamped(header=make_header(stamp, edge.parent), child_frame_id=edge.child)
    p, q = msg.transform.translation, msg.transform.rotation
    p.x, p.y, p.z = edge.parent_from_child.translation.tolist()
    q.x, q.y, q.z, q.w = edge.parent_from_child.quat_xyzw.tolist()
    return msg
