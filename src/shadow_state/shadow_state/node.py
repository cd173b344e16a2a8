"""Publishes descriptions and TF. It needs tf2_ros, and so a ROS install."""

import time

from geometry_msgs.msg import TransformStamped
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster
from visualization_msgs.msg import MarkerArray

from shadow_core.rig import Rig
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.messages import make_header, stamp_from_msg, state_from_msg
from shadow_node.staging import StagingParameters
from shadow_state.frames import Edge, description, moving_edges, static_edges
from shadow_state.markers import limit_markers

PERIOD_SECONDS = 1 / 30


class StateNode(ShadowNode):
    NAME = "state"
    Parameters = StagingParameters

    def setup(self) -> None:
        rig = Rig.load(self.parameters.rig)
        self._stage = stage = self.parameters.stage(rig)
        for index, robot in enumerate(stage.robots):
            publisher = self.create_publisher(String, f"{stage.prefix(index)}robot_description", qos.LATCHED)
            publisher.publish(String(data=description(robot)))
        markers = self.create_publisher(MarkerArray, "state/limits", qos.LATCHED)
        markers.publish(limit_markers(rig.limits, stage.real.base_frame))
        self._static, self._moving = StaticTransformBroadcaster(self), TransformBroadcaster(self)
        self._static.sendTransform([_msg_from_edge(edge, 0) for edge in static_edges(stage, rig)])
        self._sent = 0.0
        self.create_subscription(JointState, "joint_states", self._on_joints, qos.LATEST)

    def _on_joints(self, msg: JointState) -> None:
        real, now = self._stage.real, time.monotonic()
        if (
            now - self._sent < PERIOD_SECONDS
            or not self._moving.pub_tf.get_subscription_count()
            or not real.is_in(msg.name)
        ):
            return
        self._sent, stamp = now, stamp_from_msg(msg.header.stamp)
        edges = moving_edges(self._stage, state_from_msg(real, msg))
        self._moving.sendTransform([_msg_from_edge(edge, stamp) for edge in edges])
        self.diagnostics.tick("transform")


def _msg_from_edge(edge: Edge, stamp: int) -> TransformStamped:
    msg = TransformStamped(header=make_header(stamp, edge.parent), child_frame_id=edge.child)
    p, q = msg.transform.translation, msg.transform.rotation
    p.x, p.y, p.z = edge.parent_from_child.translation.tolist()
    q.x, q.y, q.z, q.w = edge.parent_from_child.quat_xyzw.tolist()
    return msg
