"""The client's side of the bridge: blocking moves, with the heartbeat that the bridge watches."""

import threading
import uuid

from rclpy.action import ActionClient

from shadow_core.errors import ShadowError
from shadow_core.poses import ToolTarget
from shadow_interfaces.action import MoveTool
from shadow_interfaces.msg import Heartbeat
from shadow_node import qos
from shadow_node.base import ShadowNode
from shadow_node.calls import finished, result_of, wait_until
from shadow_node.messages import msg_from_pose, stamp_from_msg

HEARTBEAT_SECONDS = 0.05


class MoveError(ShadowError):
    """The bridge refused a goal, or stopped short of it."""


class ToolClient:
    """Create it in `setup`; call it from a worker."""

    def __init__(self, node: ShadowNode) -> None:
        self._node, self.name = node, f"{node.get_name()}_{uuid.uuid4().hex[:6]}"
        self._action = ActionClient(node, MoveTool, "bridge/move_tool")
        heartbeat = node.create_publisher(Heartbeat, "bridge/heartbeat", qos.STREAM)
        node.every(HEARTBEAT_SECONDS, lambda: heartbeat.publish(Heartbeat(client=self.name)))

    def move(self, target: ToolTarget, *, home: bool = False, cancel: threading.Event | None = None) -> int:
        """Returns the stamp at which the move ended. Setting `cancel` stops the arm, and raises MoveError."""
        wait_until(self._node, self._action.server_is_ready, "the bridge")
        pose = msg_from_pose(target.base_from_tool)
        goal = MoveTool.Goal(pose=pose, width=float(target.width), home=home, client=self.name)
        handle = result_of(self._node, self._action.send_goal_async(goal), "the bridge", 5.0)
        if not handle.accepted:
            raise MoveError("The bridge rejected the goal.")
        outcome = handle.get_result_async()
        done = finished(outcome)
        self._node.process.wait(lambda seconds: done(min(seconds, 0.01)) or bool(cancel and cancel.is_set()))
        if not outcome.done():
            handle.cancel_goal_async()
        result = result_of(self._node, outcome, "the bridge", 5.0).result
        if not result.success:
            raise MoveError(result.message)
        return stamp_from_msg(result.stamp)
