"""From a message that anyone may have sent to a target that the guard can examine."""

import math

from shadow_bridge.guard import LimitError
from shadow_core.poses import ToolTarget
from shadow_interfaces.action import MoveTool
from shadow_interfaces.msg import ToolCommand
from shadow_node.messages import pose_from_msg


def target_from_msg(msg: ToolCommand | MoveTool.Goal, base_frame: str) -> ToolTarget:
    if isinstance(msg, ToolCommand) and msg.header.frame_id not in ("", base_frame):
        raise LimitError(f"The sample is in the frame {msg.header.frame_id}, not {base_frame}.")
    quat = msg.pose.orientation
    length = math.hypot(quat.x, quat.y, quat.z, quat.w)
    if not abs(length - 1) < 0.02:
        problem = "is not a unit quaternion" if math.isfinite(length) else "is not finite"
        raise LimitError(f"The goal's orientation {problem}: its length is {length:.3g}.")
    return ToolTarget(pose_from_msg(msg.pose), msg.width)
